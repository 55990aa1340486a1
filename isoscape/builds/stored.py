"""`StoredBuild`: the one reader of what a build wrote."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from isoscape.distribution.maps import MAPS
from isoscape.errors import IsoscapeError
from isoscape.export.credits import Attribution
from isoscape.formats import layout, older
from isoscape.formats.manifest import Stamps, check_stored, damaged_item, read_json
from isoscape.grid import Grid
from isoscape.isotopes import Quantity, mapped_quantity
from isoscape.rasters.files import open_with_gdal
from isoscape.runtime.describing import describe
from isoscape.runtime.files import JSON_DAMAGE, PathLike, local_path
from isoscape.runtime.output.folder import make_whole

if TYPE_CHECKING:
    import xarray as xr

    from isoscape.evaluation.model import Model

MARK = "isoscape_build"
"""The attribute by which a Dataset says which build it came from."""
_CHUNK = 2048
_GRIDDED = ("mean", layout.DISTRIBUTION)


@dataclass(frozen=True, eq=False, repr=False)
class StoredBuild:
    """A finished build, from any release. `open_build` gives one.

    Each part is read when it is first asked for, and is checked against ``item.json``. If the
    build has been replaced since it was opened, that is an error, so all parts are of one build.
    It serves wherever a build's folder does.

    Attributes
    ----------
    folder : pathlib.Path
        Where it is.
    identifier : str or None
        What tells it from any other build. A folder without ``item.json`` has none.
    recipe : dict
        The recipe that it followed, with the files' names in place of their paths.
    quantity : Quantity
        What it maps.
    """

    folder: Path
    identifier: str | None
    recipe: dict[str, Any]
    quantity: Quantity
    stamps: Stamps
    _checked: set[tuple[str, bool]] = field(default_factory=set, init=False)

    def __repr__(self) -> str:
        return describe(self, f"in {self.folder}", self.quantity.label)

    def __fspath__(self) -> str:
        return str(self.folder)

    @cached_property
    def grid(self) -> Grid:
        """The cells of its maps."""
        path = self.raster(next(filter(self.has, _GRIDDED), "mean"))
        with self.stamps.reading(), open_with_gdal(str(path), str(path)) as raster:
            return Grid.of(raster)

    @property
    def maps(self) -> "xr.Dataset":
        """The maps, as `open_maps` gives them."""
        return self._maps(_CHUNK)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The content of ``metrics.json``; empty if that file was left behind."""
        with self.stamps.reading():
            path = self.folder / layout.METRICS
            return read_json(self._file(path.name)) if path.exists() else {}

    @cached_property
    def sites(self) -> pd.DataFrame:
        """The content of ``sites.csv``; with no rows if that file was left behind."""
        numbers = dict.fromkeys(["lon", "lat", self.quantity.name, "n_samples"], float)
        texts = dict.fromkeys(["survey", "credit"], "")
        with self.stamps.reading():
            if not (path := self.folder / layout.SITES).exists():
                return pd.DataFrame(columns=[*numbers, *texts]).astype(numbers)
            self._file(path.name)
            with suppress(*JSON_DAMAGE):
                sites = pd.read_csv(path, converters=dict.fromkeys(texts, str))
                known = sites[["lon", "lat"]].join(sites.filter([self.quantity.name]))
                if known.astype(float).notna().all(axis=None):
                    return older.with_credits(sites, self.recipe).fillna(texts)
            raise IsoscapeError(f"{path} is damaged or was edited; restore it, or build again.")

    @cached_property
    def model(self) -> "Model":
        """The fitted model."""
        from isoscape.evaluation.model import Model

        with self.stamps.reading():
            return Model.load(self.folder)

    def has(self, name: str) -> bool:
        """Say whether a raster is there.

        Parameters
        ----------
        name
            Such as "mean" or "unseen_class".
        """
        return (self.folder / layout.raster_file(name)).exists()

    def raster(self, name: str, *, quickly: bool = True) -> Path:
        """Give a raster's file, once it is known to be the one that the build wrote.

        Parameters
        ----------
        name
            Such as "mean".
        quickly
            Whether a file over 16 MB is judged by its size alone, and not by its checksum.
        """
        return self._file(layout.raster_file(name), quickly)

    def credits(self, *tables: str) -> list[str]:
        """List the works that the recipe credits, without their licences.

        Parameters
        ----------
        *tables
            Parts of the recipe, such as "samples" and "geology".
        """
        return [*Attribution.of(self.recipe, *tables).works]

    def _file(self, name: str, quickly: bool = False) -> Path:
        if not (path := self.folder / name).exists():
            raise _lacking(self.folder, name)
        if (name, quickly) not in self._checked:
            with self.stamps.reading():
                check_stored(path, quickly=quickly)
            self._checked.add((name, quickly))
        return path

    def _maps(self, chunk: int) -> "xr.Dataset":
        from isoscape.builds.dataset import lazy_maps

        with self.stamps.reading():
            paths = {it: self.raster(it) for it in layout.SHOWN_MAPS if it in MAPS or self.has(it)}
            maps = lazy_maps(paths, self.stamps, chunk)
        maps.attrs[MARK], maps.encoding["source"] = self.identifier or "", str(self.folder)
        return maps


def open_build(build: PathLike) -> StoredBuild:
    """Open a finished build, of this release or of any earlier one.

    Parameters
    ----------
    build
        A build's folder, or its ``item.json``.

    Returns
    -------
    StoredBuild
        With ``maps``, ``sites``, ``metrics`` and ``model``.

    Examples
    --------
    >>> stored = isoscape.open_build("demo")
    >>> len(stored.sites), stored.metrics["random"]["sites"]
    (400, 400)
    """
    if isinstance(build, StoredBuild):
        return build
    folder = local_path(build).resolve()
    folder = folder.parent if folder.name == layout.ITEM else folder
    if not folder.is_dir():
        raise IsoscapeError(f"{folder} is not a folder; give the one that `isoscape build` wrote.")
    make_whole(folder)
    if not any((folder / layout.raster_file(it)).exists() for it in _GRIDDED):
        raise _lacking(folder, layout.raster_file("mean"))
    with (stamps := Stamps.of([folder])).reading():
        identifier, recipe = _identity(folder / layout.ITEM)
    return StoredBuild(
        folder, identifier, recipe, mapped_quantity(older.stored_isotope(recipe)), stamps
    )


def open_maps(folder: PathLike, *, chunk: int = _CHUNK) -> "xr.Dataset":
    """The maps of a build as a dask-backed Dataset on `y` and `x`, with NaN for no data.

    No cell is read until it is needed. Write `maps["mean"]`, since `maps.mean` is a method.
    Each file is checked against `item.json`: a small one at once, and a large one by its size at
    once and by its checksum when its first cell is read.

    Parameters
    ----------
    folder
        A build's folder.
    chunk
        The side of dask's chunks, in cells.

    Returns
    -------
    xarray.Dataset
        A variable for each map.

    Examples
    --------
    >>> maps = isoscape.open_maps("demo")
    >>> picture = maps["mean"].plot(robust=True)
    """
    if chunk < 1:
        raise IsoscapeError(f"chunk is a number of cells, 1 or more; got {chunk}.")
    return open_build(folder)._maps(chunk)


def is_build(path: Path) -> bool:
    """Whether a path stands for a build, and not for a raster. An ESRI grid is a folder too."""
    return path.name == layout.ITEM or (path.is_dir() and not (path / "hdr.adf").exists())


def build_behind(maps: "xr.Dataset") -> StoredBuild | None:
    """The build whose maps these are, if they are still whole and unchanged."""
    from isoscape.builds.dataset import same_cells

    with suppress(IsoscapeError):
        if MARK in maps.attrs and "source" in maps.encoding:
            own = (build := open_build(maps.encoding["source"])).maps
            pairs = ((own[it].variable, maps[it].variable) for it in own if it in maps)
            is_same = same_cells(maps, own) and all(it.broadcast_equals(to) for it, to in pairs)
            if is_same and build.has(layout.DISTRIBUTION):
                return build
    return None


def _identity(path: Path) -> tuple[str | None, dict[str, Any]]:
    if not path.exists():
        return None, {}
    try:
        item = read_json(path)
        return item.get("id"), dict(item.get("properties", {}).get("isoscape:recipe", {}))
    except JSON_DAMAGE:
        raise damaged_item(path) from None


def _lacking(folder: Path, name: str) -> IsoscapeError:
    return IsoscapeError(f"{folder} has no {name}; give a folder that `isoscape build` wrote.")
