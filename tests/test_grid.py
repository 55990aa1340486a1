import numpy as np
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st

from isoscape import Grid, IsoscapeError
from isoscape.degrees import even_points, in_bounds, with_margin
from isoscape.export.framing import centred_on
from isoscape.grid import LONLAT, transformer
from isoscape.recipe import RegionSpec
from isoscape.stack.warp.cells import patch_order


@given(
    west=st.floats(-180, 170),
    south=st.floats(-90, 80),
    size=st.floats(0.1, 10),
    resolution=st.sampled_from([250, 1000, 7000]),
)
def test_the_grid_is_snapped_and_holds_the_bounds(west, south, size, resolution):
    bounds = (west, south, west + size, south + size)
    grid = Grid.from_bounds(bounds, resolution)
    assert grid.transform.c % resolution == grid.transform.f % resolution == 0
    lon, lat, _ = even_points(bounds, 500)
    assert grid.holds(*grid.from_lonlat(lon, lat)).all()


def test_the_world_has_the_extent_of_eckert_iv():
    grid = Grid.from_bounds((-180, -90, 180, 90))
    assert grid.shape == (2 * 8461, 2 * 16922)


def test_a_grid_in_degrees_crosses_the_antimeridian_in_one_piece():
    grid = Grid.from_bounds((177, -19, -178, -16), 0.1, "EPSG:4326")
    assert grid.shape == (30, 50)
    assert grid.from_lonlat(np.array([-179.95]), np.array([-16.05]))[1] == pytest.approx(30.5)


def test_an_oversized_grid_is_refused_with_its_size():
    with pytest.raises(IsoscapeError, match=r"169,214 x 338,426 cells \(229 GB a map\)"):
        Grid.from_bounds((-180, -90, 180, 90), 100)


def test_coverage_is_the_whole_grid_unless_the_bounds_fill_little_of_it():
    europe, fiji = (-11, 41, 16, 61), (177, -19, -178, -16)
    grid = Grid.from_bounds(europe, 20_000)
    centres = grid.to_lonlat(*np.indices(grid.shape).reshape(2, -1) + 0.5)
    assert in_bounds(grid.coverage(europe), *centres).all()
    assert Grid.from_bounds(fiji).coverage(fiji) == fiji


@given(rows=st.integers(1, 70), columns=st.integers(1, 70), chunk=st.integers(1, 80))
def test_windows_and_patches_cover_each_cell_once(rows, columns, chunk):
    seen = np.zeros((rows, columns), int)
    for window in Grid("EPSG:4326", None, (rows, columns)).windows(chunk):
        seen[window.toslices()] += 1
    assert (seen == 1).all()
    wanted = np.random.default_rng(chunk).random((rows, columns)) < 0.7
    assert np.array_equal(np.sort(patch_order(wanted)), np.flatnonzero(wanted))


@given(lon=st.floats(-180, 179), lat=st.floats(-89, 88), km=st.floats(1, 500))
def test_grown_bounds_hold_every_point_within_the_distance(lon, lat, km):
    bearings = np.arange(0, 360, 5.0)
    start = np.ones_like(bearings)
    ring = pyproj.Geod(a=6371008.8, f=0).fwd(lon * start, lat * start, bearings, 999 * km * start)
    assert in_bounds(with_margin((lon, lat, lon + 1, lat + 1), km), *ring[:2]).all()


def test_a_region_across_the_antimeridian_is_in_one_piece_by_default():
    region = RegionSpec(bounds=(179, -18, -179, -16))
    assert max(Grid.from_bounds(region.bounds, region.resolution, region.crs).shape) < 300
    assert RegionSpec(bounds=region.bounds, crs="ESRI:54012").crs == "ESRI:54012"


@given(st.floats(-180, 180), st.floats(-90, 90))
def test_an_insets_projection_is_the_one_that_proj_would_find(lon, lat):
    crs, (x, y) = centred_on(lon, lat), np.array([[0, 3e5, -2e6], [0, -4e5, 1e6]])
    expected = pyproj.Transformer.from_crs(crs, LONLAT, always_xy=True).transform(x, y)
    np.testing.assert_allclose(transformer(crs, LONLAT).transform(x, y), expected, atol=1e-9)
    np.testing.assert_allclose(transformer(LONLAT, crs).transform(*expected), [x, y], atol=1)
