"""From a recipe's tables to layers, checked before any pixel is read."""

import graphlib
from collections.abc import Iterable, Mapping

import numpy as np

from isoscape.degrees import Bounds, box_around, even_points, in_bounds, lattice, with_margin
from isoscape.errors import IsoscapeError
from isoscape.grid import Grid
from isoscape.rasters.source import RasterSource
from isoscape.recipe import CovariateSpec, Recipe
from isoscape.stack.layers import Logarithm, OnGlobe, Position, Ratio, Rescaled, Sampled
from isoscape.stack.neighbourhood import NeighbourhoodMean
from isoscape.stack.warp.cells import Layer
from isoscape.stack.warp.fill import DEFAULT_FILL_KM, MOST_FILL_PIXELS
from isoscape.stack.warp.sampling import Blocks, choose_method
from isoscape.stack.warp.shores import Shores

DEFAULT_RADIUS_KM = 25
WIDEST_WITH_POSITION_KM = 3000
"""On a wider map, the position carries one region's ratios to others that have no sites."""
_DIRECTIONS = {"east": (1, 0), "north": (0, 1), "northeast": (1, 1), "southeast": (1, -1)}
_AXES = {
    **{"x": (1, 0, 0), "y": (0, 1, 0), "z": (0, 0, 1)},
    **{"xy": (1, 1, 0), "xz": (1, 0, 1), "yz": (0, 1, 1)},
    **{"x_less_y": (1, -1, 0), "x_less_z": (1, 0, -1), "y_less_z": (0, 1, -1)},
}
"""Lines through the Earth's centre. Unlike longitude, a distance along one has no seam."""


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


def margin_km(recipe: Recipe, grid: Grid, fill_km: float) -> float:
    """How far beyond the map's bounds polygons are needed, for fills and neighbourhood means."""
    radii_km = DEFAULT_RADIUS_KM + sum(spec.radius_km or 0 for spec in recipe.covariates.values())
    return fill_km + 2 * radii_km + 10 * grid.cell_km


def open_sources(recipe: Recipe, opened: Iterable[RasterSource] = ()) -> list[RasterSource]:
    """The recipe's rasters. Those that are `opened` keep their decoded blocks and fill codes."""
    known = {source.name: source for source in opened}
    specs = {name: spec for name, spec in recipe.covariates.items() if spec.is_raster}
    return [known.get(name) or RasterSource.open(name, spec) for name, spec in specs.items()]


def file_layer(
    source: RasterSource, recipe: Recipe, grid: Grid, shores: Shores | None = None
) -> Layer:
    """A covariate that is read from a file."""
    name, spec = source.name, recipe.covariates[source.name]
    method = choose_method(grid.cell_km / source.grid.cell_km, categorical=source.categorical)
    fill_km = fill_distance(f"covariates.{name}", recipe, spec.fill_km, source.grid)
    check_extent(source, recipe.region.bounds, grid, fill_km)
    pixels = Blocks(source) if source.grid.cell_km > 2 * grid.cell_km else source
    return transformed(Sampled(name, pixels, method, fill_km, shores, source.dtype), spec)


def check_extent(source: RasterSource, bounds: Bounds, grid: Grid, fill_km: float) -> None:
    """Stop unless a covariate's file reaches the region, or could be filled into it."""
    reach = with_margin(grid.coverage(bounds), fill_km + source.grid.cell_km)
    lon, lat = source.grid.to_lonlat(*lattice((0, 0, *source.grid.shape), 101))
    known = np.isfinite(lon)
    inside = source.grid.holds(*source.grid.from_lonlat(*even_points(reach, 10_000)[:2]))
    if known.any() and not (in_bounds(reach, lon, lat).any() or inside.any()):
        extent = ", ".join(f"{edge:.4g}" for edge in box_around(lon[known], lat[known]))
        named = next(iter(source.files), "the array")
        raise IsoscapeError(
            f"covariates.{source.name}: {named} covers [{extent}] (west, south, east, "
            f"north), which does not touch the region {list(bounds)}; check its crs, or take it "
            "out of the recipe."
        )


def with_derived(
    layers: Mapping[str, Layer], specs: Mapping[str, CovariateSpec], classes: set[str]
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
        known[name] = _derived(name, specs[name], [known[it] for it in specs[name].inputs])
    return known


def default_layers(
    layers: Mapping[str, Layer], cell_km: Mapping[str, float], grid: Grid, recipe: Recipe
) -> dict[str, Layer]:
    """The position, and the surroundings of each layer in `cell_km` that is fine enough.

    docs/methods/validation.md measures what they gain.
    """
    means: list[Layer] = [
        NeighbourhoodMean(f"{name}_{DEFAULT_RADIUS_KM}km", layers[name], DEFAULT_RADIUS_KM)
        for name, size in cell_km.items()
        if max(size, grid.cell_km) <= DEFAULT_RADIUS_KM / 2
    ]
    directions = _DIRECTIONS if max(grid.shape) * grid.cell_km <= WIDEST_WITH_POSITION_KM else {}
    meridian = float(grid.to_lonlat(*np.array(grid.shape)[:, None] / 2)[0][0])
    pole = next((it for it in (90, -90) if grid.holds(*grid.from_lonlat(*np.c_[[0.0, it]]))[0]), 0)
    positions: list[Layer] = [
        Position(f"position_{name}", *step, np.nan_to_num(meridian), pole)
        for name, step in directions.items()
    ]
    if not positions and recipe.quantity.follows_position:
        positions += [OnGlobe(f"position_{name}", axis) for name, axis in _AXES.items()]
    taken = {name.casefold() for name in layers}
    return {it.name: it for it in [*means, *positions] if it.name.casefold() not in taken}


def _inputs_first(specs: Mapping[str, CovariateSpec]) -> list[str]:
    try:
        inputs = {name: spec.inputs for name, spec in specs.items()}
        return list(graphlib.TopologicalSorter(inputs).static_order())
    except graphlib.CycleError as error:
        circle = " > ".join(error.args[1])
        raise IsoscapeError(f"covariates: a layer is derived from itself ({circle}).") from None


def _derived(name: str, spec: CovariateSpec, inputs: list[Layer]) -> Layer:
    layer: Layer
    if spec.radius_km:
        layer = NeighbourhoodMean(name, inputs[0], spec.radius_km)
    else:
        layer = Ratio(name, *inputs)
    return transformed(rescaled(layer, spec), spec)


def rescaled(layer: Layer, spec: CovariateSpec) -> Layer:
    """With the recipe's `scale` and `offset`, which a raster applies as it is read."""
    if spec.scale is None and spec.offset is None:
        return layer
    return Rescaled(layer.name, layer, 1 if spec.scale is None else spec.scale, spec.offset or 0)


def transformed(layer: Layer, spec: CovariateSpec) -> Layer:
    """With the recipe's `transform`."""
    return Logarithm(layer.name, layer) if spec.transform == "log" else layer
