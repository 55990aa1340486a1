"""`river` and `assign` on a river, as a user runs them."""

import json
import re
import shlex
import warnings
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine
from scipy.stats import norm

import isoscape
from isoscape import IsoscapeError, IsoscapeWarning, assignment, unmix
from isoscape.builds.river import river_doubts
from isoscape.isotopes import DEFAULT
from isoscape.rivers.fitting import read_prior
from isoscape.rivers.network import read_network
from isoscape.rivers.report import findings
from isoscape.rivers.simulation import SimulatedBasin
from isoscape.rivers.water import read_outlets, read_water

RATIO = DEFAULT.name
TUTORIAL = Path(__file__).parents[2] / "docs/tutorials/trace-a-fish.md"


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory, run_isoscape):
    folder = tmp_path_factory.mktemp("tutorial")
    commands = re.findall("```sh\n(.*?)```", TUTORIAL.read_text("utf-8"), re.DOTALL)[:2]
    for command in commands:
        done = run_isoscape(*shlex.split(command)[1:], cwd=folder)
        assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def reaches(tutorial):
    return geopandas.read_file(tutorial / "river/reaches.gpkg")


@pytest.fixture
def basin():
    return SimulatedBasin.of(100, 5)


def read(table, basin, **options):
    options = {"concentration": None, "reach": None, "snap_km": 10} | options
    return read_water(table, read_network(basin.lines), DEFAULT, options.pop("how", {}), **options)


def write_raster(path, bounds, values):
    west, south, east, north = bounds
    size = Affine.scale((east - west) / values.shape[1], (south - north) / len(values))
    place = {"crs": "EPSG:32730", "transform": Affine.translation(west, north) @ size}
    with rasterio.open(path, "w", "GTiff", *values.shape[::-1], 1, dtype="float64", **place) as it:
        it.write(values, 1)
    return path


def test_two_commands_take_the_tutorial_to_each_fishs_reaches(tutorial):
    for fish in pd.read_csv(tutorial / "origins/summary.csv").itertuples():
        table = pd.read_csv(tutorial / "origins" / fish.file, index_col="reach")
        assert table.index[0] == fish.best_reach
        assert table["probability"].sum() == pytest.approx(1)
        assert table.loc[fish.true_reach, "likelier"] < 0.9
        assert table.query("likelier < 0.9")["length_km"].sum() == pytest.approx(
            fish.region_km, 1e-3
        )
    regions = geopandas.read_file(tutorial / "origins/regions.gpkg", layer="by_probability")
    drawn = regions.length.groupby(regions["id"]).sum() / 1000
    assert drawn.to_numpy() == pytest.approx(regions.groupby("id")["length_km"].first(), 1e-3)


def test_the_scores_are_those_of_the_table_of_sites(tutorial):
    sites = pd.read_csv(tutorial / "river/sites.csv")
    metrics = json.loads((tutorial / "river/metrics.json").read_text())
    for key, prefix in (("reaches", ""), ("spatial", "spatial_")):
        squares = (sites[f"{prefix}mean"] - sites[RATIO]) ** 2
        rmse = squares.groupby([sites["lon"], sites["lat"]]).mean().mean() ** 0.5
        assert metrics[key]["rmse"] == pytest.approx(rmse, 1e-3)
        assert sites.groupby("reach")[f"{prefix}fold"].nunique().max() == 1


def test_both_projects_open_in_qgis_and_draw_the_river(tutorial, in_qgis):
    found = in_qgis(tutorial / "river/isoscape.qgz", tutorial / "origins/isoscape.qgz")
    layers = [it for project in found for it in project["layers"]]
    assert len(layers) == 10
    assert all(it["valid"] and it["painted"] and all(it["features"]) for it in layers)


def test_the_posterior_is_the_likelihood_times_the_length(tutorial, reaches):
    landscape = assignment.open_landscape(tutorial / "river", likelihood="normal")
    (fish,) = assignment.read_specimens(pd.DataFrame({RATIO: [0.712]})).used
    ((_, found),) = assignment.Posterior(landscape, fish).probabilities()
    expected = norm.pdf(0.712, reaches["mean"], reaches["sd"]) * reaches["length_km"]
    assert found == pytest.approx(expected / expected.sum(), rel=1e-5, abs=1e-12)


def test_individuals_stays_groups_and_places_work_on_a_river(tutorial, reaches, tmp_path):
    site = pd.read_csv(tutorial / "river/outlets.csv").iloc[1]
    values = [0.722] * 12 + [site["mean"]] * 12 + [site["mean"]] * 3
    fish = pd.DataFrame({"fish": [*"A" * 24, *"BBB"], "spot": range(27), RATIO: values})
    fish[RATIO] += np.random.default_rng(0).normal(0, 3e-5, 27)
    west, south, east, north = reaches.total_bounds
    halves = [shapely.box(west, south, 500_000, north), shapely.box(500_000, south, east, north)]
    places = geopandas.GeoDataFrame({"name": ["West", "East"]}, geometry=halves, crs=reaches.crs)
    result = isoscape.assign(
        tutorial / "river",
        fish.assign(lon=site["lon"], lat=site["lat"]),
        tmp_path,
        individual="fish",
        order="spot",
        group="fish",
        questions=assignment.Questions(joint=True, union=True, local_km=0),
        polygons=places,
        only="B",
    )
    assert result.individuals["moved"].tolist() == [True, False]
    assert result.stays["local"].tolist() == ["not local", "compatible", "compatible"]
    in_west = reaches.interpolate(0.5, normalized=True).x < 500_000
    assert result.polygons["length_km"][0] == pytest.approx(reaches["length_km"][in_west].sum())
    assert (tmp_path / "union/B.csv").exists()
    assert not re.search(
        "km²|_km2|mapped cells",
        (tmp_path / "report.html").read_text("utf-8").partition("Methods")[2],
    )


def test_a_mask_a_prior_and_deleted_reaches_leave_the_same_origins(tutorial, reaches, tmp_path):
    west, south, _, north = bounds = (400_000, 6_400_000, 600_000, 6_600_000)
    half = geopandas.GeoDataFrame(geometry=[shapely.box(west, south, 500_000, north)], crs=32730)
    raster = write_raster(tmp_path / "half.tif", bounds, np.array([[1.0, 0.0]]))
    for name in ("metrics.json", "sites.csv"):
        (tmp_path / name).write_bytes((tutorial / "river" / name).read_bytes())
    kept = reaches[reaches.interpolate(0.5, normalized=True).x < 500_000]
    kept.to_file(tmp_path / "reaches.gpkg", layer="reaches")
    fish = assignment.read_specimens(pd.DataFrame({RATIO: [0.712]})).used
    ways = [{"mask": half}, {"mask": raster}, {"prior": raster}]
    landscapes = [assignment.open_landscape(tutorial / "river", **it) for it in ways]
    landscapes.append(assignment.open_landscape(tmp_path))
    found = pd.concat(assignment.summarise(it, fish) for it in landscapes)
    assert found["region_km"].tolist() == pytest.approx([found["region_km"].iloc[0]] * 4)
    kept.drop(columns="q50").to_file(tmp_path / "reaches.gpkg", layer="reaches")
    with pytest.raises(IsoscapeError, match="lacks some of what `isoscape river` wrote"):
        assignment.open_landscape(tmp_path)


def test_what_is_for_the_land_is_refused_on_a_river(tutorial, tmp_path):
    fish = pd.DataFrame({RATIO: [0.712]})
    with pytest.raises(IsoscapeError, match="narrows a map of the land"):
        isoscape.assign(tutorial / "river", fish, tmp_path, material="animal")
    with pytest.raises(IsoscapeError, match="maps 87Sr/86Sr, and not d18O"):
        assignment.open_landscape(assignment.Isotope(tutorial / "river", name="d18O"))


def test_known_shares_come_back_through_the_outlets(tutorial):
    basin = SimulatedBasin.of(600, seed=0, skewed=True)
    truth = basin.truth.iloc[basin.fork()[1][:2]]
    shares = truth["discharge"] / truth["discharge"].sum()
    loads = shares * truth["concentration"]
    mixed = {
        "Sample": ["Below"],
        RATIO: loads @ truth["ratio"] / loads.sum(),
        "Sr (mg/L)": loads.sum(),
    }
    fit = unmix.fit(pd.DataFrame(mixed), sources=tutorial / "river/sources.csv")
    found = fit.shares.set_index("source").loc["Main stem"]
    assert found["q2.5"] < shares.iloc[0] < found["q97.5"] < found["q2.5"] + 0.6


def test_a_maps_error_is_not_averaged_away_in_the_shares(tmp_path):
    sources = {"source": ["A", "B"], "n": 40, RATIO: [0.708, 0.712], f"{RATIO}_SD": 0.0004}
    sources = pd.DataFrame(sources | {"modelled_from": "river water"})
    fit = unmix.fit(pd.DataFrame({"Sample": ["Below"], RATIO: [0.71]}), tmp_path, sources=sources)
    found = fit.shares.iloc[0]
    # By hand: 1.96 x 0.0004 x sqrt(0.5) / 0.004 to either side, and more for the heavy tails.
    assert 0.139 < (found["q97.5"] - found["q2.5"]) / 2 < 0.25
    report = (tmp_path / "report.html").read_text("utf-8")
    assert "shares are of the dissolved strontium" in report
    assert not re.search(r"Sediment sources|sources, A \(n|Name that column", report)


def test_a_map_without_skill_says_so_wherever_it_is_used(basin, tmp_path):
    water = basin.places(np.arange(12) * 8).assign(
        **{RATIO: basin.random.uniform(0.708, 0.727, 12)}
    )
    lines = pd.concat(
        [
            basin.lines,
            basin.lines[:1].assign(reach=0).set_geometry(basin.lines[:1].translate(0, -5000)),
        ]
    )
    with pytest.warns(IsoscapeWarning, match="HAS NO SKILL"):
        river = isoscape.river(lines, water, tmp_path / "river")
    assert "HAS NO SKILL" in (tmp_path / "river/report.html").read_text("utf-8")
    assert assignment.open_landscape(river).remarks == river_doubts(river.metrics)
    assert river.pieces[["reaches", "outlet"]].to_numpy().tolist() == [[100, 1], [1, 0]]
    assert river.pieces["gap_m"][1] == pytest.approx(2000, abs=100)


def test_a_prior_that_knows_the_rocks_cuts_the_error(basin, tmp_path):
    bounds, random = basin.lines.total_bounds + np.array([-1, -1, 1, 1]), basin.random
    path = write_raster(tmp_path / "rocks.tif", bounds, random.uniform(0.705, 0.72, (12, 12)))
    network, at = read_network(basin.lines), random.choice(100, 12, replace=False)
    rocks, water = read_prior(path, network.reaches, DEFAULT)[0], network.weights.water
    true = basin.flow.gathered((rocks + 0.001) * water) / basin.flow.gathered(water)
    table = basin.places(at).assign(**{RATIO: true[at]})
    river = isoscape.river(basin.lines, table, tmp_path / "river", prior=path)
    assert (river.reaches["mean"] - true).std() < 0.1 * true.std()
    elsewhere = write_raster(tmp_path / "far.tif", bounds + 1e5, np.full((2, 2), 0.71))
    with pytest.raises(IsoscapeError, match="no 87Sr/86Sr at 100 of the 100 reaches"):
        read_prior(elsewhere, network.reaches, DEFAULT)


def test_a_builds_mean_serves_as_a_prior(small_build):
    site = small_build.sites.iloc[0]
    line = shapely.LineString([(site["lon"], site["lat"]), (site["lon"] + 1e-6, site["lat"])])
    lines = read_network(geopandas.GeoDataFrame(geometry=[line], crs=4326)).reaches
    with rasterio.open(small_build.folder / "mean.tif") as mean:
        point = geopandas.GeoSeries([line.centroid], crs=4326).to_crs(mean.crs).get_coordinates()
        assert read_prior(small_build.folder, lines, DEFAULT)[0] == next(mean.sample(point.values))


def test_samples_that_are_far_doubtful_or_no_water_are_named(basin):
    below, (_, tributary, *_) = basin.fork()
    table = basin.water(10).assign(type="Water", reach="")
    near = basin.lines.interpolate(-10).to_crs(4326).get_coordinates().iloc[tributary]
    table.loc[0, ["lon", "lat"]] = near.to_numpy()
    table.loc[1, ["lon", "lat"]] = table.loc[1, ["lat", "lon"]].tolist()
    table.loc[2, ["lon", "lat"]] = (
        basin.lines.interpolate(1e6).translate(0, -800).to_crs(4326).get_coordinates().iloc[0]
    ).to_numpy()
    table.loc[3, "type"] = "Plant"
    samples = read(table, basin)
    assert samples.rows["position"][1] == tributary
    remarks, dropped = (it.set_index("id")["reason"] for it in (samples.remarks, samples.dropped))
    assert remarks["W1"].startswith(f"doubtful at a confluence: put on reach {tributary + 1}, 0 m")
    assert remarks["W3"] == "800 m from its reach, 1"
    assert re.fullmatch(r"[\d,.]+ km from the nearest line; .* swapped", dropped["W2"])
    assert dropped["W4"] == "the substrate 'plant' is not river water"
    table.loc[0, "reach"] = str(below + 1)
    assert read(table, basin, reach="reach").rows["position"][1] == below
    with pytest.raises(IsoscapeError, match="on 3 reaches of the network, and a map needs 5"):
        read(table[4:7], basin)


@pytest.mark.parametrize(
    ("heading", "is_read"),
    [
        ("sr_mgL", True),
        ("[Sr] µg/L", True),
        ("Strontium concentration (umol/l)", True),
        ("Sr", True),
        *[("Sr/Ca", False), ("1/Sr", False), ("Sr ppm SD", False), ("Ca (mg/L)", False)],
    ],
)
def test_a_concentration_is_told_by_its_heading(heading, is_read, basin):
    table = basin.water(10).rename(columns={"Sr (mg/L)": heading})
    assert ("concentration" in read(table, basin).rows) == is_read


def test_an_outlet_on_a_confluence_is_refused(basin):
    network, tributary = read_network(basin.lines), basin.fork()[1][1]
    lon, lat = basin.lines.interpolate(1e6).to_crs(4326).get_coordinates().iloc[tributary]
    table = pd.DataFrame({"Tributary": ["Brook"], "lon": [lon], "lat": [lat]})
    with pytest.raises(IsoscapeError, match="'Brook' lies on a confluence; move it"):
        read_outlets(table, network, 10)
    assert (
        read_outlets(table.assign(reach=tributary + 1), network, 10)[0]["position"].item()
        == tributary
    )


def test_the_sacramento_as_saved(shared, tmp_path):
    data = shared / "data/rivers"
    with warnings.catch_warnings(action="error", category=IsoscapeWarning):
        river = isoscape.river(
            data / "sacramento_river_isoscape.gpkg", data / "sacramento_water_sr.csv", tmp_path
        )
    known = pd.read_csv(data / "sacramento_reaches.csv", index_col="reach")["down"]
    assert river.reaches["flows_to"].fillna(-1).tolist() == known[river.reaches["reach"]].tolist()
    assert river.metrics["reaches"]["rmse"] <= 0.00065
    assert 0.92 <= river.metrics["reaches"]["coverage95"] <= 0.98
    assert river.reaches["lower95"].min() > 0.7


def test_only_river_water_is_used_and_an_unknown_substrate_is_named(basin):
    kept = ["Stream (rain-fed)", "snowmelt stream", "Rocky stream", "Water", "drainage water"]
    others = ["otolith", "Fish", "tap water", "seawater", "stream sediment", "river plants", "well"]
    water = basin.water(30).assign(substrate=[*kept, *others, *["river"] * 18])
    samples = read(water, basin)
    assert len(samples.rows) == 30 - len(others)
    named = samples.remarks["reason"][samples.remarks["reason"].str.contains("substrate")]
    assert named.str.contains("'drainage water' is taken as river water").tolist() == [True]


def test_a_slip_in_a_ratio_or_in_a_unit_is_named(basin, tmp_path):
    water = basin.water(20)
    water.loc[:2, "Sr (mg/L)"] *= 1000
    water.loc[7, RATIO] = 0.790538
    with warnings.catch_warnings(action="ignore"):
        river = isoscape.river(basin.lines, water, tmp_path)
    assert river.sites["concentration"].isna()[:4].tolist() == [True, True, True, False]
    said = "\n".join(findings(river))
    assert f"the worst first: '{river.sites['id'][7]}'" in said
    assert "With a concentration that is not used: 3 samples" in said
    assert river.remarks["reason"].str.contains("far outside").any()
