"""What a job was made from: to reuse unfinished work, and in a form that is safe to share."""

import math
import re
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import parse_qsl

from isoscape.catalogue.fetching import ResolvedRecipe
from isoscape.recipe import Recipe
from isoscape.runtime.digests import checksum, code_digest, digest

_LIBRARIES = ("numpy", "pyproj", "quantile-forest", "rasterio", "scikit-learn", "shapely")
_SIDECARS = {
    ".shp": (".dbf", ".shx", ".prj", ".cpg"),
    ".tab": (".dat", ".map", ".id"),
    ".mif": (".mid",),
    ".gpkg": (".gpkg-wal",),
}
# pathlib folds an address's two slashes into one, and on Windows turns them around.
_ADDRESS = re.compile(
    r"(?:^|(?=https?:|ftp:))(?P<scheme>[a-z][a-z0-9+]+):[/\\]+(?P<rest>.*)",
    re.IGNORECASE | re.DOTALL,
)
_ON_DISK = ("file", "zip", "tar", "gzip", "vrt", "netcdf", "hdf5")
_GRID_FOLDER = re.compile(r'(?<=[=,"@])(?:[A-Za-z]:)?[/\\][^+,"]*[/\\]')


def input_files(recipe: ResolvedRecipe, raster_files: Iterable[str]) -> list[str]:
    """Every file that the recipe reads."""
    named = [recipe.region.mask, *(spec.path for spec in recipe.covariates.values())]
    named += [spec.path for spec in recipe.sample_tables.values()]
    named += recipe.far_files.values()
    named += [
        it for spec in recipe.as_given().maps_read.values() for it in (spec.path, spec.legend)
    ]
    named += [spec.parameters for spec in recipe.geological_maps.values()]
    addresses = {str(it) for it in (*named, *raster_files) if it}
    return sorted({file for address in addresses for file in _with_sidecars(address)})


def input_checksums(files: Iterable[str]) -> dict[str, str | None]:
    """Each file's SHA-256; None for one that is not on this disk."""
    return {file: checksum(Path(file)) if Path(file).is_file() else None for file in files}


def fingerprint(recipe: Recipe, checksums: Mapping[str, str | None]) -> str:
    """A name that changes with the recipe, any input's content, and the code."""
    # What cannot be checked, such as a remote tile of a mosaic, counts as changed.
    contents = [value or uuid.uuid4().hex for value in checksums.values()]
    libraries = map(version, _LIBRARIES)
    return digest(recipe.model_dump_json(), *contents, code_digest(), *libraries)


def _with_sidecars(address: str) -> list[str]:
    path = Path(address)
    if path.is_dir():
        return [str(file) for file in path.rglob("*") if file.is_file()]
    suffixes = _SIDECARS.get(path.suffix.lower(), ())
    beside = [path.with_suffix(spelt) for it in suffixes for spelt in (it, it.upper())]
    return [address, *(str(file) for file in beside if file.is_file())]


@dataclass(frozen=True)
class Provenance:
    """The recipe as JSON values, and each input's `name`, `sha256` and the keys it is `used_by`."""

    recipe: dict[str, Any]
    inputs: list[dict[str, Any]]


def provenance(recipe: Recipe, checksums: Mapping[str, str | None]) -> Provenance:
    """Describe a recipe and its inputs. `checksums` holds each input's SHA-256 by its path."""
    users: dict[str, list[str]] = {}
    tables = _shareable(recipe.model_dump(exclude_none=True), (), users)
    inputs = [
        {
            "name": public_name(source),
            "sha256": checksums.get(source) or None,
            "used_by": users.get(source, []),
        }
        for source in dict.fromkeys([*users, *checksums])
    ]
    return Provenance(tables, inputs)


def public_name(source: str) -> str:
    """A file's name without its folder, or an address's host and file name.

    Passwords and signatures are not the only secrets in an address: a share link's path is one.
    """
    if source.startswith("/vsicurl?"):
        source = dict(parse_qsl(source.partition("?")[2])).get("url", "")
    match = _ADDRESS.search(source)
    if not match or match["scheme"].lower() in _ON_DISK:
        return PureWindowsPath(source).name
    scheme, rest = match["scheme"].lower(), match["rest"].replace("\\", "/")
    # People paste passwords unescaped, so all that stands before the last "@" may be one.
    before, at, after = rest.rpartition("@")
    if at and re.search("[?#]", before):
        return f"{scheme}://..."
    host, *parts = re.split("[?#;]", after)[0].split("/")
    name = parts[-1] if parts and re.fullmatch(r".+\.\w{1,7}", parts[-1]) else ""
    return f"{scheme}://{host}/{'' if parts == [name] else '.../'}{name}"


def _shareable(value: Any, keys: tuple[str, ...], users: dict[str, list[str]]) -> Any:
    """A recipe's value with its sources renamed. `users` gains the keys that name each source."""
    if isinstance(value, dict):
        return {key: _shareable(item, (*keys, key), users) for key, item in value.items()}
    if isinstance(value, list | tuple):
        tables = len(keys) == 1
        return [
            _shareable(item, (f"{keys[0]}[{number}]",) if tables else keys, users)
            for number, item in enumerate(value, start=1)
        ]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, str) and keys[-1] == "crs":
        return _GRID_FOLDER.sub("", value)
    if isinstance(value, Path):
        users.setdefault(str(value), []).append(".".join(keys))
        return public_name(str(value))
    return value
