import pytest

import isoscape
from isoscape import IsoscapeError, IsoscapeWarning
from isoscape.mapping.check import pixel_sides_km


def test_the_estimates_hold_for_a_real_build(small_recipe, small_build):
    checked = isoscape.check(small_recipe)
    assert checked.downloads == []
    assert len(checked.inputs.sites) == len(small_build.sites)
    assert checked.cells == pytest.approx(small_build.metrics["map"]["mask_cells"], rel=0.05)
    assert sum(file.stat().st_size for file in small_build.folder.iterdir()) < checked.output_bytes


def test_the_download_is_estimated_without_asking_any_server(shared, mirror):
    mirror.serve_shared(shared)
    before = isoscape.check("western-europe")
    assert (mirror.asked, before.inputs) == ([], None)
    with pytest.warns(IsoscapeWarning, match="zoom 1 is used"):
        isoscape.fetch("western-europe")
        after = isoscape.check("western-europe")
    # The estimate also counts the tiles of zooms 2 to 5, which this mirror lacks.
    assert mirror.sent < before.download_bytes < 1.3 * mirror.sent
    assert (after.download_bytes, len(after.inputs.sites)) == (0, 1454)
    assert after.cells < before.cells


def test_the_time_follows_the_sources_pixels(mirror, small_recipe):
    fine = isoscape.check("western-europe-1km")
    sides = dict(zip(fine.recipe.covariates, pixel_sides_km(fine.recipe), strict=True))
    expected = {"ph": 0.25, "terrane_age": 1, "elevation": 0.927, "bouguer": 3.707}
    assert {name: sides[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert fine.cpu_seconds > 2 * isoscape.check("western-europe").cpu_seconds
    own = isoscape.check(small_recipe)
    assert pixel_sides_km(own.recipe) == [it.grid.cell_km for it in own.inputs.stack.sources]


def test_check_raises_what_a_build_would(small_recipe):
    recipe = isoscape.read_recipe(small_recipe)
    rows = isoscape.check(recipe).samples.rows.index
    few = recipe.samples.model_copy(update={"exclude": {"spare": tuple(rows[5:])}})
    with pytest.raises(IsoscapeError, match="needs 10 to"):
        isoscape.check(recipe.model_copy(update={"samples": few}))
    assert isoscape.check(recipe.model_copy(update={"samples": None})).cells > 0


def test_the_command_shows_the_costs_and_what_to_fetch_by_hand(mirror, run_isoscape, tmp_path):
    ran = run_isoscape("check", "western-europe-1km")
    assert all(label in ran.stdout for label in ("Download", "1.1 GB  glim", "Disk", "Time"))
    assert ran.returncode == 2
    assert str(tmp_path / "cache/bataille-pack/basement_age_reproj.tif") in ran.stderr
    assert not (tmp_path / "cache").exists()
