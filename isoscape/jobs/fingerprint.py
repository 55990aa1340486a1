"""What a job's results depend on, so that unfinished work is reused only where nothing changed."""

import hashlib
import uuid
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path

import isoscape
from isoscape.files import sha256
from isoscape.recipe import Recipe

_LIBRARIES = ("numpy", "pyproj", "quantile-forest", "rasterio", "scikit-learn", "shapely")
_SIDECARS = {
    ".shp": (".dbf", ".shx", ".prj", ".cpg"),
    ".tab": (".dat", ".map", ".id"),
    ".mif": (".mid",),
    ".gpkg": (".gpkg-wal",),
}


def input_files(recipe: Recipe, raster_files: Iterable[str]) -> list[str]:
    """Every file that the recipe reads."""
    named = [recipe.region.mask, *(spec.path for spec in recipe.covariates.values())]
    named += [recipe.samples.path] if recipe.samples else []
    named += [recipe.geology.path, recipe.geology.parameters] if recipe.geology else []
    addresses = {str(it) for it in (*named, *raster_files) if it}
    return sorted({file for address in addresses for file in _with_sidecars(address)})


def input_checksums(files: Iterable[str]) -> dict[str, str | None]:
    """Each file's SHA-256; None for one that is not on this disk."""
    return {file: sha256(Path(file)) if Path(file).is_file() else None for file in files}


def fingerprint(recipe: Recipe, checksums: Mapping[str, str | None]) -> str:
    """A name that changes with the recipe, any input's content, and the code."""
    # What cannot be checked, such as a remote tile of a mosaic, counts as changed.
    contents = [checksum or uuid.uuid4().hex for checksum in checksums.values()]
    libraries = map(version, _LIBRARIES)
    return digest(recipe.model_dump_json(), *contents, code_digest(), *libraries)


def digest(*parts: str | bytes) -> str:
    """A short hash of some parts."""
    hashes = (hashlib.sha256(it.encode() if isinstance(it, str) else it).digest() for it in parts)
    return hashlib.sha256(b"".join(hashes)).hexdigest()[:24]


@cache
def code_digest() -> str:
    """Of the installed code and its tables: two installs from git can share a version number."""
    files = sorted(Path(isoscape.__file__).parent.rglob("*"))
    return digest(*(file.read_bytes() for file in files if file.suffix in (".py", ".toml", ".csv")))


def _with_sidecars(address: str) -> list[str]:
    path = Path(address)
    if path.is_dir():
        return [str(file) for file in path.rglob("*") if file.is_file()]
    suffixes = _SIDECARS.get(path.suffix.lower(), ())
    beside = [path.with_suffix(spelt) for it in suffixes for spelt in (it, it.upper())]
    return [address, *(str(file) for file in beside if file.is_file())]
