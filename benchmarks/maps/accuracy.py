"""The default model beside a plain forest, on the same folds.

    python -m benchmarks.maps.accuracy [--trees N] [--seeds N] [REGION ...]

The plain forest has the recipe's covariates alone, tries a third of them at each split, grows
leaves of one site, and is not calibrated. It is quantile-forest as it comes. Western Europe is its
own recipe; the other regions are cut from the world's, which has other samples.
"""

import argparse

import numpy as np
import pandas as pd
from quantile_forest import RandomForestQuantileRegressor

import isoscape
from benchmarks.processes import SHARED
from isoscape import Model
from isoscape.evaluation.scores import accuracy, interval_scores
from isoscape.forest.calibration import KNOTS
from isoscape.forest.classes import with_class_scores
from isoscape.forest.cross_validation import splits
from isoscape.forest.fitting import standardise
from isoscape.mapping.inputs import Inputs

RECIPES = SHARED / "recipes"
REGIONS = {
    "western-europe": None,
    "north-america": (-170, 7, -50, 72),
    "africa": (-18, -35, 52, 37),
    "world": (-180, -60, 180, 84),
}
SCORES = ["rmse", "r2", "coverage95", "width95", "coverage68", "width68"]


def inputs_of(region: str) -> Inputs:
    if REGIONS[region] is None:
        return isoscape.gather(RECIPES / f"{region}.toml")
    recipe = isoscape.read_recipe(RECIPES / "world.toml")
    cut = recipe.region.model_copy(update={"bounds": REGIONS[region]})
    return isoscape.gather(recipe.model_copy(update={"region": cut}))


def plain_scores(inputs: Inputs, folds: np.ndarray, trees: int, seed: int) -> dict[str, float]:
    table = inputs.sites[[it for it in inputs.covariates if it not in inputs.stack.derived]]
    ratios = inputs.sites["sr87_sr86"].to_numpy()
    mean, quantiles = np.empty(len(ratios)), np.empty((len(KNOTS), len(ratios)))
    for fold in splits(folds):
        known, new = with_class_scores(table[~fold], ratios[~fold], inputs.categorical, table[fold])
        values, centre, scale = standardise(ratios[~fold])
        forest = RandomForestQuantileRegressor(trees, max_features=1 / 3, random_state=seed)
        forest.fit(known, values)
        mean[fold] = centre + scale * forest.predict(new, quantiles="mean")
        quantiles[:, fold] = centre + scale * forest.predict(new, quantiles=list(KNOTS)).T
    return accuracy(ratios, mean) | interval_scores(ratios, quantiles)


def compare(inputs: Inputs, trees: int, seed: int) -> pd.DataFrame:
    spec = inputs.recipe.model.model_copy(update={"trees": trees, "seed": seed})
    known = {name: inputs.sites[name] for name in ("lon", "lat", "survey", "background")}
    model = Model.from_spec(spec, categorical=inputs.categorical)
    model.fit(
        inputs.sites[list(inputs.covariates)],
        inputs.values,
        mapped_points=inputs.mapped_points,
        **known,
    )
    rows = {}
    for scheme in ("random", "spatial"):
        folds = model.held_out_[f"{scheme}_fold"].to_numpy()
        rows[scheme, "plain"] = plain_scores(inputs, folds, trees, seed)
        rows[scheme, "isoscape"] = model.metrics_[scheme]
    return pd.DataFrame.from_dict(rows, orient="index")[SCORES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("regions", nargs="*", help=", ".join(REGIONS))
    parser.add_argument("--trees", type=int, default=500)
    parser.add_argument("--seeds", type=int, default=1, help="average over seeds from 0")
    options = parser.parse_args()
    for region in options.regions or REGIONS:
        inputs = inputs_of(region)
        tables = [compare(inputs, options.trees, seed) for seed in range(options.seeds)]
        print(f"\n{region}: {len(inputs.sites):,} sites, {options.trees} trees")
        print((sum(tables) / len(tables)).to_string(float_format="{:.4g}".format), flush=True)


if __name__ == "__main__":
    main()
