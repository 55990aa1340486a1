import shutil
import zipfile

import numpy as np
import pytest
import shapely

import isoscape
from isoscape import Grid
from isoscape.catalogue.natural_earth import fetch_base_map
from isoscape.export.basemap import BaseMap
from isoscape.export.credits import Attribution
from isoscape.export.figures.maps import Preview, draw_land, map_panels
from isoscape.export.figures.saving import rendered
from isoscape.isotopes import STRONTIUM
from isoscape.mapping.reporting.project import scales_of, write_build_project
from tests.mirror import standing_in

FRANCE = (0, 44, 6, 49.5)


def project_of(folder):
    return write_build_project(folder, STRONTIUM, scales_of(folder, STRONTIUM))


def figure_of(resolution):
    grid = Grid.from_bounds(FRANCE, resolution)
    figure, [axes] = map_panels(shown := Preview(np.ones(grid.shape), grid), 1)
    draw_land(axes, shown)
    return rendered(figure, "svg", 50).decode()


@pytest.fixture(scope="module")
def cache(shared, tmp_path_factory):
    with standing_in(folder := tmp_path_factory.mktemp("cache")) as server:
        server.serve_shared(shared)
        assert fetch_base_map()
    return folder


@pytest.fixture
def cached(cache, mirror, monkeypatch):
    monkeypatch.setenv("ISOSCAPE_DATA", str(cache))
    yield
    assert not mirror.asked


def test_offline_a_map_does_without_and_asks_only_once(mirror, tmp_path, simulate_build):
    assert "Paris" not in figure_of(20_001)
    with zipfile.ZipFile(project_of(simulate_build(tmp_path))) as project:
        assert b"Natural Earth" not in project.read("isoscape.qgs")
    assert len(mirror.asked) == 1
    assert not mirror.waits
    assert not fetch_base_map(insist=True)
    assert len(mirror.asked) == 2


def test_a_figure_names_the_towns(cached):
    assert ">Paris<" in figure_of(20_002)


def test_shapes_follow_a_map_past_the_antimeridian(cached):
    base = BaseMap.within((175, -22, 190, -12))
    towns = base.of("towns").set_index("name")["shape"]
    assert (towns["Suva"].x, towns["Apia"].x) == pytest.approx((178.4, 360 - 171.7), abs=0.1)
    west, _, east, _ = shapely.bounds(base.shapes["shape"].to_numpy()).T
    assert (east - west).max() < 3


def test_a_project_has_the_base_map_with_its_licence(cached, tmp_path, simulate_build, in_qgis):
    regional = project_of(simulate_build(tmp_path / "france", FRANCE))
    world = simulate_build(tmp_path / "world", (-180, -60, 180, 84), 300_000)
    regional, world = in_qgis(regional, project_of(world))
    base = {it["name"]: it for it in regional["layers"] if it["group"] == "Base map"}
    assert {"Towns", "Borders", "Coast", "Rivers"} <= base.keys()
    assert "Paris" in base["Towns"]["labels"]
    assert all(base[it]["painted"] for it in ("Towns", "Borders", "Coast", "Rivers"))
    assert base["Borders"]["licences"] == ["Natural Earth. Licence: public domain"]
    assert "Natural Earth" in regional["layout"]["credits"]
    assert next(it["painted"] for it in world["layers"] if it["name"] == "Graticule")


def test_a_damaged_base_map_is_made_again(cache, mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("ISOSCAPE_DATA", str(copy := shutil.copytree(cache, tmp_path / "copy")))
    [file] = copy.rglob("natural-earth*.gpkg")
    file.write_bytes(file.read_bytes()[:5000])
    assert "Paris" in set(BaseMap.within(FRANCE).of("towns")["name"])


def test_fetching_a_recipe_fetches_the_base_map(mirror, shared, small_recipe):
    mirror.serve_shared(shared)
    isoscape.fetch(small_recipe, base_map=True)
    asked = len(mirror.asked)
    assert fetch_base_map()
    assert len(mirror.asked) == asked > 0


def test_long_credits_are_cut_but_no_work_and_no_limit_is_lost():
    long = "Doe, " + "Roe, " * 200 + "(2020). Licence: CC BY 4.0. For the background: Poe (1999)"
    recipe = {"geology": {"credit": long, "restriction": "no sale"}, "samples": {"credit": "Moe"}}
    text = Attribution.of(recipe).in_short(300)
    assert len(text) <= 300
    assert all(it in text for it in ("no sale", "Doe", "Poe (1999)", "Moe"))
