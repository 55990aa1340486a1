"""Interpolated projections against PROJ's own, where they bend and break."""

import numpy as np
import pyproj
import pytest
from affine import Affine

from isoscape import Grid
from isoscape.stack.warp.cells import Cells
from isoscape.stack.warp.mesh import at_centres
from isoscape.stack.warp.sampling import footprints

HOMOLOSINE = "+proj=igh +datum=WGS84"
PLACES = {
    "inland": ("ESRI:54012", 1000, 10, 47, HOMOLOSINE),
    "a cut": ("ESRI:54012", 1000, -40, 65, HOMOLOSINE),
    "the tip of a cut": ("ESRI:54012", 1000, -40, 0.2, HOMOLOSINE),
    "the kink at 40.7 degrees": ("ESRI:54012", 1000, 5, 40.7, HOMOLOSINE),
    "the outline": ("ESRI:54012", 1000, 179.9, 66, "EPSG:4326"),
    "the edge of the pole": ("ESRI:54012", 1000, 30, 89, "EPSG:4326"),
    "the pole": ("EPSG:3413", 1000, 0, 90, "EPSG:4326"),
    "the antimeridian": ("EPSG:3832", 1000, 180, -17, "EPSG:4326"),
    "a cut in the grid": (HOMOLOSINE, 1000, -40.01, 1, "EPSG:4326"),
    "another datum": ("EPSG:27700", 250, -3, 54, "EPSG:3035"),
    "coarse cells": ("ESRI:54012", 50_000, 10, 47, "EPSG:4326"),
}


def cells_and_source(place):
    """150 x 150 cells around a place, and a source with pixels a quarter as wide."""
    crs, size, lon, lat, source_crs = PLACES[place]
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(lon, lat)
    degrees = source_crs == "EPSG:4326"
    grid = Grid(crs, Affine(size, 0, x - 75.3 * size, 0, -size, y + 75.3 * size), (150, 150))
    step, left, top = (size / 400_000, -180, 90) if degrees else (size / 4, -2e7, 1e7)
    shape = round(2 * top / step), round(-2 * left / step)
    source = Grid(source_crs, Affine(step, 0, left, 0, -step, top), shape)
    return Cells(grid, *np.indices(grid.shape).reshape(2, -1)), source


def exactly(cells, source, down=0.5, across=0.5):
    x, y = cells.grid.transform * (cells.columns + across, cells.rows + down)
    for pair in ((cells.grid.crs, 4326), (4326, source.crs)):
        x, y = pyproj.Transformer.from_crs(*pair, always_xy=True).transform(x, y)
    known = np.isfinite(x + y)
    return np.array(~source.transform * np.where(known, [x, y], np.nan))[::-1]


@pytest.mark.parametrize("place", PLACES)
def test_positions_are_the_exact_ones_and_depend_on_no_other_cell(place):
    cells, source = cells_and_source(place)
    found = np.array(cells.positions(source))
    stretch = 100 if "pole" in place else 1
    np.testing.assert_allclose(found, exactly(cells, source), rtol=0, atol=5e-4 * stretch)
    some = np.random.default_rng(0).permutation(len(cells))[:300]
    others = Cells(cells.grid, cells.rows[some], cells.columns[some])
    np.testing.assert_array_equal(others.positions(source), found[:, some])
    (sides, which), (other_sides, other_which) = (footprints(it, source) for it in (cells, others))
    np.testing.assert_array_equal(other_sides[other_which], sides[which[some]])


@pytest.mark.parametrize("place", PLACES)
def test_a_footprint_is_close_to_the_cell_s_own(place):
    cells, source = cells_and_source(place)
    sides, which = footprints(cells, source)
    for side, edge in enumerate([(1, 0.5), (0.5, 1)]):
        expected = 2 * (exactly(cells, source, *edge) - exactly(cells, source))
        length = np.hypot(*expected)
        whole = length < 110
        assert whole.sum() > 500
        errors = np.hypot(*(sides[which, side].T - expected))[whole] / length[whole]
        # Half a cell that crosses a narrow cut is longer than its tile's shared side.
        assert (errors < 0.03).mean() > (0.995 if "cut" in place else 0.9999)


def test_a_smooth_transform_is_asked_for_few_points():
    asked = []

    def exact(rows, columns):
        asked.append(len(rows))
        return np.sin(rows / 5000) + columns / 5000, np.exp(columns / 5000) * rows

    rows, columns = np.indices((128, 128), float).reshape(2, -1) + 1024
    found = at_centres(rows, columns, exact)
    assert asked == [16 * 20]
    np.testing.assert_allclose(found, exact(rows + 0.5, columns + 0.5), rtol=1e-10)


@pytest.mark.parametrize("rows", [[], [np.nan, np.inf]], ids=["none", "nowhere"])
def test_cells_without_a_place_have_no_position(rows):
    cells, source = cells_and_source("inland")
    cells = Cells(cells.grid, np.array(rows), np.array(rows))
    assert np.isnan([*cells.positions(source), cells.lon, cells.lat]).all()
    sides, which = footprints(cells, source)
    assert not sides[which].any()
