"""Gaps take the value of the source's nearest valid pixel, by great-circle distance."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window, intersect

from isoscape import sphere
from isoscape.degrees import (
    EARTH_RADIUS_KM,
    degrees_within,
    lattice,
    split_at_antimeridian,
    with_margin,
    wrap_longitudes,
)
from isoscape.grid import Grid, is_geographic
from isoscape.nearest import nearest_points, nearly_nearest
from isoscape.stack.warp.cells import Cells, Source, padded, pieces, window_around
from isoscape.stack.warp.mesh import Pair
from isoscape.stack.warp.shores import Shore, Shores

DEFAULT_FILL_KM = 5.0
MOST_FILL_PIXELS = 2500
_LARGEST_WINDOW = 2**22
"""Large, since each window is read with a margin."""
_SQUARE, _FEW_PER_GAP = 8, 16


class _Gaps(NamedTuple):
    """Gaps near each other, and the windows that hold every pixel within their reach."""

    cells: np.ndarray
    positions: Pair
    places: Pair
    """Longitudes and latitudes."""
    windows: list[Window]


class _Donors(NamedTuple):
    """The cells that can be filled, each with a pixel and the distance to its edge."""

    cells: np.ndarray
    pixels: np.ndarray
    """Indices in the shore."""
    km: np.ndarray


def fill(
    source: Source, cells: Cells, values: np.ndarray, fill_km: float, shores: Shores | None = None
) -> None:
    """Fill, in place, each NaN that lies within `fill_km` of the edge of a valid pixel.

    `shores` spare a source that is filled many times from being read again.
    """
    gaps = np.flatnonzero(np.isnan(values)) if fill_km else np.empty(0, int)
    if not len(gaps := gaps[np.isfinite(cells.lon[gaps])]):
        return
    # The layers of one dataset have the same gaps as a rule, and then share the search.
    key = source.grid, fill_km, gaps.tobytes()
    groups = cells.once(key, lambda: list(_groups(source.grid, cells, gaps, fill_km)))
    shores = shores or Shores(source)
    for number, group in enumerate(groups):
        shore = shores.around(group.windows)
        search = partial(_donors, source.grid, group, shore, fill_km)
        donors = cells.once((key, number, shore.outlines), search)
        if len(filled := donors.cells):
            values[filled] = shore.values.take(donors.pixels)
            cells.filled_km[filled] = np.maximum(cells.filled_km[filled], donors.km)


def _groups(grid: Grid, cells: Cells, gaps: np.ndarray, fill_km: float) -> Iterator[_Gaps]:
    rows, columns = cells.positions(grid, gaps)
    reach = fill_km + grid.cell_km
    pixels_per_gap = (max(cells.grid.cell_km, reach / 2) / grid.cell_km) ** 2
    for index, window in pieces(rows, columns, pixels_per_gap, largest=_LARGEST_WINDOW):
        members, positions = gaps[index], (rows[index], columns[index])
        # On the cells' own grid, pixels east and west are equally near: no interpolation chooses.
        own = grid == cells.grid
        places = grid.to_lonlat(*positions) if own else (cells.lon[members], cells.lat[members])
        windows = _windows_within(grid, window, places, reach)
        # Polygons, which are on the cells' own grid, go on beyond its edges.
        if windows := windows if own or grid.period else _clipped(grid, windows):
            yield _Gaps(members, positions, places, windows)


def _donors(grid: Grid, group: _Gaps, found_near: Shore, fill_km: float) -> _Donors:
    pixels, gaps, reach = found_near.pixels(), _vectors(*group.places), fill_km + grid.cell_km
    tried = np.flatnonzero(np.any([_holds(it, *pixels) for it in group.windows], axis=0))
    if len(tried) > _FEW_PER_GAP * len(gaps):
        tried = tried[_promising(grid, group.positions, gaps, pixels.take(tried, axis=1), reach)]
    shore = np.vstack([pixels.take(tried, axis=1), tried])
    if period := grid.period:
        shore[1] %= period
    # Of two equals the first is taken, and only this order is the same in every window.
    shore = shore[:, np.argsort((shore[0] << 32) + shore[1], kind="stable")]
    chosen, chords = nearest_points(gaps, _on_ground(grid, shore[:2] + 0.5), reach)
    found = np.flatnonzero(chosen >= 0)
    nearest = shore[:, chosen[found]]
    rows, columns = group.positions
    steps = _pixel_steps(grid, rows[found], columns[found], nearest)
    # The way to the pixel's centre crosses its edge half a pixel before it.
    km = sphere.arc_km(chords[found] / EARTH_RADIUS_KM) * (1 - 0.5 / np.maximum(steps, 0.5))
    near = km <= fill_km
    return _Donors(group.cells[found[near]], nearest[2, near], km[near])


def _holds(window: Window, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    (top, bottom), (left, right) = window.toranges()
    return (rows >= top) & (rows < bottom) & (columns >= left) & (columns < right)


def _promising(
    grid: Grid, positions: Pair, gaps: np.ndarray, pixels: np.ndarray, reach: float
) -> np.ndarray:
    """Which pixels may be the nearest to a gap, as one pixel of each small square tells.

    A fine source's shore has hundreds of pixels for each gap, and to place one is slow.
    """
    down, across = (pixels - pixels.min(axis=1, keepdims=True)) // _SQUARE
    squares = down * (across.max() + 1) + across
    member = np.full(squares.max() + 1, -1)
    member[squares] = np.arange(len(squares))
    held = np.flatnonzero(member >= 0)
    members = _on_ground(grid, pixels.take(member[held], axis=1) + 0.5)
    # A square's sides on the ground, at the gaps. Where one cannot be measured, all are kept.
    steps = _SQUARE * np.eye(2)[..., None]
    sides = (np.linalg.norm(_on_ground(grid, positions + it) - gaps, axis=1) for it in steps)
    slack = np.nan_to_num(np.max(sum(sides)), nan=np.inf)
    kept = np.zeros(len(member), bool)
    kept[held] = nearly_nearest(gaps, members, reach, slack) | np.isnan(members[:, 0])
    return kept[squares]


def _windows_within(grid: Grid, window: Window, places: Pair, km: float) -> list[Window]:
    """Windows that hold every pixel within `km` of some points, which `window` holds."""
    lon, lat = places
    if is_geographic(grid.crs):
        across, down = degrees_within(km, np.abs(lat).max())
        return [
            padded(window, down / abs(grid.transform.e) + 2, across / abs(grid.transform.a) + 2)
        ]
    lon = wrap_longitudes(lon, centre=lon[0])
    windows = []
    for box in split_at_antimeridian(with_margin((lon.min(), lat.min(), lon.max(), lat.max()), km)):
        rows, columns = grid.from_lonlat(*lattice(box, 21))
        if (known := np.isfinite(rows + columns)).any():
            around = window_around(rows[known], columns[known])
            # The margin covers the bulge of the box's outline between the lattice's points.
            windows.append(padded(around, around.height / 50 + 2, around.width / 50 + 2))
    return windows


def _clipped(grid: Grid, windows: list[Window]) -> list[Window]:
    """Far from its centre, a projection may stretch a few kilometres over a vast window."""
    whole = padded(Window(0, 0, *grid.shape[::-1]), 2, 2)
    return [window.intersection(whole) for window in windows if intersect(window, whole)]


def _pixel_steps(grid: Grid, rows: np.ndarray, columns: np.ndarray, to: np.ndarray) -> np.ndarray:
    across = columns - (to[1] + 0.5)
    if period := grid.period:
        across -= period * np.rint(across / period)
    return np.maximum(np.abs(rows - (to[0] + 0.5)), np.abs(across))


def _on_ground(grid: Grid, positions: np.ndarray) -> np.ndarray:
    return _vectors(*grid.to_lonlat(*positions))


def _vectors(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    return EARTH_RADIUS_KM * sphere.unit_vectors({"lon": lon, "lat": lat})
