"""A finished build, opened for analysis."""

from functools import partial
from pathlib import Path
from typing import cast

import rasterio.errors
import rioxarray
import xarray as xr

from isoscape.errors import IsoscapeError
from isoscape.forest.maps import APPLICABILITY, MAPS, UNSEEN_CLASS
from isoscape.runtime.files import PathLike
from isoscape.runtime.output import make_whole


def open_maps(folder: PathLike, *, chunk: int = 2048) -> xr.Dataset:
    """The maps of a build as a dask-backed Dataset on `y` and `x`, with NaN for no data.

    No cell is read until it is needed. Write `maps["mean"]`, since `maps.mean` is a method.
    """
    if chunk < 1:
        raise IsoscapeError(f"chunk is a number of cells, 1 or more; got {chunk}.")
    folder = Path(folder).expanduser().resolve()
    if not folder.is_dir():
        raise IsoscapeError(f"{folder} is not a folder; give the one that `isoscape build` wrote.")
    make_whole(folder)
    paths = {name: folder / f"{name}.tif" for name in (*MAPS, *APPLICABILITY, *UNSEEN_CLASS)}
    if missing := [paths[name].name for name in MAPS if not paths[name].exists()]:
        raise IsoscapeError(
            f"{folder} has no {', '.join(missing)}; give a folder that `isoscape build` wrote."
        )
    opened = {name: _open_map(path, chunk) for name, path in paths.items() if path.exists()}
    for name, layer in opened.items():
        if layer.rio.crs != opened["mean"].rio.crs or not _same_cells(layer, opened["mean"]):
            raise IsoscapeError(f"{paths[name]} is not on the grid of mean.tif; build again.")
    maps = xr.Dataset({name: _first_band(layer) for name, layer in opened.items()})
    if "unseen_class" in maps:
        flags = maps["unseen_class"]
        maps["unseen_class"] = flags.copy(data=flags.data == 1).drop_encoding()
    maps.set_close(partial(_close, list(opened.values())))
    return maps


def _close(layers: list[xr.DataArray]) -> None:
    for layer in layers:
        layer.close()


def _open_map(path: Path, chunk: int) -> xr.DataArray:
    try:
        # Without the lock, each thread reads through a handle of its own.
        layer = rioxarray.open_rasterio(
            path, chunks={"y": chunk, "x": chunk}, mask_and_scale=True, lock=False
        )
    except rasterio.errors.RasterioIOError:
        raise IsoscapeError(f"{path} cannot be read as a raster; copy or build it again.") from None
    return cast(xr.DataArray, layer)


def _same_cells(one: xr.DataArray, other: xr.DataArray) -> bool:
    return all(one.indexes[axis].equals(other.indexes[axis]) for axis in "yx")


def _first_band(layer: xr.DataArray) -> xr.DataArray:
    band = layer.isel(band=0, drop=True)
    band.attrs = {key: value for key, value in layer.attrs.items() if key == "long_name"}
    return band
