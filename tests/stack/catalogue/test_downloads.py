import hashlib
import shutil
import socket
from types import SimpleNamespace

import pytest

from isoscape import IsoscapeError, fetch
from isoscape.progress import silent
from isoscape.stack.catalogue.cache import download_path
from isoscape.stack.catalogue.downloads import obtain
from isoscape.stack.catalogue.entries import entries

CONTENT = bytes(range(256)) * 10_000
CLAY = '[covariates.clay]\ncatalogue = "gsde-clay"\n'
KEY = "gsde/ClayPercentage.tif"


@pytest.fixture(params=["pinned"])
def clay(request, mirror, change_entry):
    mirror.serve("gsde-clay", CONTENT)
    checksum = hashlib.sha256(CONTENT).hexdigest() if request.param == "pinned" else None
    return change_entry("gsde-clay", sha256=checksum)


def cached_files(tmp_path):
    return [path.name for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_file_is_downloaded_once_after_its_size_is_shown(clay, mirror, recipe, tmp_path):
    stages = []
    local = fetch(recipe(CLAY), progress=lambda *step: stages.append((*step, len(mirror.asked))))
    assert local.covariates["clay"].path == tmp_path / "cache" / KEY
    assert local.covariates["clay"].path.read_bytes() == CONTENT
    assert "about 2.6 MB" in stages[0][0]
    assert stages[0][-1] == 0
    assert [done for _, done, *_ in stages[1:]] == [0, 1, 2, 2, 3]
    assert fetch(recipe(CLAY)) == local == fetch(local)
    assert mirror.asked == [KEY]


@pytest.mark.parametrize("clay", ["pinned", "unpinned"], indirect=True)
@pytest.mark.parametrize("fault", ["truncated", 503, 429])
def test_a_passing_fault_is_retried(clay, mirror, fault):
    mirror.faults[KEY] = [fault, fault]
    assert obtain(clay, silent).read_bytes() == CONTENT
    assert len(mirror.asked) == 3


@pytest.mark.parametrize("clay", ["pinned", "unpinned"], indirect=True)
@pytest.mark.parametrize(
    ("fault", "cause", "requests"),
    [("truncated", "broke off", 3), (404, "404", 1), (500, "500", 3), ("page", "a web page", 1)],
)
def test_a_lasting_fault_leaves_nothing_behind(clay, mirror, tmp_path, fault, cause, requests):
    mirror.faults[KEY] = [fault] * 5
    with pytest.raises(IsoscapeError, match=cause):
        obtain(clay, silent)
    assert (len(mirror.asked), cached_files(tmp_path)) == (requests, [])


def test_a_download_is_as_readable_as_any_new_file(clay, tmp_path):
    (tmp_path / "new").touch()
    assert obtain(clay, silent).stat().st_mode == (tmp_path / "new").stat().st_mode


def test_a_wrong_checksum_is_refused(clay, mirror, tmp_path):
    mirror.files[KEY] = CONTENT[:-1] + b"x"
    with pytest.raises(IsoscapeError, match=f"checksum is not {clay.sha256}"):
        obtain(clay, silent)
    assert cached_files(tmp_path) == []


def test_a_damaged_copy_in_the_cache_is_replaced(clay):
    obtain(clay, silent).write_bytes(b"damaged")
    assert obtain(clay, silent).read_bytes() == CONTENT


def test_offline_the_error_says_what_to_get_and_where_to_put_it(clay, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("ISOSCAPE_MIRROR", url := f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(IsoscapeError, match="no connection") as raised:
            obtain(clay, silent)
        assert f"ClayPercentage.tif from {url}/{KEY}" in str(raised.value)
        assert str(download_path(clay)) in str(raised.value)
        download_path(clay).write_bytes(CONTENT)
        assert obtain(clay, silent) == download_path(clay)


def test_a_login_is_asked_for_before_any_download(clay, mirror, recipe):
    both = recipe(CLAY + '[covariates.soil]\ncatalogue = "pelletier-soil-thickness"')
    place = download_path(entries()["pelletier-soil-thickness"])
    with pytest.raises(IsoscapeError, match=r"daac\.ornl\.gov.*Earthdata") as raised:
        fetch(both)
    assert (str(place) in str(raised.value), mirror.asked) == (True, [])
    place.parent.mkdir(parents=True)
    place.touch()
    assert fetch(both).covariates["soil"].path == place


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('[samples]\npath = "own.csv"', "no site in the region"),
        ('[covariates.own]\npath = "own.csv"', "cannot be read as a raster"),
        ('[geology]\npath = "own.csv"\nlithology = "rock"\nage = "age"', "no polygons"),
        ('[covariates.wet]\nratio = ["clay", "rian"]', "'rian' is not a layer"),
    ],
)
def test_the_users_own_files_are_checked_first(clay, mirror, recipe, tmp_path, table, message):
    (tmp_path / "own.csv").write_text("lon,lat,sr87_sr86\n100,10,0.71\n")
    with pytest.raises(IsoscapeError, match=message):
        fetch(recipe(CLAY + table))
    assert mirror.asked == []


def test_a_full_disk_is_found_first(clay, mirror, recipe, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10**6))
    with pytest.raises(IsoscapeError, match=r"need about 2\.6 MB .* 1\.0 MB free"):
        fetch(recipe(CLAY))
    assert mirror.asked == []


def test_only_the_member_is_unpacked_and_the_archive_can_go(mirror, zipped, tmp_path):
    folder = tmp_path / "packed/deep"
    folder.mkdir(parents=True)
    for name in ("wc2.1_30s_bio_1.tif", "wc2.1_30s_bio_1.tif.aux.xml", "wc2.1_30s_bio_12.tif"):
        (folder / name).write_text(name)
    mirror.serve("worldclim-temperature", zipped(folder.parent))
    temperature, rain = entries()["worldclim-temperature"], entries()["worldclim-precipitation"]
    assert obtain(temperature, silent).read_text() == "wc2.1_30s_bio_1.tif"
    assert "wc2.1_30s_bio_1.tif.aux.xml" in cached_files(tmp_path)
    assert rain.member not in cached_files(tmp_path)
    assert obtain(rain, silent).read_text() == rain.member
    download_path(rain).unlink()
    assert obtain(rain, silent).exists()
    assert len(mirror.asked) == 1


def test_a_changed_or_damaged_archive_is_named(mirror, zipped, tmp_path):
    (tmp_path / "packed").mkdir()
    entry = entries()["gmted-elevation"]
    mirror.serve(entry.name, zipped(tmp_path / "packed"))
    with pytest.raises(IsoscapeError, match="does not hold mn30_grd"):
        obtain(entry, silent)
    download_path(entry).write_bytes(b"PK, but cut short")
    with pytest.raises(IsoscapeError, match=r"mn30_grd\.zip is damaged"):
        obtain(entry, silent)
