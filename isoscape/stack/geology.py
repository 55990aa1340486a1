"""Geological maps, one over another, as bedrock layers."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from rasterio.windows import Window

from isoscape import bedrock
from isoscape.bedrock.units import LEFT_OUT, WATER, MapUnit, model_layers, read_units
from isoscape.degrees import Bounds, with_margin
from isoscape.errors import IsoscapeError, IsoscapeWarning
from isoscape.grid import Grid
from isoscape.rasters.features import read_features
from isoscape.rasters.polygons import Polygons
from isoscape.recipe import GeologySpec, Recipe
from isoscape.recipe.specs import DatedSpec
from isoscape.stack.assembly import fill_distance, margin_km
from isoscape.stack.layers import Lookup, Sampled
from isoscape.stack.legend import legend_of, unit_table, unmodelled_of, unused_entries
from isoscape.stack.warp.cells import Cells, Layer
from isoscape.stack.warp.sampling import warp
from isoscape.stack.warp.shores import Shores


class GeologyError(IsoscapeError):
    """A geological map that gives a stack nothing to use."""


@dataclass(frozen=True, eq=False)
class Overlay:
    """See `cells.Source`. Each map shows where those before it have no unit that is modelled."""

    maps: tuple[Polygons, ...]
    modelled: np.ndarray
    """Whether each number that the maps burn is that of such a unit; and last, False."""

    @property
    def grid(self) -> Grid:
        return self.maps[0].grid

    def near(self, window: Window) -> np.ndarray:
        """The polygons of any of the maps whose boxes meet a window."""
        return np.concatenate([polygons.near(window) for polygons in self.maps])

    def read(self, window: Window) -> np.ndarray:
        pixels = self.maps[0].read(window)
        for polygons in self.maps[1:]:
            if not (wanted := ~self._is_modelled(pixels)).any():
                break
            below = polygons.read(window)
            np.copyto(pixels, below, where=np.isnan(pixels) | (wanted & self._is_modelled(below)))
        return pixels

    def _is_modelled(self, pixels: np.ndarray) -> np.ndarray:
        return self.modelled[np.fmin(pixels, len(self.modelled) - 1).astype(np.intp)]


@dataclass(frozen=True, eq=False)
class Geology:
    """The bedrock layers, the maps' outline, and how each of their units was read."""

    layers: list[Layer]
    outline: Overlay
    numbers: Layer
    """Each cell's row of `units`."""
    units: pd.DataFrame
    """See `legend.unit_table`."""

    @property
    def legend(self) -> pd.DataFrame:
        return legend_of(self.units)

    @property
    def unmodelled(self) -> pd.DataFrame:
        return unmodelled_of(self.units)

    @property
    def not_understood(self) -> pd.DataFrame:
        """The units that are gaps until the user corrects them."""
        return self.units[~self.units["problem"].isin(["", WATER, LEFT_OUT])]

    def not_understood_at(self, cells: Cells) -> pd.Series:
        """For each cell in such a unit, that unit's row."""
        rows = pd.Series(cells.values(self.numbers))
        return rows[rows.isin(self.not_understood.index)].astype(int)

    def ends_before(self, cells: Cells) -> np.ndarray:
        """Whether each cell is in no polygon, and too far from one to be filled."""
        return np.isnan(cells.values(self.numbers)) & np.isnan(warp(self.outline, cells, "nearest"))


class _Map(NamedTuple):
    polygons: Polygons
    kinds: np.ndarray
    """Each feature's row of `layers` and of `units`."""
    layers: np.ndarray
    units: pd.DataFrame


def read_geology(recipe: Recipe, patches: Sequence[Bounds] = ()) -> Geology:
    """Model the units in and around the region, or only those that meet `patches`.

    Water and land with no polygon are filled from nearby. A unit that cannot be modelled never is.
    """
    grid = Grid.from_bounds(recipe.region.bounds, recipe.region.resolution, recipe.region.crs)
    fill_km = fill_distance("geology", recipe, recipe.geology_fill_km, grid)
    bounds = grid.coverage(recipe.region.bounds)
    wider = with_margin(bounds, margin_km(recipe, grid, fill_km))
    specs = recipe.geological_maps
    maps = [_read_map(key, spec, grid, (bounds, wider), patches) for key, spec in specs.items()]
    units = pd.concat([it.units for it in maps], ignore_index=True)
    for notice in () if patches else unused_entries(specs.values(), units):
        warnings.warn(notice, IsoscapeWarning, stacklevel=1)
    table = np.vstack([*(it.layers for it in maps), np.full(len(bedrock.LAYERS), np.nan)])
    modelled = ~np.isnan(table[:, 0])
    overlay = Overlay(_numbered(maps), modelled)
    numbers = Sampled("geological unit", overlay, "nearest", fill_km, Shores(overlay))
    layers: list[Layer] = [
        Lookup(name, numbers, values.astype(np.float32))
        for name, values in zip(bedrock.LAYERS, table.T, strict=True)
    ]
    # Polygons as they are read burn 1.
    outline = Overlay((*(it.polygons for it in maps),), np.array([False, True, False]))
    return Geology(layers, outline, numbers, units)


def _read_map(
    key: str,
    spec: GeologySpec,
    grid: Grid,
    extents: tuple[Bounds, Bounds],
    patches: Sequence[Bounds],
) -> _Map:
    """`extents` are the map's bounds, and those with the margin that its cells can reach."""
    bounds, wider = extents
    features = read_features(
        key, spec.path, wider, layer=spec.layer, crs=spec.crs, columns=spec.columns, patches=patches
    )
    polygons = features.on_grid(grid, wider)
    # Around far sites, a national map has nothing and needs no legend.
    if not len(polygons.features) and not patches:
        raise IsoscapeError(f"{key}: {spec.path} has no unit in the region.")
    kinds, units = read_units(features.attributes, spec, f"{key}: {spec.path}")
    layers = model_layers(units, spec)
    areas_km2 = np.zeros(len(kinds)) if patches else features.areas_km2(bounds)
    borrowed = _has_borrowed_age(features.attributes, kinds, units, spec)
    table = unit_table(units, layers[:, 0], kinds, areas_km2, borrowed)
    return _Map(polygons, kinds, layers, table.assign(map=spec.label))


def _has_borrowed_age(
    attributes: pd.DataFrame, kinds: np.ndarray, units: list[MapUnit], spec: GeologySpec
) -> np.ndarray:
    borrowed = np.zeros(len(units), bool)
    if isinstance(spec, DatedSpec):
        borrowed[kinds[(attributes["age_from"] != "own").to_numpy()]] = True
    return borrowed


def _numbered(maps: list[_Map]) -> tuple[Polygons, ...]:
    """Each map, burning its units' rows in the table of all. Water burns nothing."""
    burning, start = [], 0
    for it in maps:
        rows = np.where(it.units["problem"] == WATER, np.nan, start + np.arange(len(it.units)))
        burning.append(it.polygons.burning(rows[it.kinds]))
        start += len(it.units)
    return (*burning,)
