"""The record in an output folder: which job wrote it, and each file's checksum."""

import json
import zipfile
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from isoscape.errors import IsoscapeError
from isoscape.runtime.digests import checksum
from isoscape.runtime.files import JSON_DAMAGE, write_text

RECORD_NAME = ".isoscape.json"
FORMAT_VERSION = 1

ASSIGN_RECORD_NAME = ".isoscape-assign.json"
"""Release 0.1.0 kept a record for `assign` alone. Its other jobs are known by their files."""
_MARKS = {
    "build": ("model.npz", "mean.tif"),
    "demo": ("truth.tif", "recipe.toml", "../item.json"),
    "evaluate": ("comparison.csv", "wilcoxon.csv"),
    "unmix fit": ("draws.nc", "shares.csv"),
    "unmix study": ("tracer_tests.csv", "influence.csv"),
    "unmix select": ("tracer_tests.csv", "selections.csv"),
}


@dataclass(frozen=True)
class Record:
    """`files` gives "KIND:CHECKSUM" by path within the folder, with forward slashes."""

    job: str
    files: Mapping[str, str]

    @classmethod
    def of(cls, job: str, folder: Path, known: Mapping[str, str] | None = None) -> Self:
        """The record of all that a folder holds now. Files with a `known` CRC-32 are not read."""
        paths = sorted(it for it in folder.rglob("*") if it.is_file() and it.name != RECORD_NAME)
        names = (path.relative_to(folder).as_posix() for path in paths)
        sums = {it: (known or {}).get(it) or checksum(folder / it, "crc32") for it in names}
        return cls(job, {name: f"crc32:{value}" for name, value in sums.items()})

    def write(self, folder: Path) -> None:
        """Store the record in the folder that it describes."""
        content = {"format_version": FORMAT_VERSION, "job": self.job, "files": self.files}
        write_text(folder / RECORD_NAME, json.dumps(content, indent=1) + "\n")

    def adopting(self, folder: Path, is_untouched: Callable[[Path], bool]) -> Self:
        """With checksums for those files that have none, but are known to be as they were made."""
        unsummed = (name for name, value in self.files.items() if not value)
        sums = {
            it: f"sha256:{checksum(folder / it)}" for it in unsummed if is_untouched(folder / it)
        }
        return type(self)(self.job, {**self.files, **sums})

    def vouches_for(self, folder: Path, name: str) -> bool:
        """Whether the folder's file of that name is just as the job wrote it."""
        kind, _, value = self.files.get(name, "").partition(":")
        return bool(value) and (folder / name).is_file() and checksum(folder / name, kind) == value


def read_record(folder: Path, names: Collection[str] = ()) -> Record | None:
    """The record of the results in a folder, or None if it holds no job's results.

    Where release 0.1.0 kept none, the files among `names` are listed without a checksum.
    """
    readers = {RECORD_NAME: _own, ASSIGN_RECORD_NAME: _of_assign}
    for name, read in readers.items():
        if (path := folder / name).exists():
            try:
                record = read(json.loads(path.read_text(encoding="utf-8")))
                there = {it: value for it, value in record.files.items() if is_within(folder, it)}
                there = {it: value for it, value in there.items() if (folder / it).is_file()}
            except JSON_DAMAGE:
                raise IsoscapeError(
                    f"{path} is damaged, or from a later isoscape; upgrade, or delete that file."
                ) from None
            return Record(record.job, there) if there else None
    for job, marks in _MARKS.items():
        if all((folder / mark).exists() for mark in marks):
            files = {name: "" for name in names if (folder / name).is_file()}
            vouching = {"build": _of_item, "demo": _of_inputs}.get(job)
            return Record(job, files | (vouching(folder) if vouching else {}))
    layers = [path.stem for path in folder.glob("*.tif") if _is_layer_of_stack(path)]
    files = {name: "" for it in layers for name in (f"{it}.tif", f"{it}.qml")}
    return Record("stack", files) if files else None


def is_within(folder: Path, name: str) -> bool:
    """Whether a stored path stays in the folder, where links are followed too."""
    return (folder / name).parent.resolve().is_relative_to(folder.resolve())


def _own(content: Any) -> Record:
    kinds = {value.partition(":")[0] for value in content["files"].values()}
    if content["format_version"] > FORMAT_VERSION or kinds - {"crc32"}:
        raise ValueError("unknown format")
    return Record(str(content["job"]), content["files"])


def _of_assign(content: Any) -> Record:
    return Record("assign", {name: f"crc32:{it:08x}" for name, it in content["files"].items()})


def _is_layer_of_stack(path: Path) -> bool:
    """Only `stack` names a raster's band as its file, and the tags come first in a COG."""
    if not (path.is_file() and path.with_suffix(".qml").exists()):
        return False
    with path.open("rb") as file:
        tags = file.read(2**14)
    return b"isoscape 0.1.0" in tags and f'"description">{path.stem}<'.encode() in tags


def _of_item(folder: Path) -> dict[str, str]:
    """What a build's STAC item vouches for. Without one, every file counts as the user's."""
    try:
        assets = json.loads((folder / "item.json").read_text(encoding="utf-8"))["assets"].values()
        sums = {Path(it["href"]).name: it.get("file:checksum", "")[4:] for it in assets}
    except JSON_DAMAGE:
        return {}
    sums["item.json"] = checksum(folder / "item.json")
    if _is_our_project(project := folder / "isoscape.qgz"):
        sums[project.name] = checksum(project)
    return {name: f"sha256:{value}" for name, value in sums.items() if value}


def _is_our_project(path: Path) -> bool:
    """Whether QGIS never saved it. QGIS puts its release's name after the number."""
    with suppress(OSError, KeyError, zipfile.BadZipFile):
        return b'<qgis version="3.22.0" ' in zipfile.Path(path, "isoscape.qgs").read_bytes()
    return False


def _of_inputs(folder: Path) -> dict[str, str]:
    """The demo's inputs, as the item of the build around them lists them."""
    with suppress(*JSON_DAMAGE):
        item = json.loads((folder.parent / "item.json").read_text(encoding="utf-8"))
        inputs = item["properties"]["isoscape:inputs"]
        return {
            it["name"]: f"sha256:{it['sha256']}" for it in inputs if (folder / it["name"]).exists()
        }
    return {}
