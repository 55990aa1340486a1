"""QGIS projects, written without QGIS."""

from isoscape.export.credits import Attribution
from isoscape.export.qgis.layers import Group, Layer, Lines, Points, Raster, Regions
from isoscape.export.qgis.project import write_project

__all__ = ["Attribution", "Group", "Layer", "Lines", "Points", "Raster", "Regions", "write_project"]
