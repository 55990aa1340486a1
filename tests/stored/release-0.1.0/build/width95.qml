<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" alphaBand="-1" classificationMin="0.0044533333333333334" classificationMax="0.010796666666666666">
      <minMaxOrigin>
        <limits>None</limits>
      </minMaxOrigin>
      <rastershader>
        <colorrampshader colorRampType="DISCRETE" classificationMode="3" clip="0" labelPrecision="5" minimumValue="0.0044533333333333334" maximumValue="0.010796666666666666">
          <colorramp type="gradient" name="[source]">
            <Option type="Map">
              <Option type="QString" name="color1" value="253,226,163,255"/>
              <Option type="QString" name="color2" value="20,14,54,255"/>
              <Option type="QString" name="stops" value="0.1111;254,182,124,255:0.2222;252,137,97,255:0.3333;239,93,94,255:0.4444;210,66,111,255:0.5556;171,51,124,255:0.6667;132,38,129,255:0.7778;95,24,127,255:0.8889;56,16,108,255"/>
            </Option>
          </colorramp>
          <item value="0.00503" color="#fde2a3" alpha="255" label="≤ 0.00503"/>
          <item value="0.00543" color="#feb67c" alpha="255" label="0.00503 to 0.00543"/>
          <item value="0.00634" color="#fc8961" alpha="255" label="0.00543 to 0.00634"/>
          <item value="0.00702" color="#ef5d5e" alpha="255" label="0.00634 to 0.00702"/>
          <item value="0.00733" color="#d2426f" alpha="255" label="0.00702 to 0.00733"/>
          <item value="0.00771" color="#ab337c" alpha="255" label="0.00733 to 0.00771"/>
          <item value="0.00819" color="#842681" alpha="255" label="0.00771 to 0.00819"/>
          <item value="0.00859" color="#5f187f" alpha="255" label="0.00819 to 0.00859"/>
          <item value="0.01022" color="#38106c" alpha="255" label="0.00859 to 0.01022"/>
          <item value="inf" color="#140e36" alpha="255" label="&gt; 0.01022"/>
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