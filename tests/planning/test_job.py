import zipfile

import geopandas
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import shapely
from rasterio.windows import Window
from typer.testing import CliRunner

from isoscape import Grid, IsoscapeError, plan
from isoscape.cli import app
from isoscape.export.cog import Bands, write_cog
from isoscape.planning import land


@pytest.fixture(autouse=True)
def few_points(monkeypatch):
    monkeypatch.setattr(land, "POINTS", 2000)


@pytest.fixture(scope="module")
def islands(tmp_path_factory):
    """Simulated: an island each side of 180 degrees, full of ponds. The western one has a site."""
    folder = tmp_path_factory.mktemp("islands")
    grid = Grid.from_bounds((177, -1, -177, 1), 0.005, "EPSG:4326")
    x, y = np.meshgrid(grid.x, grid.y)
    dry = (np.minimum(np.hypot(x - 178, y), np.hypot(x - 182, y)) < 0.8) & (
        np.random.default_rng(0).random(grid.shape) < 0.5
    )
    values = np.where(dry, 0.71 + (x - 177) / 1000, np.nan)
    for name in ("mean", "width95"):
        blocks = [(Window(0, 0, *grid.shape[::-1]), values)]
        write_cog(folder / f"{name}.tif", grid, blocks, Bands([name]))
    (folder / "sites.csv").write_text("lon,lat\n178,0\n")
    return folder


def mean_at(folder, sites):
    with rasterio.open(folder / "mean.tif") as raster:
        return np.ravel(list(raster.sample(zip(sites["lon"] % 360, sites["lat"], strict=True))))


def test_the_first_site_is_amid_the_unsampled_island_and_all_are_dry(islands, tmp_path):
    sites = plan(islands, tmp_path, sites=12).sites
    assert sites["rank"].tolist() == list(range(1, 13))
    assert abs(sites["lon"][0] + 178) < 0.5
    assert 5 <= (sites["lon"] < 0).sum() <= 8
    np.testing.assert_allclose(sites["mean"], mean_at(islands, sites), atol=1e-6, equal_nan=False)
    metres = pyproj.Geod(ellps="WGS84").inv(sites["lon"], sites["lat"], [178] * 12, [0] * 12)[2]
    np.testing.assert_allclose(sites["nearest_site_km"], np.array(metres) / 1000, rtol=0.01)
    assert sites["gap_km"].is_monotonic_decreasing
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "plan.csv"), sites)
    waypoints = geopandas.read_file(tmp_path / "plan.gpx", layer="waypoints")
    np.testing.assert_allclose(waypoints.get_coordinates(), sites[["lon", "lat"]])
    assert waypoints["name"][0] == "01"
    assert str(tmp_path).encode() not in zipfile.ZipFile(tmp_path / "isoscape.qgz").read(
        "isoscape.qgs"
    )


def test_sites_stay_within_small_polygons_far_apart(islands, tmp_path):
    parks = [shapely.Point(178.3, 0.2).buffer(0.02), shapely.Point(-178, 0).buffer(0.02)]
    within = geopandas.GeoDataFrame(geometry=parks, crs=4326).to_crs(3832)
    sites = plan(islands, tmp_path, sites=4, within=within).sites
    inside = [shapely.contains_xy(it, sites["lon"], sites["lat"]).sum() for it in parks]
    assert inside == [2, 2]
    assert np.isfinite(mean_at(islands, sites)).all()
    with pytest.raises(IsoscapeError, match=r"more than the .* mapped cells"):
        plan(islands, tmp_path, sites=500, within=within, overwrite=True)


def test_the_command_chooses_among_candidates_and_reports_the_rest(small_build, tmp_path):
    old = pd.read_csv(small_build.folder / "sites.csv")[:6]
    places = pd.DataFrame({"id": [f"=<b>{n}&" for n in range(6)], "owner": list("abcdef")})
    places = places.assign(lon=old["lon"] + 0.01, lat=old["lat"])
    places.loc[5, ["lon", "lat"]] = 100, 0
    places.to_csv(tmp_path / "farms.csv", index=False)
    out = tmp_path / "out"
    command = ["plan", small_build.folder, "-o", out, "--candidates", tmp_path / "farms.csv"]
    result = CliRunner().invoke(app, [*map(str, command), "--sites", "3"], catch_exceptions=False)
    assert "1 candidate could not be used" in result.output
    chosen = pd.read_csv(out / "plan.csv").merge(places, on="owner")
    assert chosen["owner"].nunique() == 3
    np.testing.assert_allclose(chosen["lon_x"], chosen["lon_y"])
    assert (chosen["id_x"] == "'" + chosen["id_y"]).all()
    assert pd.read_csv(out / "dropped.csv")["reason"].tolist() == ["not on or near mapped land"]
    assert geopandas.read_file(out / "plan.gpx", layer="waypoints")["name"][0].startswith("1 =<b>")
    assert "<b>" not in (out / "report.html").read_text(encoding="utf-8")
    assert (out / "columns.csv").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sites": 0}, "a whole number, 1 to 1,000"),
        ({"sites": True}, "a whole number"),
        ({"sheet": "farms"}, "is for the table of candidates"),
        (
            {"candidates": pd.DataFrame({"lon": [3.5], "lat": [4.5]})},
            "1 not on or near mapped land",
        ),
        (
            {"within": geopandas.GeoDataFrame(geometry=[shapely.box(0, 0, 1, 1)], crs=4326)},
            "No mapped land lies in the polygons",
        ),
    ],
)
def test_a_plan_that_cannot_be_made_is_refused(islands, tmp_path, options, message):
    with pytest.raises(IsoscapeError, match=message):
        plan(islands, tmp_path, **{"sites": 1, **options})
    assert not (tmp_path / "plan.csv").exists()


def test_a_candidate_just_off_the_coast_is_kept(islands, tmp_path):
    places = pd.DataFrame({"id": ["shore", "sea"], "lon": [178.82, 178.95], "lat": 0.0})
    result = plan(islands, tmp_path, sites=1, candidates=places)
    assert (result.sites["id"][0], result.dropped["id"].tolist()) == ("shore", ["sea"])
    assert result.sites["mean"][0] == pytest.approx(0.7118, abs=2e-5)
