"""The folds' compiled forests beside scikit-learn's, and how a fit's time grows with the sites.

    python -m benchmarks.stand_ins [scores] [sites]

`scores` fits Western Europe's model with four seeds each way, on the same folds. `sites` fits
simulated tables of 1,500 and 15,000 sites.
"""

import sys
import time
from unittest.mock import patch

import numpy as np
import pandas as pd

import isoscape
from benchmarks.forest import RECIPE
from isoscape.forest.calibration import KNOTS, MEDIAN
from isoscape.forest.fitting import library_trees, stand_in_trees

SEEDS = range(4)


def fit(sites: pd.DataFrame, covariates, trees: int = 500, **more) -> tuple[isoscape.Model, float]:
    model = isoscape.Model(trees, categorical=more.pop("classes", ()), seed=more.pop("seed", 0))
    start, places = time.process_time(), {"lon": sites["lon"], "lat": sites["lat"]}
    model.fit(sites[list(covariates)], sites["sr87_sr86"], **places, **more)
    return model, time.process_time() - start


def scores() -> None:
    inputs, rows = isoscape.gather(RECIPE), []
    given = {"classes": inputs.categorical, "mapped_points": inputs.mapped_points}
    fit(inputs.sites, inputs.covariates, 2, **given)
    for grower in (stand_in_trees, library_trees):
        for seed in SEEDS:
            with patch("isoscape.evaluation.learner.stand_in_trees", grower):
                model, seconds = fit(inputs.sites, inputs.covariates, seed=seed, **given)
            factor = model.forest_.calibration.factors[list(KNOTS[MEDIAN + 1 :]).index(0.975)]
            found = {
                f"{kind} {name}": model.metrics_[kind][name]
                for kind in ("random", "spatial")
                for name in ("rmse", "crps", "coverage95", "width95")
            }
            rows.append({"folds": grower.__name__, **found, "factor": factor, "CPU s": seconds})
    table = pd.DataFrame(rows).groupby("folds").agg(["mean", "std"]).stack().T
    print(table.to_string(float_format="{:.6f}".format))


def sites() -> None:
    random = np.random.default_rng(0)
    for count, trees in ((100, 2), (1_500, 500), (15_000, 500)):
        places = (
            random.normal(0, 1, (count, 2)) + random.uniform(0, 30, (30, 2))[np.arange(count) % 30]
        )
        waves = np.sin(places @ random.normal(0, 0.5, (2, 30))) + random.normal(0, 0.2, (count, 30))
        table = pd.DataFrame(waves).add_prefix("layer")
        ratios = 0.707 + 0.003 * np.exp(waves[:, :4].mean(axis=1) + random.normal(0, 0.3, count))
        placed = table.assign(lon=places[:, 0], lat=places[:, 1], sr87_sr86=ratios)
        print(f"{count:,} simulated sites, {trees} trees: {fit(placed, table, trees)[1]:.1f} CPU s")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["scores", "sites"]:
        {"scores": scores, "sites": sites}[name]()
