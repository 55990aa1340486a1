import numpy as np
import pyproj
import pytest
import rasterio.features
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.windows import Window
from scipy import stats

from isoscape import IsoscapeWarning
from isoscape.assignment import (
    FindSite,
    Posterior,
    Specimen,
    calibrate,
    open_landscape,
    union,
    validate,
)
from isoscape.assignment.inference import find_sites
from isoscape.assignment.inference.posterior import mosaic
from isoscape.assignment.landscape.areas import WGS84, cell_areas, geodesics
from isoscape.assignment.landscape.draws import draw
from isoscape.export.outlines import outlines
from isoscape.grid import Grid

GEOD = pyproj.Geod(ellps="WGS84")


def sr(value, sd=0.0, site=None):
    return Specimen("a", {"sr87_sr86": value}, {"sr87_sr86": sd}, site)


def true_area(grid, row, column):
    ring = shapely.segmentize(shapely.box(column, row, column + 1, row + 1), 0.02).exterior
    columns, rows = np.array(ring.xy)
    return abs(GEOD.polygon_area_perimeter(*grid.to_lonlat(rows, columns))[0]) / 1e6


def row_areas(grid):
    return np.array([[true_area(grid, row, 0)] for row in range(grid.shape[0])])


def inside(posterior, region):
    return mosaic(posterior.landscape.grid, posterior.inside(region), "inside").values == 1


@pytest.mark.parametrize(
    ("bounds", "resolution", "crs"),
    [
        ((170, 60, -170, 90), 2, "EPSG:4326"),
        ((-11, 41, 16, 71), 1000, "ESRI:54012"),
        ((-11, 41, 16, 71), 5000, "EPSG:3857"),
        ((-180, 70, 180, 90), 25_000, "EPSG:3413"),
        ((-123, 37, -121, 38), 3000, "EPSG:2227"),
    ],
)
def test_cell_areas(bounds, resolution, crs):
    grid = Grid.from_bounds(bounds, resolution, crs)
    window = grid.windows(200)[0]
    index = np.random.default_rng(0).integers(window.height * window.width, size=8)
    expected = [true_area(grid, *divmod(at, window.width)) for at in index]
    np.testing.assert_allclose(cell_areas(grid, window, index), expected, rtol=3e-5)


@pytest.mark.parametrize(("resolution", "crs"), [(10, "EPSG:4326"), (60_000, "ESRI:54012")])
@pytest.mark.filterwarnings("ignore:.*outside the world")
def test_the_world_has_the_earths_area(raster, resolution, crs):
    grid = Grid.from_bounds((-180, -90, 180, 90), resolution, crs)
    world = raster("w", np.full((2, *grid.shape), [[[0.71]], [[0.001]]]), grid.transform, crs)
    assert open_landscape(world).area_km2 == pytest.approx(510_065_622, rel=5e-4)


def test_area_own_error_prior_and_mask(raster, fields, isoscape_file):
    mean, sd = fields
    prior = np.random.default_rng(0).integers(0, 4, mean.shape)
    mask = np.indices(mean.shape)[0] < 20
    landscape = open_landscape(isoscape_file, prior=raster("p", prior), mask=raster("m", mask))
    expected = stats.norm.pdf(0.711, mean, np.hypot(sd, 0.0008)) * prior * row_areas(landscape.grid)
    expected[~mask] = np.nan
    ours = Posterior(landscape, sr(0.711, 0.0008)).to_xarray()
    np.testing.assert_allclose(ours, expected / np.nansum(expected), rtol=1e-6)


def test_a_joint_origin_counts_prior_and_area_once(raster, fields, isoscape_file):
    mean, sd = fields
    prior = np.random.default_rng(0).uniform(1, 9, mean.shape)
    landscape = open_landscape(isoscape_file, prior=raster("p", prior))
    expected = stats.norm.pdf(0.711, mean, sd) * stats.norm.pdf(0.712, mean, sd) * prior
    expected *= row_areas(landscape.grid)
    joint = Posterior(landscape, [sr(0.711), sr(0.712)], independent=True)
    np.testing.assert_allclose(joint.to_xarray(), expected / np.nansum(expected), rtol=1e-6)
    assert (
        Posterior(landscape, [sr(0.707), sr(0.717)], independent=True).fit_p < 0.001 < joint.fit_p
    )


def test_an_outlier_has_a_map_and_says_that_nothing_fits(landscape):
    posterior = Posterior(landscape, sr(0.95))
    assert np.nansum(posterior.to_xarray()) == pytest.approx(1)
    assert (posterior.fit_p, posterior.fit_km2) == (0, 0)
    assert posterior.region(0.1, "area").map_share == pytest.approx(0.1, abs=0.002)


def test_fit_is_a_two_sided_test_where_the_prior_allows(raster):
    maps = raster("two", [[[0.710, 0.720]], [[0.001, 0.001]]])
    posterior = Posterior(open_landscape(maps), sr(0.7115))
    assert posterior.fit_p == pytest.approx(2 * stats.norm.sf(1.5))
    assert posterior.fit_km2 == pytest.approx(posterior.landscape.area_km2 / 2)
    barred = Posterior(open_landscape(maps, prior=raster("p", [[0, 1]])), sr(0.7115))
    assert barred.fit_p < 1e-15
    assert barred.to_xarray().values.tolist() == [[0, 1]]
    assert barred.region(0.9, "area").map_share == 0.5


def test_an_sd_of_zero_gives_a_finite_map(raster):
    landscape = open_landscape(raster("sure", [[[0.71, 0.72]], [[0, 0]]]))
    assert Posterior(landscape, sr(0.711)).to_xarray().values.tolist() == [[1, 0]]


def test_tied_cells_are_all_inside(raster):
    means = np.repeat([0.710, 0.711, 0.715], [2, 5, 3])
    posterior = Posterior(open_landscape(raster("t", [[means], [0 * means + 0.001]])), sr(0.71))
    assert posterior.region(0.2, "area").map_share == pytest.approx(0.2)
    assert posterior.region(0.21, "area").map_share == pytest.approx(0.7)
    assert posterior.region(0.5).probability == pytest.approx(1, abs=1e-5)
    assert posterior.region(1).map_share == pytest.approx(1)


@pytest.mark.parametrize("cramped", [False, True])
@pytest.mark.parametrize("sampled", [None, "well", "badly"])
@pytest.mark.parametrize("value", [0.708, 0.7141, 0.8])
def test_regions_equal_a_full_sort_however_the_map_is_held(
    isoscape_file, fields, monkeypatch, value, sampled, cramped
):
    if sampled:
        monkeypatch.setattr("isoscape.assignment.inference.posterior._MOST_UNSAMPLED", 0)
    if sampled == "badly":
        monkeypatch.setattr(Posterior, "_likely_cuts", lambda it, *_: (it.peak - 2, it.peak - 1))
    if cramped:
        limits = {
            "landscape.reading.TILE": 7,
            "landscape.cells.MEMORY": 4000,
            "inference.posterior.MEMORY": 900,
        }
        for name, limit in (
            limits | {"inference.sums._MOST_SORTED": 3, "inference.sums._BINS": 8}
        ).items():
            monkeypatch.setattr(f"isoscape.assignment.{name}", limit)
    posterior = Posterior(open_landscape(isoscape_file), sr(value))
    logs = np.nan_to_num(stats.norm.logpdf(value, *fields), nan=-np.inf)
    areas = row_areas(posterior.landscape.grid) * np.isfinite(logs)
    masses, order = np.exp(logs - logs.max()) * areas, np.argsort(-logs, axis=None)
    np.testing.assert_allclose(posterior.to_xarray().fillna(0), masses / masses.sum(), 1e-6, 1e-290)
    for by, weights in (("probability", masses), ("area", areas)):
        for level in (0.01, 0.5, 0.9, 0.999):
            last = order[np.searchsorted(weights.flat[order].cumsum(), level * weights.sum())]
            region, within = posterior.region(level, by), logs >= logs.flat[last]
            assert (inside(posterior, region) == within).all()
            assert region.area_km2 == pytest.approx(areas[within].sum())
            assert region.probability == pytest.approx(masses[within].sum() / masses.sum())
    either = mosaic(posterior.landscape.grid, union(posterior.landscape, [sr(value)] * 2), "union")
    np.testing.assert_allclose(either, 1 - (1 - posterior.to_xarray()) ** 2, atol=1e-15)


@given(st.integers(0, 10**6), st.floats(0.2, 0.9))
def test_outlines_are_valid_and_equal_gdals(seed, share):
    cells = np.random.default_rng(seed).random((13, 17)) < share
    grid = Grid("EPSG:3035", Affine(10, 0, 500, 0, -10, 900), cells.shape)
    (ours,) = outlines(grid, [(it, cells[it.toslices()]) for it in grid.windows(5)])
    shapes = rasterio.features.shapes(cells.view("uint8"), cells, transform=grid.transform)
    assert ours.is_valid
    assert ours.equals(shapely.union_all([shapely.geometry.shape(it) for it, _ in shapes]))


@pytest.mark.parametrize("end", [(5, 50), (0, 0), (180, -89.9), (10, 90), (-170, 3)])
def test_geodesics_equal_projs_all_over_the_globe(end):
    random = np.random.default_rng(0)
    lon = np.r_[end[0], end[0] - 180, 20, random.uniform(-180, 180, 5000)]
    lat = np.r_[end[1], -end[1], 0, random.uniform(-90, 90, 5000)]
    km, bearings = geodesics(lon, lat, end)
    angles, _, metres = WGS84.inv(lon, lat, 0 * lon + end[0], 0 * lat + end[1])
    np.testing.assert_allclose(1000 * km, metres, rtol=0, atol=0.01)
    np.testing.assert_allclose((bearings - angles + 180) % 360, 180, rtol=0, atol=1e-7)


def test_a_large_map_is_outlined_by_sheet():
    grid = Grid("EPSG:3035", Affine.identity(), (9000, 9000))
    blocks = [(Window(x, y, 2, 2), np.ones((2, 2), bool)) for y in (0, 4096) for x in (0, 8, 4096)]
    assert [shape.area for shape in outlines(grid, blocks)] == [8, 4, 8, 4]


def test_local_or_not(raster):
    maps = raster("m", [[[0.710, 0.720, np.nan, np.nan]], [[0.001] * 4]])
    landscape = open_landscape(maps)
    posterior = Posterior(landscape, sr(0.711))

    def at(lon, km=10):
        return FindSite(landscape, (lon, 59.75), km).locality(posterior)

    assert (at(0.01).verdict, at(0.01).ratio) == ("compatible", pytest.approx(2))
    assert at(0.01).p == pytest.approx(2 * stats.norm.sf(1))
    assert [at(lon).verdict for lon in (0.75, 1.1, 1.9)] == [
        "not local",
        "not local",
        "off the map",
    ]
    assert at(0.75, km=30).verdict == "compatible"


@pytest.mark.parametrize("west", [179, -180])
def test_a_neighbourhood_crosses_the_antimeridian(raster, west):
    columns = 4 if west > 0 else 720
    values = np.full((2, 1, columns), [[[0.71]], [[0.001]]])
    landscape = open_landscape(raster("m", values, Affine(0.5, 0, west, 0, -0.5, 0.25)))
    assert sum(len(at) for _, at in landscape.around((-179.99, 0), 40)) == 2


def test_a_bearing_due_north_is_not_averaged_to_south(raster):
    landscape = open_landscape(raster("m", [[[0.71, 0.71]], [[0.001, 0.001]]]))
    journey = FindSite(landscape, (0.5, 70)).journey(Posterior(landscape, sr(0.71)))
    assert np.cos(np.radians(journey.bearing)) == pytest.approx(1)
    assert journey.bearing_quantiles[0] > 359 and journey.bearing_quantiles[-1] < 1
    assert journey.km == pytest.approx(GEOD.inv(0.25, 59.75, 0.5, 70)[2] / 1000)


def test_draws_on_a_large_map_agree_with_all_cells(landscape, monkeypatch):
    posterior = Posterior(landscape, sr(0.712))
    exact = FindSite(landscape, (3, 50)).journey(posterior)
    monkeypatch.setattr(find_sites, "MOST_EXACT", 10)
    drawn = FindSite(landscape, (3, 50)).journey(posterior)
    assert (drawn.km, drawn.bearing) == pytest.approx((exact.km, exact.bearing), rel=5e-4)
    np.testing.assert_allclose(drawn.km_quantiles, exact.km_quantiles, rtol=5e-3)


def test_regions_are_honest_on_samples_simulated_from_the_map(landscape):
    random, (cells,) = np.random.default_rng(4), landscape.chunks
    at = random.choice(len(cells.index), 600, p=cells.areas / cells.areas.sum())
    values = random.normal(*cells.layers[0].rows[:, at])
    sites = zip(*landscape.lonlat(cells, at), strict=True)
    result = validate(landscape, [sr(v, site=s) for v, s in zip(values, sites, strict=True)])
    curve = result.curve.set_index("by")
    np.testing.assert_allclose(*curve.loc["probability", ["inside", "level"]].T.values, atol=0.05)
    np.testing.assert_allclose(*curve.loc["area", ["map_share", "level"]].T.values, atol=0.002)
    assert 1 < result.samples["bits"].mean() < 2.5


def test_sites_at_sea_are_named_and_the_rest_checked(landscape):
    sites = [(10, 50 + at / 2) for at in range(10)] + [(1, 59), (-30, 40)]
    samples = [Specimen(f"s{at}", {"sr87_sr86": 0.712}, site=it) for at, it in enumerate(sites)]
    result = validate(landscape, samples)
    assert (len(result.samples), list(result.dropped["id"])) == (10, ["s10", "s11"])


def test_a_tissue_is_calibrated_on_the_map_at_known_origins(landscape, fields):
    cells = [(10, 3), (20, 17), (25, 38)]
    samples = [sr(0.07 + 0.9 * fields[0][r, c], site=(c / 2 + 0.1, 59.9 - r / 2)) for r, c in cells]
    with pytest.warns(IsoscapeWarning, match="'a'"):
        tissue = calibrate(landscape, [*samples, sr(0.75, site=(100, 0))])
    assert (tissue.intercept, tissue.slope, tissue.sd) == pytest.approx((0.07, 0.9, 0))


@given(st.integers(0, 1000), st.integers(1, 400), st.floats(0, 0.98))
def test_a_draw_is_where_the_running_weight_reaches_its_mark(seed, count, empty):
    random = np.random.default_rng(seed)
    weights = random.integers(1, 9, count) * (random.random(count) >= empty) / 8
    marks = np.sort(random.uniform(0, weights.sum(), random.integers(1, 30)))
    draw(weights, marks, drawn := np.empty(len(marks), np.intp))
    assert drawn.tolist() == np.searchsorted(weights.cumsum(), marks).tolist()
