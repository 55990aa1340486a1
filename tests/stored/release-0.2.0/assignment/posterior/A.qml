<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" alphaBand="-1" classificationMin="-0.0012285714285714285" classificationMax="0.012528571428571427">
      <minMaxOrigin>
        <limits>None</limits>
      </minMaxOrigin>
      <rastershader>
        <colorrampshader colorRampType="DISCRETE" classificationMode="3" clip="0" labelPrecision="4" minimumValue="-0.0012285714285714285" maximumValue="0.012528571428571427">
          <colorramp type="gradient" name="[source]">
            <Option type="Map">
              <Option type="QString" name="color1" value="247,252,198,255"/>
              <Option type="QString" name="color2" value="31,47,135,255"/>
              <Option type="QString" name="stops" value="0.1429;220,241,178,255:0.2857;171,222,183,255:0.4286;105,197,190,255:0.5714;53,170,195,255:0.7143;30,131,186,255:0.8571;35,84,163,255"/>
            </Option>
          </colorramp>
          <item value="0.0003" color="#f7fcc6" alpha="255" label="≤ 0.0003"/>
          <item value="0.0021" color="#dcf1b2" alpha="255" label="0.0003 to 0.0021"/>
          <item value="0.0036" color="#abdeb7" alpha="255" label="0.0021 to 0.0036"/>
          <item value="0.0059" color="#69c5be" alpha="255" label="0.0036 to 0.0059"/>
          <item value="0.0084" color="#35aac3" alpha="255" label="0.0059 to 0.0084"/>
          <item value="0.0095" color="#1e83ba" alpha="255" label="0.0084 to 0.0095"/>
          <item value="0.011" color="#2354a3" alpha="255" label="0.0095 to 0.011"/>
          <item value="inf" color="#1f2f87" alpha="255" label="&gt; 0.011"/>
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
