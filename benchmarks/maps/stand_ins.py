"""The folds' compiled forests beside scikit-learn's.

    python -m benchmarks.maps.stand_ins

It fits Western Europe's model with four seeds each way, on the same folds.
"""

import time
from unittest.mock import patch

import pandas as pd

import isoscape
from benchmarks.speed.forest import RECIPE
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


if __name__ == "__main__":
    scores()
