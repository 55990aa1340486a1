"""Does the default notice a source that nobody sampled, and only then?

Each split holds out a third of every source, and mixes it into eight targets of one kind: of the
held-out samples' mean, of five of them, or of a single one. Then 40% of each target is replaced by
a foreign source, or by one of the real sources, whose samples are withheld; or nothing is replaced.
Or it is replaced by quartz sand, which holds none of any tracer that cannot be negative.
The foreign source is five times as rich as the sources' mean in a quarter of the tracers. In the
others it is like their mean or like one of them, give or take 20%. Last, one tracer is doubled.

The test's constants were chosen on other splits of Hayama and Barues, and on other simulated
catchments. Raigani and Blackwater are published as summaries, so their samples are simulated.

    python -m benchmarks.unmix.missing [--splits 12] [--share 0.4] [--seed 1] [--table MY.csv]
"""

import argparse
import warnings

import numpy as np
import pandas as pd

from benchmarks.unmix.default import DATA
from benchmarks.unmix.dominance import simulated_from
from isoscape import unmix
from isoscape.unmix.inference.misfits import ONE, SEVERAL
from isoscape.unmix.selection.default import misfits_of_usable
from isoscape.unmix.sensitivity.scores import crps

KINDS = {"composite": None, "five": 5, "single": 1}
TARGETS = 8
FITTED = "foreign", "diluted"
SHORT = unmix.Sampling(draws=600, ess=100)


def invented(rng, sources=4, tracers=12, samples=21):
    """Lognormal soils whose sources differ by 30%, and vary by 10 to 30% with one common factor."""
    means, spreads = rng.lognormal(4, 0.3, (sources, tracers)), rng.uniform(0.1, 0.3, tracers)
    loadings = rng.uniform(-0.8, 0.8, tracers)
    common, own = (
        rng.normal(size=(sources, samples, 1)),
        rng.normal(size=(sources, samples, tracers)),
    )
    values = means[:, None] * np.exp(spreads * (loadings * common + np.sqrt(1 - loadings**2) * own))
    soils = pd.concat({f"S{number}": pd.DataFrame(x) for number, x in enumerate(values)})
    soils = soils.rename(columns="t{}".format)
    return unmix.Fingerprints.from_samples(soils, soils[:1].reset_index(drop=True))


def foreign_source(data, rng):
    means, amounts = data.means.to_numpy(), (data.samples >= 0).all().to_numpy()
    like = means.mean(axis=0) if rng.random() < 0.5 else rng.choice(means)
    values = like * np.where(amounts, rng.lognormal(0, 0.2, len(like)), 1)
    rich = rng.choice(np.flatnonzero(amounts), -(-len(like) // 4), replace=False)
    values[rich] = 5 * means.mean(axis=0)[rich]
    return values


def trial(data, scenario, kind, number, share, rng):
    """Give the data to fit, and the true shares with that of the missing source last."""
    held = data.samples.groupby(level="source").sample(frac=1 / 3, random_state=rng)

    def material(source):
        own = held.loc[source].to_numpy()
        if KINDS[kind] is None:
            return np.tile(own.mean(axis=0), (TARGETS, 1))
        return rng.choice(own, (TARGETS, KINDS[kind])).mean(axis=1)

    withheld = data.sources[number % len(data.sources)] if scenario == "withheld" else None
    sources = [source for source in data.sources if source != withheld]
    ones = np.ones(len(sources))
    shares = np.vstack([rng.dirichlet(alpha * ones, TARGETS // 2) for alpha in (1, 0.3)])
    mixed = np.einsum("ik,kij->ij", shares, [material(source) for source in sources])
    share *= scenario in ("withheld", *FITTED)
    added = material(withheld) if withheld else foreign_source(data, rng)
    pure, mixed = mixed, (1 - share) * mixed + share * added * (scenario != "diluted")
    if scenario == "diluted":
        mixed = np.where((data.samples >= 0).all(), mixed, pure)
    if scenario == "doubled":
        mixed[:, rng.choice(np.flatnonzero((data.samples > 0).all()))] *= 2
    targets = pd.DataFrame(mixed, columns=data.tracers).rename(index=str)
    fitted = unmix.Fingerprints.from_samples(data.samples.drop(held.index).loc[sources], targets)
    return fitted, np.column_stack([(1 - share) * shares, np.full(TARGETS, share)])


def score(data, truth, scenario):
    causes = misfits_of_usable(data).table["cause"]
    scores = {"flagged": causes != "", "Unsampled": causes == SEVERAL, "discounted": causes == ONE}
    if scenario in FITTED:
        shares = unmix.fit(data, sampling=SHORT).posterior.shares
        draws = shares.reindex(source=[*data.sources, "Unsampled"], fill_value=0).to_numpy()
        draws = np.concatenate(draws)
        lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
        inside = (lower <= truth) & (truth <= upper)
        scores |= {"covered": inside, "sampled covered": inside[:, :-1], "width": upper - lower}
        scores |= {"CRPS": crps(draws, truth), "mean Unsampled": draws[..., -1]}
    return {name: 100 * np.mean(values) for name, values in scores.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--splits", type=int, default=12)
    parser.add_argument("--share", type=float, default=0.4)
    parser.add_argument("--scenarios", default="none,withheld,foreign,diluted,doubled")
    parser.add_argument("--table", action="append", default=[], help="Score this catchment too.")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = [DATA / "hayama.csv", DATA / "Barues_3S.csv", *options.table]
    catchments = {data.name: data for data in map(unmix.read_fingerprints, tables)}
    for name in ("Raigani.csv", "blackwater_table2.csv"):
        catchments[f"{name} (simulated)"] = simulated_from(name)
    for scenario in options.scenarios.split(","):
        rows, rng = [], np.random.default_rng([27, len(scenario), options.seed])
        for number in range(options.splits // (3 if scenario in FITTED else 1)):
            for name, data in (catchments | {"invented (simulated)": invented(rng)}).items():
                for kind in KINDS:
                    fitted, truth = trial(data, scenario, kind, number, options.share, rng)
                    rows.append({"catchment": name, "kind": kind, **score(fitted, truth, scenario)})
        table = pd.DataFrame(rows).assign(all="all")
        parts = [table.groupby(by).mean(numeric_only=True) for by in ("catchment", "kind", "all")]
        print(f"\n{scenario}: {TARGETS * len(table):,} targets, in per cent")
        print(pd.concat(parts).round(1).to_string(), flush=True)


if __name__ == "__main__":
    main()
