"""Does the correction remove the bias of sorting, and does it harm where there is none?

The catchments are simulated: tracers follow a power of the grain size, with slopes that differ by
15% between sources, and the targets have half the soils' size. The bias is the mean error of each
source's median over all catchments. Tracers are selected as by default; or they are Al and Ca
alone, in which fine grains pass for cropland.

In the second part the sources also differ tenfold in organic matter, which the tracers follow or do
not, and sorted targets are 35% richer in it than their size explains. Both are corrected for. The
lean is the largest mean error of any source's mean share.

    python -m benchmarks.unmix.sorting [--catchments 12] [--parts size,joint] [--seed 0]
"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.unmix.dominance import DEFAULT, as_fit_does
from isoscape import unmix
from isoscape.runtime.progress import silent
from isoscape.unmix.inference.posterior import QUANTILES
from isoscape.unmix.preparation import prepare
from tests.unmix.surveys import SOURCES, organic_survey, sorted_survey


def fit(data, truth, tracers=None, correct=None):
    """As `unmix.fit`, with short chains. Their noise averages out over the catchments."""
    ready = prepare(data, DEFAULT, tracers, (), correct, (), True, silent)
    draws = as_fit_does(ready.data, ready.misfits, np.random.default_rng(0), ready.correction)
    columns = {f"q{level:g}": np.percentile(draws, level, axis=0) for level in QUANTILES}
    columns |= {"mean": draws.mean(axis=0), "true": truth, "source": np.tile(SOURCES, len(truth))}
    return pd.DataFrame({name: own.ravel() for name, own in columns.items()}).assign(crps=np.nan)


def size_alone(seed):
    for sorting in (True, False):
        rng = np.random.default_rng([1, seed])
        truth = rng.dirichlet(np.ones(3), 6)
        data = unmix.read_fingerprints(sorted_survey(truth, rng, strength=float(sorting)))
        for tracers, correct in product((None, "Al,Ca"), ("none", None)):
            labels = {
                "tracers": tracers or "selected",
                "sorting": sorting,
                "corrected": not correct,
            }
            yield labels, fit(data, truth, tracers=tracers, correct=correct)


def joint(seed):
    for sorting, follow in product((False, True), repeat=2):
        rng = np.random.default_rng([2, seed])
        truth = np.vstack([[0.6, 0.2, 0.2]] * 3 + [rng.dirichlet(np.ones(3), 3)])
        changes = {"finer": 0.7 * sorting, "richer": 0.3 * sorting, "strength": float(follow)}
        table = organic_survey(truth, rng, **changes)
        shares = fit(
            unmix.read_fingerprints(table), truth, correct={"size": "D50", "organic": "TOC"}
        )
        yield {"sorting": sorting, "tracers follow organic matter": follow}, shares


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--catchments", type=int, default=12)
    parser.add_argument("--parts", default="size,joint")
    parser.add_argument("--seed", type=int, default=0, help="That of the first catchment.")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in options.parts.split(","):
        trials, times = {"size": (size_alone, 1), "joint": (joint, 5)}[part]
        seeds = range(options.seed, options.seed + times * options.catchments)
        fits = [it for seed in seeds for it in trials(seed)]
        rows, keys = pd.concat(shares.assign(**labels) for labels, shares in fits), [*fits[0][0]]
        scores = unmix.score_shares(rows, keys).set_index(keys)[["RMSE", "W95", "coverage95"]]
        errors = unmix.score_shares(rows, [*keys, "source"]).set_index(keys)["ME"]
        scores["bias"] = errors.abs().groupby(keys).mean()
        of_means = rows.assign(error=rows["mean"] - rows["true"]).groupby([*keys, "source"])[
            "error"
        ]
        scores["lean"] = of_means.mean().abs().groupby(keys).max()
        print((100 * scores).round(1).to_string(), flush=True)


if __name__ == "__main__":
    main()
