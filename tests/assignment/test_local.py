"""Local ranges, and the verdict that is the same test."""

import shutil

import geopandas
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import isoscape
from isoscape import IsoscapeError, IsoscapeWarning
from isoscape.assignment import (
    FindSite,
    Isotope,
    Posterior,
    Questions,
    Specimen,
    open_landscape,
    summarise,
)
from isoscape.assignment.inference.summaries import Summariser
from isoscape.assignment.landscape import reading
from isoscape.assignment.locality.finds import Finds
from isoscape.assignment.locality.judge import Judge
from isoscape.assignment.locality.neighbourhood import Neighbourhood
from isoscape.assignment.locality.rule import Allowance, LocalRule
from isoscape.distribution.cells import STORED_LEVELS, Quantiles, encode
from isoscape.isotopes import STRONTIUM
from isoscape.runtime.progress import silent

GEOD = pyproj.Geod(ellps="WGS84")
CEMETERY = (-0.5, -31.3)


def sr(value, sd=0.0, site=None):
    return Specimen("a", {"sr87_sr86": value}, {"sr87_sr86": sd}, site)


@pytest.fixture(scope="module")
def island(small_build):
    return open_landscape(small_build.folder)


def test_the_range_is_that_of_the_cells_mixed_by_area(isoscape_file, fields, tmp_path):
    sites = pd.DataFrame({"site": ["A", "Sea"], "lon": [9.1, -40], "lat": 52.3, "km": ["x", "y"]})
    with pytest.warns(IsoscapeWarning, match="off the map.*'Sea'"):
        isoscape.local(isoscape_file, sites, tmp_path / "out", km=[300, 0], figures="svg")
    table = pd.read_csv(tmp_path / "out/local.csv")
    assert table[["id", "km", "km_input"]].values.tolist()[:2] == [["A", 0, "x"], ["A", 300, "x"]]
    assert table["lower95"][2:].isna().all()
    lon, lat = np.meshgrid(np.arange(40) / 2 + 0.25, 59.75 - np.arange(30) / 2)
    near = GEOD.inv(lon, lat, 0 * lon + 9.1, 0 * lat + 52.3)[2] <= 300_000
    cells, areas = stats.norm(fields[0][near], fields[1][near]), np.cos(np.radians(lat[near]))
    levels = {"lower95": 0.025, "lower68": stats.norm.cdf(-1), "median": 0.5, "upper95": 0.975}
    for name, level in levels.items():
        mixed = optimize.brentq(lambda x, p=level: np.average(cells.cdf(x) - p, 0, areas), 0.7, 0.8)
        own = stats.norm.ppf(level, fields[0][15, 18], fields[1][15, 18])
        np.testing.assert_allclose(table[name][:2], [own, mixed], rtol=0, atol=1e-6)
    assert table["mean"][1] == pytest.approx(np.average(cells.mean(), 0, areas), abs=1e-6)
    figure = (tmp_path / "out/figures/local.svg").read_text("utf-8")
    assert all(f">{it}</text>" in figure for it in ("A", "300 km"))


@settings(suppress_health_check=[HealthCheck.too_slow], max_examples=10)
@given(st.floats(-0.7, 0.5), st.floats(-31.6, -31.1), st.sampled_from([0, 10, 60]))
def test_the_verdict_changes_at_the_ends_of_the_range(island, lon, lat, km):
    near = LocalRule.of_map(Neighbourhood(island, (lon, lat), km))
    low, high = near.ranges()[[0, -1]]
    values = low - 2e-6, low + 2e-6, high - 2e-6, high + 2e-6
    assert [bool(near.test(sr(it)).excluded_by) for it in values] == [True, False, False, True]
    assert not near.test(sr(high + 2e-6, sd=0.002)).excluded_by


@pytest.mark.parametrize("own", [0, 0.002])
def test_the_tails_through_a_normals_quantiles_are_nearly_its_own(own):
    levels = np.array([*STORED_LEVELS, 0.025, 0.975])
    knots = stats.norm.ppf(levels, 0.71, 0.001)[:, None]
    cell = Quantiles.of(encode(knots[:-2], STRONTIUM), STRONTIUM, knots[-2:])
    truth = stats.norm(0.71, np.hypot(0.001, own))
    at_knots = np.array([cell.tails(it, own)[0, 0] for it in truth.ppf(levels)])
    np.testing.assert_allclose(at_knots, levels, atol=2e-3)
    values = np.linspace(0.68, 0.74, 3001)
    lower, upper, density = np.hstack([cell.tails(it, own) for it in values])
    np.testing.assert_allclose(lower, truth.cdf(values), atol=0.015)
    np.testing.assert_allclose(lower + upper, 1, atol=1e-6)
    np.testing.assert_allclose(np.cumsum(density) * 2e-5, lower, atol=0.01)


def test_a_median_between_two_sure_rocks_does_not_lose_the_ends(raster):
    landscape = open_landscape(raster("m", [[[0.708, 0.72]], [[1e-5, 1e-5]]]))
    ends = Neighbourhood(landscape, (0.5, 59.75), 30).mixture(0).ranges()[[0, -1]]
    np.testing.assert_allclose(ends, [0.708 - 1.645e-5, 0.72 + 1.645e-5], atol=1e-7, rtol=0)


def test_the_two_commands_agree_and_name_the_nearest_samples(small_build, run_isoscape, tmp_path):
    teeth = pd.DataFrame({"id": ["a"], "sr87_sr86": 0.71, "lon": CEMETERY[0], "lat": CEMETERY[1]})
    teeth.to_csv(tmp_path / "teeth.csv", index=False)
    done = run_isoscape("local", small_build.folder, tmp_path / "teeth.csv", "-o", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    ranges = pd.read_csv(tmp_path / "out/local.csv", index_col="km")
    row = summarise(open_landscape(small_build.folder), [sr(0.71, site=CEMETERY)]).iloc[0]
    ends = [row["local_lower95"], row["local_upper95"]]
    np.testing.assert_allclose(ends, ranges.loc[10, ["lower95", "upper95"]].astype(float), 1e-7)
    maps, sites = small_build.maps, pd.read_csv(small_build.folder / "sites.csv")
    x, y = pyproj.Transformer.from_crs(4326, maps.rio.crs, always_xy=True).transform(*CEMETERY)
    cell = maps.sel(x=x, y=y, method="nearest")
    for name in ("mean", "median", "lower95", "upper95"):
        assert ranges[name][0] == pytest.approx(float(cell[name]), abs=1e-5)
    assert ranges["extrapolating_share"][0] == float(cell["applicability"] > 1)
    km = GEOD.inv(sites["lon"], sites["lat"], *np.tile(np.c_[[*CEMETERY]], len(sites)))[2] / 1000
    nearest = pd.read_csv(tmp_path / "out/nearest.csv")
    np.testing.assert_allclose(nearest["km"], np.sort(km)[:10], rtol=0.01, atol=0.01)
    assert nearest["sr87_sr86"][0] == sites["sr87_sr86"][km.argmin()]


def test_only_the_chunks_near_a_site_are_read(isoscape_file, landscape, monkeypatch):
    monkeypatch.setattr(reading, "TILE", 5)
    site, assumed = (12.5, 52.5), reading.Assumptions()
    maps = reading.open_isotopes(isoscape_file, None)
    part = reading.read_landscape(maps, assumed, None, silent, near=([site], 90))
    assert part.count == 100
    ranges = [Neighbourhood(it, site, 90).mixture(0).ranges() for it in (part, landscape)]
    np.testing.assert_allclose(*ranges, rtol=1e-8)


def test_a_damaged_tile_is_refused_without_the_whole_files_checksum(small_build, tmp_path):
    folder = shutil.copytree(small_build.folder, tmp_path / "build")
    (folder / "item.json").unlink()
    with rasterio.open(path := folder / "distribution.tif") as raster:
        start = int(raster.get_tag_item("BLOCK_OFFSET_0_0", "TIFF", 1))
    with path.open("r+b") as file:
        file.seek(start + 20_000)
        file.write(bytes(50))
    with pytest.raises(IsoscapeError, match="damaged"):
        isoscape.local(folder, pd.DataFrame([CEMETERY], columns=["lon", "lat"]), tmp_path / "out")


@pytest.mark.parametrize(
    ("options", "lon", "message"),
    [({"km": -1}, 9, "0 to 1000 km"), ({"figures": "jpg"}, 9, "pdf"), ({}, -90, "swapped")],
)
def test_bad_requests(isoscape_file, tmp_path, options, lon, message):
    with pytest.raises(IsoscapeError, match=message):
        isoscape.local(isoscape_file, pd.DataFrame({"lon": [lon], "lat": 50}), tmp_path, **options)


@pytest.fixture
def two_isotopes(raster, isoscape_file):
    oxygen = raster("o", [np.indices((30, 40))[0] / -5, np.ones((30, 40))])
    return lambda **options: open_landscape(
        isoscape_file, isotopes=[Isotope(oxygen, None, "d18o", "as-mapped")], **options
    )


def test_an_ordinary_second_isotope_does_not_hide_an_outlier(two_isotopes, fields):
    mean, sd, site = fields[0][15, 18], fields[1][15, 18], (9.25, 52.25)
    # Chi-square on both would pass the first two, and 5% on each would fail the third.
    scores = [(2.25, 0), (0, -2.25), (2.2, 0), (3, 3), (1.8, -1.8)]
    teeth = [Specimen("", {"sr87_sr86": mean + a * sd, "d18o": b - 3}, {}, site) for a, b in scores]
    summary, both = summarise(two_isotopes(), teeth), "sr87_sr86 and d18o"
    assert summary["excluded_by"].tolist() == ["sr87_sr86", "d18o", "", both, ""]
    assert summary["d18o_local_p"][1] == pytest.approx(alone := 2 * stats.norm.sf(2.25))
    assert summary["local_p"][1] == pytest.approx(1 - (1 - alone) ** 2)
    odd_pair = summarise(two_isotopes(correlation=0.5), teeth[-1:]).iloc[0]
    assert (odd_pair["local"], odd_pair["excluded_by"]) == ("not local", f"{both} together")


@pytest.mark.parametrize(("count", "correlation"), [(1, 0), (2, 0), (3, 0), (2, 0.9), (3, 0.5)])
def test_one_local_in_twenty_fails_with_any_number_of_isotopes(count, correlation):
    matrix = np.full((count, count), float(correlation)) + (1 - correlation) * np.eye(count)
    allowance = Allowance(matrix)
    locals_ = np.random.default_rng(0).multivariate_normal(np.zeros(count), matrix, 200_000).T
    out = (np.abs(locals_) > allowance.edge).any(axis=0)
    out |= allowance.misfits(locals_) > allowance.most_misfit
    assert out.mean() == pytest.approx(0.05, abs=0.002)
    assert [allowance.p(it) < 0.05 for it in locals_.T[:300]] == out[:300].tolist()


@pytest.mark.parametrize("names", [("sr87_sr86",), ("sr87_sr86", "d18o")])
def test_the_share_that_passes_is_that_of_simulated_people(two_isotopes, names):
    landscape, random = two_isotopes(correlation=0.5), np.random.default_rng(0)
    near, (cells,) = LocalRule.of_map(Neighbourhood(landscape, (9.25, 52.25), 80)), landscape.chunks
    at = random.choice(len(cells.index), 2500, p=cells.areas / cells.areas.sum())
    errors = random.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], len(at)).T
    values = [it.means[at] + it.sds[at] * z for it, z in zip(cells.layers, errors, strict=True)]
    people = (Specimen("", dict(zip(names, it, strict=False))) for it in np.transpose(values))
    passed = np.mean([not near.test(person).excluded_by for person in people])
    assert near.pass_share(names, landscape.sample) == pytest.approx(passed, abs=0.02)


def test_the_veil_is_weighed(build, raster):
    folder = build(0.71 + np.linspace(-1e-3, 1e-3, 7)[:, None, None] * np.ones((1, 1, 4)))
    raster("build/applicability", [[0.2, 0.9, 1.0, 1.4]])
    teeth = [sr(0.71, site=(lon, 59.75)) for lon in (0.25, 1.75)]
    summary = summarise(open_landscape(folder), teeth)
    assert summary["site_veiled"].tolist() == [False, True]
    np.testing.assert_allclose(summary["veiled_probability"], 0.25)


def test_the_distance_prior_holds_half_of_the_origins_within_its_radius(raster):
    flat = np.full((2, 301, 301), [[[0.71]], [[0.001]]])
    transform = Affine(2000, 0, 4_020_000, 0, -2000, 3_511_000)
    landscape = open_landscape(raster("m", flat, transform, "EPSG:3035"), distance_prior=30)
    posterior = Posterior(landscape, sr(0.71, site=(10, 52)))
    journey = FindSite(landscape, (10, 52)).journey(posterior)
    assert journey.km_quantiles[3] == pytest.approx(30, abs=1)
    with pytest.raises(IsoscapeError, match="needs a find site"):
        Posterior(landscape, sr(0.71))


def test_each_polygon_fits_or_not_by_itself(isoscape_file, tmp_path):
    boxes = [shapely.box(0, 45, 5, 60), shapely.box(15, 45, 20, 60)]
    polygons = geopandas.GeoDataFrame({"name": ["west", "east"]}, geometry=boxes, crs=4326)
    teeth = pd.DataFrame({"sr87_sr86": [0.717]})
    result = isoscape.assign(isoscape_file, teeth, tmp_path / "out", polygons=polygons, maps=0)
    assert result.polygons["fits"].tolist() == [False, True]
    assert result.polygons["fit_km2"][0] == 0 < result.polygons["fit_km2"][1]


def test_one_lenient_cell_does_not_make_a_polygon_fit(raster, tmp_path):
    means, sds = np.full((15, 20), 0.709), np.full((15, 20), 0.0005)
    means[:, 10:], sds[0, 0] = 0.72, 0.01
    boxes = [shapely.box(0, 50, 5, 60), shapely.box(5, 50, 10, 60)]
    polygons = geopandas.GeoDataFrame({"name": ["west", "east"]}, geometry=boxes, crs=4326)
    landscape = open_landscape(raster("m", [means, sds]), polygons=polygons)
    judge = Judge(Finds.of([sr(0.72)], 10), landscape, whole_map=True)
    summariser = Summariser(landscape, Questions(), judge)
    west, east = summariser.specimen(Posterior(landscape, sr(0.72)), {}).polygons
    assert (west["fits"], west["fit_km2"] > 0, east["fits"]) == (False, True, True)


def test_samples_that_made_the_map_do_not_validate_it(small_build, tmp_path):
    used = pd.read_csv(small_build.folder.parent / small_build.inputs.recipe.samples.path)[:2]
    used = used[["sr87_sr86", "lon", "lat"]].assign(id=["old 1", "old 2"]).round({"lon": 3})
    new = pd.DataFrame([["new", 0.71, *CEMETERY]], columns=["id", "sr87_sr86", "lon", "lat"])
    options = {"questions": Questions(known_origin=True), "maps": 0, "only": "new"}
    with pytest.warns(IsoscapeWarning, match="helped to make the map.*'old 1', 'old 2'"):
        result = isoscape.assign(small_build.folder, pd.concat([used, new]), tmp_path, **options)
    assert result.validation.samples["id"].tolist() == ["new"]
    with pytest.raises(IsoscapeError, match="none can test it"):
        isoscape.assign(small_build.folder, used, tmp_path / "b", **options | {"only": ()})


def test_the_rows_of_one_cemetery_are_one_site(isoscape_file, tmp_path):
    burials = pd.DataFrame({"site": [*"BABB"], "lon": [9, 12, 9, 9], "lat": 52.3})
    burials = burials.assign(county=[*"xyxx"], sex=[*"FMMF"])
    ranges = isoscape.local(isoscape_file, burials, tmp_path, km=10).ranges
    kept = ranges[["id", "input_rows", "county", "sex"]].values.tolist()
    assert kept == [["B", 3, "x", ""], ["A", 1, "y", "M"]]


def test_a_message_names_only_options_that_the_command_has(build, isoscape_file, raster, tmp_path):
    folder = build(np.full((7, 2, 2), 0.71))
    (folder / "distribution.tif").unlink()
    place = pd.DataFrame({"lon": [0.5], "lat": 59.5})
    with pytest.raises(IsoscapeError, match=r"mean\.tif with sd='sd\.tif'"):
        isoscape.local(folder, place, tmp_path / "out")
    mean_alone = Isotope(raster("o", np.ones((2, 2))), None, "d18o", "as-mapped")
    with pytest.raises(IsoscapeError, match=r"own with Isotope\(mean, sd"):
        open_landscape(isoscape_file, isotopes=[mean_alone])
