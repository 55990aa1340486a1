import os
import shutil
from types import SimpleNamespace

import pytest
import rasterio

import isoscape
from isoscape import IsoscapeError
from isoscape.mapping.reporting import stac
from isoscape.runtime.output import record
from isoscape.runtime.output.folder import open_output


def interrupt(recipe, folder, stage="Computing chunks", **options):
    def press_ctrl_c(at, done, total):
        if at == stage and done >= min(3, total):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        isoscape.build(recipe, folder, workers=1, chunk=64, progress=press_ctrl_c, **options)


def visible(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name[0] != "."}


def chunk_files(folder):
    """The finished ones. A worker may rename its hidden, temporary file at any moment."""
    return {path: path.stat().st_mtime_ns for path in folder.glob(".*/kept/*/*/[!.]*.parts")}


@pytest.mark.parametrize("stage", ["Computing chunks", "Writing COGs", "Writing the report"])
def test_an_interrupted_build_carries_on(
    small_recipe, small_build, tmp_path, assert_same_maps, stage, monkeypatch
):
    interrupt(small_recipe, tmp_path, stage)
    kept = chunk_files(tmp_path)
    assert len(kept) >= 2
    assert not visible(tmp_path)

    def check_kept(at, done, total):
        assert at != "Fitting and validating"
        assert kept.items() <= chunk_files(tmp_path).items()

    summed, checksum = [], stac.checksum
    for module in (stac, record):
        monkeypatch.setattr(module, "checksum", lambda *it: summed.append(it[0]) or checksum(*it))
    resumed = isoscape.build(small_recipe, tmp_path, workers=2, chunk=64, progress=check_kept)
    assert_same_maps(tmp_path, small_build.folder)
    # The workers have summed the rasters, so the driver need not read them.
    assert {path.suffix for path in summed} & {".csv", ".tif"} == {".csv"}
    assert resumed.metrics == small_build.metrics
    for name in ("sites.csv", "metrics.json"):
        assert visible(tmp_path)[name] == visible(small_build.folder)[name]
    assert not list(tmp_path.glob(".unfinished*"))


def change_seed(folder):
    recipe = folder / "recipe.toml"
    recipe.write_text(recipe.read_text().replace("seed = 0", "seed = 1"))


def change_pixels(folder):
    times = (folder / "elevation.tif").stat()
    with rasterio.open(folder / "elevation.tif", "r+") as raster:
        raster.write(raster.read(1)[::-1, ::-1], 1)
    os.utime(folder / "elevation.tif", ns=(times.st_atime_ns, times.st_mtime_ns))


@pytest.mark.parametrize("change", [change_seed, change_pixels])
def test_stale_chunks_are_never_reused(
    small_recipe, small_build, tmp_path, assert_same_maps, change
):
    recipe = shutil.copytree(small_recipe.parent, tmp_path / "inputs") / "recipe.toml"
    interrupt(recipe, tmp_path / "resumed")
    change(recipe.parent)
    isoscape.build(recipe, tmp_path / "resumed", chunk=64)
    fresh = isoscape.build(recipe, tmp_path / "fresh")
    assert_same_maps(tmp_path / "resumed", tmp_path / "fresh")
    assert fresh.metrics["random"] != small_build.metrics["random"]


def test_writes_that_fail_leave_no_map_and_lose_no_work(
    small_recipe, small_build, tmp_path, assert_same_maps
):
    resource = pytest.importorskip("resource", reason="Windows cannot limit a file's size")
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_the_disk(stage, done, total):
        if stage == "Writing COGs":
            resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, hard))

    try:
        with pytest.raises(OSError, match="could not be written"):
            isoscape.build(small_recipe, tmp_path, workers=1, progress=fill_the_disk)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
    assert chunk_files(tmp_path)
    assert not visible(tmp_path)
    isoscape.build(small_recipe, tmp_path)
    assert_same_maps(tmp_path, small_build.folder)


def test_earlier_results_go_only_when_asked_and_when_the_new_are_whole(
    small_recipe, small_build, tmp_path
):
    folder = shutil.copytree(small_build.folder, tmp_path / "out")
    (folder / "notes.txt").write_text("mine")
    (folder / "mean.tif.aux.xml").write_text("stale statistics")
    before = visible(folder)
    with pytest.raises(IsoscapeError, match=r"already holds mean.tif.*overwrite=True"):
        isoscape.build(small_recipe, folder)
    interrupt(small_recipe, folder, "Writing the report", overwrite=True)
    assert visible(folder) == before
    isoscape.build(small_recipe, folder, chunk=64, overwrite=True)
    assert set(before) - set(visible(folder)) == {"mean.tif.aux.xml"}


def test_a_folder_in_use_is_refused(small_recipe, tmp_path, run_isoscape):
    with open_output(tmp_path, "build", [], overwrite=False):
        run = run_isoscape("build", small_recipe, "-o", tmp_path, "--overwrite")
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert "in use by another isoscape job" in run.stderr


def test_too_little_disk_is_refused_before_fitting(small_recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**20))
    stages = []
    with pytest.raises(IsoscapeError, match=r"needs about \d+ MB of disk.* 1.0 MB is free"):
        isoscape.build(small_recipe, tmp_path, progress=lambda *it: stages.append(it[0]))
    assert set(stages) == {"Reading the inputs"}
