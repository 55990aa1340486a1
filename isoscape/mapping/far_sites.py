"""Covariates at sites beyond the region, with nothing computed for the land between."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from isoscape.catalogue.area import area_of, far_region, patches_of
from isoscape.recipe import Recipe
from isoscape.stack.geology import GeologyError
from isoscape.stack.model import Stack
from isoscape.stack.raster import RasterSource


def far_covariates(
    recipe: Recipe, stack: Stack, places: pd.DataFrame
) -> tuple[pd.DataFrame, pd.Series]:
    """The covariates of `stack` at the places that its layers reach, and what the others lack.

    The second result names, for each place beyond the extent of a layer, the first such layer.
    """
    recipe = _elsewhere(recipe)
    beyond = pd.Series("", places.index, str)
    for name, covered in _extents(recipe, places):
        beyond[~covered & (beyond == "")] = name
    values = pd.DataFrame(columns=["filled_km", *stack.names], dtype=np.float32)
    if len(reached := places[beyond == ""]):
        if world := _world_stack(recipe, reached):
            values = _values(world, stack, reached)
        else:
            beyond[reached.index] = "geology"
    return values, beyond[beyond != ""]


def _elsewhere(recipe: Recipe) -> Recipe:
    return recipe.model_copy(
        update={
            "region": far_region(recipe.region),
            "geology": recipe.geology and recipe.geology.elsewhere(),
            "covariates": {name: spec.elsewhere() for name, spec in recipe.covariates.items()},
        }
    )


def _extents(recipe: Recipe, places: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """Which places each raster holds. To fill the others, a search of its gaps would be vain."""
    for name, spec in recipe.covariates.items():
        if spec.path:
            grid = RasterSource.open(name, spec).grid
            rows, columns = grid.from_lonlat(places["lon"].to_numpy(), places["lat"].to_numpy())
            yield name, grid.holds(rows, columns % grid.period if grid.period else columns)


def _world_stack(recipe: Recipe, places: pd.DataFrame) -> Stack | None:
    """A stack is lazy, so one for the world costs only the polygons near the places."""
    fill_km = recipe.geology.fill_km if recipe.geology else None
    patches = patches_of(area_of(recipe, fill_km, places))
    try:
        return Stack.from_recipe(recipe, patches=patches)
    except GeologyError:
        # The region's stack was made from the same keys, so the map has no usable unit there.
        return None


def _values(world: Stack, stack: Stack, places: pd.DataFrame) -> pd.DataFrame:
    cells = world.cells_at(places["lon"], places["lat"])
    # The world is too wide to have the layers of position, which read no file.
    layers = {name: world.layers.get(name, stack.layers[name]) for name in stack.names}
    values = {name: cells.values(layer) for name, layer in layers.items()}
    return pd.DataFrame({"filled_km": cells.filled_km.round(2), **values}, index=places.index)
