import hashlib
import shutil
import socket
import time
import warnings
from email.utils import formatdate
from types import SimpleNamespace
from urllib.parse import unquote

import numpy as np
import pytest
from rasterio.io import MemoryFile
from rasterio.transform import from_origin

import isoscape
from isoscape import IsoscapeError, IsoscapeWarning, fetch
from isoscape.catalogue.cache import download_path
from isoscape.catalogue.network.downloads import obtain
from isoscape.catalogue.network.formats import flaw_of_file
from isoscape.catalogue.network.transfer import Transfer
from isoscape.catalogue.network.web import address
from isoscape.recipe.entries import entries
from isoscape.runtime.progress import silent
from tests.mirror import FERRET


def tiff(seed):
    place = {"crs": "EPSG:4326", "transform": from_origin(0, 50, 0.01, 0.01), "dtype": "uint8"}
    with MemoryFile() as file:
        with file.open(driver="GTiff", width=1600, height=1600, count=1, **place) as raster:
            raster.write(np.random.default_rng(seed).integers(0, 99, (1, 1600, 1600), "uint8"))
        return file.read()


CONTENT = tiff(0)
CLAY = '[covariates.clay]\ncatalogue = "gsde-clay"\n'
KEY = "gsde/ClayPercentage.tif"
pinned_or_not = pytest.mark.parametrize("clay", ["pinned", "unpinned"], indirect=True)


@pytest.fixture(params=["pinned"])
def clay(request, mirror, change_entry):
    mirror.serve("gsde-clay", CONTENT)
    checksum = hashlib.sha256(CONTENT).hexdigest() if request.param == "pinned" else None
    return change_entry("gsde-clay", sha256=checksum)


def cached_files(tmp_path):
    return [path.name for path in (tmp_path / "cache").rglob("[!.]*") if path.is_file()]


def test_a_file_is_downloaded_once_after_its_size_is_shown(clay, mirror, recipe, tmp_path):
    stages = []
    local = fetch(recipe(CLAY), progress=lambda *step: stages.append((*step, len(mirror.asked))))
    assert local.covariates["clay"].path == tmp_path / "cache" / KEY
    assert local.covariates["clay"].path.read_bytes() == CONTENT
    assert "about 2.6 MB" in stages[0][0]
    assert stages[0][-1] == 0
    assert [done for _, done, *_ in stages[1:]] == [0, 1, 2, 3]
    assert fetch(recipe(CLAY)) == local == fetch(local)
    assert mirror.asked == [KEY]


@pinned_or_not
@pytest.mark.parametrize("fault", ["truncated", "unmeasured", "part", 202, 503, 429])
def test_a_passing_fault_is_retried(clay, mirror, fault):
    mirror.faults[KEY] = [fault, fault]
    assert obtain(clay, silent).read_bytes() == CONTENT
    assert len(mirror.asked) == 3


@pinned_or_not
@pytest.mark.parametrize(
    ("fault", "cause", "requests"),
    [
        ("unmeasured", "cut short", 4),
        ("part", "a part that was not asked for", 4),
        (202, "202", 4),
        (204, "204", 1),
        (404, "404", 1),
        (429, "wait up to an hour", 4),
        ((429, {"Retry-After": "1800"}), "wait 30 minutes", 1),
        (500, "500", 4),
        ("page", "a web page", 1),
    ],
)
def test_a_lasting_fault_leaves_nothing_behind(clay, mirror, tmp_path, fault, cause, requests):
    mirror.faults[KEY] = [fault] * requests
    with pytest.raises(IsoscapeError, match=cause):
        obtain(clay, silent)
    assert (len(mirror.asked), cached_files(tmp_path)) == (requests, [])
    assert obtain(clay, silent).read_bytes() == CONTENT


def test_a_busy_server_is_given_the_time_that_it_asks_for(clay, mirror):
    in_a_minute = formatdate(time.time() + 60, usegmt=True)
    mirror.faults[KEY] = [(429, {"Retry-After": "17"}), (503, {"Retry-After": in_a_minute})]
    assert obtain(clay, silent).read_bytes() == CONTENT
    assert mirror.waits[0] == 17 < mirror.waits[1] <= 60
    assert {it["User-Agent"] for it in mirror.headers} == {f"isoscape/{isoscape.__version__}"}


@pinned_or_not
def test_a_broken_download_carries_on_also_in_a_later_run(clay, mirror):
    mirror.faults[KEY] = ["truncated"] * 4 + [404]
    with pytest.raises(IsoscapeError, match="404"):
        obtain(clay, silent)
    assert not download_path(clay).exists()
    assert obtain(clay, silent).read_bytes() == CONTENT
    assert mirror.sent < 1.1 * len(CONTENT)


@pytest.mark.parametrize("clay", ["unpinned"], indirect=True)
@pytest.mark.parametrize(
    ("fault", "content"), [("whole", CONTENT), (None, tiff(1))], ids=["a", "b"]
)
def test_a_part_is_never_joined_to_a_whole_or_to_another_version(clay, mirror, fault, content):
    mirror.faults[KEY] = ["truncated", 404, fault]
    with pytest.raises(IsoscapeError):
        obtain(clay, silent)
    mirror.serve(clay.name, content)
    assert obtain(clay, silent).read_bytes() == content


def test_the_text_of_a_link_is_not_the_file(shared, mirror, change_entry):
    mirror.serve_shared(shared)
    link = change_entry("etopo5", url=f"{FERRET}etopo05.cdf", file="etopo05.cdf", sha256=None)
    with pytest.raises(IsoscapeError, match="it is not NetCDF"):
        obtain(link, silent)
    assert not download_path(link).exists()


@pytest.mark.parametrize(
    "name",
    [
        *("relief/etopo5.cdf", "geology/GLiM_720_360_raw.nc", "geology/macrostrat/1/1/0.mvt"),
        *("land/ne_50m_land.json", "samples/bataille_2020.xlsx", "soil/PhCaCL.tif"),
    ],
)
def test_a_real_file_is_sound_only_while_it_is_whole(shared, tmp_path, name):
    content = (shared / "data" / name).read_bytes()
    assert flaw_of_file(name, shared / "data" / name) is None
    for size in (0, 10, len(content) // 2, len(content) - 50):
        (tmp_path / "cut").write_bytes(content[:size])
        assert flaw_of_file(name, tmp_path / "cut")


@pytest.mark.parametrize("password", ["s3cret", "s3cret@:", "s3cret%40"])
def test_a_password_reaches_the_mirror_and_no_message(clay, mirror, monkeypatch, password):
    monkeypatch.setenv("ISOSCAPE_MIRROR", mirror.url.replace("//", f"//ann:{password}@"))
    mirror.login, mirror.faults[KEY] = f"ann:{unquote(password)}", [404]
    with pytest.raises(IsoscapeError, match="404") as missing:
        obtain(clay, silent)
    assert obtain(clay, silent).read_bytes() == CONTENT
    monkeypatch.setenv("ISOSCAPE_MIRROR", f"ftp://ann:{password}@127.0.0.1")
    with pytest.raises(IsoscapeError, match="must start with") as wrong:
        address(clay)
    monkeypatch.setenv("ISOSCAPE_MIRROR", f"http://ann:{password}/x@127.0.0.1")
    with pytest.raises(IsoscapeError, match="ambiguous") as unclear:
        address(clay)
    assert "s3cret" not in f"{missing.value} {wrong.value} {unclear.value}"


def test_a_download_that_was_interrupted_while_it_was_checked_is_not_repeated(clay, mirror):
    download_path(clay).parent.mkdir(parents=True)
    Transfer(clay, download_path(clay)).run(silent)
    assert (obtain(clay, silent).read_bytes(), len(mirror.asked)) == (CONTENT, 1)


def test_a_licence_that_forbids_is_shown_before_the_download(mirror, recipe):
    rain = recipe('[covariates.rain]\ncatalogue = "worldclim-precipitation-coarse"\ncredit = "x"')
    with (
        warnings.catch_warnings(action="error"),
        pytest.raises(IsoscapeWarning, match="commercial use and redistribution"),
    ):
        fetch(rain)
    assert mirror.asked == []
    assert rain.restrictions[0].startswith("Licence of rain: commercial use")


def test_a_download_is_as_readable_as_any_new_file(clay, tmp_path):
    (tmp_path / "new").touch()
    assert obtain(clay, silent).stat().st_mode == (tmp_path / "new").stat().st_mode


def test_a_wrong_checksum_is_refused(clay, mirror, tmp_path):
    mirror.serve(clay.name, tiff(1))
    with pytest.raises(IsoscapeError, match=f"checksum is not {clay.sha256}"):
        obtain(clay, silent)
    assert cached_files(tmp_path) == []


@pinned_or_not
@pytest.mark.parametrize("size", [0, 10, 10**6])
def test_a_damaged_copy_in_the_cache_is_replaced(clay, size):
    obtain(clay, silent).write_bytes(CONTENT[:size])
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
    with pytest.raises(IsoscapeError, match=r"earthdata\.nasa\.gov.*Earthdata") as raised:
        fetch(both)
    assert (str(place) in str(raised.value), mirror.asked) == (True, [])
    place.parent.mkdir(parents=True)
    place.write_bytes(CONTENT)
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


def test_a_changed_archive_is_named_and_a_damaged_one_fetched_anew(mirror, zipped, tmp_path):
    (tmp_path / "packed").mkdir()
    (tmp_path / "packed/readme.txt").touch()
    entry = entries()["globcover-2009"]
    mirror.serve(entry.name, zipped(tmp_path / "packed"))
    with pytest.raises(IsoscapeError, match="does not hold GLOBCOVER"):
        obtain(entry, silent)
    download_path(entry).write_bytes(b"PK, but cut short")
    (tmp_path / "packed" / entry.member).write_text("whole")
    mirror.serve(entry.name, zipped(tmp_path / "packed"))
    assert obtain(entry, silent).read_text() == "whole"


LONG_AGO = {"Last-Modified": formatdate(1e9, usegmt=True)}


@pytest.mark.parametrize("clay", ["unpinned"], indirect=True)
@pytest.mark.parametrize("validators", [{}, {"ETag": 'W/"a"'}, {"ETag": 'W/"a"', **LONG_AGO}])
def test_without_a_strong_validator_two_versions_are_not_spliced(clay, mirror, validators):
    mirror.faults[KEY], mirror.validators = ["truncated", 404], lambda body: validators
    with pytest.raises(IsoscapeError):
        obtain(clay, silent)
    mirror.serve(clay.name, tiff(1))
    assert obtain(clay, silent).read_bytes() == tiff(1)


@pinned_or_not
@pytest.mark.parametrize("fault", ["truncated", "unmeasured"])
@pytest.mark.parametrize("validators", [LONG_AGO, {"ETag": '"a"', **LONG_AGO}])
def test_a_part_need_not_repeat_the_date_or_the_size(clay, mirror, validators, fault):
    mirror.faults[KEY], mirror.validators, mirror.terse = (
        ["truncated", fault],
        lambda _: validators,
        True,
    )
    assert obtain(clay, silent).read_bytes() == CONTENT
    assert mirror.sent < 1.1 * len(CONTENT)
