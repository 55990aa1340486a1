"""QGIS projects, written without QGIS."""

from isoscape.export.qgis.layers import Group, Layer, Points, Raster, Regions
from isoscape.export.qgis.project import write_project

__all__ = ["Group", "Layer", "Points", "Raster", "Regions", "write_project"]
