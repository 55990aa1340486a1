"""Writers: COGs, QGIS projects, STAC items, figures and HTML reports."""
