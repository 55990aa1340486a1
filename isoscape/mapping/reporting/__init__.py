"""What goes with a build's maps: its report, figures, QGIS project and STAC item."""
