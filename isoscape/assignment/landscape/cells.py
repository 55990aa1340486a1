"""The places that a specimen may come from: the mapped cells, chunk by chunk."""

import math
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from rasterio.windows import Window

from isoscape.assignment.landscape.areas import (
    Box,
    Extent,
    boxes_around,
    in_space,
    km_from,
    meets,
    rings_around,
)
from isoscape.assignment.landscape.draws import draws
from isoscape.assignment.landscape.likelihood import Likelihood
from isoscape.assignment.measurements.specimens import Site
from isoscape.distribution.cells import CellDistribution
from isoscape.grid import Grid
from isoscape.runtime.describing import describe
from isoscape.runtime.digests import hash_of
from isoscape.runtime.kernels.compiling import in_place
from isoscape.runtime.memory import SpillingList

MEMORY = 512 * 2**20
"""The bytes of cells that stay in memory. The rest wait in a scratch file."""
SHORE_KM = 5.0
"""A site off the mapped cells takes the nearest within this distance, or within a cell's side."""
SLIVER = 0.01
"""A share of an area that is too small to count."""
SAMPLED = 2**14
"""So many evenly spread cells stand for the whole map, where a share of it is wanted."""

_MOST_PLACED, _RINGS, _FEWEST_CELLS = 32, 40, 3


@dataclass(frozen=True, eq=False)
class MappedChunk:
    """The mapped cells of one window. `index` holds their flat positions in it, rising."""

    window: Window
    index: np.ndarray
    areas: np.ndarray
    weights: np.ndarray
    """The areas again, or ones where cells count alike."""
    layers: tuple[CellDistribution, ...]
    """One for each isotope."""
    log_prior: np.ndarray | None = None
    members: tuple[np.ndarray, ...] = ()
    """For each named polygon, the positions in `index` of its cells."""
    veiled: np.ndarray | None = None
    """Whether the map extrapolates at each cell, if that is known."""
    means: np.ndarray | None = None
    """A forest's means, where they were asked for."""

    @property
    def mapped_means(self) -> np.ndarray:
        """The first isotope's mean at each cell."""
        return self.layers[0].medians if self.means is None else self.means

    @property
    def size(self) -> int:
        """The bytes of its arrays."""
        arrays = [self.index, self.areas, self.weights, self.log_prior, self.veiled]
        arrays += [self.means, *(layer.rows for layer in self.layers), *self.members]
        return sum({id(array): array.nbytes for array in arrays if array is not None}.values())

    def rows_and_columns(self, positions: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """Where in the whole grid the cells at `positions` lie."""
        rows, columns = np.divmod(self.index[positions].astype(np.intp), self.window.width)
        return rows + self.window.row_off, columns + self.window.col_off

    def in_box(self, box: Box) -> np.ndarray:
        """The positions of its cells in a box that meets its window."""
        (top, bottom, left, right), window = box, self.window
        first_row, end_row = window.row_off, window.row_off + window.height
        rows = np.arange(max(math.ceil(top), first_row), min(bottom // 1 + 1, end_row))
        span = np.array([math.ceil(left), math.floor(right) + 1]) - window.col_off
        limits = (rows - first_row) * window.width + span.clip(0, window.width)[:, None]
        starts, ends = np.searchsorted(self.index, limits.astype(self.index.dtype))
        counts = ends - starts
        return np.arange(counts.sum()) + np.repeat(ends - counts.cumsum(), counts)

    def block(self, values: np.ndarray, fill: float, dtype: str) -> np.ndarray:
        """The window as a raster, with a value for each cell and `fill` elsewhere."""
        block = np.full(self.window.height * self.window.width, fill, dtype)
        _scatter(self.index, values.astype(dtype, copy=False).reshape(self.index.shape), block)
        return block.reshape(self.window.height, self.window.width)


@in_place
def _scatter(index: np.ndarray, values: np.ndarray, block: np.ndarray) -> None:
    """NumPy would first widen the index, and take three times as long."""
    for cell in range(len(index)):
        block[index[cell]] = values[cell]


class CellSubset(NamedTuple):
    """Some cells of the chunk that has this number."""

    chunk: int
    positions: np.ndarray


class Nouns(NamedTuple):
    """What a landscape is made of, and how its size is told."""

    cell: str = "cell"
    cells: str = "cells"
    unit: str = "km²"
    extent: str = "area"
    whole: str = "map"


class Landscape:
    """Maps, prior and mask, read once for any number of specimens. See `open_landscape`.

    On a river the cells are its reaches, and all that is called an area is a length in km.
    """

    words = Nouns()

    def __init__(
        self,
        grid: Grid,
        likelihood: Likelihood,
        chunks: Iterable[MappedChunk],
        *,
        polygons: Sequence[str] = (),
        extent: Extent | None = None,
        scratch: Path | None = None,
        distance_prior: float | None = None,
    ) -> None:
        self.distance_prior = distance_prior
        self._points: dict[int, np.ndarray] = {}
        self._placed = Counter[int]()
        self._placing = threading.Lock()
        self._last_cell: tuple[Site | None, CellSubset | None] = None, None
        self.grid, self.likelihood, self.scratch = grid, likelihood, scratch
        self.polygons, self._extent = tuple(polygons), extent or Extent((grid,))
        self.chunks: SpillingList[MappedChunk] = SpillingList(MEMORY, scratch)
        self.windows: list[Window] = []
        self._chunk_km2: list[float] = []
        self.remarks: list[str] = []
        self.count, self.area_km2, self.weight, self.possible = 0, 0.0, 0.0, False
        self.polygon_km2 = np.zeros(len(polygons))
        for cells in chunks:
            self.chunks.append(cells, cells.size)
            self.windows.append(cells.window)
            self.count += len(cells.index)
            self._chunk_km2.append(cells.areas.sum())
            self.area_km2 += self._chunk_km2[-1]
            self.weight += cells.weights.sum()
            self.possible |= cells.log_prior is None or bool(np.isfinite(cells.log_prior).any())
            self.polygon_km2 += [cells.areas[members].sum() for members in cells.members]

    def __repr__(self) -> str:
        sizes = f"{self.count:,} {self.words.cells}", f"{self.area_km2:,.0f} {self.words.unit}"
        return describe(self, ", ".join(self.likelihood.names), *sizes)

    def correlate(self, correlation: np.ndarray) -> None:
        """Set the correlation of the isotopes' errors.

        Parameters
        ----------
        correlation
            A matrix, with a row for each isotope.
        """
        self.likelihood = replace(self.likelihood, correlation=correlation)

    def in_own_units(self, table: pd.DataFrame) -> pd.DataFrame:
        """Give a table whose headings say km in place of km2, if this is a river.

        Parameters
        ----------
        table
            One of a job's tables.
        """
        return table

    def share_of_circle(self, area_km2: float, km: float) -> float:
        """Say how much of a circle is mapped; NaN where cells are too coarse to tell.

        Parameters
        ----------
        area_km2
            The mapped area in it.
        km
            Its radius.
        """
        is_fine = km >= _FEWEST_CELLS * self.grid.cell_km
        return min(area_km2 / (math.pi * km**2), 1.0) if is_fine else math.nan

    def fingerprint(self) -> str:
        """A hash of every cell and every assumption."""
        about = self.grid.crs, self.grid.transform[:6], self.grid.shape, self.polygons, self.remarks
        assumed = astuple(self.likelihood), self.distance_prior
        return hash_of([about, assumed, *map(hash_of, self.chunks)])

    @cached_property
    def sampled(self) -> list[np.ndarray]:
        """The positions in each chunk of the cells of `sample`."""
        areas = ((cells.areas, 1 / self.area_km2) for cells in self.chunks)
        return [*draws(areas, np.divide(self._chunk_km2, self.area_km2), SAMPLED)]

    @cached_property
    def sample(self) -> tuple[CellDistribution, ...]:
        """Each isotope's layer at `SAMPLED` cells, drawn evenly by area."""
        chunks = zip(self.chunks, self.sampled, strict=True)
        parts = [[layer.take(drawn) for layer in cells.layers] for cells, drawn in chunks]
        return tuple(map(CellDistribution.join, zip(*parts, strict=True)))

    def distances(
        self, chunk: int, site: Site, positions: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """The kilometres from some of a chunk's cells to a site.

        Parameters
        ----------
        chunk
            The chunk's number.
        site
            Longitude and latitude, in degrees.
        positions
            Positions among the chunk's cells; by default all.
        """
        # Once sites have asked for many of a chunk's cells, all are placed, and are kept.
        if not isinstance(positions, slice) and chunk not in self._points:
            self._placed[chunk] += len(positions)
            if self._placed[chunk] < self.windows[chunk].width * self.windows[chunk].height / 2:
                return km_from(self._in_space(chunk, positions), site)
        with self._placing:
            if (points := self._points.pop(chunk, None)) is None:
                points, self._placed[chunk] = self._in_space(chunk, slice(None)), 0
            self._points[chunk] = points
            if len(self._points) > _MOST_PLACED:
                del self._points[next(iter(self._points))]
        return km_from(points[:, positions], site)

    def _in_space(self, chunk: int, positions: np.ndarray | slice) -> np.ndarray:
        return in_space(*self.lonlat(self.chunks[chunk], positions)).astype("float32")

    def lonlat(
        self, cells: MappedChunk, positions: np.ndarray | slice
    ) -> tuple[np.ndarray, np.ndarray]:
        """The centres of some of a chunk's cells.

        Parameters
        ----------
        cells
            One of the `chunks`.
        positions
            Positions among the chunk's cells.
        """
        return self.centres([(cells, positions)])

    def centres(
        self, parts: Iterable[tuple[MappedChunk, np.ndarray | slice]]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same for cells of several chunks, end to end.

        Parameters
        ----------
        parts
            Each chunk, with positions among its cells.
        """
        rows, columns = np.hstack([cells.rows_and_columns(at) for cells, at in parts])
        return self.grid.to_lonlat(rows + 0.5, columns + 0.5)

    def cell_at(self, site: Site) -> CellSubset | None:
        """The cell that holds a site, or the nearest if the site is just off the shore.

        Parameters
        ----------
        site
            Longitude and latitude, in degrees.
        """
        last, found = self._last_cell
        if site != last:
            self._last_cell = site, (found := self._cell_at(site))
        return found

    def _cell_at(self, site: Site) -> CellSubset | None:
        place = np.array(site, float)[:, None]
        if not self._extent.holds(*place)[0]:
            return None
        row, column = _cells_holding(self.grid, *place)[:, 0]
        if inside := self._in_boxes([(row, row, column, column)]):
            return inside[0]
        nearest = [
            (km.min(), chunk, positions[km.argmin()])
            for (chunk, positions), km in self._within(site, shore_km(self.grid))
        ]
        return CellSubset(min(nearest)[1], np.array([min(nearest)[2]])) if nearest else None

    def km_to_nearest(self, site: Site, most: float) -> float:
        """The distance from a site to the nearest cell's centre; infinite if that is too far.

        Parameters
        ----------
        site
            Longitude and latitude, in degrees.
        most
            How many km to search.
        """
        return min((float(km.min()) for _, km in self._within(site, most)), default=math.inf)

    def around(self, site: Site, km: float) -> list[CellSubset]:
        """The site's own cell and those with centres within `km`, or none if it is off the map.

        Parameters
        ----------
        site
            Longitude and latitude, in degrees.
        km
            The radius.
        """
        if not (own := self.cell_at(site)):
            return []
        found = dict(selection for selection, _ in self._within(site, km)) if km else {}
        if own.positions[0] not in found.get(own.chunk, ()):
            found[own.chunk] = np.union1d(found.get(own.chunk, own.positions), own.positions)
        return [CellSubset(*pair) for pair in found.items()]

    def share_beyond_edge(self, site: Site, km: float) -> float:
        """The share of the land within `km` of a site that lies past the edge of any map.

        Where a map ends on land, the land is taken to go on.

        Parameters
        ----------
        site
            Longitude and latitude, in degrees.
        km
            The radius.
        """
        if not km or self._extent.holds(*rings_around(site, np.array([km]))).all():
            return 0.0
        radii = np.append(0, (np.arange(_RINGS) + 0.5) / _RINGS)
        lon, lat = rings_around(site, km * radii)
        inside = self._extent.holds(lon, lat)
        mapped = self._is_mapped(lon, lat) & inside
        mapped[0], reached = True, np.logical_and.accumulate(inside).sum(axis=0).clip(1)
        beyond = ~inside & mapped[reached - 1, np.arange(len(reached))]
        return float((radii @ beyond).sum() / max((radii @ (beyond | mapped)).sum(), 1e-9))

    def _is_mapped(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        (rows, columns), found = _cells_holding(self.grid, lon, lat), np.zeros(lon.shape, bool)
        for chunk, window in enumerate(self.windows):
            down, across = rows - window.row_off, columns - window.col_off
            here = (down >= 0) & (down < window.height) & (across >= 0) & (across < window.width)
            if here.any():
                index = self.chunks[chunk].index
                flat = (down * window.width + across)[here].astype(index.dtype)
                found[here] = index[np.searchsorted(index[:-1], flat)] == flat
        return found

    def _within(self, site: Site, km: float) -> list[tuple[CellSubset, np.ndarray]]:
        found = []
        for chunk, positions in self._in_boxes(boxes_around(self.grid, site, km)):
            distances = self.distances(chunk, site, positions)
            if (near := distances <= km).any():
                found.append((CellSubset(chunk, positions[near]), distances[near]))
        return found

    def _in_boxes(self, boxes: Sequence[Box]) -> list[CellSubset]:
        found = []
        for chunk, window in enumerate(self.windows):
            parts = [self.chunks[chunk].in_box(box) for box in boxes if meets(window, box)]
            if any(map(len, parts)):
                found.append(CellSubset(chunk, np.concatenate(parts)))
        return found


def _cells_holding(grid: Grid, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    pairs = zip(grid.from_lonlat(lon, lat), grid.shape, strict=True)
    return np.array([np.floor(at).clip(0, count - 1) for at, count in pairs])


def shore_km(grid: Grid) -> float:
    """How far from a mapped cell's centre a site may lie, and still take that cell."""
    return max(SHORE_KM, grid.cell_km)
