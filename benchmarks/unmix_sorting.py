"""Does `--correct` remove the bias of sorting, and does it harm where there is none?

The catchments are simulated: tracers follow a power of the grain size, with slopes that differ by
15% between sources, and the targets have half the soils' size. The bias is the mean error of each
source's median over all catchments. Tracers are selected as by default, and named if that fails;
or they are Al and Ca alone, in which fine grains pass for cropland.

    python -m benchmarks.unmix_sorting [--catchments 12]
"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd

from isoscape import IsoscapeError, unmix
from tests.unmix.surveys import TRACERS, sorted_survey


def fit(data, tracers, correct):
    options = {"correct": correct, "sampling": unmix.Sampling(draws=500, ess=200)}
    try:
        return unmix.fit(data, tracers=tracers, **options).shares
    except IsoscapeError:
        return unmix.fit(data, tracers=TRACERS, **options).shares


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--catchments", type=int, default=12)
    warnings.simplefilter("ignore")
    tables = []
    for seed in range(parser.parse_args().catchments):
        for sorting in (True, False):
            rng = np.random.default_rng([1, seed])
            truth = rng.dirichlet(np.ones(3), 6)
            data = unmix.read_fingerprints(sorted_survey(truth, rng, strength=float(sorting)))
            for tracers, correct in product((None, "Al,Ca"), (None, {"size": "D50"})):
                labels = {"sorting": sorting, "corrected": bool(correct), "true": truth.ravel()}
                labels["tracers"] = tracers or "selected"
                tables.append(fit(data, tracers, correct).assign(**labels))
    rows, keys = pd.concat(tables).assign(crps=np.nan), ["tracers", "sorting", "corrected"]
    scores = unmix.score_shares(rows, keys).set_index(keys)[["RMSE", "W95", "coverage95"]]
    errors = unmix.score_shares(rows, [*keys, "source"]).set_index(keys)["ME"]
    scores["bias"] = errors.abs().groupby(keys).mean()
    print((100 * scores).round(1).to_string())


if __name__ == "__main__":
    main()
