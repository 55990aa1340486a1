<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" alphaBand="-1" classificationMin="0.00032333333333333335" classificationMax="0.0030366666666666667">
      <minMaxOrigin>
        <limits>None</limits>
      </minMaxOrigin>
      <rastershader>
        <colorrampshader colorRampType="DISCRETE" classificationMode="3" clip="0" labelPrecision="5" minimumValue="0.00032333333333333335" maximumValue="0.0030366666666666667">
          <colorramp type="gradient" name="[source]">
            <Option type="Map">
              <Option type="QString" name="color1" value="253,226,163,255"/>
              <Option type="QString" name="color2" value="20,14,54,255"/>
              <Option type="QString" name="stops" value="0.1111;254,182,124,255:0.2222;252,137,97,255:0.3333;239,93,94,255:0.4444;210,66,111,255:0.5556;171,51,124,255:0.6667;132,38,129,255:0.7778;95,24,127,255:0.8889;56,16,108,255"/>
            </Option>
          </colorramp>
          <item value="0.00057" color="#fde2a3" alpha="255" label="≤ 0.00057"/>
          <item value="0.00062" color="#feb67c" alpha="255" label="0.00057 to 0.00062"/>
          <item value="0.00066" color="#fc8961" alpha="255" label="0.00062 to 0.00066"/>
          <item value="0.00092" color="#ef5d5e" alpha="255" label="0.00066 to 0.00092"/>
          <item value="0.0011" color="#d2426f" alpha="255" label="0.00092 to 0.00110"/>
          <item value="0.00129" color="#ab337c" alpha="255" label="0.00110 to 0.00129"/>
          <item value="0.00171" color="#842681" alpha="255" label="0.00129 to 0.00171"/>
          <item value="0.00218" color="#5f187f" alpha="255" label="0.00171 to 0.00218"/>
          <item value="0.00279" color="#38106c" alpha="255" label="0.00218 to 0.00279"/>
          <item value="inf" color="#140e36" alpha="255" label="&gt; 0.00279"/>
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
