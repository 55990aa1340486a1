"""The QGIS projects of the jobs beside a build."""

import warnings

import numpy as np
import pandas as pd

import isoscape
from isoscape.builds.backdrop import Backdrop


def test_the_jobs_projects_name_and_colour_their_sites(small_build, tmp_path, in_qgis):
    long = "The cathedral's cemetery, north aisle, below the <old> pulpit"
    rows = [("a", long, -0.5, -31.3, 0.79), ("[% 6 * 7 %]", "Farm", -0.3, -31.2, np.nan)]
    finds = pd.DataFrame(rows, columns=["id", "site", "lon", "lat", "sr87_sr86"])
    places = finds[["site", "lon", "lat"]]
    ranges = isoscape.local(small_build.folder, places, tmp_path / "places", km=10).ranges
    finds.loc[1, "sr87_sr86"] = ranges["median"][1]
    isoscape.local(small_build.folder, finds, tmp_path / "local", figures="svg")
    with warnings.catch_warnings(action="ignore"):
        isoscape.assign(small_build.folder, finds[::-1], tmp_path / "assign", workers=1)
    isoscape.plan(small_build.folder, tmp_path / "plan", sites=3)
    jobs = ("places", "local", "assign", "plan")
    places, local, assign, plan = in_qgis(
        *(tmp_path / it / "isoscape.qgz" for it in jobs), PRINT="1"
    )
    assert places["layers"][0]["labels"] == [long, "Farm"]
    for project in local, assign:
        sites = project["layers"][0]
        assert dict(zip(sites["labels"], sites["features"], strict=True)) == {
            f"{long}\n1 of 1 not local": "#d94801",
            "Farm\n0 of 1 not local": "#ffffff",
        }
        assert all(it["valid"] for it in project["layers"])
    regions = [it for it in assign["layout"]["legend"] if it.startswith("Best")]
    assert regions == ["Best 25%", "Best 50%", "Best 75%", "Best 90%"]
    assert "[ % 6 * 7 %]: compatible" in assign["layout"]["printed"]
    assert plan["layers"][0]["labels"] == ["1", "2", "3"]
    figure = (tmp_path / "local/figures/sites.svg").read_text("utf-8")
    assert "pulpit" in figure
    assert "…" not in figure


def test_a_backdrop_on_the_antimeridian_is_of_that_place_alone(normal_build, tmp_path):
    world = isoscape.Grid.from_bounds((-180, -60, 180, 84), 100_000, "ESRI:54012")
    normal_build(tmp_path / "world", world, lambda lon, lat: np.where(lon > 0, 0.71, 0.72))
    built = isoscape.open_build(tmp_path / "world")
    shown = Backdrop.around(built, {"lon": [179.9], "lat": [-16.5]}, 400).mean
    assert max(shown.grid.shape) * shown.grid.cell_km < 1000
    row = shown.values[len(shown.values) // 2]
    assert (row[0], row[-1]) == (np.float32(0.71), np.float32(0.72))
