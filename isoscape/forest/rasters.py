"""Predictions for an xarray Dataset, in memory or chunk by chunk."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import dask
import dask.array as da
import numpy as np
import rioxarray  # noqa: F401  (registers the .rio accessor)
import xarray as xr
from affine import Affine

from isoscape.degrees import wrap_longitudes
from isoscape.errors import IsoscapeError, IsoscapeWarning
from isoscape.grid import LONLAT, apply_affine, transformer
from isoscape.rasters.arrays import by_band, unpacked
from isoscape.rasters.fill_codes import USUAL_CODES
from isoscape.rasters.variables import in_degrees, points
from isoscape.runtime.storage.memory import with_its_crs
from isoscape.stack.warp.cells import patch_order
from isoscape.stack.warp.mesh import at_centres

Predictor: TypeAlias = Callable[[Mapping[str, np.ndarray]], Mapping[str, np.ndarray]]

_CELLS_AT_ONCE = 2**16


class _Job(NamedTuple):
    predict: Predictor
    covariates: tuple[str, ...]
    maps: tuple[str, ...]
    crs: str | None
    """Of the two layers after the covariates, which are coordinates; None if there are none."""
    lattice: Affine | None
    """From a cell's column and row to those coordinates, if they are evenly spaced."""


def predict_dataset(
    predict: Predictor,
    dataset: xr.Dataset,
    covariates: Sequence[str],
    maps: Mapping[str, str],
    *,
    placed: bool = False,
) -> xr.Dataset:
    """The maps that `predict` makes of cells without gaps. `maps` has each one's description.

    If `placed`, and the Dataset says where its cells are, `predict` gets `lon` and `lat` too.
    """
    layers = dataset[list(covariates)]
    for name in covariates:
        layer = layers.variables[name]
        if set(layer.dims) != {"y", "x"}:
            raise IsoscapeError(f"{name} has the dimensions {layer.dims}; it needs y and x only.")
        if layer.dtype.kind not in "biuf":
            raise IsoscapeError(f"{name} holds {layer.dtype}; the model needs numbers there.")
    # As variables, so that xarray does not align each with all the others.
    plain = {name: unpacked(layers[name]).variable.transpose("y", "x") for name in covariates}
    layers = xr.Dataset(plain, layers.coords)
    crs, axes = places_of(dataset) if placed else (None, [])
    job = _Job(predict, tuple(covariates), tuple(maps), crs, _lattice(axes))
    sizes = {name: layers.sizes[name] for name in ("y", "x")}
    if dask.is_dask_collection(layers):
        layers = layers.unify_chunks()
        axes = [axis.chunk({name: layers.chunks[name] for name in axis.dims}) for axis in axes]
        chunks = layers.chunks["y"], layers.chunks["x"]
        # As one delayed value, the forest enters the graph once however many chunks there are.
        planes = da.map_blocks(
            _predict_planes,
            dask.delayed(job, traverse=False),
            *(layer.data for layer in layers.chunk(layers.chunks).values()),
            *(axis.set_dims(sizes).data.rechunk(chunks) for axis in axes),
            new_axis=0,
            chunks=((len(maps),), *chunks),
            meta=np.empty((0, 0, 0), np.float32),
        )
    else:
        arrays = [layers.variables[name] for name in covariates]
        arrays += [axis.set_dims(sizes) for axis in axes]
        planes = _predict_planes(job, *(array.values for array in arrays))
    variables = {
        name: (("y", "x"), plane > 0 if name == "unseen_class" else plane, {"long_name": text})
        for plane, (name, text) in zip(planes, maps.items(), strict=True)
    }
    return xr.Dataset(variables, layers.coords)


def as_dataset(data: xr.Dataset | xr.DataArray) -> tuple[xr.Dataset, dict[str, str]]:
    """A Dataset on `y` and `x` with its CRS, and what `data` itself calls those dimensions."""
    dataset = with_its_crs(data) if isinstance(data, xr.Dataset) else data
    axes = {str(it): dataset[it].attrs for it in dataset.dims if it in dataset.coords}
    names = {
        direction: name
        for direction in {"y", "x"} - {*dataset.dims}
        for name, attributes in axes.items()
        if points(direction, name, attributes)
    }
    dataset = dataset.rename({name: direction for direction, name in names.items()})
    dataset = dataset if isinstance(dataset, xr.Dataset) else by_band(dataset)
    is_lonlat = [in_degrees(direction, name, axes[name]) for direction, name in names.items()]
    if dataset.rio.crs is None and is_lonlat == [True, True]:
        dataset = dataset.rio.write_crs(LONLAT)
    return dataset, names


def places_of(dataset: xr.Dataset) -> tuple[str | None, list[xr.Variable]]:
    """A CRS and the cells' two coordinates in it, from `x` and `y` or else `lon` and `lat`."""
    crs = dataset.rio.crs
    for system, names in ((crs and crs.to_wkt(), ("x", "y")), (LONLAT, ("lon", "lat"))):
        if system and all(name in dataset.variables for name in names):
            return system, [dataset.variables[name].to_base_variable() for name in names]
    return None, []


def _predict_planes(job: _Job, *arrays: np.ndarray) -> np.ndarray:
    layers = arrays[: len(job.covariates)]
    axes = [axis.ravel() for axis in arrays[len(layers) :]]
    complete = np.ones(layers[0].shape, bool)
    for name, layer in zip(job.covariates, layers, strict=True):
        complete &= np.isfinite(layer)
        is_low = layer.size and np.fmin.reduce(layer, axis=None) <= max(USUAL_CODES)
        if is_low and (filled := np.isin(layer, USUAL_CODES)).any():
            complete &= ~filled
            message = f"{name} holds {layer[filled][0]:g}, which is taken as a code for no data."
            warnings.warn(message, IsoscapeWarning, stacklevel=1)
    planes = np.full((len(job.maps), complete.size), np.nan, np.float32)
    order = patch_order(complete)
    flat = dict(zip(job.covariates, (layer.ravel() for layer in layers), strict=True))
    # Fresh memory for every batch would cost four times as much as filling it.
    room = {name: np.empty_like(it[:_CELLS_AT_ONCE]) for name, it in flat.items()}
    for start in range(0, len(order), _CELLS_AT_ONCE):
        cells = order[start : start + _CELLS_AT_ONCE]
        places = _degrees(job, *(axis.take(cells) for axis in axes)) if job.crs else {}
        taken = {it: flat[it].take(cells, out=room[it][: len(cells)], mode="wrap") for it in flat}
        found = job.predict(places | taken)
        for plane, name in zip(planes, job.maps, strict=True):
            plane[cells] = found[name]
    return planes.reshape(-1, *complete.shape)


def _lattice(axes: Sequence[xr.Variable]) -> Affine | None:
    if [axis.dims for axis in axes] != [("x",), ("y",)]:
        return None
    x, y = (axis.values.astype(float) for axis in axes)
    if not all(len(it) > 1 and it[1] != it[0] for it in (x, y)):
        return None
    if not all(np.allclose(np.diff(it), it[1] - it[0], rtol=1e-9, atol=0) for it in (x, y)):
        return None
    return Affine(x[1] - x[0], 0, x[0], 0, y[1] - y[0], y[0]) @ Affine.translation(-0.5, -0.5)


def _degrees(job: _Job, x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    exact, lattice = transformer(job.crs, LONLAT).transform, job.lattice
    if lattice is None:
        lon, lat = exact(x, y)
    else:
        columns, rows = np.floor(apply_affine(~lattice, x, y))
        lon, lat = at_centres(rows, columns, lambda *at: exact(*apply_affine(lattice, *at[::-1])))
    known = np.isfinite(lon) & (np.abs(lat) <= 90)
    return {
        "lon": wrap_longitudes(np.where(known, lon, np.nan)),
        "lat": np.where(known, lat, np.nan),
    }
