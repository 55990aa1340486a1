"""What a job's results depend on, so that unfinished work is reused only where nothing changed."""

import uuid
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path

from isoscape.recipe import Recipe
from isoscape.runtime.digests import checksum, code_digest, digest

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
    named += [spec.path for spec in recipe.sample_tables.values()]
    layers = filter(None, (recipe.geology, *recipe.covariates.values()))
    named += [spec.elsewhere().path for spec in layers if spec.elsewhere() is not spec]
    if geology := recipe.as_given().geology:
        named += [geology.path, geology.parameters, geology.dated.path if geology.dated else None]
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
