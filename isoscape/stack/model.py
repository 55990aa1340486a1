"""Stack: a recipe's covariates on its grid, computed only where and when they are asked for."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from rasterio.windows import Window

from isoscape import bedrock
from isoscape.degrees import Bounds, even_points, in_bounds, with_margin
from isoscape.errors import IsoscapeError
from isoscape.grid import Grid, table_at
from isoscape.rasters.features import read_features
from isoscape.rasters.polygons import Polygons
from isoscape.rasters.source import RasterSource
from isoscape.recipe import Recipe
from isoscape.runtime.describing import describe
from isoscape.runtime.parallel import DEFAULT_CHUNK
from isoscape.runtime.storage.addresses import Address
from isoscape.runtime.storage.memory import Input
from isoscape.stack.assembly import (
    default_layers,
    file_layer,
    open_sources,
    with_derived,
)
from isoscape.stack.geology import Geology, GeologyError, Overlay, read_geology
from isoscape.stack.legend import LEGEND_COLUMNS, UNMODELLED_COLUMNS, refusal
from isoscape.stack.neighbourhood import NeighbourhoodMean
from isoscape.stack.polygon_layers import polygon_layer
from isoscape.stack.warp.cells import Cells, Layer, patch_order
from isoscape.stack.warp.sampling import warp
from isoscape.stack.warp.shores import Shores

if TYPE_CHECKING:
    import xarray as xr


_CELLS_AT_ONCE = 2**18
_HELD_OUT_COLUMN = re.compile("(random|spatial|surveys)_(fold|mean|median|sd|lower95|upper95)")
_SITE_COLUMNS = {
    "survey",
    "background",
    "lon",
    "lat",
    "credit",
    "n_samples",
    "n_substrates",
    "substrate_sd",
}


@dataclass(frozen=True, eq=False, repr=False)
class Stack:
    """Named layers on one grid, and the mask of the cells to map."""

    grid: Grid
    bounds: Bounds
    """Cells beyond these are never computed; see `Grid.coverage`."""
    layers: Mapping[str, Layer] = field(repr=False)
    categorical: tuple[str, ...]
    derived: tuple[str, ...]
    """The layers that the recipe did not name, but that are added by default."""
    mask: Polygons | Overlay | None = field(repr=False)
    geology: Geology | None = field(repr=False)
    class_names: Mapping[str, Mapping[int, str]] = field(repr=False)
    """For each layer whose classes have names, the name of each code."""
    sources: tuple[RasterSource, ...] = field(repr=False)

    _shores: tuple[Shores, ...] = ()

    def __repr__(self) -> str:
        return describe(self, "{:,} x {:,} cells".format(*self.grid.shape), ", ".join(self.names))

    @classmethod
    def from_recipe(
        cls, recipe: Recipe, patches: Sequence[Bounds] = (), *, opened: Iterable[RasterSource] = ()
    ) -> "Stack":
        """Check every input and read the polygons. Rasters are read only later.

        Parameters
        ----------
        recipe
            A recipe with local files only, as `fetch` gives.
        patches
            Boxes in degrees. If any are given, only the geology that meets them is read.
        opened
            Open rasters, which stand in for the covariates of their names. They must be the same.
        """
        _check_names(recipe)
        region, specs = recipe.region, recipe.covariates
        grid = Grid.from_bounds(region.bounds, region.resolution, region.crs)
        bounds = grid.coverage(region.bounds)
        sources = open_sources(recipe, opened)
        shores = {source: Shores(source) for source in sources}
        layers = {it.name: file_layer(it, recipe, grid, shores[it]) for it in sources}
        classes = [source.name for source in sources if source.categorical]
        cell_km = {source.name: source.grid.cell_km for source in sources}
        names, mask = [*specs], _read_mask(region.mask, grid, bounds)
        class_names: dict[str, dict[int, str]] = {}
        for name in (name for name, spec in specs.items() if spec.column):
            (layers[name], named), cell_km[name] = polygon_layer(name, recipe, grid, patches), 0.0
            class_names |= {name: named} if named else {}
        classes += class_names
        if geology := _usable_geology(recipe, patches):
            layers |= {layer.name: layer for layer in geology.layers}
            names, classes = [*bedrock.LAYERS, *names], ["lithology", *classes]
            cell_km = dict.fromkeys(bedrock.LAYERS, 0.0) | cell_km
            mask, class_names["lithology"] = mask or geology.outline, bedrock.CLASSES
        layers = with_derived(layers, specs, set(classes))
        amounts = {name: size for name, size in cell_km.items() if name not in classes}
        derived = default_layers(layers, amounts, grid, recipe) if recipe.model.derived else {}
        layers = {name: layers[name] for name in names} | derived
        kinds = tuple(classes), tuple(derived)
        files = tuple(sources), tuple(shores.values())
        return cls(grid, bounds, layers, *kinds, mask, geology, class_names, *files)

    @property
    def legend(self) -> pd.DataFrame:
        """How each unit of the geological maps was read, as in `legend.csv`."""
        return self.geology.legend if self.geology else pd.DataFrame(columns=LEGEND_COLUMNS)

    @property
    def unmodelled(self) -> pd.DataFrame:
        """The geological units that the bedrock model could not use, with their area."""
        return self.geology.unmodelled if self.geology else pd.DataFrame(columns=UNMODELLED_COLUMNS)

    @property
    def names(self) -> tuple[str, ...]:
        """The covariates: the bedrock layers, the recipe's own, then the derived."""
        return tuple(self.layers)

    @property
    def raster_files(self) -> tuple[str | Address, ...]:
        """Every file that the rasters are read from."""
        return tuple(file for source in self.sources for file in source.files)

    def close(self) -> None:
        """Let go of the files that this thread has open. The stack can still be used."""
        for source in self.sources:
            source.file.close()
        for shores in self._shores:
            shores.forget()

    def dataset(self, chunk: int = DEFAULT_CHUNK) -> "xr.Dataset":
        """Every layer as a lazy variable on `y` and `x`. The mask is not applied.

        Parameters
        ----------
        chunk
            The side of a chunk, in cells. It changes no value.
        """
        from isoscape.stack.lazy import lazy_dataset

        return lazy_dataset(self, chunk)

    def at(self, lon: ArrayLike | pd.DataFrame, lat: ArrayLike | None = None) -> pd.DataFrame:
        """The covariates of the cells that hold some points, on the points' own index.

        Parameters
        ----------
        lon
            Longitudes in degrees. Or, alone, a GeoDataFrame of points or a table with `lon` and
            `lat`, whose places the result then has too.
        lat
            Latitudes in degrees.
        """
        with closing(self):
            return table_at(lon, lat, lambda *at: self.values(self.cells_at(*at), self.names))

    def maps(self, lon: ArrayLike, lat: ArrayLike) -> np.ndarray:
        """Whether the cells that hold some points are on the map: in its extent and its mask.

        Parameters
        ----------
        lon
            Longitudes in degrees.
        lat
            Latitudes in degrees.
        """
        cells = self.cells_at(lon, lat)
        inside = in_bounds(self.bounds, cells.lon, cells.lat)
        inside &= self.grid.holds(cells.rows, cells.columns)
        return inside & ~np.isnan(warp(self.mask, cells, "nearest")) if self.mask else inside

    def cells_at(self, lon: ArrayLike, lat: ArrayLike) -> Cells:
        """The cells that hold some points.

        Parameters
        ----------
        lon
            Longitudes in degrees.
        lat
            Latitudes in degrees.
        """
        return Cells.holding(self.grid, np.atleast_1d(lon), np.atleast_1d(lat))

    def cells_in(self, window: Window, *, masked: bool) -> Iterator[tuple[np.ndarray, Cells]]:
        """A window's cells in patch order, in batches, each with its flat indices.

        Parameters
        ----------
        window
            A part of the grid.
        masked
            Whether to keep only the cells in the mask.
        """
        if masked and self.mask:
            order = patch_order(~np.isnan(self.mask.read(window)))
        else:
            order = patch_order(np.ones((window.height, window.width), bool))
        for start in range(0, len(order), _CELLS_AT_ONCE):
            flat = order[start : start + _CELLS_AT_ONCE]
            cells = Cells.of_window(self.grid, window, flat)
            if not (inside := in_bounds(self.bounds, cells.lon, cells.lat)).all():
                flat, cells = flat[inside], Cells.of_window(self.grid, window, flat[inside])
            if len(flat):
                yield flat, cells

    def mapped_points(self, count: int = 1000) -> tuple[pd.DataFrame, float]:
        """About `count` points spread evenly by area over the map, and the map's area in km2.

        Parameters
        ----------
        count
            About how many points.
        """
        tried = count
        for _ in range(4):
            lon, lat, area_km2 = even_points(self.bounds, tried)
            mapped = self.maps(lon, lat)
            if mapped.sum() >= 0.9 * count:
                break
            tried = min(tried * count // max(int(mapped.sum()), 10), 4_000_000)
        return pd.DataFrame({"lon": lon[mapped], "lat": lat[mapped]}), area_km2 * mapped.mean()

    def values(self, cells: Cells, names: Iterable[str]) -> dict[str, np.ndarray]:
        """Some layers' values. No other layer is read.

        Parameters
        ----------
        cells
            What `cells_at` gives.
        names
            The layers to read.
        """
        layers = {name: self.layers[name] for name in names}
        # A mean straight after its layer finds the file's blocks still decoded.
        for layer in sorted(layers.values(), key=_made_from):
            cells.values(layer)
        return {name: cells.values(layer) for name, layer in layers.items()}


def _made_from(layer: Layer) -> str:
    return layer.layer.name if isinstance(layer, NeighbourhoodMean) else layer.name


def _check_names(recipe: Recipe) -> None:
    taken = _SITE_COLUMNS | {recipe.quantity.name.casefold(), "x", "y", "spatial_ref", "filled_km"}
    taken |= set(bedrock.LAYERS) if recipe.geology else set()
    for name in recipe.covariates:
        if name.casefold() in taken or _HELD_OUT_COLUMN.fullmatch(name):
            raise IsoscapeError(f"covariates.{name}: isoscape uses that name itself; rename it.")


def _usable_geology(recipe: Recipe, patches: Sequence[Bounds]) -> Geology | None:
    if not recipe.geology:
        return None
    try:
        geology = read_geology(recipe, patches)
    except IsoscapeError as error:
        raise GeologyError(str(error)) from None
    if (geology.units["problem"] != "").all():
        lead = "no unit can be modelled; are the right columns named for the rocks and the ages?"
        raise GeologyError(refusal(lead, geology.units.sort_values("area_km2", ascending=False)))
    return geology


def _read_mask(path: Input | None, grid: Grid, bounds: Bounds) -> Polygons | Overlay | None:
    if path is None:
        return None
    wider = with_margin(bounds, 10 * grid.cell_km)
    mask = read_features("region.mask", path, wider).on_grid(grid, wider)
    if not len(mask.features):
        raise IsoscapeError(f"region.mask: {path} has no polygon in the region.")
    return mask
