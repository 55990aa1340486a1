"""The study of Bataille et al. (2018) on a recipe's data, as tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from operator import call
from typing import Any

import numpy as np
import pandas as pd

from isoscape.errors import IsoscapeError, option
from isoscape.evaluation.design import Origins, region_of
from isoscape.evaluation.folds import SpatialFolds, grouped_spatial_folds
from isoscape.evaluation.learner import forest_settings
from isoscape.evaluation.selection import correlated, select
from isoscape.evaluation.sites import check_groups, check_sites, site_groups
from isoscape.forest.fitting import library_trees
from isoscape.grid import Grid
from isoscape.isotopes import Quantity
from isoscape.mapping.inputs import Inputs
from isoscape.runtime.describing import counted, describe
from isoscape.runtime.parallel import Map, one_by_one
from isoscape.runtime.progress import Progress, silent
from isoscape.study import variants
from isoscape.study.comparison import (
    MOST_REPEATS,
    Comparison,
    Rounds,
    compare,
    cross_predict,
    make_rounds,
    pooled_scores,
)
from isoscape.study.diagnostics import (
    by_class,
    class_names,
    correlogram,
    partial_dependence,
    permutation_importance,
)
from isoscape.study.regressors import METHODS, Method, SiteTable, own_methods

MOST_STUDY_SITES = 10_000
"""Kriging holds a matrix of all pairs, and inverts it in every fold."""
STUDY_TREES = 200
"""The study grows some 500 forests, and more trees would lower their RMSE by about 0.3%."""

_LIBRARIES = {
    "cubist": "cubist",
    "gam": "pygam",
    "ordinary_kriging": "pykrige",
    "universal_kriging": "pykrige",
}


@dataclass(frozen=True, eq=False, repr=False)
class ModelStudy:
    """What `isoscape evaluate` finds. docs/how-to/evaluate.md describes the tables."""

    inputs: Inputs
    problem: SiteTable
    spatial: SpatialFolds
    comparison: Comparison
    selection: pd.DataFrame
    importance: pd.DataFrame
    partial_dependence: pd.DataFrame
    left_out: pd.DataFrame
    substrates: pd.DataFrame
    classes: pd.DataFrame
    moran: pd.DataFrame
    residuals: pd.DataFrame
    grid: Grid
    maps: dict[str, np.ndarray]
    """On the coarse `grid`: `forest`, `kriging`, and `without_NAME` for each omission."""

    @property
    def quantity(self) -> Quantity:
        """What is mapped."""
        return self.problem.quantity

    def __repr__(self) -> str:
        tables = [name for name, it in vars(self).items() if isinstance(it, pd.DataFrame)]
        return describe(
            self, counted(self.residuals, "site"), f"see comparison, {', '.join(tables)}"
        )


def run_study(
    inputs: Inputs,
    *,
    methods: Sequence[str] | None = None,
    regressors: Mapping[str, Any] | None = None,
    repeats: int = 5,
    leave_out: Sequence[str] | None = None,
    each: Map = one_by_one,
    progress: Progress = silent,
) -> ModelStudy:
    """Compare, select and diagnose. The result does not depend on where `each` runs the jobs."""
    _check(inputs, repeats)
    inputs = _in_region(inputs)
    spec, sites = inputs.recipe.model, inputs.sites
    known = METHODS | variants.forest_variants(inputs)
    compared = _chosen(known, methods) | own_methods(regressors or {}, known)
    omitted = variants.omissions(inputs, leave_out)
    settings = replace(forest_settings(spec), trees=min(spec.trees, STUDY_TREES))
    cell_km = inputs.stack.grid.cell_km
    problem = SiteTable(
        sites, inputs.covariates, inputs.categorical, settings, cell_km, quantity=inputs.quantity
    )
    groups = problem.groups
    spatial = grouped_spatial_folds(sites, groups, inputs.mapped_points, spec.folds, spec.seed)
    rounds = make_rounds(spatial.labels, spec.seed, repeats, groups)
    grid, cells = variants.coarse_map(inputs)

    comparison = compare(problem, compared, rounds, each=each, progress=progress)
    once = make_rounds(spatial.labels, spec.seed, 1, groups)
    jobs: dict[str, dict[str, Callable[[], Any]]] = {
        "forest": {
            "selection": partial(_selection, problem),
            "explanation": partial(_explanation, problem, rounds["random", 1]),
        },
        "left_out": {name: partial(_scores, it, problem, once) for name, it in omitted.items()},
        "substrates": {
            name: partial(_substrate_scores, it, inputs.mapped_points, spec.folds)
            for name, it in variants.substrate_problems(inputs, problem).items()
        },
        "maps": _map_jobs(replace(problem, grower=library_trees), cells, omitted, comparison),
    }
    found = _run_groups(jobs, each, progress)

    held_out = comparison.predictions.xs(("random", 1), axis=1, level=["scheme", "repeat"])
    errors = held_out[list(compared)].rsub(inputs.values, axis=0)
    whole = pooled_scores(problem.ratios, comparison.predictions["forest"][list(once)])
    names = class_names(problem, inputs.stack)
    return ModelStudy(
        inputs,
        problem,
        spatial,
        comparison,
        selection=found["forest"]["selection"],
        importance=found["forest"]["explanation"][0],
        partial_dependence=found["forest"]["explanation"][1],
        left_out=_table("left_out", {"(nothing)": whole, **found["left_out"]}),
        substrates=_table(
            "substrate", {"(all)": {"sites": len(sites), **whole}, **found["substrates"]}
        ),
        classes=by_class(problem, held_out["forest"].to_numpy(), names),
        moran=correlogram(sites, sites[[inputs.quantity.name]].join(errors)),
        residuals=sites[["lon", "lat", inputs.quantity.name]].join(errors),
        grid=grid,
        maps={name: _on_grid(grid, cells.index, it) for name, it in found["maps"].items()},
    )


def _check(inputs: Inputs, repeats: int) -> None:
    if not 1 <= repeats <= MOST_REPEATS:
        raise IsoscapeError(f"repeats must be 1 to {MOST_REPEATS}, not {repeats}.")
    if not variants.FEWEST_SITES <= len(inputs.sites) <= MOST_STUDY_SITES:
        raise IsoscapeError(
            f"The study takes {variants.FEWEST_SITES} to {MOST_STUDY_SITES:,} sites, and the "
            "recipe has "
            f"{len(inputs.sites):,}; change its region or its samples."
        )
    check_sites(inputs.sites, inputs.quantity, inputs.covariates, inputs.mapped_points)


def _chosen(known: Mapping[str, Method], names: Sequence[str] | None) -> dict[str, Method]:
    """The forest comes first, asked for or not: the rest of the study is about it."""
    wanted = ["forest", *(known if names is None else (it.strip().lower() for it in names))]
    for name in wanted:
        if name not in known:
            raise IsoscapeError(f"There is no method {name!r}; choose from {', '.join(known)}.")
        if name in _LIBRARIES and not find_spec(_LIBRARIES[name]):
            raise IsoscapeError(
                f"The method {name} needs {_LIBRARIES[name]}; in isoscape's clone, run "
                f"pip install '.[evaluate]', or name other methods with {option('methods')}."
            )
    return {name: known[name] for name in wanted}


def _run_groups(
    jobs: Mapping[str, Mapping[str, Callable[[], Any]]], each: Map, progress: Progress
) -> dict[str, dict[str, Any]]:
    flat = [job for group in jobs.values() for job in group.values()]
    results = iter(each(call, flat, "Selecting and diagnosing", progress))
    return {kind: {name: next(results) for name in group} for kind, group in jobs.items()}


def _selection(problem: SiteTable) -> pd.DataFrame:
    chosen = select(problem.table, problem.ratios, problem.categorical, problem.settings.seed)
    twins = correlated(problem.table, problem.categorical)
    table = chosen.ranking.reindex([*chosen.ranking.index, *twins])
    for step in ("threshold", "interpretation", "prediction"):
        table[step] = table.index.isin(getattr(chosen, step))
    table["correlated_with"] = [twins.get(name, "") for name in table.index]
    return table.reset_index(names="covariate")


def _explanation(problem: SiteTable, folds: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
    forest = problem.forest()
    importance = permutation_importance(problem, folds).to_frame("permutation")
    importance = importance.assign(impurity=forest.importance).reset_index(names="covariate")
    return (
        importance.sort_values("permutation", ascending=False, ignore_index=True),
        partial_dependence(forest, problem.table, problem.quantity.name, problem.settings.seed),
    )


def _scores(method: Method, problem: SiteTable, rounds: Rounds) -> dict[str, float]:
    predictions = {key: cross_predict(method, problem, folds) for key, folds in rounds.items()}
    return pooled_scores(problem.ratios, pd.DataFrame(predictions))


def _in_region(inputs: Inputs) -> Inputs:
    """Without the part of a background that a build does not test on."""
    sites, cell_km = inputs.sites, inputs.stack.grid.cell_km
    groups = site_groups(sites, sites[list(inputs.covariates)], cell_km)
    check_groups(groups)
    origins = Origins.of(sites, inputs.mapped_points, None, sites.get("background"), cell_km)
    return replace(inputs, sites=sites[region_of(origins, groups)[0]].reset_index(drop=True))


def _substrate_scores(
    problem: SiteTable, mapped_points: pd.DataFrame, folds: str
) -> dict[str, Any]:
    seed, groups = problem.settings.seed, problem.groups
    spatial = grouped_spatial_folds(problem.sites, groups, mapped_points, folds, seed)
    rounds = make_rounds(spatial.labels, seed, 1, groups)
    importance = pd.Series(problem.forest().importance, problem.covariates)
    return {
        "sites": len(problem.sites),
        **_scores(METHODS["forest"], problem, rounds),
        "leading_covariates": ", ".join(importance.nlargest(3).index),
    }


def _map_jobs(
    problem: SiteTable, cells: pd.DataFrame, omitted: Mapping[str, Method], comparison: Comparison
) -> dict[str, Callable[[], Any]]:
    methods: dict[str, tuple[Method, dict[str, Any]]] = {"forest": (METHODS["forest"], {})}
    if settings := comparison.settings.get("ordinary_kriging"):
        methods["kriging"] = METHODS["ordinary_kriging"], settings
    methods |= {f"without_{name}": (method, {}) for name, method in omitted.items()}
    return {name: partial(it.predict, problem, cells, **how) for name, (it, how) in methods.items()}


def _table(key: str, rows: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame({key: name, **row} for name, row in rows.items())


def _on_grid(grid: Grid, flat: pd.Index, values: np.ndarray) -> np.ndarray:
    plane = np.full(grid.shape, np.nan, np.float32)
    plane.flat[flat] = values
    return plane
