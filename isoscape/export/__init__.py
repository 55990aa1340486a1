"""Writers that know no job: COGs, QGIS projects and styles, HTML and figures."""
