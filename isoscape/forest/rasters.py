"""A forest's predictions for an xarray Dataset, in memory or chunk by chunk."""

import dask
import dask.array as da
import numpy as np
import xarray as xr

from isoscape.errors import IsoscapeError
from isoscape.forest.model import LEVELS, MAPS, Forest, maps_of
from isoscape.grid import patch_order

_CELLS_AT_ONCE = 2**18


def predict_dataset(forest: Forest, dataset: xr.Dataset) -> xr.Dataset:
    """See `Forest.predict`."""
    forest.require(dataset.data_vars)
    layers = dataset[list(forest.covariates)]
    for name, layer in layers.items():
        if set(layer.dims) != {"y", "x"}:
            raise IsoscapeError(f"{name} has the dimensions {layer.dims}; it needs y and x only.")
    layers = layers.transpose("y", "x").unify_chunks()
    if layers.chunks:
        # As one delayed value, the forest enters the graph once however many chunks there are.
        planes = da.map_blocks(
            _predict_planes,
            dask.delayed(forest, traverse=False),
            *(layer.data for layer in layers.chunk(layers.chunks).values()),
            new_axis=0,
            chunks=((len(MAPS) + 1,), layers.chunks["y"], layers.chunks["x"]),
            meta=np.empty((0, 0, 0), np.float32),
        )
    else:
        planes = _predict_planes(forest, *(layer.values for layer in layers.values()))
    maps = {
        name: (("y", "x"), planes[index], {"long_name": description})
        for index, (name, description) in enumerate(MAPS.items())
    }
    return xr.Dataset({**maps, "unseen_class": (("y", "x"), planes[-1] > 0)}, layers.coords)


def _predict_planes(forest: Forest, *layers: np.ndarray) -> np.ndarray:
    complete = np.ones(layers[0].shape, bool)
    for layer in layers:
        complete &= np.isfinite(layer)
    planes = np.full((len(MAPS) + 1, complete.size), np.nan, np.float32)
    order = patch_order(complete)
    flat = [layer.ravel() for layer in layers]
    for start in range(0, len(order), _CELLS_AT_ONCE):
        cells = order[start : start + _CELLS_AT_ONCE]
        columns = {name: layer[cells] for name, layer in zip(forest.covariates, flat, strict=True)}
        maps = maps_of(*forest.distribution(columns, LEVELS))
        for plane, values in zip(planes, [*maps.values(), forest.unseen(columns)], strict=True):
            plane[cells] = values
    return planes.reshape(-1, *complete.shape)
