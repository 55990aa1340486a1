"""What holds for the output folder of every job."""

import errno
import itertools
import os
import shutil
import warnings
import zipfile
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import isoscape
from isoscape import IsoscapeError, unmix
from isoscape.cli.console import quoted
from isoscape.rivers.simulation import SimulatedBasin
from isoscape.runtime.output.folder import OutputFolder
from isoscape.unmix.simulation import simulate_core

JOBS = ["build", "stack", "evaluate", "plan", "local", "assign", "river"]
JOBS += ["fit", "select", "study", "unmix demo"]


@pytest.fixture(scope="module")
def inputs(small_recipe, tmp_path_factory):
    """Every job's input, in a folder whose name libraries like to misread."""
    folder = tmp_path_factory.mktemp("inputs") / "Łąka! #1; é"
    shutil.copytree(small_recipe.parent, folder)
    text = (folder / "recipe.toml").read_text().replace("resolution = 1000", "resolution = 4000")
    text = text.replace("trees = 20", "trees = 5").replace("covariates.dust", "covariates.aux")
    for seed in (0, 1):
        seeded = text.replace("seed = 0", f"seed = {seed}\nderived = {['true', 'false'][seed]}")
        (folder / f"recipe{seed}.toml").write_text(seeded)
        teeth = pd.DataFrame({"id": ["a", f"b{seed}"], "sr87_sr86": [0.709 + seed / 1e3, 0.712]})
        teeth.to_csv(folder / f"teeth{seed}.csv", index=False)
        core = simulate_core(seed)[0]
        core = core.replace({"Forest": "Łąka"})
        core.assign(Zn=[None, *range(len(core) - 1)]).to_csv(
            folder / f"core{seed}.csv", index=False
        )
    return folder


@pytest.fixture
def run(inputs, small_build, quick_selection):
    plan = unmix.Plan(["default"], models=["default"], influence=False, mixtures=None)

    def job(name, folder, seed, /, **options):
        recipe, core = inputs / f"recipe{seed}.toml", inputs / f"core{seed}.csv"
        teeth, land = inputs / f"teeth{seed}.csv", inputs / "land.gpkg"
        places = pd.DataFrame({"lon": [-0.5], "lat": [-31.3]})
        farms = small_build.sites[["lon", "lat"]][:20]
        basin = SimulatedBasin.of(30, seed)
        jobs = {
            "river": partial(isoscape.river, basin.lines, basin.water(8)),
            "build": partial(isoscape.build, recipe, workers=1),
            "stack": partial(isoscape.write_stack, recipe),
            "evaluate": partial(isoscape.evaluate, recipe, methods=[], repeats=1, workers=1),
            "plan": partial(isoscape.plan, small_build.folder, sites=3 + seed, candidates=farms),
            "local": partial(isoscape.local, small_build.folder, places, km=10 + seed),
            "assign": partial(isoscape.assign, small_build.folder, teeth, mask=land),
            "fit": partial(unmix.fit, core),
            "select": partial(unmix.select, core),
            "study": partial(unmix.study, core, plan=plan, workers=1),
            "unmix demo": partial(unmix.demo, seed=seed),
        }
        with warnings.catch_warnings(action="ignore"):
            return jobs[name](folder, **options)

    return job


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    names = (path.relative_to(folder).as_posix() for path in files)
    hidden = (".unfinished", ".isoscape.lock")
    return {name: (folder / name).read_bytes() for name in names if not name.startswith(hidden)}


def failing_at(step, folder, monkeypatch):
    """Refuse one of the renames into or out of the folder, as Windows does for an open file."""
    steps, move = itertools.count(), Path.replace

    def replace(source, target):
        inside = [".unfinished" in path.parts for path in (source, target)]
        if folder in source.parents and not all(inside) and next(steps) == step:
            raise PermissionError(errno.EACCES, "in use by another process")
        return move(source, target)

    monkeypatch.setattr(Path, "replace", replace)


@pytest.mark.parametrize("job", JOBS)
def test_whichever_step_fails_one_whole_set_is_there(
    job, run, inputs, small_build, tmp_path, monkeypatch
):
    run(job, folder := tmp_path / "out!", 0)
    old, fills, fill = contents(folder), [], OutputFolder._fill
    assert job == "stack" or any(name.endswith("columns.csv") for name in old)
    monkeypatch.setattr(OutputFolder, "_fill", lambda *it: fills.append(job) or fill(*it))
    with monkeypatch.context() as patch, pytest.raises(IsoscapeError, match="Close it") as raised:
        failing_at(1, folder, patch)
        run(job, folder, 1, overwrite=True)
    assert str(folder / sorted(name for name in old if name[0] != ".")[1]) in str(raised.value)
    new = contents(folder / ".unfinished/new")
    with pytest.raises(IsoscapeError, match="overwrite"):
        run(job, folder, 1)

    publish = OutputFolder._publish

    def fail_each_step_first(*arguments):
        for step in range(len(old) + len(new)):
            with monkeypatch.context() as patch, pytest.raises(IsoscapeError, match="Close it"):
                failing_at(step, folder, patch)
                publish(*arguments)
            assert contents(folder) == old
        publish(*arguments)

    monkeypatch.setattr(OutputFolder, "_publish", fail_each_step_first)
    assert run(job, folder, 1, overwrite=True) is not None
    assert contents(folder) == new != old
    assert len(fills) == 1
    assert not (folder / ".unfinished").exists()

    projects = [zipfile.ZipFile(it).read("isoscape.qgs") for it in folder.glob("*.qgz")]
    for private in (inputs.parent.name, tmp_path.name, small_build.folder.parent.name):
        assert not any(private.encode() in content for content in [*new.values(), *projects])


@pytest.mark.parametrize(
    ("job", "change"),
    [("assign", {"maps": 1}), ("assign", {"likelihood": "normal"}), ("fit", {"seed": 5})],
)
def test_finished_work_is_not_reused_under_other_options(job, change, run, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(IsoscapeError, match="Close it"):
        failing_at(2, tmp_path, patch)
        run(job, tmp_path, 0)
    kept = contents(tmp_path / ".unfinished/new")
    run(job, tmp_path, 0, **change)
    table = {"assign": "summary.csv", "fit": "shares.csv"}[job]
    assert contents(tmp_path)[table] != kept[table]


def test_finished_work_is_not_reused_for_other_inputs(run, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(IsoscapeError, match="Close it"):
        failing_at(2, tmp_path, patch)
        run("assign", tmp_path, 0)
    assert contents(tmp_path) == {}
    assert run("assign", tmp_path, 1).summary["id"].tolist() == ["a", "b1"]


@pytest.mark.skipif(os.name != "nt", reason="only Windows refuses to rename an open file")
@pytest.mark.parametrize("job", ["build", "assign", "unmix demo"])
def test_a_file_that_is_really_open(job, run, tmp_path):
    run(job, tmp_path, 0)
    old = contents(tmp_path)
    with (tmp_path / "report.html").open(), pytest.raises(IsoscapeError, match=r"report\.html"):
        run(job, tmp_path, 1, overwrite=True)
    assert contents(tmp_path) == old


@pytest.mark.parametrize(
    ("job", "kilobytes"), [("fit", 100), ("assign", 20), ("assign", 90), ("select", 100)]
)
def test_a_full_disk_gives_a_message(
    job, kilobytes, run, run_isoscape, inputs, small_build, tmp_path
):
    resource = pytest.importorskip("resource", reason="Windows cannot limit a file's size")
    run(job, tmp_path, 0)
    old = contents(tmp_path)
    commands = {
        "fit": ["unmix", "fit", inputs / "core1.csv"],
        "select": ["unmix", "select", inputs / "core1.csv"],
        "assign": ["assign", small_build.folder, inputs / "teeth1.csv"],
    }
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1000 * kilobytes,) * 2)
    ran = run_isoscape(*commands[job], "-o", tmp_path, "--overwrite", preexec_fn=limit)
    assert (ran.returncode, "Traceback" in ran.stderr) == (2, False)
    assert "could not be written" in ran.stderr.splitlines()[-1]
    assert contents(tmp_path) == old


def test_a_layer_named_as_a_windows_device_gets_a_file(run, tmp_path):
    assert "aux" in run("stack", tmp_path, 1).names
    assert {"_aux.tif", "_aux.qml"} <= contents(tmp_path).keys()


def test_any_name_can_be_printed_to_a_pipe(inputs, run_isoscape, tmp_path):
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    ran = run_isoscape("unmix", "fit", inputs / "core0.csv", "-o", tmp_path, env=windows)
    assert (ran.returncode, "Łąka" in ran.stdout) == (0, True)


def test_a_path_is_quoted_for_the_users_shell():
    mark = '"' if os.name == "nt" else "'"
    assert [quoted(Path("a b.toml")), quoted(Path("a.toml"))] == [f"{mark}a b.toml{mark}", "a.toml"]
