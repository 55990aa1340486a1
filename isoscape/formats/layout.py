"""The files of a build: their names, what each holds, and the versions of their formats."""

import re
from typing import NamedTuple

from isoscape.distribution.maps import APPLICABILITY, MAPS, UNSEEN_CLASS

ITEM, MODEL, METRICS, SITES = "item.json", "model.npz", "metrics.json", "sites.csv"
DROPPED, REMARKS, COLUMNS = "dropped.csv", "remarks.csv", "columns.csv"
LEGEND, UNMODELLED, PICTURE = "legend.csv", "unmodelled_geology.csv", "map.png"
REPORT, PROJECT = "report.html", "isoscape.qgz"
DISTRIBUTION, MEAN_AND_SD = "distribution", "mean_sd"
"""Rasters go by these names and by those of the maps. `raster_file` gives each one's file."""
SHOWN_MAPS = (*MAPS, *APPLICABILITY, *UNSEEN_CLASS)
"""The rasters that have a style, and that a Dataset of the build holds."""
MODELLED_FROM, RIVER_WATER = "modelled_from", "river water"
"""The column, and its word, by which `unmix` knows the end members that `river` wrote."""

SUBFOLDER = re.compile(r"build-\d{8}T\d{6}Z-[0-9a-f]{8}")
"""In object storage, where one build's files lie. The `ITEM` above it is written last."""

ITEM_FORMAT, MODEL_FORMAT, DISTRIBUTION_FORMAT = 2, 2, "1"
SAME_SURVEY = "same-survey"
"""The value of `intervals` in the metrics, where they leave out how surveys differ."""
DISTRIBUTION_TAG = "ISOSCAPE_DISTRIBUTION_FORMAT"
COG = "image/tiff; application=geotiff; profile=cloud-optimized"


class Asset(NamedTuple):
    """A file as `ITEM` describes it. The title may have `{label}` in it, for the quantity's."""

    title: str
    media_type: str = COG
    role: str = "data"


def raster_file(name: str) -> str:
    """The file of a map, of `DISTRIBUTION` or of `MEAN_AND_SD`."""
    return f"{name}.tif"


_RASTERS = {
    "mean": "Mean {label}",
    "median": "Median {label}",
    "sd": "Half the width of the central 68.3% interval",
    "lower95": "Lower end of the 95% interval",
    "upper95": "Upper end of the 95% interval",
    "width95": "Width of the 95% interval",
    "applicability": "Applicability: above 1, the map is extrapolating",
    "unseen_class": "1 where a cell has a class that no site has",
    DISTRIBUTION: "Each cell's distribution, for assignment",
    MEAN_AND_SD: "Mean and standard deviation, for assignR",
}
ASSETS = {
    **{raster_file(name): Asset(title) for name, title in _RASTERS.items()},
    SITES: Asset("The sites used", "text/csv"),
    MODEL: Asset("The forest", "application/zip"),
    DROPPED: Asset("The rows not used, with the reasons", "text/csv", "metadata"),
    REMARKS: Asset("Rows that were used but deserve a look", "text/csv", "metadata"),
    LEGEND: Asset("How each geological unit was read", "text/csv", "metadata"),
    UNMODELLED: Asset("Geology outside the bedrock model", "text/csv", "metadata"),
    COLUMNS: Asset("How each column of the tables was read", "text/csv", "metadata"),
    METRICS: Asset("Cross-validation scores", "application/json", "metadata"),
    REPORT: Asset("Report", "text/html", "metadata"),
    PICTURE: Asset("Quick look", "image/png", "overview"),
    PROJECT: Asset("QGIS project", "application/zip", "style"),
}
"""Only these are listed: a user's own files in the folder are no part of the build."""
FILES = (*ASSETS, *(f"{name}.qml" for name in SHOWN_MAPS), ITEM)
