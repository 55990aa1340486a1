"""From maps, a prior, a mask and polygons to a landscape."""

import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.windows import Window

from isoscape.assignment.areas import boxes_around, meets
from isoscape.assignment.assumptions import Assumptions
from isoscape.assignment.chunk_reader import MASKED, ChunkReader
from isoscape.assignment.conversions import CONVERSIONS, as_tissue
from isoscape.assignment.landscape import Landscape, MappedChunk, shore_km
from isoscape.assignment.likelihood import (
    Likelihood,
    centres,
    check_correlation,
    correlation_matrix,
)
from isoscape.assignment.rasters import (
    Isotope,
    Opener,
    RasterLike,
    check_tiles,
    map_paths,
)
from isoscape.assignment.scales import check_map
from isoscape.assignment.specimens import Site
from isoscape.errors import IsoscapeError, IsoscapeWarning
from isoscape.export.cog import TILE
from isoscape.grid import Grid
from isoscape.runtime.manifest import check_stored, listed, unchanged
from isoscape.runtime.progress import Progress, silent

_GDAL_CACHE = 128 * 2**20


def open_landscape(
    isoscape: "RasterLike | Isotope",
    sd: "RasterLike | None" = None,
    *,
    scratch: Path | None = None,
    progress: Progress = silent,
    **assumptions: Any,
) -> Landscape:
    """Read the cells of an isoscape.

    Parameters
    ----------
    isoscape
        A build's folder; a raster or Dataset of mean and SD; a mean, with `sd`; or an `Isotope`.
    sd
        The SD beside a mean.
    scratch
        A folder for cells that do not fit in memory; by default the system's.
    progress
        Called with a stage's name, its steps done and its steps in all.
    **assumptions
        The fields of `Assumptions`, such as ``prior`` and ``mask``.

    Returns
    -------
    Landscape
        The mapped cells, for any number of specimens.

    Examples
    --------
    >>> landscape = assignment.open_landscape("demo")
    >>> landscape.count > 10_000
    True
    """
    first, assumed = as_isotope(isoscape, sd), Assumptions(**assumptions)
    with unchanged(map_paths([first, *assumed.isotopes])):
        return read_landscape(first, assumed, scratch, progress)


def as_isotope(isoscape: "RasterLike | Isotope", sd: "RasterLike | None") -> Isotope:
    """A map of 87Sr/86Sr, unless it says that it is of something else."""
    if not isinstance(isoscape, Isotope):
        return Isotope(isoscape, sd)
    if sd is not None:
        raise IsoscapeError("Give the SD inside the Isotope, not beside it.")
    return isoscape


def isotope_names(first: Isotope, assumptions: Assumptions) -> tuple[str, ...]:
    """The isotopes' names, which must differ."""
    names = (first.name, *(isotope.name for isotope in assumptions.isotopes))
    if len({name.casefold() for name in names}) < len(names):
        raise IsoscapeError(f"Each isotope needs a name of its own; got {', '.join(names)}.")
    return names


def read_landscape(
    first: Isotope,
    assumptions: Assumptions,
    scratch: Path | None,
    progress: Progress,
    *,
    near: tuple[Sequence[Site], float] | None = None,
) -> Landscape:
    """Check every input, then read the cells on the first isotope's grid.

    With `near`, only the chunks within so many km of some sites are read, and their means too.
    """
    names, stated = isotope_names(first, assumptions), assumptions.correlation
    if isinstance(stated, str) and stated != "maps":
        raise IsoscapeError(f"A correlation is a number or 'maps', not {stated!r}.")
    isotopes = first, *assumptions.isotopes
    tissues = tuple(as_tissue(isotope.name, isotope.tissue) for isotope in isotopes)
    matrix = correlation_matrix(names, 0 if isinstance(stated, str) else stated)
    with rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE), Opener(scratch, quickly=bool(near)) as opener:
        reader = ChunkReader.open(opener, first, assumptions, with_means=bool(near))
        windows = _windows_near(reader.grid, *near) if near else reader.grid.windows(TILE)
        for path in reader.stored if near else ():
            if listed(path) and 4 * len(windows) > len(reader.grid.windows(TILE)):
                check_stored(path)
            else:
                check_tiles(path, windows)
        landscape = Landscape(
            reader.grid,
            Likelihood(names, tissues, matrix),
            reader.chunks(windows, progress),
            polygons=[*reader.polygons],
            extents=[mean.grid for mean, _ in reader.normals.values()],
            scratch=scratch,
            distance_prior=assumptions.distance_prior,
        )
    landscape.remarks += opener.remarks
    if near and not landscape.count:
        raise IsoscapeError("No site lies on the map; check that lon and lat are not swapped.")
    _check(landscape, reader.lost)
    _check_tissues(isotopes, landscape)
    if stated == "maps":
        landscape.correlate(check_correlation(_correlation_of_maps(landscape)))
    return landscape


def _windows_near(grid: Grid, sites: Sequence[Site], km: float) -> list[Window]:
    boxes = [box for it in set(sites) for box in boxes_around(grid, it, max(km, shore_km(grid)))]
    # Boxes that touch the same chunks are tested once.
    rough = {tuple(edge // TILE * TILE for edge in box) for box in boxes}
    return [window for window in grid.windows(TILE) if any(meets(window, it) for it in rough)]


def _check_tissues(isotopes: Sequence[Isotope], landscape: Landscape) -> None:
    for isotope, layer in zip(isotopes, landscape.sample, strict=True):
        as_tissue(isotope.name, isotope.tissue, layer[0].min())
        if isinstance(isotope.tissue, str) and isotope.tissue in CONVERSIONS:
            check_map(isotope.name, isotope.tissue, layer[0])


def _check(landscape: Landscape, lost: Counter[str]) -> None:
    reasons = {reason: f"{count:,} cells {reason}" for reason, count in lost.items() if count}
    if not landscape.count:
        why = "; ".join(reasons.values()) or "the isoscape holds no value"
        raise IsoscapeError(f"No cell is left to assign to: {why}.")
    if not landscape.possible:
        raise IsoscapeError("The prior is zero on every mapped cell; check its extent and values.")
    remarks = [f"{text}, and are left out." for key, text in reasons.items() if key != MASKED]
    areas = zip(landscape.polygons, landscape.polygon_km2, strict=True)
    if empty := [repr(name) for name, km2 in areas if not km2]:
        if len(empty) == len(landscape.polygons):
            raise IsoscapeError(
                "No named polygon holds the centre of a mapped cell; check its CRS."
            )
        shown = ", ".join(empty[:10]) + ", ..." * (len(empty) > 10)
        remarks.append(f"These polygons hold the centre of no mapped cell: {shown}.")
    landscape.remarks += remarks
    for remark in remarks:
        warnings.warn(remark, IsoscapeWarning, stacklevel=4)


def _correlation_of_maps(landscape: Landscape) -> np.ndarray:
    """The correlation across cells of the mean maps; a forest's median stands for its mean."""

    def middles(cells: MappedChunk) -> np.ndarray:
        return np.array([*map(centres, cells.layers)])

    means = sum(middles(cells).sum(axis=1) for cells in landscape.chunks) / landscape.count
    deviations = (middles(cells) - np.c_[means] for cells in landscape.chunks)
    products = np.sum([rows @ rows.T for rows in deviations], axis=0)
    with np.errstate(invalid="ignore"):
        return products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))
