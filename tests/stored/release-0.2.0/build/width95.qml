<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" alphaBand="-1" classificationMin="0.001571111111111111" classificationMax="0.01321888888888889">
      <minMaxOrigin>
        <limits>None</limits>
      </minMaxOrigin>
      <rastershader>
        <colorrampshader colorRampType="DISCRETE" classificationMode="3" clip="0" labelPrecision="5" minimumValue="0.001571111111111111" maximumValue="0.01321888888888889">
          <colorramp type="gradient" name="[source]">
            <Option type="Map">
              <Option type="QString" name="color1" value="253,226,163,255"/>
              <Option type="QString" name="color2" value="20,14,54,255"/>
              <Option type="QString" name="stops" value="0.1111;254,182,124,255:0.2222;252,137,97,255:0.3333;239,93,94,255:0.4444;210,66,111,255:0.5556;171,51,124,255:0.6667;132,38,129,255:0.7778;95,24,127,255:0.8889;56,16,108,255"/>
            </Option>
          </colorramp>
          <item value="0.00263" color="#fde2a3" alpha="255" label="≤ 0.00263"/>
          <item value="0.00284" color="#feb67c" alpha="255" label="0.00263 to 0.00284"/>
          <item value="0.00304" color="#fc8961" alpha="255" label="0.00284 to 0.00304"/>
          <item value="0.00412" color="#ef5d5e" alpha="255" label="0.00304 to 0.00412"/>
          <item value="0.00503" color="#d2426f" alpha="255" label="0.00412 to 0.00503"/>
          <item value="0.00617" color="#ab337c" alpha="255" label="0.00503 to 0.00617"/>
          <item value="0.00747" color="#842681" alpha="255" label="0.00617 to 0.00747"/>
          <item value="0.0097" color="#5f187f" alpha="255" label="0.00747 to 0.00970"/>
          <item value="0.01216" color="#38106c" alpha="255" label="0.00970 to 0.01216"/>
          <item value="inf" color="#140e36" alpha="255" label="&gt; 0.01216"/>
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
