"""A small copy of a build's map, for the figures and the QGIS projects of other jobs."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from affine import Affine
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from isoscape.builds.stored import StoredBuild, opened
from isoscape.degrees import Places
from isoscape.export.cog import Bands, write_cog
from isoscape.export.credits import Attribution
from isoscape.export.figures.maps import Preview, preview_of_dataset
from isoscape.export.figures.scales import Scale
from isoscape.export.framing import Framing
from isoscape.export.qgis import Layer, Raster
from isoscape.export.qgis.overlays import hatching
from isoscape.export.style import write_scale
from isoscape.grid import Grid

FILES: tuple[str, str] = ("backdrop.tif", "backdrop.qml")

_PIXELS_PER_CELL = 2
"""With fewer, a change of projection would skip cells."""


@dataclass(frozen=True, eq=False)
class Backdrop:
    """The mean around some places, in the build's colours. Without a `frame` it is the world's."""

    built: StoredBuild
    frame: Grid | None
    mean: Preview
    scale: Scale

    @classmethod
    def around(cls, built: StoredBuild, places: Places, km: float) -> Self:
        """It reaches so many km beyond the places."""
        framing = Framing.around(np.asarray(places["lon"]), np.asarray(places["lat"]), km)
        frame = None if framing.is_world else framing.grid
        return cls(built, frame, preview_of(built, frame), built.colours)

    def write(self, folder: Path) -> list[Layer]:
        """Write `FILES`, and give a project's lowest layers."""
        built, grid, credit = self.built, self.mean.grid, Attribution.of(self.built.recipe)
        blocks = [(Window(0, 0, *grid.shape[::-1]), self.mean.values)]
        bands = Bands([f"Mean {built.quantity.label}, for display"])
        write_cog(path := folder / FILES[0], grid, blocks, bands)
        write_scale(path, self.scale)
        layers: list[Layer] = []
        if built.has("applicability"):
            layers += hatching(preview_of(built, self.frame, "applicability"), credit)
        return [*layers, Raster(path.name, f"Predicted {built.quantity.symbol}", credit=credit)]


def preview_of(built: StoredBuild, frame: Grid | None = None, name: str = "mean") -> Preview:
    """A map, small enough to draw: all of it, or what lies in a frame, in its projection."""
    with opened(built, name) as raster:
        if frame is None:
            return preview_of_dataset(raster)
        finer = max(_PIXELS_PER_CELL * frame.cell_km / built.grid.cell_km, 1)
        height, width = (round(finer * it) for it in frame.shape)
        transform = frame.transform @ Affine.scale(1 / finer)
        with WarpedVRT(
            raster, crs=frame.crs, transform=transform, width=width, height=height
        ) as it:
            shown = preview_of_dataset(it)
    # PROJ knows the frame's own words for its CRS at once, and would search for GDAL's.
    return replace(shown, grid=replace(shown.grid, crs=frame.crs))
