"""The places that a specimen may come from: the mapped cells, chunk by chunk."""

import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from rasterio.windows import Window

from isoscape.assignment.areas import box_around, in_space, km_from, meets
from isoscape.assignment.likelihood import Likelihood, centres
from isoscape.assignment.specimens import STRONTIUM, Site
from isoscape.assignment.spilling_list import SpillingList
from isoscape.grid import Grid
from isoscape.runtime.describing import counted, describe

MEMORY = 512 * 2**20
"""The bytes of cells that stay in memory. The rest wait in a scratch file."""
SHORE_KM = 5.0
"""A site off the mapped cells takes the nearest within this distance, or within a cell's side."""
SAMPLED = 2**14
"""So many evenly spread cells stand for the whole map, where a share of it is wanted."""

_MOST_PLACED = 32


@dataclass(frozen=True, eq=False)
class MappedChunk:
    """The mapped cells of one window. `index` holds their flat positions in it, rising."""

    window: Window
    index: np.ndarray
    areas: np.ndarray
    weights: np.ndarray
    """The areas again, or ones where cells count alike."""
    layers: tuple[np.ndarray, ...]
    """For each isotope, its (band, cell) values."""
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
        return self.layers[0][0] if self.means is None else self.means

    @property
    def size(self) -> int:
        """The bytes of its arrays."""
        arrays = [self.index, self.areas, self.weights, self.log_prior, self.veiled]
        arrays += [self.means, *self.layers, *self.members]
        return sum({id(array): array.nbytes for array in arrays if array is not None}.values())

    def rows_and_columns(self, positions: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """Where in the whole grid the cells at `positions` lie."""
        rows, columns = np.divmod(self.index[positions].astype(np.intp), self.window.width)
        return rows + self.window.row_off, columns + self.window.col_off

    def block(self, values: np.ndarray, fill: float, dtype: str) -> np.ndarray:
        """The window as a raster, with a value for each cell and `fill` elsewhere."""
        block = np.full(self.window.height * self.window.width, fill, dtype)
        block[self.index] = values
        return block.reshape(self.window.height, self.window.width)


class CellSubset(NamedTuple):
    """Some cells of the chunk that has this number."""

    chunk: int
    positions: np.ndarray


class Landscape:
    """Maps, prior and mask, read once for any number of specimens. See `open_landscape`."""

    def __init__(
        self,
        grid: Grid,
        likelihood: Likelihood,
        chunks: Iterable[MappedChunk],
        *,
        polygons: Sequence[str] = (),
        scratch: Path | None = None,
        distance_prior: float | None = None,
    ) -> None:
        self.distance_prior = distance_prior
        self._points: dict[int, np.ndarray] = {}
        self._placing = threading.Lock()
        self.grid, self.likelihood, self.scratch = grid, likelihood, scratch
        self.polygons = tuple(polygons)
        self.chunks: SpillingList[MappedChunk] = SpillingList(MEMORY, scratch)
        self.windows: list[Window] = []
        self.remarks: list[str] = []
        self.count, self.area_km2, self.weight, self.possible = 0, 0.0, 0.0, False
        self.polygon_km2 = np.zeros(len(polygons))
        for cells in chunks:
            self.chunks.append(cells, cells.size)
            self.windows.append(cells.window)
            self.count += len(cells.index)
            self.area_km2 += cells.areas.sum()
            self.weight += cells.weights.sum()
            self.possible |= cells.log_prior is None or bool(np.isfinite(cells.log_prior).any())
            self.polygon_km2 += [cells.areas[members].sum() for members in cells.members]

    def __repr__(self) -> str:
        sizes = counted(self.count, "cell"), f"{self.area_km2:,.0f} km2"
        return describe(self, ", ".join(self.likelihood.names), *sizes)

    def correlate(self, correlation: np.ndarray) -> None:
        """Set the correlation of the isotopes' errors.

        Parameters
        ----------
        correlation
            A matrix, with a row for each isotope.
        """
        self.likelihood = replace(self.likelihood, correlation=correlation)

    def fingerprint(self) -> str:
        """A hash of every cell and every assumption."""
        about = self.grid.crs, self.grid.transform[:6], self.grid.shape, self.polygons, self.remarks
        assumed = astuple(self.likelihood), self.distance_prior
        return joblib.hash([about, assumed, *map(joblib.hash, self.chunks)])

    @cached_property
    def sample(self) -> tuple[np.ndarray, ...]:
        """Each isotope's layer at `SAMPLED` cells, drawn evenly by area."""
        marks, before, parts = even_shares(SAMPLED) * self.area_km2, 0.0, []
        for cells in self.chunks:
            totals = before + cells.areas.cumsum()
            within = marks[slice(*np.searchsorted(marks, [before, totals[-1]]))]
            drawn, before = np.searchsorted(totals[:-1], within), totals[-1]
            parts.append([layer.take(drawn, 1) for layer in cells.layers])
        return tuple(map(np.hstack, zip(*parts, strict=True)))

    @cached_property
    def is_strontium(self) -> tuple[bool, ...]:
        """Whether each map is of 87Sr/86Sr, by its name or its values."""
        pairs = zip(self.likelihood.names, self.sample, strict=True)
        return tuple(name == STRONTIUM or 0.7 < np.median(centres(it)) < 0.76 for name, it in pairs)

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
        with self._placing:
            if (points := self._points.pop(chunk, None)) is None:
                points = in_space(*self.lonlat(self.chunks[chunk], slice(None))).astype("float32")
            self._points[chunk] = points
            if len(self._points) > _MOST_PLACED:
                del self._points[next(iter(self._points))]
        return km_from(points[:, positions], site)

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
        rows, columns = cells.rows_and_columns(positions)
        return self.grid.to_lonlat(rows + 0.5, columns + 0.5)

    def cell_at(self, site: Site) -> CellSubset | None:
        """The cell that holds a site, or the nearest if the site is just off the shore.

        Parameters
        ----------
        site
            Longitude and latitude, in degrees.
        """
        row, column = np.floor(self.grid.from_lonlat(*np.array(site, float)[:, None]))[:, 0]
        if inside := self._in_box(row, row, column, column):
            return inside[0]
        nearest = [
            (km.min(), chunk, positions[km.argmin()])
            for (chunk, positions), km in self._within(site, shore_km(self.grid))
        ]
        return CellSubset(min(nearest)[1], np.array([min(nearest)[2]])) if nearest else None

    def around(self, site: Site, km: float) -> list[CellSubset]:
        """The site's own cell, and the cells whose centres lie within `km` of it.

        Parameters
        ----------
        site
            Longitude and latitude, in degrees.
        km
            The radius.
        """
        found = dict(selection for selection, _ in self._within(site, km)) if km else {}
        if found and km > 2 * self.grid.cell_km:
            return [CellSubset(*pair) for pair in found.items()]
        if (own := self.cell_at(site)) and own.positions[0] not in found.get(own.chunk, ()):
            found[own.chunk] = np.union1d(found.get(own.chunk, own.positions), own.positions)
        return [CellSubset(*pair) for pair in found.items()]

    def _within(self, site: Site, km: float) -> list[tuple[CellSubset, np.ndarray]]:
        box, found = box_around(self.grid, site, km), []
        for chunk, positions in self._in_box(*box) if box else ():
            distances = self.distances(chunk, site, positions)
            if (near := distances <= km).any():
                found.append((CellSubset(chunk, positions[near]), distances[near]))
        return found

    def _in_box(self, top: float, bottom: float, left: float, right: float) -> list[CellSubset]:
        found = []
        for chunk, window in enumerate(self.windows):
            if meets(window, (top, bottom, left, right)):
                first_row, end_row = window.row_off, window.row_off + window.height
                cells = self.chunks[chunk]
                rows = np.arange(max(math.ceil(top), first_row), min(bottom // 1 + 1, end_row))
                span = np.array([math.ceil(left), math.floor(right) + 1]) - window.col_off
                limits = (rows - first_row) * window.width + span.clip(0, window.width)[:, None]
                starts, ends = np.searchsorted(cells.index, limits.astype(cells.index.dtype))
                counts = ends - starts
                positions = np.arange(counts.sum()) + np.repeat(ends - counts.cumsum(), counts)
                if positions.size:
                    found.append(CellSubset(chunk, positions))
        return found


def shore_km(grid: Grid) -> float:
    """How far from a mapped cell's centre a site may lie, and still take that cell."""
    return max(SHORE_KM, grid.cell_km)


def even_shares(count: int) -> np.ndarray:
    """A point in each of `count` equal parts of the span from 0 to 1."""
    # Golden-ratio offsets keep the points from falling in step with the grid's rows.
    steps = np.arange(count)
    return (steps + (steps + 1) * (math.sqrt(5) - 1) / 2 % 1) / count
