"""Gaps take the value of the source's nearest valid pixel, by great-circle distance."""

import numpy as np
from rasterio.windows import Window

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
from isoscape.stack.cells import Cells, Source, padded, pieces, window_around
from isoscape.stack.nearest import nearest_points

DEFAULT_FILL_KM = 5.0
MOST_FILL_PIXELS = 2500


def fill(source: Source, cells: Cells, values: np.ndarray, fill_km: float) -> None:
    """Fill, in place, each NaN that lies within `fill_km` of the edge of a valid pixel."""
    gaps = np.flatnonzero(np.isnan(values)) if fill_km else np.empty(0, int)
    if not len(gaps := gaps[np.isfinite(cells.lon[gaps])]):
        return
    rows, columns = cells.positions(source.grid, gaps)
    reach = fill_km + source.grid.cell_km
    for index, window in pieces(rows, columns, (cells.grid.cell_km / source.grid.cell_km) ** 2):
        group = gaps[index]
        lon, lat = cells.lon[group], cells.lat[group]
        if source.grid == cells.grid:
            # Pixels east and west are equally near, and an interpolation must not choose.
            lon, lat = cells.grid.to_lonlat(rows[index], columns[index])
        windows = _windows_within(source.grid, window, lon, lat, reach)
        shore = np.concatenate([np.empty((0, 3)), *(_shore(source, it) for it in windows)])
        found, nearest, centre_km = _nearest(source.grid, shore, lon, lat, reach)
        steps = _pixel_steps(source.grid, rows[index][found], columns[index][found], nearest)
        # The way to the pixel's centre crosses its edge half a pixel before it.
        edge_km = centre_km * (1 - 0.5 / np.maximum(steps, 0.5))
        near = edge_km <= fill_km
        filled = group[found[near]]
        values[filled] = nearest[near, 2]
        cells.filled_km[filled] = np.maximum(cells.filled_km[filled], edge_km[near])


def _windows_within(
    grid: Grid, window: Window, lon: np.ndarray, lat: np.ndarray, km: float
) -> list[Window]:
    """Windows that hold every pixel within `km` of some points, which `window` holds."""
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


def _shore(source: Source, window: Window) -> np.ndarray:
    """Row, column and value of the valid pixels that touch a gap: only they can be the nearest."""
    pixels = source.read(window)
    gap = np.isnan(pixels)
    beside = gap[:, :-2] | gap[:, 1:-1] | gap[:, 2:]
    touches = (beside[:-2] | beside[1:-1] | beside[2:]) & ~gap[1:-1, 1:-1]
    rows, columns = np.divmod(np.flatnonzero(touches), touches.shape[1])
    across = columns + 1 + window.col_off
    if period := source.grid.period:
        across %= period
    return np.column_stack([rows + 1 + window.row_off, across, pixels[rows + 1, columns + 1]])


def _nearest(
    grid: Grid, shore: np.ndarray, lon: np.ndarray, lat: np.ndarray, km: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points with a shore pixel's centre within `km`, that pixel, and its distance."""
    if not len(shore):
        return np.empty(0, int), shore, np.empty(0)
    # Of two equals the first is taken, and only this order is the same in every window.
    shore = shore[np.argsort(shore[:, 0] + 1j * shore[:, 1], kind="stable")]
    centres = _vectors(*grid.to_lonlat(shore[:, 0] + 0.5, shore[:, 1] + 0.5))
    chosen, chords = nearest_points(_vectors(lon, lat), centres, km)
    found = np.flatnonzero(chosen >= 0)
    return found, shore[chosen[found]], sphere.arc_km(chords[found] / EARTH_RADIUS_KM)


def _pixel_steps(grid: Grid, rows: np.ndarray, columns: np.ndarray, to: np.ndarray) -> np.ndarray:
    across = columns - (to[:, 1] + 0.5)
    if period := grid.period:
        across -= period * np.rint(across / period)
    return np.maximum(np.abs(rows - (to[:, 0] + 0.5)), np.abs(across))


def _vectors(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    return EARTH_RADIUS_KM * sphere.unit_vectors({"lon": lon, "lat": lat})
