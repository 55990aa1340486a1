<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" alphaBand="-1" classificationMin="0.704636923076923" classificationMax="0.7264330769230769">
      <minMaxOrigin>
        <limits>None</limits>
      </minMaxOrigin>
      <rastershader>
        <colorrampshader colorRampType="DISCRETE" classificationMode="3" clip="0" labelPrecision="5" minimumValue="0.704636923076923" maximumValue="0.7264330769230769">
          <colorramp type="gradient" name="[source]">
            <Option type="Map">
              <Option type="QString" name="color1" value="68,1,84,255"/>
              <Option type="QString" name="color2" value="253,231,37,255"/>
              <Option type="QString" name="stops" value="0.0769;72,28,110,255:0.1538;69,53,129,255:0.2308;61,77,138,255:0.3077;52,97,141,255:0.3846;43,116,142,255:0.4615;36,135,142,255:0.5385;31,153,138,255:0.6154;37,172,130,255:0.6923;64,189,114,255:0.7692;103,204,92,255:0.8462;152,216,62,255:0.9231;205,225,29,255"/>
            </Option>
          </colorramp>
          <item value="0.70609" color="#440154" alpha="255" label="≤ 0.70609"/>
          <item value="0.70637" color="#481c6e" alpha="255" label="0.70609 to 0.70637"/>
          <item value="0.70655" color="#453581" alpha="255" label="0.70637 to 0.70655"/>
          <item value="0.70779" color="#3d4d8a" alpha="255" label="0.70655 to 0.70779"/>
          <item value="0.70802" color="#34618d" alpha="255" label="0.70779 to 0.70802"/>
          <item value="0.70842" color="#2b748e" alpha="255" label="0.70802 to 0.70842"/>
          <item value="0.7105" color="#24878e" alpha="255" label="0.70842 to 0.71050"/>
          <item value="0.71166" color="#1f998a" alpha="255" label="0.71050 to 0.71166"/>
          <item value="0.71348" color="#25ac82" alpha="255" label="0.71166 to 0.71348"/>
          <item value="0.71578" color="#40bd72" alpha="255" label="0.71348 to 0.71578"/>
          <item value="0.71916" color="#67cc5c" alpha="255" label="0.71578 to 0.71916"/>
          <item value="0.72204" color="#98d83e" alpha="255" label="0.71916 to 0.72204"/>
          <item value="0.72498" color="#cde11d" alpha="255" label="0.72204 to 0.72498"/>
          <item value="inf" color="#fde725" alpha="255" label="&gt; 0.72498"/>
          <rampLegendSettings useContinuousLegend="0"/>
        </colorrampshader>
      </rastershader>
    </rasterrenderer>
    <brightnesscontrast brightness="0" contrast="0" gamma="1"/>
    <huesaturation saturation="0" grayscaleMode="0" colorizeOn="0"/>
    <rasterresampler maxOversampling="2"/>
  </pipe>
  <blendMode>0</blendMode>
</qgis>
