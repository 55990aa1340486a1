"""Does the default find a source that dominates? Score it on mixtures of samples it never saw.

Each split holds out a third of every source, and makes 36 mixtures: of the fitted means, of the
held-out third's mean (a composite) and of single held-out samples, with even and with lopsided
shares. The tracers are 4 to 6 or 8 to 14 at random, from all or from those that differ between
sources; or those that the default selection keeps for one kind of mixture.

The constants were chosen on other splits of Hayama and Barues. Raigani and Blackwater
had no part in that; they are published as summaries, so their samples are simulated.

    python -m benchmarks.unmix.dominance [--splits 30] [--parts random,new,selected,differing]
    python -m benchmarks.unmix.dominance --table MY_CATCHMENT.csv
"""

import argparse

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from benchmarks.unmix.default import DATA
from isoscape import IsoscapeError, unmix
from isoscape.unmix.inference.sampler_input import standardise
from isoscape.unmix.inference.samplers.default import CompositeSampler
from isoscape.unmix.inference.unsampled import with_unsampled
from isoscape.unmix.selection.default import choose_tracers, misfits_of_usable
from isoscape.unmix.sensitivity.scores import crps

DEFAULT = unmix.PRESETS["default"]
MODELS = {
    "plain": DEFAULT.with_options(
        concentration=1, mixed_samples=1, optimism=0, redundancy=0, robust=False
    ),
    "simpler": DEFAULT.with_options(
        concentration=0.5, mixed_samples=100, optimism=0.5, redundancy=0, robust=False
    ),
    "default": DEFAULT,
}
KINDS = np.repeat(["means", "composites", "singles"], 12)


def simulated_from(name):
    """Lognormal samples with a summary's means, SDs and counts, and three common factors."""
    data, rng = unmix.read_fingerprints(DATA / name), np.random.default_rng(0)
    data = data.with_tracers(x for x in data.tracers if (data.sds[x] > 0).all())
    loadings = rng.standard_normal((3, len(data.tracers)))
    loadings *= np.sqrt(0.6) / np.linalg.norm(loadings, axis=0)
    groups = {}
    for source, count in data.counts.items():
        own = np.sqrt(0.4) * rng.standard_normal((count, len(data.tracers)))
        scores = rng.standard_normal((count, 3)) @ loadings + own
        sds = np.sqrt(np.log1p((data.sds.loc[source] / data.means.loc[source]) ** 2)).to_numpy()
        values = data.means.loc[source].to_numpy() * np.exp(sds * scores - sds**2 / 2)
        groups[source] = pd.DataFrame(values, columns=data.tracers)
    return unmix.Fingerprints.from_samples(pd.concat(groups), data.targets)


def split(data, rng):
    """Give data whose targets are the mixtures, and their true shares."""
    held = data.samples.groupby(level="source").sample(frac=1 / 3, random_state=rng)
    fitted, ones = data.samples.drop(held.index), np.ones(len(data.sources))
    shares = np.vstack([rng.dirichlet(alpha * ones, 6) for alpha in (1, 0.3) * 3])
    means, composites = (x.groupby(level="source").mean().to_numpy() for x in (fitted, held))
    singles = np.array([rng.choice(held.loc[source].to_numpy(), 12) for source in data.sources])
    mixed = [shares[:12] @ means, shares[12:24] @ composites]
    mixed.append(np.einsum("ik,kij->ij", shares[24:], singles))
    targets = pd.DataFrame(np.vstack(mixed), columns=data.tracers).rename(index=str)
    return unmix.Fingerprints.from_samples(fitted, targets), shares


def short_chains(data, model, rng, correction=None):
    """Give (draw, target, source) shares. Their noise averages out over the mixtures."""
    sampler = CompositeSampler(standardise(data, model, None, correction), 2, rng)
    sampler.warm_up(1)
    return np.concatenate(sampler.draw(300, 2), axis=-1).transpose(2, 0, 1)


def as_fit_does(data, misfits, rng, correction=None):
    """Give the sampled sources' shares, with the default's allowance for what does not fit."""
    draws = short_chains(misfits.discount(data), DEFAULT, rng, correction)
    labels = {"chain": [0], "draw": range(len(draws)), "sample": data.targets.index}
    shares = xr.DataArray(draws[None], labels | {"source": data.sources})
    ones = pd.DataFrame(1.0, data.targets.index, data.sources)
    posterior = unmix.Posterior(DEFAULT, shares, ones, ones, 0, 0, data.targets.index.to_series())
    return with_unsampled(posterior, misfits).pooled()[..., : len(data.sources)]


def predict(data, truth, kinds, rng, whole=None):
    # The splits do not depend on how many random numbers the samplers take.
    (own,) = rng.spawn(1)
    for name, model in MODELS.items():
        if model is DEFAULT:
            draws = as_fit_does(data, misfits_of_usable(whole or data), own)
        else:
            draws = short_chains(data, model, own)
        lower, median, upper = np.quantile(draws, [0.025, 0.5, 0.975], axis=0)
        columns = {"true": truth, "error": median - truth, "crps": crps(draws, truth)}
        columns |= {"covered": (lower <= truth) & (truth <= upper), "width": upper - lower}
        rows = pd.DataFrame({key: values.ravel() for key, values in columns.items()})
        yield rows.assign(model=name, kind=kinds.repeat(truth.shape[1]))


def with_random_tracers(data, splits, rng):
    for number in range(2 * splits):
        count = min(rng.integers(*((4, 7), (8, 15))[number % 2]), len(data.tracers))
        chosen = data.with_tracers(rng.choice(data.tracers, count, replace=False))
        yield from predict(*split(chosen, rng), KINDS, rng)


def with_tracers_that_differ(data, splits, rng):
    groups = [group for _, group in data.samples.groupby(level="source")]
    differing = data.with_tracers(data.samples.columns[stats.kruskal(*groups).pvalue < 0.05])
    return with_random_tracers(differing, splits, rng)


def with_selected_tracers(data, splits, rng):
    for number in range(splits):
        mixed, truth = split(data, rng)
        own = KINDS[12 * (number % 3)] == KINDS
        mixed = mixed.with_targets(mixed.targets[own])
        try:
            chosen = mixed.with_tracers(choose_tracers(mixed, misfits_of_usable(mixed)).tracers)
        except IsoscapeError as error:
            print(f"No selection for split {number}: {error}")
            continue
        yield from predict(chosen, truth[own], KINDS[own], rng, mixed)


def score(rows):
    large, by_kind = rows[rows["true"] > 0.7], rows.groupby("kind", sort=False)["crps"].mean()
    scores = {"RMSE": np.sqrt((rows["error"] ** 2).mean()), "CRPS": rows["crps"].mean(), **by_kind}
    scores |= {"covered": rows["covered"].mean(), "width": rows["width"].mean()}
    scores["held-out covered"] = rows.loc[rows["kind"] != "means", "covered"].mean()
    scores |= {">70% bias": large["error"].mean(), ">70% covered": large["covered"].mean()}
    scores["error of means"] = rows.loc[rows["kind"] == "means", "error"].abs().mean()
    return 100 * pd.Series(scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--splits", type=int, default=30)
    parser.add_argument("--parts", default="random,new,selected,differing")
    parser.add_argument("--table", help="Score this catchment's source samples instead.")
    parser.add_argument("--seed", type=int, default=16)
    options = parser.parse_args()
    used = [unmix.read_fingerprints(DATA / name) for name in ("hayama.csv", "Barues_3S.csv")]
    new = [simulated_from(name) for name in ("Raigani.csv", "blackwater_table2.csv")]
    fewer = options.splits // 2
    parts = [
        ("random", "Hayama and Barues", used, with_random_tracers, options.splits),
        ("new", "Raigani and Blackwater (simulated)", new, with_random_tracers, fewer // 2),
        ("selected", "Hayama and Barues", used, with_selected_tracers, options.splits),
        ("selected", "Raigani and Blackwater (simulated)", new, with_selected_tracers, fewer),
        ("differing", "Hayama and Barues", used, with_tracers_that_differ, options.splits),
    ]
    if options.table:
        own = [unmix.read_fingerprints(options.table)]
        trials = {"random": with_random_tracers, "selected": with_selected_tracers}
        parts = [(part, own[0].name, own, trial, options.splits) for part, trial in trials.items()]
    for seed, (part, title, catchments, trial, splits) in enumerate(parts):
        if part in options.parts.split(","):
            rng = np.random.default_rng([options.seed, seed])
            rows = pd.concat(x for data in catchments for x in trial(data, splits, rng))
            table = rows.groupby("model", sort=False).apply(score).round(1)
            print(f"\n{title}, {trial.__name__.replace('_', ' ')}\n{table.to_string()}", flush=True)


if __name__ == "__main__":
    main()
