"""From a recipe to the site table that a model is fitted on."""

import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import rasterio

from isoscape import bedrock
from isoscape.catalogue.area import area_of, patches_of
from isoscape.catalogue.fetching import ResolvedRecipe, resolve
from isoscape.catalogue.recipes import find_recipe
from isoscape.catalogue.sample_tables import recognised
from isoscape.degrees import in_bounds
from isoscape.errors import IsoscapeError, IsoscapeWarning
from isoscape.export.cog import GDAL_CACHE_BYTES
from isoscape.export.crs import check_storable
from isoscape.grid import Grid
from isoscape.isotopes import Quantity
from isoscape.rasters.source import RasterSource
from isoscape.recipe import Recipe
from isoscape.recipe.entries import entries
from isoscape.runtime.describing import counted, describe
from isoscape.runtime.files import PathLike
from isoscape.runtime.memory import hand_back_memory
from isoscape.runtime.progress import Progress, silent
from isoscape.samples import Samples
from isoscape.samples.pooling import (
    Tables,
    Tally,
    combined,
    counted_once,
    is_background,
    pooled_sites,
    read_tables,
    tallies_of,
    within_region,
)
from isoscape.stack.assembly import open_sources
from isoscape.stack.geology import GeologyError
from isoscape.stack.legend import refusal
from isoscape.stack.model import Stack

_STAGE = "Reading the inputs"
_PLACE = ["lon", "lat"]
_SHARE_WORTH_A_WARNING = 0.1
_MOST_NOT_UNDERSTOOD = 1 / 20
_POINTS_FOR_A_SHARE = 5000


class _Found(NamedTuple):
    """By longitude and latitude: `filled_km` and the covariates, and any layer that ends short."""

    values: pd.DataFrame
    beyond: pd.Series


@dataclass(frozen=True, eq=False, repr=False)
class Inputs:
    """A recipe's data, checked."""

    recipe: ResolvedRecipe
    stack: Stack
    samples: Samples
    """All the tables as one. Its rows say their `table`, and whether they are `background`."""
    sites: pd.DataFrame
    """`Samples.sites`, `background`, `credit`, `filled_km` and every covariate, with no gaps."""
    mapped_points: pd.DataFrame
    """About 1,000 `lon` and `lat`, spread evenly over the map."""
    mapped_km2: float
    notes: tuple[str, ...] = ()
    """Sentences on any background that could not be used in full."""
    tallies: tuple[Tally, ...] = ()

    def __repr__(self) -> str:
        sizes = counted(self.sites, "site"), counted(self.covariates, "covariate")
        return describe(self, *sizes, f"{self.mapped_km2:,.0f} km2")

    @property
    def quantity(self) -> Quantity:
        """What is mapped."""
        return self.recipe.quantity

    @property
    def values(self) -> pd.Series:
        """Each site's measured value."""
        return self.sites[self.quantity.name]

    @property
    def covariates(self) -> tuple[str, ...]:
        """The covariates' names."""
        return self.stack.names

    @property
    def columns(self) -> pd.DataFrame:
        """How each column of each table was read, as in `columns.csv`."""
        return self.samples.columns

    @property
    def categorical(self) -> tuple[str, ...]:
        """Those that are classes."""
        return self.stack.categorical


def gather(recipe: Recipe | PathLike, *, progress: Progress = silent) -> Inputs:
    """Read the samples, and give each site the covariates of its cell.

    Parameters
    ----------
    recipe
        A recipe's file, the name of one in the catalogue, or a `Recipe`.
    progress
        Called with a stage's name, its steps done and its steps in all.

    Returns
    -------
    Inputs
        With ``sites``, ``samples``, ``stack`` and ``mapped_points``.

    Examples
    --------
    >>> list(isoscape.gather("demo/inputs/recipe.toml").sites)[:2]
    ['lon', 'lat']
    """
    recipe = find_recipe(recipe)
    if not recipe.sample_tables:
        raise IsoscapeError(
            'The recipe has no [samples]; add it, with path = "your table", or add [background], '
            'with catalogue = "bataille-world".'
        )
    check_storable(recipe.region.crs)
    recipe = resolve(recipe, progress)
    background = {key: recognised(spec) for key, spec in recipe.background_tables.items()}
    tables = read_tables(recipe.own_tables | background, recipe.quantity)
    stack = Stack.from_recipe(recipe)
    tables = counted_once(within_region(tables, recipe.region.bounds, stack.maps))
    points, area_km2 = stack.mapped_points()
    if points.empty:
        raise IsoscapeError("region: next to nothing within the bounds is in the mask.")
    check_geology(stack, area_km2, _sites_to_place(tables, recipe))
    check_geology_reaches(recipe.as_given(), stack, points)
    progress(_STAGE, 0, 1)
    places = pd.concat([it.rows[_PLACE] for it in tables.values()]).drop_duplicates()
    with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES), closing(stack):
        found = _covariates_at(places.reset_index(drop=True), recipe, stack)
    hand_back_memory()
    _check_covered(tables, found)
    for note in (notes := tuple(_layer_notes(tables, found))):
        warnings.warn(note, IsoscapeWarning, stacklevel=2)
    tables = {key: _screened(key, it, found, recipe, stack) for key, it in tables.items()}
    sites = pooled_sites(samples := combined(tables)).join(found.values, on=_PLACE)
    progress(_STAGE, 1, 1)
    return Inputs(recipe, stack, samples, sites, points, area_km2, notes, tallies_of(tables))


def _sites_to_place(tables: Tables, recipe: Recipe) -> pd.DataFrame:
    """The user's own sites in the region or, where there is no such table, the background's."""
    own = [samples for key, samples in tables.items() if not is_background(key)]
    places = pd.concat([it.rows[_PLACE] for it in own or tables.values()]).drop_duplicates()
    return places[_in_region(places, recipe)]


def check_geology(stack: Stack, mapped_km2: float, sites: pd.DataFrame | None = None) -> None:
    """Stop if too much of the land, or too many sites, lie on units that were not understood."""
    if (geology := stack.geology) is None or geology.not_understood.empty:
        return
    groups = {} if sites is None else {"the sites": sites}
    # Coasts that are filled from these units add a little to their area.
    if geology.not_understood["area_km2"].sum() > _MOST_NOT_UNDERSTOOD / 2 * mapped_km2:
        groups = {"the mapped land": stack.mapped_points(_POINTS_FOR_A_SHARE)[0]} | groups
    for name, places in groups.items():
        rows = geology.not_understood_at(stack.cells_at(places["lon"], places["lat"]))
        if len(rows) > _MOST_NOT_UNDERSTOOD * len(places):
            lead = (
                f"{len(rows) / len(places):.1%} of {name} would have no geology that was "
                f"understood, and at most {_MOST_NOT_UNDERSTOOD:.0%} may. The largest such units:"
            )
            units = geology.units.loc[rows.unique()].sort_values("area_km2", ascending=False)
            raise IsoscapeError(refusal(lead, units))


def check_geology_reaches(recipe: Recipe, stack: Stack, points: pd.DataFrame) -> None:
    """Stop if much of the mask lies beyond every map, unless the last is the catalogue's."""
    if (geology := stack.geology) is None or stack.mask is geology.outline:
        return
    share = geology.ends_before(stack.cells_at(points["lon"], points["lat"])).mean()
    if share <= _MOST_NOT_UNDERSTOOD:
        return
    lead = f"geology: about {share:.0%} of the mask lies beyond the geological map"
    if [*recipe.geological_maps.values()][-1].name in entries():
        warnings.warn(f"{lead}, and is left empty.", IsoscapeWarning, stacklevel=3)
        return
    raise IsoscapeError(
        f"{lead}, and at most {_MOST_NOT_UNDERSTOOD:.0%} may. List a wider map after it, as "
        "[[geology]]. Or take the mask out of [region], to map only what the geology covers."
    )


def _covariates_at(places: pd.DataFrame, recipe: ResolvedRecipe, stack: Stack) -> _Found:
    near = places[_in_region(places, recipe)]
    cells = stack.cells_at(near["lon"], near["lat"])
    found = stack.values(cells, stack.names)
    values = pd.DataFrame({"filled_km": cells.filled_km.round(2), **found}, index=near.index)
    beyond = pd.Series(dtype=str)
    if len(far := places.drop(index=near.index)):
        others, beyond = far_covariates(recipe, stack, far)
        values = pd.concat([values, others])
    index = pd.MultiIndex.from_frame(places)
    return _Found(
        values.reindex(places.index).set_axis(index),
        beyond.reindex(places.index, fill_value="").set_axis(index).rename("beyond"),
    )


def _in_region(places: pd.DataFrame, recipe: Recipe) -> np.ndarray:
    return in_bounds(recipe.region.bounds, places["lon"].to_numpy(), places["lat"].to_numpy())


def _check_covered(tables: Tables, found: _Found) -> None:
    """Stop if none of the user's sites can be used or, where there are none, no other."""
    own = {key: samples for key, samples in tables.items() if not is_background(key)}
    samples = combined(own or tables)
    if (lacking := _lacking(samples.rows, found)).any(axis=1).all():
        raise IsoscapeError(
            f"{samples.name}: no site has every covariate, and {lacking.sum().max()} of "
            f"{len(lacking)} rows lack {lacking.sum().idxmax()}; check that layer's extent, crs "
            "and fill_km."
        )


def _lacking(rows: pd.DataFrame, found: _Found) -> pd.DataFrame:
    """For each row and layer, whether it is the reason why the row cannot be used."""
    places = pd.MultiIndex.from_frame(rows[_PLACE])
    gaps = found.values.drop(columns="filled_km").reindex(places).isna().set_axis(rows.index)
    beyond = found.beyond.reindex(places).to_numpy()
    gaps[beyond != ""] = False
    for name in sorted({*beyond} - {""}):
        gaps[name] = gaps.get(name, False) | (beyond == name)
    return gaps


def _layer_notes(tables: Tables, found: _Found) -> Iterator[str]:
    """A sentence for each background that one layer mostly does not cover."""
    for samples in (it for key, it in tables.items() if is_background(key) and len(it.rows)):
        lacking = _lacking(samples.rows, found)
        if (most := lacking.sum().max()) > _SHARE_WORTH_A_WARNING * len(lacking):
            layer = lacking.sum().idxmax()
            layer = "geology" if layer in bedrock.LAYERS else layer
            yield (
                f"Only {(~lacking.any(axis=1)).sum():,} of the {len(lacking):,} background samples "
                f"in {samples.name} are used, because the layer {layer} has no value at {most:,} "
                "of them. To use those, give a wider layer, or take it out of the recipe."
            )


def _screened(key: str, samples: Samples, found: _Found, recipe: Recipe, stack: Stack) -> Samples:
    lacking = _lacking(samples.rows, found)
    lacking = lacking[lacking.any(axis=1)]
    names = [", ".join(lacking.columns[row]) for row in lacking.to_numpy()]
    reasons = "no value within fill_km of " + pd.Series(names, lacking.index, str)
    if not is_background(key):
        return _remarking_off_map(_without_gaps(samples, lacking, reasons, stack), found, stack)
    samples = samples.without(reasons)
    # What is odd about other people's rows on other continents would bury the user's own.
    return replace(samples, remarks=samples.remarks[_in_region(samples.remarks, recipe)])


def _without_gaps(
    samples: Samples, lacking: pd.DataFrame, reasons: pd.Series, stack: Stack
) -> Samples:
    # A place on the map, or an islet that one coarse layer misses, is no slip of the pen.
    rows = samples.rows.loc[lacking.index]
    sound = stack.maps(rows["lon"], rows["lat"]) | (lacking.sum(axis=1) == 1).to_numpy()
    lost = lacking.index[~sound]
    return samples.without(reasons[sound]).at_sea(lost, reasons[~sound], stack.maps)


def _remarking_off_map(samples: Samples, found: _Found, stack: Stack) -> Samples:
    beyond = samples.reasons_outside(samples.bounds, stack.maps, 0)
    off = samples.rows[~stack.maps(samples.rows["lon"], samples.rows["lat"])]
    off = off.drop(index=beyond.index, errors="ignore")
    reasons = [
        f"outside the mask, perhaps at sea; covariates come from up to {np.ceil(km):.0f} km away"
        for km in off.join(found.values["filled_km"], on=_PLACE)["filled_km"]
    ]
    return samples.remarking(pd.concat([beyond, pd.Series(reasons, off.index, str)]))


def far_covariates(
    resolved: ResolvedRecipe, stack: Stack, places: pd.DataFrame
) -> tuple[pd.DataFrame, pd.Series]:
    """The covariates of `stack` at the places that its layers reach, and what the others lack.

    The second result names, for each place beyond the extent of a layer, the first such layer.
    """
    recipe = resolved.elsewhere()
    beyond = pd.Series("", places.index, str)
    uncut = (
        it for it in stack.sources if resolved.covariates[it.name].path not in resolved.far_files
    )
    for source in (sources := open_sources(recipe, uncut)):
        beyond[~_holds(source.grid, places) & (beyond == "")] = source.name
    values = pd.DataFrame(columns=["filled_km", *stack.names], dtype=np.float32)
    if len(reached := places[beyond == ""]):
        if world := _world_stack(recipe, reached, sources):
            values = _values(world, stack, reached)
        else:
            beyond[reached.index] = "geology"
    return values, beyond[beyond != ""]


def _holds(grid: Grid, places: pd.DataFrame) -> np.ndarray:
    """Which places a raster holds. To fill the others, a search of its gaps would be vain."""
    rows, columns = grid.from_lonlat(places["lon"].to_numpy(), places["lat"].to_numpy())
    return grid.holds(rows, columns % grid.period if grid.period else columns)


def _world_stack(recipe: Recipe, places: pd.DataFrame, sources: list[RasterSource]) -> Stack | None:
    """A stack is lazy, so one for the world costs only the polygons near the places."""
    fills = [spec.fill_km for spec in recipe.covariates.values() if spec.column]
    fill_km = max(filter(None, [recipe.geology_fill_km, *fills]), default=None)
    patches = patches_of(area_of(recipe, fill_km, places))
    try:
        return Stack.from_recipe(recipe, patches, opened=sources)
    except GeologyError:
        # The region's stack was made from the same keys, so the map has no usable unit there.
        return None


def _values(world: Stack, stack: Stack, places: pd.DataFrame) -> pd.DataFrame:
    cells = world.cells_at(places["lon"], places["lat"])
    # The world is too wide to have the layers of position, which read no file.
    layers = {name: world.layers.get(name, stack.layers[name]) for name in stack.names}
    values = {name: cells.values(layer) for name, layer in layers.items()}
    return pd.DataFrame({"filled_km": cells.filled_km.round(2), **values}, index=places.index)
