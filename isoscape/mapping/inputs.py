"""From a recipe to the site table that a model is fitted on."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from isoscape.catalogue.recipes import fetch, find_recipe
from isoscape.errors import IsoscapeError
from isoscape.recipe import Recipe
from isoscape.runtime.describing import counted, describe
from isoscape.runtime.files import PathLike
from isoscape.runtime.progress import Progress, silent
from isoscape.samples import Samples, read_samples
from isoscape.stack.model import Stack

_STAGE = "Reading the inputs"


@dataclass(frozen=True, eq=False, repr=False)
class Inputs:
    """A recipe's data, checked."""

    recipe: Recipe
    stack: Stack
    samples: Samples
    sites: pd.DataFrame
    """`Samples.sites`, `filled_km` and every covariate, with no gaps."""
    mapped_points: pd.DataFrame
    """About 1,000 `lon` and `lat`, spread evenly over the map."""
    mapped_km2: float

    def __repr__(self) -> str:
        sizes = counted(self.sites, "site"), counted(self.covariates, "covariate")
        return describe(self, *sizes, f"{self.mapped_km2:,.0f} km2")

    @property
    def covariates(self) -> tuple[str, ...]:
        """The covariates' names."""
        return self.stack.names

    @property
    def categorical(self) -> tuple[str, ...]:
        """Those that are classes."""
        return self.stack.categorical


def gather(recipe: Recipe | PathLike, *, progress: Progress = silent) -> Inputs:
    """Read the samples, and give each site the covariates of its cell.

    Parameters
    ----------
    recipe
        A recipe's file, the name of one in the catalogue, or what `read_recipe` gives.
    progress
        Called with a stage's name, its steps done and its steps in all.

    Returns
    -------
    Inputs
        With ``sites``, ``samples``, ``stack`` and ``mapped_points``.

    Examples
    --------
    >>> list(isoscape.gather("demo/inputs/recipe.toml").sites)[:3]
    ['lon', 'lat', 'sr87_sr86']
    """
    recipe = find_recipe(recipe)
    # Without samples, the downloads would be for nothing.
    recipe = fetch(recipe, progress=progress) if recipe.samples else recipe
    if recipe.samples is None:
        raise IsoscapeError('The recipe has no [samples]; add it, with path = "your table".')
    samples = read_samples(recipe.samples)
    stack = Stack.from_recipe(recipe)
    samples = samples.within(recipe.region.bounds, stack.maps)
    points, area_km2 = stack.mapped_points()
    if points.empty:
        raise IsoscapeError("region: next to nothing within the bounds is in the mask.")
    progress(_STAGE, 0, 1)
    values = _covariates_of(samples.rows, stack)
    samples = _without_gaps(samples, values, stack)
    samples = _remarking_off_map(samples, values["filled_km"], stack)
    places = samples.rows[["lon", "lat"]].join(values).drop_duplicates(["lon", "lat"])
    sites = samples.sites().merge(places, on=["lon", "lat"], validate="one_to_one")
    progress(_STAGE, 1, 1)
    return Inputs(recipe, stack, samples, sites, points, area_km2)


def _covariates_of(rows: pd.DataFrame, stack: Stack) -> pd.DataFrame:
    cells = stack.cells_at(rows["lon"], rows["lat"])
    values = stack.values(cells, stack.names)
    return pd.DataFrame({"filled_km": cells.filled_km.round(2), **values}, index=rows.index)


def _without_gaps(samples: Samples, values: pd.DataFrame, stack: Stack) -> Samples:
    gaps = values.isna()
    gaps = gaps[gaps.any(axis=1)]
    if len(gaps) == len(values):
        raise IsoscapeError(
            f"{samples.name}: no site has every covariate, and {gaps.sum().max()} of {len(gaps)} "
            f"rows lack {gaps.sum().idxmax()}; check that layer's extent, crs and fill_km."
        )
    lacking = [", ".join(gaps.columns[row]) for row in gaps.to_numpy()]
    reasons = "no value within fill_km of " + pd.Series(lacking, gaps.index, str)
    # A place on the map, or an islet that one coarse layer misses, is no slip of the pen.
    rows = samples.rows.loc[gaps.index]
    sound = stack.maps(rows["lon"], rows["lat"]) | (gaps.sum(axis=1) == 1).to_numpy()
    return samples.without(reasons[sound]).at_sea(gaps.index[~sound], reasons[~sound], stack.maps)


def _remarking_off_map(samples: Samples, filled_km: pd.Series, stack: Stack) -> Samples:
    off = samples.rows[~stack.maps(samples.rows["lon"], samples.rows["lat"])]
    reasons = [
        f"outside the mask, perhaps at sea; covariates come from up to {np.ceil(km):.0f} km away"
        for km in filled_km[off.index]
    ]
    listed = off.drop(columns="substrate").assign(reason=reasons).reset_index(names="row")
    remarks = pd.concat([samples.remarks, listed]).sort_values("row", kind="stable")
    return replace(samples, remarks=remarks.reset_index(drop=True))
