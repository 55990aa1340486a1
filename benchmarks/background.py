"""What the world's compilation adds to a survey of 30 clustered sites.

    python -m benchmarks.background [--trees N] [--repeats N]

In each region, the survey is three clusters of ten sites, and the test is the region's other sites.
The background is the rest of the world, and has no site of the region.
"""

import argparse

import numpy as np
import pandas as pd

from benchmarks.compilation import compilation, fit, km_between, scores, show
from isoscape.degrees import in_bounds, points_around

REGIONS = {
    "France": (-5, 42.5, 8, 50),
    "Britain": (-6, 50, 2, 59),
    "Denmark and north Germany": (7, 52, 15, 58),
    "Italy": (8, 36.6, 18.6, 46.5),
    "Iberia": (-10, 36, 3, 42.5),
    "Western USA": (-125, 31, -102, 49),
    "Middle America": (-105, 8, -60, 23),
    "Southern Africa": (15, -35, 35, -20),
}


def clustered(sites: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    chosen = sites[:0]
    for _ in range(3):
        rest = sites.drop(index=chosen.index)
        km = km_between(rest, rest.iloc[[random.integers(len(rest))]])
        chosen = pd.concat([chosen, rest.iloc[np.argsort(km)[:10]]])
    return chosen


def trial(bounds: tuple, trees: int, seed: int) -> dict[str, float]:
    inputs = compilation().inputs
    inside = in_bounds(bounds, inputs.sites["lon"], inputs.sites["lat"])
    region = inputs.sites[inside].drop_duplicates(list(inputs.covariates))
    own = clustered(region, np.random.default_rng(seed))
    test, mapped = region.drop(index=own.index), pd.DataFrame(points_around(region))
    both = pd.concat([own, inputs.sites[~inside]])
    background = np.arange(len(both)) >= len(own)
    pooled = fit(inputs, both, trees, mapped_points=mapped, background=background)
    before, after = (
        scores(fit(inputs, own, trees, mapped_points=mapped), test),
        scores(pooled, test),
    )
    return {
        "crps_change": after["crps"] / before["crps"] - 1,
        "own_sites_95": pooled.metrics_["random"]["coverage95"],
        "region_95": after["coverage95"],
        "region_95_alone": before["coverage95"],
        "veiled": after["veiled"],
        "veiled_alone": before["veiled"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    found = {
        name: pd.DataFrame(trial(bounds, options.trees, it) for it in range(options.repeats)).mean()
        for name, bounds in REGIONS.items()
    }
    table = pd.DataFrame(found).T
    summary = {"Mean": table.mean(), "Its standard error": table.sem()}
    show(
        "30 clustered sites, with the background",
        {k: dict(v) for k, v in (found | summary).items()},
    )


if __name__ == "__main__":
    main()
