"""A build: from a recipe to maps, a report and a QGIS project, and the commands around it."""
