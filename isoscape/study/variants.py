"""The forest on fewer covariates or fewer samples, and a coarse map to compare models on."""

import difflib
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from affine import Affine

from isoscape import bedrock
from isoscape.errors import IsoscapeError
from isoscape.evaluation.sites import FEWEST_PLACES
from isoscape.grid import Grid
from isoscape.mapping.inputs import Inputs
from isoscape.stack.assembly import DEFAULT_RADIUS_KM
from isoscape.study.regressors import Method, SiteTable, forest, selected_forest

FEWEST_SITES = 30
MOST_SUBSTRATES = 8
MAP_CELLS = 60_000

_AEROSOLS = ("dust", "salt")


def forest_variants(inputs: Inputs) -> dict[str, Method]:
    """The forests that join the comparison of methods."""
    variants = {}
    if inputs.recipe.geology:
        model = _with_dependants(inputs, [it for it in bedrock.LAYERS if it.startswith("bedrock")])
        others = tuple(name for name in inputs.covariates if name not in model)
        variants["without_bedrock"] = Method("Forest, no bedrock model", forest, left_out=model)
        variants["bedrock_only"] = Method("Forest, bedrock model only", forest, left_out=others)
    if derived := inputs.stack.derived:
        variants["without_derived"] = Method("Forest, no derived layers", forest, left_out=derived)
    if inputs.recipe.model.select == "vsurf":
        variants["selected_forest"] = Method("Forest, VSURF in each fold", selected_forest)
    return variants


def omissions(inputs: Inputs, names: Sequence[str] | None) -> dict[str, Method]:
    """A forest without each of the named covariates; by default, without dust and sea salt."""
    if names is None:
        names = [it for it in inputs.recipe.covariates if any(a in it.lower() for a in _AEROSOLS)]
        names = [it for it in names if len(_with_dependants(inputs, [it])) < len(inputs.covariates)]
    methods = {}
    for name in names:
        if name not in inputs.covariates:
            nearest = difflib.get_close_matches(name, inputs.covariates, n=1)
            hint = f"did you mean {nearest[0]!r}?" if nearest else "see the recipe's names."
            raise IsoscapeError(f"There is no covariate {name!r} to leave out; {hint}")
        left_out = _with_dependants(inputs, [name])
        if len(left_out) == len(inputs.covariates):
            raise IsoscapeError(f"Without {name} there is no covariate left; leave out another.")
        methods[name] = Method(f"Forest without {name}", forest, left_out=left_out)
    return methods


def substrate_problems(inputs: Inputs, problem: SiteTable) -> dict[str, SiteTable]:
    """The commonest substrates that have enough sites, each with the medians of its own samples."""
    rows = inputs.samples.rows[inputs.samples.rows["substrate"] != ""]
    medians = rows.groupby(["substrate", "lon", "lat"], as_index=False)[
        problem.quantity.name
    ].median()
    counts = medians["substrate"].value_counts().head(MOST_SUBSTRATES)
    places = problem.sites.drop(columns=problem.quantity.name)
    problems = {}
    for name in counts.index[counts >= FEWEST_SITES]:
        own = medians.loc[medians["substrate"] == name, ["lon", "lat", problem.quantity.name]]
        part = replace(problem, sites=own.merge(places, on=["lon", "lat"]))
        if len(part.sites) >= FEWEST_SITES and part.groups.max() + 1 >= FEWEST_PLACES:
            problems[name] = part
    return problems


def coarse_map(inputs: Inputs) -> tuple[Grid, pd.DataFrame]:
    """A grid of every so many of the map's cells, and those with all covariates, by flat index."""
    stack, (rows, columns) = inputs.stack, inputs.stack.grid.shape
    # With an odd step, a coarse cell's centre is that of a cell of the map.
    step = math.ceil(math.sqrt(rows * columns / MAP_CELLS)) | 1
    shape = (math.ceil(rows / step), math.ceil(columns / step))
    grid = Grid(stack.grid.crs, stack.grid.transform @ Affine.scale(step), shape)
    lon, lat = grid.to_lonlat(*np.indices(shape).reshape(2, -1) + 0.5)
    cells = pd.DataFrame({"lon": lon, "lat": lat}).dropna()
    cells = cells[stack.maps(cells["lon"], cells["lat"])]
    return grid, cells.join(stack.at(cells["lon"], cells["lat"])).dropna()


def _with_dependants(inputs: Inputs, names: Iterable[str]) -> tuple[str, ...]:
    """The layers, and all that are derived from them."""
    found, specs = set(names), inputs.recipe.covariates
    for _ in specs:
        found |= {name for name, spec in specs.items() if found.intersection(spec.inputs)}
    found |= {f"{name}_{DEFAULT_RADIUS_KM:g}km" for name in found} & set(inputs.stack.derived)
    return tuple(name for name in inputs.covariates if name in found)
