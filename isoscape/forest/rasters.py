"""Predictions for an xarray Dataset, in memory or chunk by chunk."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import dask
import dask.array as da
import numpy as np
import xarray as xr

from isoscape.errors import IsoscapeError
from isoscape.stack.patches import patch_order

Predictor: TypeAlias = Callable[[Mapping[str, np.ndarray]], Mapping[str, np.ndarray]]

_CELLS_AT_ONCE = 2**18


def predict_dataset(
    predict: Predictor, dataset: xr.Dataset, covariates: Sequence[str], maps: Mapping[str, str]
) -> xr.Dataset:
    """The maps that `predict` makes of cells without gaps. `maps` has each one's description."""
    layers = dataset[list(covariates)]
    for name, layer in layers.items():
        if set(layer.dims) != {"y", "x"}:
            raise IsoscapeError(f"{name} has the dimensions {layer.dims}; it needs y and x only.")
    layers, names = layers.transpose("y", "x").unify_chunks(), (tuple(covariates), tuple(maps))
    if layers.chunks:
        # As one delayed value, the forest enters the graph once however many chunks there are.
        planes = da.map_blocks(
            _predict_planes,
            dask.delayed((predict, *names), traverse=False),
            *(layer.data for layer in layers.chunk(layers.chunks).values()),
            new_axis=0,
            chunks=((len(maps),), layers.chunks["y"], layers.chunks["x"]),
            meta=np.empty((0, 0, 0), np.float32),
        )
    else:
        planes = _predict_planes((predict, *names), *(layer.values for layer in layers.values()))
    variables = {
        name: (("y", "x"), plane > 0 if name == "unseen_class" else plane, {"long_name": text})
        for plane, (name, text) in zip(planes, maps.items(), strict=True)
    }
    return xr.Dataset(variables, layers.coords)


def _predict_planes(job: tuple[Predictor, Sequence, Sequence], *layers: np.ndarray) -> np.ndarray:
    predict, covariates, maps = job
    complete = np.ones(layers[0].shape, bool)
    for layer in layers:
        complete &= np.isfinite(layer)
    planes = np.full((len(maps), complete.size), np.nan, np.float32)
    order = patch_order(complete)
    flat = [layer.ravel() for layer in layers]
    for start in range(0, len(order), _CELLS_AT_ONCE):
        cells = order[start : start + _CELLS_AT_ONCE]
        found = predict({name: layer[cells] for name, layer in zip(covariates, flat, strict=True)})
        for plane, name in zip(planes, maps, strict=True):
            plane[cells] = found[name]
    return planes.reshape(-1, *complete.shape)
