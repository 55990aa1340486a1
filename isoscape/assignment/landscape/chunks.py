"""The mapped cells of each window, from the maps, the prior, the mask and the polygons."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
from rasterio.windows import Window

from isoscape.assignment.landscape.areas import cell_areas
from isoscape.assignment.landscape.assumptions import Assumptions
from isoscape.assignment.landscape.bands import Band, QuantileBands, only_band
from isoscape.assignment.landscape.cells import MappedChunk
from isoscape.assignment.landscape.maps import IsotopeMap, raster_data
from isoscape.builds.cells import StoredQuantiles, check_windows
from isoscape.builds.stored import StoredBuild
from isoscape.degrees import Bounds, with_margin, wrap_longitudes
from isoscape.distribution.cells import CellDistribution, Normal
from isoscape.errors import IsoscapeError, option
from isoscape.formats.layout import DISTRIBUTION, raster_file
from isoscape.grid import Grid
from isoscape.rasters.features import Features, read_polygons
from isoscape.rasters.polygons import Polygons
from isoscape.runtime.progress import Progress
from isoscape.runtime.storage.addresses import Location
from isoscape.tables import LAYERS, TableSource, spelt_alike

MASKED, IMPOSSIBLE = "lie outside the mask", "that cannot be"

MOST_POLYGONS = 1000

_NAME_SPELLINGS = ("name", "region", "label", "name en", "admin", "country", "id")
_LATTICE = 101


@dataclass(frozen=True, eq=False)
class ChunkReader:
    """The open inputs of a landscape, all read on the first isotope's grid."""

    grid: Grid
    first: IsotopeMap
    quantiles: StoredQuantiles | None
    normals: Mapping[IsotopeMap, tuple[Band, Band]]
    further: Mapping[IsotopeMap, QuantileBands | None]
    """The maps after the first, with the whole distribution of each that is not to be normal."""
    prior: Band | None
    mask: Band | Polygons | None
    polygons: Mapping[str, Polygons]
    area_weights: bool
    veil: Band | None
    means: Band | None
    lost: Counter[str] = field(default_factory=Counter)
    """The number of mapped cells that were left out, by reason."""

    @classmethod
    @contextmanager
    def open(
        cls, maps: Sequence[IsotopeMap], given: Assumptions, *, in_part: bool
    ) -> Iterator[Self]:
        """Open every input. A build that is read `in_part` is not summed, and gives its means."""
        first, build = maps[0], _build_for(maps[0], given.likelihood)
        with ExitStack() as opened:
            quantiles = opened.enter_context(closing(StoredQuantiles(build))) if build else None
            further = {it: it.whole(given.likelihood, quickly=in_part) for it in maps[1:]}
            normals = {
                it: it.bands(is_first=it is first, quickly=in_part)
                for it in maps[bool(build) :]
                if not further.get(it)
            }
            grid = quantiles.grid if quantiles else normals[first][0].grid
            reader = cls(
                grid,
                first,
                quantiles,
                normals,
                further,
                prior=None
                if given.prior is None
                else only_band(raster_data(given.prior), "a prior"),
                mask=_open_mask(given.mask, grid),
                polygons={}
                if given.polygons is None
                else read_named(given.polygons, grid, given.polygon_name),
                area_weights=given.area_weights,
                veil=None
                if first.applicability is None
                else only_band(first.applicability, "the applicability"),
                means=only_band(build.raster("mean"), "a build's mean")
                if build and in_part
                else None,
            )
            for band in reader.bands:
                opened.callback(band.close)
            yield reader

    @property
    def bands(self) -> list[Band]:
        """All that are read."""
        given = *chain(*self.normals.values()), self.prior, self.mask, self.veil, self.means
        wholes = (band for it in self.further.values() if it for band in it.bands)
        return [band for band in (*given, *wholes) if isinstance(band, Band)]

    def check(self, windows: Sequence[Window]) -> None:
        """Stop if the first map's build is damaged in these windows."""
        if build := self.first.build:
            names = [*(self.quantiles.names if self.quantiles else ())]
            names += ["applicability"] * bool(self.veil) + ["mean"] * bool(self.means)
            check_windows(build, names, windows)

    def chunks(self, windows: Sequence[Window], progress: Progress) -> Iterator[MappedChunk]:
        """The windows that hold any mapped cell."""
        for done, window in enumerate(windows, start=1):
            if cells := self._cells(window):
                yield cells
            progress("Reading the maps", done, len(windows))

    def _cells(self, window: Window) -> MappedChunk | None:
        index, first = self._first_layer(window)
        if len(index) and self.mask is not None:
            inside = self._in_mask(self.mask, window, index)
            self.lost[MASKED] += int((~inside).sum())
            index, first = index[inside], first.where(inside)
        if not len(index):
            return None
        layers, areas = [first], cell_areas(self.grid, window, index)
        gaps = {"lie outside the world's outline": ~(areas > 0)}
        if bands := self.normals.get(self.first):
            gaps |= gaps_in(self.first, bands, *first.rows)
        sample = partial(Band.at, grid=self.grid, window=window, index=index, smooth=True)
        for isotope, whole in self.further.items():
            layer, lacking = further_layer(isotope, whole or self.normals[isotope], sample)
            layers.append(layer)
            gaps |= lacking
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
            tuple(layer if kept.all() else layer.where(kept) for layer in layers),
            None if prior is None else prior[kept],
            tuple(_members(polygons, window, index) for polygons in self.polygons.values()),
            self.veil.at(self.grid, window, index, smooth=False) > 1 if self.veil else None,
            self.means.read(window)[index] if self.means else None,
        )

    def _first_layer(self, window: Window) -> tuple[np.ndarray, CellDistribution]:
        if self.quantiles:
            return self.quantiles.read(window)
        mean, sd = self.normals[self.first]
        index = np.flatnonzero(~np.isnan(means := mean.read(window)))
        return index, Normal.of(means[index], (sd.read(window) if len(index) else means)[index])

    def _in_mask(self, mask: Band | Polygons, window: Window, index: np.ndarray) -> np.ndarray:
        if isinstance(mask, Band):
            return mask.at(self.grid, window, index, smooth=False) > 0
        return mask.read(window).ravel()[index] > 0

    def _log_prior(self, window: Window, index: np.ndarray) -> np.ndarray | None:
        if self.prior is None:
            return None
        return log_of_prior(self.prior, self.prior.density_at(self.grid, window, index))

    def _without(self, gaps: Mapping[str, np.ndarray]) -> np.ndarray:
        kept = np.True_
        for reason, gap in gaps.items():
            self.lost[reason] += int((gap & kept).sum())
            kept = kept & ~gap
        return np.asarray(kept)


def _build_for(first: IsotopeMap, likelihood: str | None) -> StoredBuild | None:
    """The build whose distribution is to be read, or None where each cell is to be normal."""
    build = first.build if first.sd is None else None
    if likelihood is None:
        first.warn_if_changed()
    if likelihood == "normal" or (likelihood is None and build is None):
        return None
    if build is None:
        raise IsoscapeError(
            "The forest likelihood needs a build folder, or its whole and unchanged Dataset, "
            f"without {option('sd')}."
        )
    if not build.has(DISTRIBUTION):
        raise IsoscapeError(
            f"{build.folder} has no {raster_file(DISTRIBUTION)}; give the folder of a finished "
            f"build, or its {raster_file('mean')} with {option('sd', raster_file('sd'))}."
        )
    return build


def _open_mask(source: Any, grid: Grid) -> Band | Polygons | None:
    if source is None:
        return None
    return (
        read_outline(source, grid)
        if is_outline(source)
        else only_band(raster_data(source), "a mask")
    )


def is_outline(mask: Any) -> bool:
    """Whether a mask is polygons, and not a raster."""
    if isinstance(mask, pd.DataFrame):
        return True
    return isinstance(data := raster_data(mask), Location) and data.suffix.lower() in LAYERS


def log_of_prior(prior: Band, values: np.ndarray) -> np.ndarray:
    """The logarithms of some of its values, which must not be negative."""
    if (values < 0).any():
        raise IsoscapeError(
            f"{prior.where} holds {values[values < 0][0]:g}, and a prior cannot be "
            "negative; if that means no data, declare it as the file's nodata value."
        )
    with np.errstate(divide="ignore"):
        return np.log(values)


def further_layer(
    isotope: IsotopeMap,
    bands: QuantileBands | tuple[Band, Band],
    sample: Callable[[Band], np.ndarray],
) -> tuple[CellDistribution, dict[str, np.ndarray]]:
    """A further map at the cells that `sample` reads and, by reason, where it cannot be used."""
    if isinstance(bands, QuantileBands):
        quantiles, lacking = bands.read(sample)
        return quantiles, {f"have no {isotope.name} in its build": lacking}
    normal = Normal.of(*map(sample, bands))
    return normal, gaps_in(isotope, bands, *normal.rows)


def gaps_in(
    isotope: IsotopeMap, bands: tuple[Band, Band], means: np.ndarray, sds: np.ndarray
) -> dict[str, np.ndarray]:
    """By reason, where a mean and an SD cannot be used."""
    (mean, sd), quantity = (band.name for band in bands), isotope.quantity
    low, high = quantity.mappable
    return {
        f"have no {isotope.name} in {mean}": np.isnan(means),
        f"have a mean in {mean} {IMPOSSIBLE} {quantity.label}": (means < low) | (means > high),
        f"have no SD, or a negative one, in {sd}": ~(sds >= 0),
        f"have an SD in {sd} as large as a ratio": (sds >= low) & (low > 0),
    }


def _members(polygons: Polygons, window: Window, index: np.ndarray) -> np.ndarray:
    if not len(polygons.near(window)):
        return np.empty(0, np.uint32)
    return np.flatnonzero(polygons.read(window).ravel()[index] > 0).astype(np.uint32)


def read_outline(source: TableSource, grid: Grid) -> Polygons:
    """All the polygons of a file or a GeoDataFrame, as one."""
    return _on_grid(read_polygons(source).geometry, grid, _bounds(grid))


def read_named(source: TableSource, grid: Grid, column: str | None) -> dict[str, Polygons]:
    """`named_shapes`, on a grid."""
    bounds, places = _bounds(grid), named_shapes(source, column)
    return {name: _on_grid(shapes, grid, bounds) for name, shapes in places.items()}


def named_shapes(source: TableSource, column: str | None) -> dict[str, Any]:
    """The polygons by name. Features of one name are one place, and places may overlap."""
    table = read_polygons(source)
    heading = table.column(column) if column else table.find(_NAME_SPELLINGS)
    if heading is None:
        raise IsoscapeError(
            f"{table.name}: cannot tell which of {table.headings or 'its columns'} names the "
            f"polygons; head it 'name', or give it with {option('polygon_name')}."
        )
    names = spelt_alike(table.frame[heading])
    names = names.mask(names == "", "row " + names.index.to_series().astype(str))
    if names.nunique() > MOST_POLYGONS:
        raise IsoscapeError(
            f"{table.name} names {names.nunique():,} polygons and the limit is {MOST_POLYGONS:,}; "
            "choose a column with fewer names."
        )
    return dict(iter(table.geometry.groupby(names, sort=False)))


def _on_grid(shapes: Any, grid: Grid, bounds: Bounds) -> Polygons:
    return Features.of(shapes).on_grid(grid, bounds)


def _bounds(grid: Grid) -> Bounds:
    """Degrees that hold the grid. A projection may fail on polygons far outside them."""
    lon, lat = grid.to_lonlat(*np.meshgrid(*(np.linspace(0, n, _LATTICE) for n in grid.shape)))
    if np.isnan(lon).any():
        return -180, -90, 180, 90
    lon = wrap_longitudes(lon, centre=lon[_LATTICE // 2, _LATTICE // 2])
    west, east = (
        (-180, 180) if np.ptp(lon) > 300 else wrap_longitudes(np.array([lon.min(), lon.max()]))
    )
    return with_margin(
        (west, lat.min(), east, lat.max()), 3 * grid.cell_km * max(grid.shape) / _LATTICE
    )
