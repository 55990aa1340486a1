"""Polygons on a landscape's grid: a mask, or named places to weigh against one another."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from isoscape.degrees import Bounds, with_margin, wrap_longitudes
from isoscape.errors import IsoscapeError, option
from isoscape.grid import Grid
from isoscape.stack.polygons import Polygons
from isoscape.stack.vector import Features, read_polygons
from isoscape.tables import TableSource, spelt_alike

MOST_POLYGONS = 1000
MOST_PAIRED = 10
"""Of more polygons than this, only the most probable is compared with the others."""

_NAME_SPELLINGS = ("name", "region", "label", "name en", "admin", "country", "id")
_LATTICE = 101


def read_outline(source: TableSource, grid: Grid) -> Polygons:
    """All the polygons of a file or a GeoDataFrame, as one."""
    return _on_grid(read_polygons(source).geometry, grid, _bounds(grid))


def read_named(source: TableSource, grid: Grid, column: str | None) -> dict[str, Polygons]:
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
    bounds = _bounds(grid)
    places = table.geometry.groupby(names, sort=False)
    return {name: _on_grid(shapes, grid, bounds) for name, shapes in places}


def odds(names: Sequence[str], logs: np.ndarray, areas: np.ndarray) -> list[dict[str, Any]]:
    """Pairs of polygons compared, from the logs of their probabilities.

    `odds_ratio` is assignR's [P1 / (1 - P1)] / [P2 / (1 - P2)]. `density_ratio` is the ratio of
    the probabilities per km², which does not favour the larger polygon.
    """
    mapped = np.flatnonzero(areas).tolist()
    if len(mapped) <= MOST_PAIRED:
        pairs = list(combinations(mapped, 2))
    else:
        best = mapped[logs[mapped].argmax()]
        pairs = [(best, other) for other in mapped if other != best]
    with np.errstate(all="ignore"):
        logits = logs - np.log(-np.expm1(logs))
        return [
            {
                "first": names[first],
                "second": names[second],
                "odds_ratio": np.exp(logits[first] - logits[second]),
                "probability_ratio": np.exp(logs[first] - logs[second]),
                "density_ratio": np.exp(logs[first] - logs[second]) * areas[second] / areas[first],
            }
            for first, second in pairs
        ]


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
