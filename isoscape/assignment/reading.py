"""From maps, a prior, a mask and polygons to a landscape."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import rasterio
from rasterio.windows import Window

from isoscape.assignment.areas import box_around, cell_areas, meets
from isoscape.assignment.conversions import CONVERSIONS, as_tissue, check_map
from isoscape.assignment.landscape import Landscape, MappedChunk, shore_km
from isoscape.assignment.likelihood import (
    Likelihood,
    centres,
    check_correlation,
    correlation_matrix,
)
from isoscape.assignment.polygons import read_named, read_outline
from isoscape.assignment.rasters import (
    Band,
    Isotope,
    LikelihoodName,
    Opener,
    RasterLike,
    build_folder,
    check_tiles,
    read_window,
)
from isoscape.assignment.specimens import STRONTIUM, Site
from isoscape.assignment.tails import ENDS
from isoscape.errors import IsoscapeError, IsoscapeWarning, option
from isoscape.export.cog import TILE
from isoscape.export.distribution import NODATA, encode
from isoscape.grid import Grid
from isoscape.runtime.manifest import check_stored, listed
from isoscape.runtime.progress import Progress, silent
from isoscape.stack.polygons import Polygons
from isoscape.tables import LAYERS, TableSource

Correlation: TypeAlias = float | Mapping[tuple[str, str], float] | Literal["maps"]

_MAPPED_RATIOS = (0.6, 2.0)
_GDAL_CACHE = 128 * 2**20
_VEIL = "applicability.tif"


@dataclass(frozen=True, eq=False)
class Assumptions:
    """What an assignment assumes, beyond the map of its first isotope.

    Parameters
    ----------
    isotopes
        Further isotopes, on any grids.
    correlation
        Of the isotopes' errors. "maps" takes that of their mean maps, as assignR does.
    prior
        How likely an origin is per unit of area, in any units.
    mask
        Polygons, or a raster that is above zero where an origin is possible.
    polygons
        Named places whose probabilities are wanted.
    polygon_name
        The column that names them.
    likelihood
        By default "forest" for a build, and "normal" for a mean and an SD.
    area_weights
        Without them every cell counts alike, as in assignR.
    distance_prior
        A prior that falls with distance from each find site, and has half within so many km.
    """

    isotopes: Sequence[Isotope] = ()
    correlation: Correlation = 0.0
    prior: "RasterLike | None" = None
    mask: "RasterLike | pd.DataFrame | None" = None
    polygons: TableSource | None = None
    polygon_name: str | None = None
    likelihood: LikelihoodName | None = None
    area_weights: bool = True
    distance_prior: float | None = None

    def __post_init__(self) -> None:
        if self.distance_prior is not None and not 0.1 <= self.distance_prior <= 20_000:
            raise IsoscapeError(
                f"{option('distance_prior')} is 0.1 to 20,000 km, not {self.distance_prior:g}."
            )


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
    return read_landscape(as_isotope(isoscape, sd), Assumptions(**assumptions), scratch, progress)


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
        reader = _Reader.open(opener, first, assumptions, with_means=bool(near))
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
    boxes = [box for it in set(sites) if (box := box_around(grid, it, max(km, shore_km(grid))))]
    # Boxes that touch the same chunks are tested once.
    rough = {tuple(edge // TILE * TILE for edge in box) for box in boxes}
    return [window for window in grid.windows(TILE) if any(meets(window, it) for it in rough)]


def _check_tissues(isotopes: Sequence[Isotope], landscape: Landscape) -> None:
    for isotope, layer in zip(isotopes, landscape.sample, strict=True):
        as_tissue(isotope.name, isotope.tissue, layer[0].min())
        if isinstance(isotope.tissue, str) and isotope.tissue in CONVERSIONS:
            check_map(isotope.name, isotope.tissue, layer[0])


@dataclass(frozen=True, eq=False)
class _Reader:
    grid: Grid
    distribution: Any
    normals: Mapping[str, tuple[Band, Band]]
    prior: Band | None
    mask: Band | Polygons | None
    polygons: Mapping[str, Polygons]
    area_weights: bool
    veil: Band | None
    means: Band | None
    ends: Sequence[Band]
    stored: Sequence[Path]
    """The files of a build that are read."""
    lost: Counter[str] = field(default_factory=Counter)
    """The number of mapped cells that were left out, by reason."""

    @classmethod
    def open(
        cls, opener: Opener, first: Isotope, given: Assumptions, with_means: bool
    ) -> "_Reader":
        stored = opener.distribution(first, given.likelihood)
        isotopes = [first, *given.isotopes][stored is not None :]
        normals = {isotope.name: opener.mean_and_sd(isotope) for isotope in isotopes}
        grid = normals[first.name][0].grid if stored is None else Grid.of(stored)
        prior = None if given.prior is None else opener.weights(given.prior, "a prior")
        named = (
            {} if given.polygons is None else read_named(given.polygons, grid, given.polygon_name)
        )
        mask = _open_mask(opener, given.mask, grid)
        folder, veil, means = build_folder(first.mean), None, None
        if folder and (folder / _VEIL).exists():
            veil = opener.band(folder / _VEIL, "a build's applicability")
        if folder and with_means and stored is not None:
            means = opener.band(folder / "mean.tif", "a build's mean")
        ends = []
        if folder and stored is not None and all((folder / name).exists() for name in ENDS):
            ends = [opener.band(folder / name, "a build's quantile") for name in ENDS]
        files = [band.path for band in (veil, means, *ends) if band]
        files += [] if stored is None else [Path(stored.name)]
        return cls(
            grid, stored, normals, prior, mask, named, given.area_weights, veil, means, ends, files
        )

    def chunks(self, windows: Sequence[Window], progress: Progress) -> Iterator[MappedChunk]:
        for done, window in enumerate(windows, start=1):
            if cells := self._cells(window):
                yield cells
            progress("Reading the maps", done, len(windows))

    def _cells(self, window: Window) -> MappedChunk | None:
        index, first = self._first_layer(window)
        if len(index) and self.mask is not None:
            inside = self._in_mask(self.mask, window, index)
            self.lost[_MASKED] += int((~inside).sum())
            index, first = index[inside], first.compress(inside, 1)
        if not len(index):
            return None
        layers, areas = [first], cell_areas(self.grid, window, index)
        gaps = {"lie outside the world's outline": ~(areas > 0)}
        for position, (name, bands) in enumerate(self.normals.items()):
            if position or self.distribution is not None:
                layers.append(
                    np.array([it.at(self.grid, window, index, smooth=True) for it in bands])
                )
            gaps |= _gaps(name, bands, *layers[-1])
        if (prior := self._log_prior(window, index)) is not None:
            gaps["have no value in the prior"] = np.isnan(prior)
        if not (kept := self._without(gaps)).any():
            return None
        index, areas = index[kept].astype(np.uint32), areas[kept]
        return MappedChunk(
            window,
            index,
            areas,
            areas if self.area_weights else np.ones(len(index)),
            tuple(layer.compress(kept, 1) for layer in layers),
            None if prior is None else prior[kept],
            tuple(_members(polygons, window, index) for polygons in self.polygons.values()),
            self.veil.at(self.grid, window, index, smooth=False) > 1 if self.veil else None,
            self.means.read(window)[index] if self.means else None,
        )

    def _first_layer(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        if self.distribution is None:
            mean, sd = next(iter(self.normals.values()))
            index = np.flatnonzero(~np.isnan(means := mean.read(window)))
            return index, np.array([means[index], sd.read(window)[index] if len(index) else []])
        codes = read_window(self.distribution, None, window, masked=False)
        index = np.flatnonzero(codes[0] != NODATA)
        ends = [encode(band.read(window)[index]) for band in self.ends if len(index)]
        return index, np.vstack([codes.reshape(len(codes), -1).take(index, 1), *ends])

    def _in_mask(self, mask: Band | Polygons, window: Window, index: np.ndarray) -> np.ndarray:
        if isinstance(mask, Band):
            return mask.at(self.grid, window, index, smooth=False) > 0
        return mask.read(window).ravel()[index] > 0

    def _log_prior(self, window: Window, index: np.ndarray) -> np.ndarray | None:
        if self.prior is None:
            return None
        values = self.prior.density_at(self.grid, window, index)
        if (values < 0).any():
            raise IsoscapeError(
                f"{self.prior.path} holds {values[values < 0][0]:g}, and a prior cannot be "
                "negative; if that means no data, declare it as the file's nodata value."
            )
        with np.errstate(divide="ignore"):
            return np.log(values)

    def _without(self, gaps: Mapping[str, np.ndarray]) -> np.ndarray:
        kept = np.True_
        for reason, gap in gaps.items():
            self.lost[reason] += int((gap & kept).sum())
            kept = kept & ~gap
        return np.asarray(kept)


_MASKED = "lie outside the mask"


def _open_mask(opener: Opener, source: Any, grid: Grid) -> Band | Polygons | None:
    if source is None:
        return None
    is_layer = not hasattr(source, "dims") and (
        isinstance(source, pd.DataFrame) or Path(source).suffix.lower() in LAYERS
    )
    return read_outline(source, grid) if is_layer else opener.weights(source, "a mask")


def _gaps(
    name: str, bands: tuple[Band, Band], means: np.ndarray, sds: np.ndarray
) -> dict[str, np.ndarray]:
    mean_file, sd_file = (band.path.name for band in bands)
    low, high = _MAPPED_RATIOS if name == STRONTIUM else (-np.inf, np.inf)
    return {
        f"have no {name} in {mean_file}": np.isnan(means),
        f"have a mean in {mean_file} that cannot be 87Sr/86Sr": (means < low) | (means > high),
        f"have no SD, or a negative one, in {sd_file}": ~(sds >= 0),
        f"have an SD in {sd_file} as large as a ratio": (sds >= low) & (name == STRONTIUM),
    }


def _members(polygons: Polygons, window: Window, index: np.ndarray) -> np.ndarray:
    if not len(polygons.near(window)):
        return np.empty(0, np.uint32)
    return np.flatnonzero(polygons.read(window).ravel()[index] > 0).astype(np.uint32)


def _check(landscape: Landscape, lost: Counter[str]) -> None:
    reasons = {reason: f"{count:,} cells {reason}" for reason, count in lost.items() if count}
    if not landscape.count:
        why = "; ".join(reasons.values()) or "the isoscape holds no value"
        raise IsoscapeError(f"No cell is left to assign to: {why}.")
    if not landscape.possible:
        raise IsoscapeError("The prior is zero on every mapped cell; check its extent and values.")
    remarks = [f"{text}, and are left out." for key, text in reasons.items() if key != _MASKED]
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
