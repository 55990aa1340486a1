"""A small copy of a build's map, for the figures and the QGIS projects of other jobs."""

from pathlib import Path

import numpy as np
from affine import Affine
from rasterio.windows import Window

from isoscape.builds.cells import opened
from isoscape.builds.stored import StoredBuild
from isoscape.degrees import Places
from isoscape.export.cog import Bands, write_cog
from isoscape.export.credits import Attribution
from isoscape.export.figures.maps import Preview
from isoscape.export.figures.scales import Scale
from isoscape.export.qgis import Layer, Raster
from isoscape.export.qgis.overlays import hatching
from isoscape.export.style import write_style
from isoscape.grid import Grid
from isoscape.stack.warp.cells import padded, window_around

FILES: tuple[str, str] = ("backdrop.tif", "backdrop.qml")

_SIDE = 1600


def preview_of(built: StoredBuild, around: Places | None = None, name: str = "mean") -> Preview:
    """A map, small enough to draw: all of it, or the part around some places."""
    grid = built.grid
    window = Window(0, 0, *grid.shape[::-1])
    if around is not None:
        places = np.array(grid.from_lonlat(*(np.asarray(around[it]) for it in ("lon", "lat"))))
        part = window_around(*places[:, np.isfinite(places).all(axis=0)])
        margin = max(part.height, part.width) / 20 + 5
        window = padded(part, margin, margin).intersection(window)
    step = max(window.height / _SIDE, window.width / _SIDE, 1)
    shape = max(round(window.height / step), 1), max(round(window.width / step), 1)
    with opened(built, name) as raster:
        values = raster.read(1, window=window, out_shape=shape)
    corner = grid.transform @ Affine.translation(window.col_off, window.row_off)
    stretch = Affine.scale(window.width / shape[1], window.height / shape[0])
    return Preview(values, Grid(grid.crs, corner @ stretch, shape))


def write_backdrop(folder: Path, built: StoredBuild, around: Places) -> tuple[list[Layer], Scale]:
    """Write `FILES`, and give a project's lowest layers and the mean's colours."""
    shown, credit = preview_of(built, around), Attribution.of(built.recipe)
    blocks = [(Window(0, 0, *shown.grid.shape[::-1]), shown.values)]
    bands = Bands([f"Mean {built.quantity.label}, for display"])
    write_cog(path := folder / FILES[0], shown.grid, blocks, bands)
    layers: list[Layer] = []
    if built.has("applicability"):
        layers += hatching(preview_of(built, around, "applicability"), credit)
    layers.append(Raster(path.name, f"Predicted {built.quantity.symbol}", credit=credit))
    return layers, write_style(path, "ratio")
