<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" alphaBand="-1" classificationMin="0.7038523076923077" classificationMax="0.7236176923076924">
      <minMaxOrigin>
        <limits>None</limits>
      </minMaxOrigin>
      <rastershader>
        <colorrampshader colorRampType="DISCRETE" classificationMode="3" clip="0" labelPrecision="5" minimumValue="0.7038523076923077" maximumValue="0.7236176923076924">
          <colorramp type="gradient" name="[source]">
            <Option type="Map">
              <Option type="QString" name="color1" value="68,1,84,255"/>
              <Option type="QString" name="color2" value="253,231,37,255"/>
              <Option type="QString" name="stops" value="0.0769;72,28,110,255:0.1538;69,53,129,255:0.2308;61,77,138,255:0.3077;52,97,141,255:0.3846;43,116,142,255:0.4615;36,135,142,255:0.5385;31,153,138,255:0.6154;37,172,130,255:0.6923;64,189,114,255:0.7692;103,204,92,255:0.8462;152,216,62,255:0.9231;205,225,29,255"/>
            </Option>
          </colorramp>
          <item value="0.70517" color="#440154" alpha="255" label="≤ 0.70517"/>
          <item value="0.70525" color="#481c6e" alpha="255" label="0.70517 to 0.70525"/>
          <item value="0.70643" color="#453581" alpha="255" label="0.70525 to 0.70643"/>
          <item value="0.70788" color="#3d4d8a" alpha="255" label="0.70643 to 0.70788"/>
          <item value="0.70825" color="#34618d" alpha="255" label="0.70788 to 0.70825"/>
          <item value="0.70942" color="#2b748e" alpha="255" label="0.70825 to 0.70942"/>
          <item value="0.71061" color="#24878e" alpha="255" label="0.70942 to 0.71061"/>
          <item value="0.71184" color="#1f998a" alpha="255" label="0.71061 to 0.71184"/>
          <item value="0.71365" color="#25ac82" alpha="255" label="0.71184 to 0.71365"/>
          <item value="0.71572" color="#40bd72" alpha="255" label="0.71365 to 0.71572"/>
          <item value="0.71952" color="#67cc5c" alpha="255" label="0.71572 to 0.71952"/>
          <item value="0.71995" color="#98d83e" alpha="255" label="0.71952 to 0.71995"/>
          <item value="0.7223" color="#cde11d" alpha="255" label="0.71995 to 0.72230"/>
          <item value="inf" color="#fde725" alpha="255" label="&gt; 0.72230"/>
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