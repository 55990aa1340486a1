import hashlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import isoscape
from isoscape.catalogue.cache import download_path
from isoscape.catalogue.network.web import address
from isoscape.catalogue.recipes import find_recipe
from isoscape.recipe import CovariateSpec, GeologySpec, SamplesSpec
from isoscape.recipe.entries import entries, named_recipes

TABLE_2 = {
    *("xx", "litho", "maxage_geol", "minage_geol", "meanage_geol", "age", "salt", "dust"),
    *("elevation", "cec", "ph", "phkcl", "clay", "silt", "sand", "orc", "bulk", "bouguer"),
    *("soilthickness", "map", "pet", "ai", "lc"),
}
SPECS = {"covariate": CovariateSpec, "geology": GeologySpec, "samples": SamplesSpec}


def entries_of(recipe):
    specs = (recipe.samples, recipe.geology, *recipe.covariates.values())
    names = [recipe.region.mask_catalogue, *(spec.catalogue for spec in specs)]
    return [entries()[name] for name in names if name]


def test_the_full_resolution_recipe_has_every_covariate_of_the_paper():
    used = entries_of(find_recipe("western-europe-1km"))
    assert {name.removeprefix("r.") for entry in used for name in entry.paper.split()} == TABLE_2


@pytest.mark.parametrize("name", entries())
def test_an_entry_is_complete(name):
    entry = entries()[name]
    assert all([entry.description, entry.units, entry.citation, entry.licence])
    assert re.match("https?://", entry.url)
    assert entry.sha256 is None or re.fullmatch("[0-9a-f]{64}", entry.sha256)
    assert (entry.sha256 and entry.bytes) or not re.search("/[0-9a-f]{40}/", entry.url)
    assert bool(entry.instructions) == (entry.access == "manual")
    assert bool(entry.bytes_per_km2) == (entry.access == "window")
    assert {entry.finer, entry.valid_where} <= {"", None, *entries()}
    if spec := SPECS.get(entry.kind):
        assert set(entry.read) <= set(spec.model_fields)
        assert entry.citation in spec(catalogue=name).credit


def test_entries_share_a_cached_file_only_if_they_share_its_source():
    sources = {(download_path(entry), entry.url, entry.sha256) for entry in entries().values()}
    assert len(sources) == len({path for path, *_ in sources})


@pytest.mark.parametrize("name", ["western-europe", "world"])
def test_the_small_recipes_are_public_small_and_pinned(name):
    used = entries_of(find_recipe(name))
    assert {entry.access for entry in used} == {"download", "tiles"}
    assert sum(entry.bytes or 0 for entry in used) < 70e6
    assert {entry.name for entry in used if not entry.sha256} == {"macrostrat"}


def test_addresses_and_checksums_are_those_of_the_shared_files(shared, mirror):
    mirror.serve_shared(shared)
    for entry in entries_of(find_recipe("western-europe")):
        if entry.sha256:
            content = mirror.files[entry.url].read_bytes()
            assert (hashlib.sha256(content).hexdigest(), len(content)) == (
                entry.sha256,
                entry.bytes,
            )


def test_no_test_can_reach_a_real_address():
    assert all(address(entry).startswith("http://127.0.0.1:") for entry in entries().values())
    assert os.environ["https_proxy"].startswith("http://127.0.0.1:")


def test_without_a_mirror_the_address_is_the_source(monkeypatch):
    monkeypatch.delenv("ISOSCAPE_MIRROR")
    assert address(entries()["glim"]).startswith("https://www.dropbox.com/")
    monkeypatch.setenv("ISOSCAPE_MIRROR", "/data/mirror")
    with pytest.raises(isoscape.IsoscapeError, match="set ISOSCAPE_DATA instead"):
        address(entries()["glim"])


def test_a_file_wins_over_a_name_and_a_folder_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("western-europe").mkdir()
    Path("world").write_text(named_recipes()["western-europe"].read_text())
    assert find_recipe("world").region.bounds == find_recipe("western-europe").region.bounds
    with pytest.raises(isoscape.IsoscapeError, match="did you mean 'western-europe'"):
        find_recipe("western_europe")


def test_a_local_recipe_comes_back_as_it_is_without_heavy_imports(tmp_path):
    (tmp_path / "a.tif").touch()
    (tmp_path / "r.toml").write_text('region.bounds = [0, 0, 1, 1]\ncovariates.a.path = "a.tif"')
    code = """
import sys, isoscape
recipe = isoscape.read_recipe("r.toml")
assert isoscape.fetch(recipe) is recipe
print(*{"pandas", "rasterio", "requests", "shapely"} & set(sys.modules))
"""
    ran = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout.strip()) == (0, "")


def test_sources_lists_describes_and_prints(run_isoscape):
    table = isoscape.sources()
    assert table.loc["wgm2012-bouguer", ["units", "bytes"]].tolist() == ["mGal", 233_410_500]
    listed = set(run_isoscape("sources").stdout.split())
    assert listed >= {*table.index, "western-europe", "western-europe-1km", "world"}
    described = run_isoscape("sources", "pelletier-soil-thickness").stdout
    assert "Earthdata" in described
    assert str(download_path(entries()["pelletier-soil-thickness"])) in described
    assert run_isoscape("sources", "world").stdout == named_recipes()["world"].read_text()
    unknown = run_isoscape("sources", "clay")
    assert (unknown.returncode, "'soilgrids-clay'" in unknown.stderr) == (2, True)


def test_the_check_tells_alive_moved_changed_and_gone(shared, mirror, run_isoscape):
    mirror.serve_shared(shared)
    alive = run_isoscape("sources", "western-europe", "--check")
    assert (alive.returncode, alive.stdout.splitlines()[-1]) == (0, "14 alive.")
    assert mirror.sent <= 13 * 1024
    mirror.serve("etopo5", b"etopo5.cdf")
    mirror.serve("gsde-ph", shared / "data/soil/BulkDensity.tif")
    elsewhere = {"Location": f"{mirror.url}/gsde/ClayPercentage.tif"}
    mirror.faults["gsde/ClayPercentage.tif"] = [(301, elsewhere)]
    mirror.faults["gsde/BulkDensity.tif"] = [(302, {"Location": "/gsde/BulkDensity.tif"})]
    mirror.faults["gsde/OrganicCarbon.tif"] = [503] * 2
    mirror.faults["bataille-pack/srsrq1.tif"] = [401]
    found = isoscape.sources(check=True)
    expected = {
        "etopo5": "changed",
        "gsde-ph": "changed",
        "gsde-clay": "moved",
        "gsde-bulk-density": "alive",
        "gsde-organic-carbon": "unreachable",
        "bataille-bedrock-q1": "by hand",
        "glim": "gone",
    }
    assert found["status"][list(expected)].to_dict() == expected
    assert found.at["gsde-ph", "detail"] == "it has 2,944,221 bytes, not 2,600,929"
    assert run_isoscape("sources", "etopo5", "--check").returncode == 1
    assert not Path(os.environ["ISOSCAPE_DATA"]).exists()


def test_the_manual_lists_every_entry():
    manual = (Path(__file__).parents[2] / "docs/reference/catalogue.md").read_text("utf-8")
    for name in (*entries(), *named_recipes()):
        assert f"`{name}`" in manual or f"`{name.removesuffix('-1km')}`" in manual
