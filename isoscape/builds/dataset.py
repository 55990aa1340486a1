"""A build's maps as a lazy Dataset."""

from collections.abc import Mapping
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
from isoscape.formats.manifest import Listed, Stamps, listed
from isoscape.rasters.files import damaged


def lazy_maps(paths: Mapping[str, Path], stamps: Stamps, chunk: int) -> xr.Dataset:
    """A variable for each file. `stamps` tell whether the build has been replaced since."""
    opened = {name: _open_map(path, stamps.only(path), chunk) for name, path in paths.items()}
    for name, layer in opened.items():
        if not same_cells(layer, opened["mean"]):
            raise IsoscapeError(
                f"{paths[name]} is not on the grid of {paths['mean'].name}; build again."
            )
    maps = xr.Dataset({name: _first_band(layer) for name, layer in opened.items()})
    _name_axes(maps)
    if "unseen_class" in maps:
        flags = maps["unseen_class"]
        maps["unseen_class"] = flags.copy(data=flags.data == 1).drop_encoding()
    return maps


def _open_map(path: Path, stamps: Stamps, chunk: int) -> xr.DataArray:
    """The file is open only while a chunk is read, since Windows cannot replace an open file."""
    entry = listed(path)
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


def same_cells(one: xr.DataArray | xr.Dataset, other: xr.DataArray | xr.Dataset) -> bool:
    """Whether two have one CRS and the same coordinates."""
    axes = (other.indexes[it].equals(one.indexes.get(it)) for it in "yx")
    return all(axes) and one.rio.crs == other.rio.crs


def _first_band(layer: xr.DataArray) -> xr.DataArray:
    band = layer.isel(band=0, drop=True)
    band.attrs = {key: value for key, value in layer.attrs.items() if key == "long_name"}
    return band
