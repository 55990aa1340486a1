"""A stack as a dask-backed xarray Dataset."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import dask
import dask.array as da
import numpy as np
import rioxarray  # noqa: F401  (registers the .rio accessor)
import xarray as xr
from rasterio.windows import Window

from isoscape.grid import Grid
from isoscape.stack.layers import dtype_of
from isoscape.stack.warp.cells import Cells, Layer


class Layers(Protocol):
    """What this needs of a `Stack`."""

    @property
    def grid(self) -> Grid: ...

    @property
    def layers(self) -> Mapping[str, Layer]: ...

    @property
    def categorical(self) -> tuple[str, ...]: ...

    def cells_in(self, window: Window, *, masked: bool) -> Iterator[tuple[np.ndarray, Cells]]: ...


@dataclass(frozen=True)
class _Chunk:
    window: Window
    batches: list[tuple[np.ndarray, Cells]]


def lazy_dataset(stack: Layers, chunk: int) -> xr.Dataset:
    """A task per chunk finds its cells, and a task per chunk and layer takes their values."""
    chunks = da.core.normalize_chunks(chunk, stack.grid.shape)
    shared = dask.delayed(stack, traverse=False)
    cells = da.map_blocks(_cells, shared, chunks=chunks, meta=np.empty((0, 0), object))
    variables = {
        name: (
            ("y", "x"),
            da.map_blocks(_layer, cells, shared, name, meta=np.empty((0, 0), dtype_of(layer))),
            {"categorical": int(name in stack.categorical)},
        )
        for name, layer in stack.layers.items()
    }
    dataset = xr.Dataset(variables, {"y": stack.grid.y, "x": stack.grid.x})
    return dataset.rio.write_crs(stack.grid.crs).rio.write_transform(stack.grid.transform)


def _cells(stack: Layers, block_info: Any = None) -> _Chunk:
    window = Window.from_slices(*block_info[None]["array-location"])
    return _Chunk(window, list(stack.cells_in(window, masked=False)))


def _layer(chunk: _Chunk, stack: Layers, name: str) -> np.ndarray:
    plane = np.full((chunk.window.height, chunk.window.width), np.nan, dtype_of(stack.layers[name]))
    for flat, cells in chunk.batches:
        plane.put(flat, cells.values(stack.layers[name]))
    return plane
