"""Which model should be the default? Score all of them on mixtures of samples they never saw.

Each split holds out a third of every source and mixes it into 30 targets. The splits take turns
between single samples and means of five, and between shares spread evenly and shares that are
alike, as in a core. Chains are short, since their noise averages out over the mixtures. The
default's constants were chosen on other splits of both catchments.

    python -m benchmarks.unmix.default [--splits 12] [--models default,M1]
"""

import argparse

import numpy as np
import pandas as pd

from benchmarks.processes import SHARED
from isoscape import IsoscapeError, unmix
from isoscape.unmix.inference.checks import check
from isoscape.unmix.inference.sampler_input import standardise
from isoscape.unmix.inference.samplers.least_squares import solutions
from isoscape.unmix.inference.sampling import samplers
from isoscape.unmix.selection.default import default_tracers

DATA = SHARED / "data/sediment"
MIXTURES, DRAWS = 30, 200


def cases():
    hayama, barues = (unmix.read_fingerprints(DATA / x) for x in ("hayama.csv", "Barues_3S.csv"))
    separation = barues.means.var() / (barues.sds**2).mean()
    return {
        "Hayama, few": hayama.with_tracers(["TOC_PrC", "TN_PrC", "Q7.4", "Goethite_525nm_FstD"]),
        "Barues, few": barues.with_tracers(separation.nlargest(6).index),
        "Hayama, many": hayama.with_tracers(default_tracers(hayama).tracers),
        "Barues, many": barues.with_tracers(default_tracers(barues).tracers),
    }


def split(data, number, rng):
    """Give data whose targets are mixtures of the samples left out, and their true shares."""
    held = data.samples.groupby(level="source").sample(frac=1 / 3, random_state=rng)
    alpha = 20 * rng.dirichlet(np.full(3, 2.0)) if number // 2 % 2 else np.ones(3)
    shares, blend = rng.dirichlet(alpha, MIXTURES), 5 if number % 2 else 1
    material = [
        rng.choice(held.loc[source].to_numpy(), (MIXTURES, blend)).mean(axis=1)
        for source in data.sources
    ]
    mixtures = pd.DataFrame(np.einsum("ik,kij->ij", shares, material), columns=data.tracers)
    return data.with_samples(data.samples.drop(held.index)).with_targets(mixtures), shares


def quick_draws(data, model, rng):
    """Give (target, source, draw) shares."""
    check(data, model)
    if model.method == "least-squares":
        # The filter leaves some mixtures without any solution, so it is off here.
        problem = standardise(data, model.with_options(goodness=-1e9))
        return np.array([solutions(problem, x, DRAWS, 10**6, rng)[0] for x in range(MIXTURES)])
    draws = np.empty((MIXTURES, 3, DRAWS))
    for targets, sampler in samplers(standardise(data, model), 2, rng):
        sampler.warm_up(1)
        draws[targets] = np.concatenate(sampler.draw(DRAWS // 2, sampler.thin(1000)), axis=-1)
    return draws


def score(draws, truth):
    lower, median, upper = np.quantile(draws, [0.025, 0.5, 0.975], axis=-1)
    spread = np.sort(draws) @ (2 * np.arange(DRAWS) - DRAWS + 1) / DRAWS**2
    return {
        "RMSE": ((median - truth) ** 2).mean(),
        "CRPS": (np.abs(draws - truth[..., None]).mean(axis=-1) - spread).mean(),
        "cover95": ((lower <= truth) & (truth <= upper)).mean(),
        "width95": (upper - lower).mean(),
    }


def show(title, scores, columns=()):
    table = scores.groupby(["model", *columns], sort=False)[["RMSE", "CRPS", "cover95", "width95"]]
    table = 100 * table.mean().assign(RMSE=lambda means: np.sqrt(means["RMSE"]))
    table = table.drop(columns="width95").unstack() if columns else table.sort_values("CRPS")
    print(f"\n{title}\n{table.round(1).to_string()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--splits", type=int, default=12)
    parser.add_argument("--models", default=",".join(unmix.PRESETS))
    rows, splits = [], parser.parse_args().splits
    models = {name: unmix.PRESETS[name] for name in parser.parse_args().models.split(",")}
    for seed, (case, data) in enumerate(cases().items()):
        print(f"{case}: {', '.join(data.tracers)}", flush=True)
        rng, size = np.random.default_rng([2014, seed]), case.split()[1]
        for number in range(splits):
            fitted, truth = split(data, number, rng)
            labels = {"case": case, "size": size, "shares": ("even", "alike")[number // 2 % 2]}
            for name, model in models.items():
                try:
                    draws = quick_draws(fitted, model, np.random.default_rng(number))
                except IsoscapeError:  # more tracers than a source has samples
                    continue
                rows.append({"model": name, **labels, **score(draws, truth)})
    scores = pd.DataFrame(rows)
    for size, part in scores.groupby("size"):
        part = part.groupby("model").filter(lambda own: len(own) == 2 * splits)
        show(f"With {size} tracers, in percentage points", part)
    show("By catchment", scores, ["case"])
    show("By how the true shares vary, with few tracers", scores.query("size == 'few'"), ["shares"])


if __name__ == "__main__":
    main()
