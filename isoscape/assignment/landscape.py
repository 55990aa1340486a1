"""The places that a specimen may come from: the mapped cells, chunk by chunk."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from rasterio.windows import Window

from isoscape.assignment.areas import WGS84, geodesics
from isoscape.assignment.likelihood import Likelihood
from isoscape.assignment.specimens import Site
from isoscape.assignment.spilling_list import SpillingList
from isoscape.grid import Grid
from isoscape.runtime.describing import counted, describe

MEMORY = 512 * 2**20
"""The bytes of cells that stay in memory. The rest wait in a scratch file."""
SHORE_KM = 5.0
"""A site off the mapped cells takes the nearest within this distance, or within a cell's side."""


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

    @property
    def size(self) -> int:
        """The bytes of its arrays."""
        arrays = [self.index, self.areas, self.weights, self.log_prior, *self.layers, *self.members]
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
    ) -> None:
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
        return joblib.hash([about, astuple(self.likelihood), *map(joblib.hash, self.chunks)])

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
        reach = max(SHORE_KM, math.sqrt(self.area_km2 / self.count))
        nearest = [
            (km.min(), chunk, positions[km.argmin()])
            for (chunk, positions), km in self._within(site, reach)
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
        found = dict(selection for selection, _ in self._within(site, km))
        if own := self.cell_at(site):
            found[own.chunk] = np.union1d(found.get(own.chunk, own.positions), own.positions)
        return [CellSubset(*pair) for pair in found.items()]

    def _within(self, site: Site, km: float) -> list[tuple[CellSubset, np.ndarray]]:
        bearings, reaches = np.meshgrid(np.arange(0, 360, 5.0), np.linspace(0, 1020 * km, 6))
        lon, lat, _ = WGS84.fwd(
            np.full(bearings.size, site[0]),
            np.full(bearings.size, site[1]),
            bearings.ravel(),
            reaches.ravel(),
        )
        disc = np.array(self.grid.from_lonlat(lon, lat))
        rows, columns = disc[:, np.isfinite(disc).all(axis=0)]
        if not rows.size:
            return []
        found = []
        box = rows.min() - 1, rows.max(), columns.min() - 1, columns.max()
        for chunk, positions in self._in_box(*box):
            lon, lat = self.lonlat(self.chunks[chunk], positions)
            distances = geodesics(lon, lat, site)[0]
            if (near := distances <= km).any():
                found.append((CellSubset(chunk, positions[near]), distances[near]))
        return found

    def _in_box(self, top: float, bottom: float, left: float, right: float) -> list[CellSubset]:
        found = []
        for chunk, window in enumerate(self.windows):
            (first_row, end_row), (first_column, end_column) = window.toranges()
            if (
                top < end_row
                and bottom >= first_row
                and left < end_column
                and right >= first_column
            ):
                cells = self.chunks[chunk]
                span = np.clip([math.ceil(top), math.floor(bottom) + 1], first_row, end_row)
                limits = ((span - first_row) * window.width).astype(cells.index.dtype)
                positions = np.arange(*np.searchsorted(cells.index, limits))
                columns = cells.rows_and_columns(positions)[1]
                if (positions := positions[(columns >= left) & (columns <= right)]).size:
                    found.append(CellSubset(chunk, positions))
        return found
