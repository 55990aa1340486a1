"""From a recipe's tables to layers, checked before any pixel is read."""

import graphlib
from collections.abc import Mapping

from isoscape.errors import IsoscapeError
from isoscape.grid import Grid
from isoscape.recipe import CovariateSpec, Recipe
from isoscape.stack.cells import Layer
from isoscape.stack.fill import DEFAULT_FILL_KM, MOST_FILL_PIXELS
from isoscape.stack.layers import Logarithm, Ratio, Rescaled, Sampled
from isoscape.stack.neighbourhood import NeighbourhoodMean
from isoscape.stack.raster import RasterSource
from isoscape.stack.warp import choose_method


def fill_distance(key: str, recipe: Recipe, own: float | None, source: Grid) -> float:
    """The layer's own `fill_km`, else the region's, else 5 km or one source cell."""
    default = max(DEFAULT_FILL_KM, source.cell_km)
    km = next(it for it in (own, recipe.region.fill_km, default) if it is not None)
    if km > (most := MOST_FILL_PIXELS * source.cell_km):
        raise IsoscapeError(
            f"{key}: a fill of {km:g} km is over {MOST_FILL_PIXELS:,} of its cells; "
            f"set its fill_km to {most:.3g} or less."
        )
    return km


def file_layer(source: RasterSource, recipe: Recipe, grid: Grid) -> Layer:
    """A covariate that is read from a file."""
    name, spec = source.name, recipe.covariates[source.name]
    method = choose_method(grid.cell_km / source.grid.cell_km, categorical=spec.categorical)
    fill_km = fill_distance(f"covariates.{name}", recipe, spec.fill_km, source.grid)
    return _transformed(Sampled(name, source, method, fill_km), spec)


def with_derived(
    layers: Mapping[str, Layer], specs: Mapping[str, CovariateSpec], classes: set[str], grid: Grid
) -> dict[str, Layer]:
    """The layers, and those that `specs` derives from them or from one another."""
    known = dict(layers)
    for name in _inputs_first(specs):
        if name in known or name not in specs:
            continue
        for needed in specs[name].inputs:
            if needed not in known or needed in classes:
                amounts = ", ".join(it for it in known if it not in classes)
                raise IsoscapeError(
                    f"covariates.{name}: {needed!r} is not a layer of amounts; those are {amounts}."
                )
        known[name] = _derived(name, specs[name], [known[it] for it in specs[name].inputs], grid)
    return known


def _inputs_first(specs: Mapping[str, CovariateSpec]) -> list[str]:
    try:
        inputs = {name: spec.inputs for name, spec in specs.items()}
        return list(graphlib.TopologicalSorter(inputs).static_order())
    except graphlib.CycleError as error:
        circle = " > ".join(error.args[1])
        raise IsoscapeError(f"covariates: a layer is derived from itself ({circle}).") from None


def _derived(name: str, spec: CovariateSpec, inputs: list[Layer], grid: Grid) -> Layer:
    layer: Layer
    if spec.radius_km:
        layer = Sampled(name, NeighbourhoodMean(inputs[0], grid, spec.radius_km), "bilinear", 0)
    else:
        layer = Ratio(name, *inputs)
    if spec.scale is not None or spec.offset is not None:
        layer = Rescaled(name, layer, 1 if spec.scale is None else spec.scale, spec.offset or 0)
    return _transformed(layer, spec)


def _transformed(layer: Layer, spec: CovariateSpec) -> Layer:
    return Logarithm(layer.name, layer) if spec.transform == "log" else layer
