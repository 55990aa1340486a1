"""Does `unmix compare` prefer the true model?

Each simulated catchment has sixteen targets, whose log shares scatter by 0.2. Either the season
moves the shares from 50/30/20% to 25/55/20%, or the discharge moves them as far, or nothing does.
Three fits are ranked: without effects, by season, and along the discharge.

    python -m benchmarks.unmix.compare [--catchments 20] [--model default] [--seed 0]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy.special import softmax

from isoscape import unmix
from tests.unmix.surveys import survey

TARGETS = 16
EFFECTS = {"none": {}, "season": {"by": "Season"}, "discharge": {"covariate": "Q"}}
ENDS = np.log([[0.5, 0.3, 0.2], [0.25, 0.55, 0.2]])


def simulate(truth, rng):
    wet, discharge = np.arange(TARGETS) % 2, rng.permutation(np.linspace(0, 1, TARGETS))
    along = {"none": 0 * wet, "season": wet, "discharge": discharge}[truth][:, None]
    logs = (1 - along) * ENDS[0] + along * ENDS[1] + rng.normal(0, 0.2, (TARGETS, 3))
    return survey(softmax(logs, axis=1), rng, Season=np.array(["dry", "wet"])[wet], Q=discharge)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--catchments", type=int, default=20)
    parser.add_argument("--model", default="default")
    parser.add_argument("--seed", type=int, default=0, help="That of the first catchment.")
    options, rows = parser.parse_args(), []
    warnings.simplefilter("ignore")
    asked = {"model": options.model, "sampling": unmix.Sampling(draws=500, ess=100)}
    for seed in range(options.seed, options.seed + options.catchments):
        for number, truth in enumerate(EFFECTS):
            table = simulate(truth, np.random.default_rng([3, number, seed]))
            fits = {name: unmix.fit(table, **asked, **effect) for name, effect in EFFECTS.items()}
            ranking = unmix.compare(fits)
            first, clear = ranking.table["fit"][0], truth not in ranking.close()
            scores = {"true first": first == truth, "false and clear": first != truth and clear}
            rows.append({"truth": truth, **scores, "warned": ranking.table["warning"].any()})
    print((100 * pd.DataFrame(rows).groupby("truth").mean()).round().to_string())


if __name__ == "__main__":
    main()
