import numpy as np
import pyproj
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

from isoscape import sphere
from isoscape.grid import Grid
from isoscape.nearest import nearest_points
from isoscape.rasters.source import RasterSource
from isoscape.recipe import CovariateSpec
from isoscape.stack.warp.cells import Cells
from isoscape.stack.warp.fill import fill
from isoscape.stack.warp.sampling import warp

SPHERE = pyproj.Geod(a=6371008.8, f=0)


def test_a_gap_is_filled_within_the_limit_and_the_distance_is_known(raster, stack_of):
    land = np.full((300, 300), np.nan, np.float32)
    land[:100] = 5
    stack = stack_of((0, -1, 1, 1), {"resolution": 100}, a={"path": raster(land, -1, 1, 0.01)})
    cells = stack.cells_at([0.5] * 4, np.array([2, -0.5, -3, -60]) / 111.195)
    np.testing.assert_array_equal(stack.values(cells, ["a"])["a"], [5, 5, 5, np.nan])
    np.testing.assert_allclose(cells.filled_km, [0, 0.5, 3, 0], atol=0.1)


def test_the_default_reach_is_one_cell_of_a_coarse_source(raster, stack_of):
    path = raster(np.float32([[5], [np.nan], [np.nan]]), 0, 0.5, 0.5)
    found = stack_of((0, -1, 0.5, 0.5), a={"path": path}).at([0.25, 0.25], [-0.48, -0.52])
    np.testing.assert_array_equal(found["a"], [5, np.nan])


@pytest.mark.parametrize(
    ("bounds", "place"),
    [
        ((120, 69, 123, 70), (117, 71, 0.05, "EPSG:4326")),
        ((9, 46, 10, 47), (4.15e6, 2.75e6, 1500, "EPSG:3035")),
        ((178.5, 0, -178.5, 1), (-180, 3, 0.05, "EPSG:4326")),
    ],
)
def test_gaps_take_the_truly_nearest_pixel(raster, stack_of, centres, bounds, place):
    left, top, size, crs = place
    shape = (100, 7200) if left == -180 else (180, 180)
    rows, columns = np.nonzero(np.random.default_rng(0).random(shape) < 0.004)
    pixels = np.full(shape, np.nan, np.float32)
    pixels[rows, columns] = np.arange(len(rows))
    layer = {"path": raster(pixels, *place), "categorical": True, "fill_km": 150}
    stack = stack_of(bounds, {"resolution": 3000}, a=layer)
    found = stack.dataset(32 if left != -180 else 2000)["a"].values
    lon, lat = (axis[np.isfinite(found)] for axis in centres(stack.grid))
    assert len(lon) > 800
    to_degrees = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    valid = to_degrees.transform(left + (columns + 0.5) * size, top - (rows + 0.5) * size)
    pairs = np.broadcast_arrays(lon[::9, None], lat[::9, None], *valid)
    metres = SPHERE.inv(*map(np.copy, pairs))[2]
    chosen = found[np.isfinite(found)][::9].astype(int)
    # A cell inside a valid pixel keeps it, even where another pixel's centre is a little nearer.
    slack = np.where(metres.min(axis=1) < 4000, 1500, 1e-3)
    assert (metres[np.arange(len(chosen)), chosen] <= metres.min(axis=1) + slack).all()


@pytest.mark.parametrize("reach", [2.5, np.inf])
def test_the_search_finds_the_first_of_the_nearest(reach):
    random = np.random.default_rng(0)
    # Whole numbers, so that many are equally near, and some are in one place.
    points, candidates = (random.integers(0, [40, 40, 2], (n, 3)) * 1.0 for n in (3000, 200))
    candidates[::7] = np.nan
    distances = np.nan_to_num(cdist(points, candidates), nan=np.inf)
    chosen, found = nearest_points(points, candidates, reach)
    near = distances.min(axis=1) < reach
    np.testing.assert_array_equal(chosen, np.where(near, distances.argmin(axis=1), -1))
    np.testing.assert_allclose(found[near], distances.min(axis=1)[near])


def test_a_polar_source_is_not_read_for_gaps_at_the_other_pole(raster, stack_of):
    path = raster(np.ones((40, 40), np.float32), -4e4, 4e4, 2000, "EPSG:3413")
    stack = stack_of((-180, -90, 180, 90), {"resolution": 100_000}, a={"path": path})
    np.testing.assert_array_equal(stack.at([0, 20], [89.9, -89.9])["a"], [1, np.nan])


@pytest.mark.parametrize(
    ("crs", "lon", "lat"),
    [
        ("+proj=igh", 24, 63),
        ("+proj=igh", -40, 0.1),
        ("EPSG:4326", 179.9, 78),
        ("EPSG:3857", 9, 70),
    ],
)
def test_a_few_gaps_in_a_long_shore_get_their_nearest_pixels(crs, lon, lat, raster):
    size, random = 0.002 if crs == "EPSG:4326" else 250, np.random.default_rng(0)
    pixels = np.arange(600**2, dtype=np.float32).reshape(600, 600)
    pixels[ndimage.gaussian_filter(random.normal(size=pixels.shape), 3) > 0] = np.nan
    pixels[200:400, 200:400] = np.nan
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(lon, lat)
    path = raster(pixels, x - 300 * size, y + 300 * size, size, crs)
    source = RasterSource.open("a", CovariateSpec(path=path))
    places = source.grid.to_lonlat(*random.uniform(150, 450, (2, 60)))
    grid = Grid.from_bounds((-180, -90, 180, 90), 0.01013, "EPSG:4326")
    cells = Cells.holding(grid, *(it[np.isfinite(places[0])] for it in places))
    fill(source, cells, values := np.full(len(cells), np.nan, np.float32), 50)
    known = np.argwhere(np.isfinite(pixels))
    centres = dict(zip(("lon", "lat"), source.grid.to_lonlat(*known.T + 0.5), strict=True))
    vectors = np.nan_to_num(sphere.unit_vectors(centres))
    nearest = (sphere.unit_vectors({"lon": cells.lon, "lat": cells.lat}) @ vectors.T).argmax(axis=1)
    in_gap = np.isnan(warp(source, cells, "nearest"))
    assert in_gap.sum() > 30
    assert values[in_gap].tolist() == pixels[*known[nearest[in_gap]].T].tolist()
