import pickle

import numpy as np
import pyproj
import pytest
import rasterio.features
import shapely
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from rasterio.windows import Window

from isoscape import Grid, IsoscapeError
from isoscape.rasters.polygons import Polygons

COLUMNS = {"lithology": "rock", "min_age": "young", "max_age": "old"}


def units(vector, shapes, rocks=None, **options):
    ages = np.arange(1.0, len(shapes) + 1)
    rocks = rocks or ["granite"] * len(shapes)
    return {"path": vector(shapes, rock=rocks, young=ages, old=ages, **options), **COLUMNS}


@given(seed=st.integers(0, 10**6))
def test_polygons_burn_the_cells_that_gdal_burns(seed):
    random = np.random.default_rng(seed)
    grid = Grid.from_bounds((0, 0, 0.5, 0.5))
    blobs = [
        shapely.MultiPoint(random.uniform(-1e4, 7e4, (4, 2))).convex_hull.exterior.buffer(3000)
        for _ in range(5)
    ]
    polygons = Polygons.pack(grid, [(np.array(blobs), np.arange(5))]).burning(np.arange(5))
    expected = rasterio.features.rasterize(
        zip(blobs, range(5), strict=True),
        grid.shape,
        np.nan,
        transform=grid.transform,
        dtype="float32",
    )
    for window in grid.windows(int(random.integers(7, 90))):
        np.testing.assert_array_equal(polygons.read(window), expected[window.toslices()])


def test_a_window_looks_only_at_the_polygons_near_it():
    grid = Grid.from_bounds((0, 0, 2, 2))
    x, y = np.meshgrid(grid.x[:100], grid.y[:100])
    squares = shapely.box(x - 400, y - 400, x + 400, y + 400).ravel()
    polygons = pickle.loads(pickle.dumps(Polygons.pack(grid, [(squares, np.arange(10_000))])))
    assert polygons.near(Window(10, 20, 2, 2)).tolist() == [2010, 2011, 2110, 2111]


@pytest.mark.parametrize(
    ("bounds", "region"),
    [
        ((-180, -90, 180, 90), {"resolution": 150_000}),
        (
            (-180, -90, 180, 90),
            {"resolution": 150_000, "crs": "+proj=eck4 +lon_0=150 +datum=WGS84"},
        ),
        ((170, -30, -170, 30), {"resolution": 50_000}),
        ((170, -30, -170, 30), {"resolution": 0.7, "crs": "EPSG:4326"}),
        ((-180, 60, 180, 90), {"resolution": 60_000, "crs": "EPSG:3995"}),
    ],
)
def test_long_edges_bend_and_seams_are_cut(vector, stack_of, centres, bounds, region):
    boxes = [shapely.box(west, -90, west + 90, 90) for west in (0, 90, 180, 270)]
    stack = stack_of(bounds, {**region, "fill_km": 0}, units(vector, boxes))
    lon, lat = centres(stack.grid)
    found = stack.dataset(100)["age_mean"].values
    known = np.isfinite(lon) & (lat >= bounds[1]) & (lat <= bounds[3])
    known &= np.abs(lon) > (170 if bounds[0] == 170 else 0)
    np.testing.assert_array_equal(found[known], lon[known] % 360 // 90 + 1)


def test_a_projected_polygon_may_cross_the_antimeridian(vector, stack_of):
    x, y = pyproj.Transformer.from_crs(4326, 3460, always_xy=True).transform(180, -17)
    geology = units(vector, [shapely.Point(x, y).buffer(50_000)], crs="EPSG:3460")
    stack = stack_of((177, -19, -178, -16), geology=geology)
    assert stack.maps([179.7, -179.7, 178, -178.5], [-17] * 4).tolist() == [
        True,
        True,
        False,
        False,
    ]


def test_units_that_cannot_be_modelled_are_gaps_with_their_area(vector, stack_of):
    boxes = [shapely.box(0, 0, 1, 1), shapely.box(1, 0, 2, 1), shapely.box(50, 0, 51, 1)]
    geology = units(vector, boxes, ["limestone", "cheese", "custard"])
    stack = stack_of((0, 0, 3, 1), geology=geology)
    found = stack.at([0.5, 1.02, 1.5], [0.5] * 3)
    np.testing.assert_array_equal(found["lithology"], [6, np.nan, np.nan])
    square_km2 = abs(pyproj.Geod(ellps="WGS84").geometry_area_perimeter(boxes[1])[0]) / 1e6
    assert stack.unmodelled.values.tolist() == [
        ["unrecognised lithology", "cheese", 1, pytest.approx(square_km2, rel=1e-3)]
    ]
    assert stack.maps([0.5, 1.5, 2.5], [0.5] * 3).tolist() == [True, True, False]
    assert stack.mapped_points()[1] == pytest.approx(2 * square_km2, rel=0.02)
    xr.testing.assert_equal(stack.dataset(50).compute(), stack.dataset(512).compute())


def test_invalid_empty_and_missing_shapes_do_no_harm(vector, stack_of):
    bow_tie = shapely.Polygon([(-3, 0), (1, 1), (1, 0), (-3, 1)])
    collapsed = shapely.Polygon([(0, 0), (0.01, 0.01), (0.01, 0.01), (0, 0)])
    geology = units(vector, [None, shapely.Polygon(), bow_tie, collapsed])
    found = stack_of((0, 0, 1, 1), {"fill_km": 0}, geology).at([0.8, 0.1], [0.5, 0.05])
    np.testing.assert_array_equal(found["age_mean"], [3, np.nan])


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize(
    ("shape", "file", "keys", "message"),
    [
        (shapely.box(0, 0, 1, 1), {}, {"lithology": "lith"}, "no column 'lith'; it has rock"),
        (shapely.box(0, 0, 1, 1), {}, {"layer": "x"}, "no polygon layer 'x'; choose one of units"),
        (shapely.box(0, 0, 1, 1), {"crs": None, "name": "a.shp"}, {}, "has no CRS"),
        (shapely.box(0, 0, 1e5, 1e5), {}, {}, "is not in degrees"),
        (shapely.box(40, 0, 41, 1), {}, {}, "has no unit in the region"),
        (shapely.Point(0, 0), {}, {}, "holds no polygons"),
        (shapely.box(0, 0, 1, 1), {"rocks": ["cheese"]}, {}, "can be modelled"),
    ],
)
def test_a_map_that_cannot_be_used_is_refused(vector, stack_of, shape, file, keys, message):
    with pytest.raises(IsoscapeError, match=f"geology: .*{message}"):
        stack_of((0, 0, 1, 1), geology={**units(vector, [shape], **file), **keys})
