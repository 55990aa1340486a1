<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" alphaBand="-1" classificationMin="0.0003888888888888889" classificationMax="0.0019411111111111111">
      <minMaxOrigin>
        <limits>None</limits>
      </minMaxOrigin>
      <rastershader>
        <colorrampshader colorRampType="DISCRETE" classificationMode="3" clip="0" labelPrecision="5" minimumValue="0.0003888888888888889" maximumValue="0.0019411111111111111">
          <colorramp type="gradient" name="[source]">
            <Option type="Map">
              <Option type="QString" name="color1" value="253,226,163,255"/>
              <Option type="QString" name="color2" value="20,14,54,255"/>
              <Option type="QString" name="stops" value="0.1111;254,182,124,255:0.2222;252,137,97,255:0.3333;239,93,94,255:0.4444;210,66,111,255:0.5556;171,51,124,255:0.6667;132,38,129,255:0.7778;95,24,127,255:0.8889;56,16,108,255"/>
            </Option>
          </colorramp>
          <item value="0.00053" color="#fde2a3" alpha="255" label="≤ 0.00053"/>
          <item value="0.0006" color="#feb67c" alpha="255" label="0.00053 to 0.00060"/>
          <item value="0.00064" color="#fc8961" alpha="255" label="0.00060 to 0.00064"/>
          <item value="0.0007" color="#ef5d5e" alpha="255" label="0.00064 to 0.00070"/>
          <item value="0.00082" color="#d2426f" alpha="255" label="0.00070 to 0.00082"/>
          <item value="0.00092" color="#ab337c" alpha="255" label="0.00082 to 0.00092"/>
          <item value="0.00103" color="#842681" alpha="255" label="0.00092 to 0.00103"/>
          <item value="0.00148" color="#5f187f" alpha="255" label="0.00103 to 0.00148"/>
          <item value="0.0018" color="#38106c" alpha="255" label="0.00148 to 0.00180"/>
          <item value="inf" color="#140e36" alpha="255" label="&gt; 0.00180"/>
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