"""Cooper's thirteen models on samples simulated from the paper's Table 2, beside its medians.

The table gives only means and SDs, so the simulated tracers are independent and normal. The 40
targets are either `mixed` from fresh source material, in shares around those that fit the table's
suspended matter best, or drawn as `tabled`, with that matter's own means and SDs. By default
each model gets the kind that it assumes: `tabled` for M9 and M13, whose sources are constant in
time, and `mixed` for the rest.

    python benchmarks/unmix_cooper.py [--targets mixed|tabled] [MODEL ...]
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from isoscape import unmix
from isoscape.unmix.models import COOPER

TABLE = Path(__file__).resolve().parents[2] / "shared/data/sediment/blackwater_table2.csv"
GROUPS = {
    "Top soils": "Topsoil",
    "Road verges": "Verge",
    "Channel banks": "Subsurface",
    "Field drains": "Subsurface",
    "SPM": "Target",
}
# Per cent, worked out from the differences from M1 that Cooper et al. (2014) state.
PAPER = {
    "M1": "8 / 15 / 76",
    "M2": "M1 ± 2.6",
    "M3": "2 / 21 / 76",
    "M4": "15 / 7 / 78",
    "M5": "M1 ± 0.9",
    "M6": "10 / 10 / 79",
    "M7": "M1 ± 2.7",
    "M8": "10 / 10 / 79",
    "M9": "7 / 10 / 83",
    "M10": "M1 ± 1.1",
    "M11": "M1 ± 0.5",
    "M12": "12 / 23 / 65",
    "M13": "3 / 2 / 76 ± 1.3",
}


def simulate(path, seed, targets):
    """Draw source samples with exactly the table's means and SDs, and targets."""
    rng, table = np.random.default_rng(seed), pd.read_csv(path, index_col=["group", "statistic"])
    parts = []
    for group, label in GROUPS.items():
        mean, sd = (table.loc[group, statistic].drop("n") for statistic in ("mean", "sd"))
        scores = rng.standard_normal((int(table.loc[(group, "mean"), "n"]), len(mean)))
        scores = pd.DataFrame(scores, columns=mean.index)
        parts.append(((scores - scores.mean()) / scores.std() * sd + mean).assign(Class=label))
    data = unmix.read_fingerprints(pd.concat(parts, ignore_index=True))
    if targets == "tabled":
        return data
    gaps = (data.means / data.targets.mean() - 1).to_numpy()
    best = nnls(np.vstack([gaps.T, np.ones(3)]), np.append(np.zeros(8), 1))[0]
    shares = rng.dirichlet(50 * best / best.sum() + 1, len(data.targets))
    material = rng.normal(data.means, data.sds, (len(shares), *data.means.shape))
    mixed = pd.DataFrame(np.einsum("ik,ikj->ij", shares, material), columns=data.tracers)
    return replace(data.with_targets(mixed), notes=(as_text(shares, data.sources),))


def as_text(shares, sources):
    medians = pd.Series(np.median(shares.reshape(-1, 3), axis=0), sources)
    return " / ".join(f"{100 * medians[name]:.0f}" for name in ("Topsoil", "Verge", "Subsurface"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=COOPER)
    parser.add_argument("--targets", choices=["mixed", "tabled"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    kinds = {kind: simulate(TABLE, options.seed, kind) for kind in ("mixed", "tabled")}
    print("Medians of all targets' draws, in per cent: topsoil / road verge / subsurface")
    print(f"The mixed targets' true medians are {kinds['mixed'].notes[0]}.")
    print(f"{'model':6}{'targets':8}{'ours':>14}{'paper':>20}{'R-hat':>8}{'ESS':>7}{'CPU s':>7}")
    for name in options.models:
        kind = options.targets or ("tabled" if name in ("M9", "M13") else "mixed")
        data, start = kinds[kind], time.process_time()
        try:
            posterior = unmix.estimate(data, name, seed=options.seed)
        except unmix.NotConvergedError as error:
            print(f"{name:6}{kind:8}{error}", flush=True)
            continue
        print(
            f"{name:6}{kind:8}{as_text(posterior.pooled(), data.sources):>14}{PAPER[name]:>20}"
            f"{posterior.rhat.max(axis=None):8.3f}{posterior.ess.min(axis=None):7.0f}"
            f"{time.process_time() - start:7.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
