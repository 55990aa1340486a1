import shutil

import pytest

import isoscape
from isoscape import IsoscapeError
from isoscape.assignment import open_landscape
from isoscape.formats import manifest
from isoscape.runtime.output.record import RECORD_NAME, read_record

READERS = {
    "distribution.tif": open_landscape,
    "sd.tif": isoscape.open_maps,
    "mean.tif": lambda folder: open_landscape(folder, likelihood="normal"),
    "mean_sd.tif": lambda folder: open_landscape(folder / "mean_sd.tif"),
    "model.npz": isoscape.Model.load,
}


@pytest.fixture
def build(small_build, tmp_path):
    return shutil.copytree(small_build.folder, tmp_path / "copy")


def zero_some_bytes(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(50))


@pytest.mark.parametrize("name", READERS)
def test_a_damaged_file_is_refused_by_name(build, name):
    zero_some_bytes(build / name)
    with pytest.raises(IsoscapeError, match=f"{name} is not the file that item.json lists"):
        READERS[name](build)


def test_a_map_of_another_kind_is_refused_until_the_item_is_deleted(build):
    shutil.copy(build / "median.tif", build / "mean.tif")
    with pytest.raises(IsoscapeError, match=r"mean\.tif is not .* delete item\.json"):
        isoscape.open_maps(build)
    (build / "item.json").unlink()
    maps = isoscape.open_maps(build)
    assert maps["mean"].equals(maps["median"])


def test_a_large_map_is_summed_once_and_only_when_it_is_read(build, monkeypatch):
    summed, checksum = [], manifest.checksum
    monkeypatch.setattr(manifest, "QUICK_BYTES", 0)
    monkeypatch.setattr(manifest, "checksum", lambda it: summed.append(it.name) or checksum(it))
    zero_some_bytes(build / "sd.tif")
    maps = isoscape.open_maps(build, chunk=64)
    assert not summed
    maps["mean"].compute()
    assert summed == ["mean.tif"]
    with pytest.raises(IsoscapeError, match=r"sd\.tif is not the file"):
        maps["sd"][0, 0].compute()


@pytest.mark.parametrize(
    "content", [b"", b"[]", b"\xff\x00", b"null", b"[" * 10**5], ids=list("abcde")
)
def test_a_damaged_record_gives_a_message(build, content):
    for name, read in {"item.json": isoscape.open_maps, RECORD_NAME: read_record}.items():
        (build / name).write_bytes(content)
        with pytest.raises(IsoscapeError, match=f"{name} is damaged"):
            read(build)
