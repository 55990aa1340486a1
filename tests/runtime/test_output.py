"""The rules of the output folder, on a job that writes a few small files."""

import hashlib
import json
import os
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

from isoscape import IsoscapeError, IsoscapeWarning
from isoscape.runtime.output.folder import make_whole, open_output

OLD = {"a.tif": "old a", "b.gpkg": "old b", "maps/stale.tif": "stale"}
NEW = {"a.tif": "new a", "b.gpkg": "new b", "more/c.tif": "new c"}


def run(folder, files, *, overwrite=True, job="test", inputs=()):
    def write(staging):
        for name, text in files.items():
            (staging / name).parent.mkdir(exist_ok=True)
            (staging / name).write_text(text)

    names = ["a.tif", "b.gpkg", "optional.csv", "more"]
    with open_output(folder, job, names, overwrite=overwrite, inputs=inputs) as output:
        output.produce(write, lambda: repr(files))


def seen(folder):
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return {name: (folder / name).read_text() for name in names if not name.startswith(".")}


def put(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)


def test_stale_files_and_sidecars_go_and_the_users_own_stay(tmp_path):
    run(tmp_path, OLD)
    sidecars = ["a.tif.ovr", "a.tif.aux.xml", "b.gpkg-wal", "b.gpkg-shm", "maps/stale.tif.ovr"]
    mine = {"notes.txt": "mine", "optional.csv": "mine too"}
    put(tmp_path, dict.fromkeys(sidecars, "") | mine)
    (tmp_path / "a.tif").unlink()
    run(tmp_path, NEW)
    assert seen(tmp_path) == NEW | mine
    assert not (tmp_path / "maps").exists()


def test_edited_files_are_kept_with_their_sidecars(tmp_path):
    run(tmp_path, OLD | {"optional.csv": "old"})
    edits = {"a.tif": "edit", "a.tif.ovr": "o", "b.gpkg-wal": "edits", "optional.csv": "edit"}
    put(tmp_path, edits | {"maps/stale.tif": "edit", "a.kept1.tif": "earlier"})
    with (
        pytest.warns(IsoscapeWarning, match=r"kept as a\.kept2\.tif, b\.kept1\.gpkg"),
        pytest.warns(IsoscapeWarning, match=r"no part of this one: maps/stale\.tif"),
    ):
        run(tmp_path, NEW)
    assert seen(tmp_path) == NEW | {
        "a.kept1.tif": "earlier",
        "a.kept2.tif": "edit",
        "a.kept2.tif.ovr": "o",
        "b.kept1.gpkg": "old b",
        "b.kept1.gpkg-wal": "edits",
        "optional.kept1.csv": "edit",
        "maps/stale.tif": "edit",
    }


def test_an_earlier_result_that_is_now_an_input_stays(tmp_path):
    run(tmp_path, OLD)
    with pytest.raises(IsoscapeError, match="is an input"):
        run(tmp_path, NEW, inputs=[tmp_path / "a.tif"])
    run(tmp_path, NEW, inputs=[tmp_path / "maps/stale.tif"])
    assert seen(tmp_path) == NEW | {"maps/stale.tif": "stale"}


def test_a_name_may_change_its_case_alone(tmp_path):
    run(tmp_path, {"T1.tif": "old"})
    (mine := tmp_path / ".unfinished-notes").mkdir()
    run(tmp_path, {"t1.tif": "new"})
    assert (seen(tmp_path), mine.exists()) == ({"t1.tif": "new"}, True)


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege on Windows")
def test_a_subfolder_that_leads_elsewhere_is_refused(tmp_path):
    run(tmp_path / "out", OLD)
    (tmp_path / "out/more").symlink_to(tmp_path)
    with pytest.raises(IsoscapeError, match="is a link out of"):
        run(tmp_path / "out", NEW)


def test_another_jobs_folder_is_refused(tmp_path):
    run(tmp_path, OLD, job="stack")
    with pytest.raises(IsoscapeError, match="results of `isoscape stack`"):
        run(tmp_path, NEW)
    assert seen(tmp_path) == OLD


def test_a_record_cannot_reach_beyond_its_folder(tmp_path):
    run(folder := tmp_path / "out", OLD)
    put(tmp_path, {"mine.txt": "old a"})
    record = json.loads((folder / ".isoscape.json").read_text("utf-8"))
    record["files"]["../mine.txt"] = record["files"]["a.tif"]
    put(folder, {".isoscape.json": json.dumps(record)})
    run(folder, NEW)
    assert (tmp_path / "mine.txt").exists()
    put(folder, {".isoscape.json": "[1, 2"})
    with pytest.raises(IsoscapeError, match=r"\.isoscape\.json is damaged"):
        run(folder, NEW)


def test_folders_of_the_first_release_are_known_by_their_own_records(tmp_path):
    for name in ("assign", "build"):
        (tmp_path / name).mkdir()
    listed = {"format_version": 1, "files": {"a.tif": zlib.crc32(b"a"), "z.csv": zlib.crc32(b"z")}}
    put(
        tmp_path / "assign",
        {"a.tif": "a", "z.csv": "z", ".isoscape-assign.json": json.dumps(listed)},
    )
    run(tmp_path / "assign", NEW, job="assign")
    assert seen(tmp_path / "assign") == NEW

    files = dict.fromkeys(["a.tif", "b.gpkg", "mean.tif", "model.npz"], "x")
    checksum = f"1220{hashlib.sha256(b'x').hexdigest()}"
    assets = {name: {"href": f"./{name}", "file:checksum": checksum} for name in files}
    put(tmp_path / "build", files | {"b.gpkg": "edit", "item.json": json.dumps({"assets": assets})})
    with pytest.warns(IsoscapeWarning, match="kept"):
        run(tmp_path / "build", NEW, job="build")
    assert seen(tmp_path / "build") == NEW | {"b.kept1.gpkg": "edit"}


KILLED = """
import itertools, os, pathlib, sys
from tests.runtime.test_output import NEW, run
steps, move = itertools.count(), pathlib.Path.replace
pathlib.Path.replace = lambda *it: os._exit(9) if next(steps) == int(sys.argv[2]) else move(*it)
run(pathlib.Path(sys.argv[1]), NEW)
"""


def test_after_a_kill_at_any_step_the_old_results_come_back_and_are_still_guarded(tmp_path):
    for step in range(20):
        run(folder := tmp_path / str(step), OLD)
        command = [sys.executable, "-c", KILLED, folder, str(step)]
        if (status := subprocess.run(command, cwd=Path(__file__).parents[2]).returncode) == 0:
            break
        assert status == 9
        assert seen(folder).items() <= OLD.items() or seen(folder).items() <= NEW.items()
        if step % 2:
            make_whole(folder)
            assert seen(folder) == OLD
        with pytest.raises(IsoscapeError, match="overwrite"):
            run(folder, NEW, overwrite=False)
        assert seen(folder) == OLD
    assert (step, seen(folder)) == (10, NEW)


def test_a_pickle_that_came_with_the_folder_is_never_opened(tmp_path):
    (tmp_path / ".unfinished").mkdir()
    (tmp_path / ".unfinished/finished.pickle").write_bytes(b"csys\nexit\n(tR.")
    run(tmp_path, NEW)
    assert seen(tmp_path) == NEW


def test_a_refused_job_leaves_neither_its_folders_nor_its_lock(tmp_path):
    def refuse(_):
        output.keep("nothing yet")
        raise IsoscapeError("refused")

    (own := tmp_path / "own").mkdir()
    for folder in (own, own / "new" / "out"):
        with (
            pytest.raises(IsoscapeError, match="refused"),
            open_output(folder, "test", [], overwrite=False) as output,
        ):
            output.produce(refuse, str)
        assert [*tmp_path.rglob("*")] == [own]


def test_a_job_that_finds_a_folder_in_use_leaves_the_lock_to_its_holder(tmp_path):
    with open_output(tmp_path / "out", "test", [], overwrite=False):
        for _ in range(2):
            with pytest.raises(IsoscapeError, match="in use"):
                run(tmp_path / "out", NEW)
