"""A finished build, opened for analysis."""

from functools import partial
from pathlib import Path
from typing import Any, cast

import dask.array as da
import numpy as np
import pyproj
import rasterio.errors
import rioxarray
import xarray as xr
from dask.base import tokenize
from rasterio.windows import Window

from isoscape.errors import IsoscapeError
from isoscape.forest.maps import APPLICABILITY, MAPS, UNSEEN_CLASS
from isoscape.runtime.files import PathLike, local_path
from isoscape.runtime.manifest import Listed, Stamps, check_stored, unchanged
from isoscape.runtime.output import make_whole
from isoscape.stack.raster_file import damaged


def open_maps(folder: PathLike, *, chunk: int = 2048) -> xr.Dataset:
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
    folder = local_path(folder).resolve()
    if not folder.is_dir():
        raise IsoscapeError(f"{folder} is not a folder; give the one that `isoscape build` wrote.")
    make_whole(folder)
    paths = {name: folder / f"{name}.tif" for name in (*MAPS, *APPLICABILITY, *UNSEEN_CLASS)}
    if missing := [paths[name].name for name in MAPS if not paths[name].exists()]:
        raise IsoscapeError(
            f"{folder} has no {', '.join(missing)}; give a folder that `isoscape build` wrote."
        )
    with unchanged([folder]):
        opened = {name: _open_map(path, chunk) for name, path in paths.items() if path.exists()}
    for name, layer in opened.items():
        if layer.rio.crs != opened["mean"].rio.crs or not _same_cells(layer, opened["mean"]):
            raise IsoscapeError(f"{paths[name]} is not on the grid of mean.tif; build again.")
    maps = xr.Dataset({name: _first_band(layer) for name, layer in opened.items()})
    _name_axes(maps)
    if "unseen_class" in maps:
        flags = maps["unseen_class"]
        maps["unseen_class"] = flags.copy(data=flags.data == 1).drop_encoding()
    return maps


def _open_map(path: Path, chunk: int) -> xr.DataArray:
    """The file is open only while a chunk is read, since Windows cannot replace an open file."""
    stamps, entry = Stamps.of([path]), check_stored(path, quickly=True)
    try:
        layer = cast(xr.DataArray, rioxarray.open_rasterio(path, mask_and_scale=True))
    except rasterio.errors.RasterioIOError:
        raise IsoscapeError(f"{path} cannot be read as a raster; copy or build it again.") from None
    large = entry if entry and entry.is_large else None
    with layer:
        values = da.map_blocks(
            partial(_read_chunk, path, layer.dtype, large, stamps),
            chunks=da.core.normalize_chunks((-1, chunk, chunk), layer.shape),
            meta=np.empty((0, 0, 0), layer.dtype),
            name=f"{path.stem}-{tokenize(path, path.stat().st_mtime_ns, chunk)}",
        )
        return layer.copy(data=values)


def _read_chunk(
    path: Path, dtype: np.dtype, large: Listed | None, stamps: Stamps, block_info: Any = None
) -> np.ndarray:
    stamps.check()
    if large:
        large.check()
    window = Window.from_slices(*block_info[None]["array-location"][1:])
    try:
        with rasterio.open(path) as raster:
            values = raster.read(window=window, masked=True).astype(dtype).filled(np.nan)
            stamps.check()
            return values * raster.scales[0] + raster.offsets[0]
    except rasterio.errors.RasterioIOError as error:
        raise damaged(str(path), error.__cause__ or error) from None


def _name_axes(maps: xr.Dataset) -> None:
    for axis in pyproj.CRS(maps.rio.crs).cs_to_cf():
        if (name := axis.get("axis", "").lower()) in ("x", "y"):
            maps[name].attrs.update(axis)


def _same_cells(one: xr.DataArray, other: xr.DataArray) -> bool:
    return all(one.indexes[axis].equals(other.indexes[axis]) for axis in "yx")


def _first_band(layer: xr.DataArray) -> xr.DataArray:
    band = layer.isel(band=0, drop=True)
    band.attrs = {key: value for key, value in layer.attrs.items() if key == "long_name"}
    return band
