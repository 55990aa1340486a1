"""Simulated samples with the means and SDs of Table 2 of Cooper et al. (2014)."""

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from isoscape import unmix

GROUPS = {
    "Top soils": "Topsoil",
    "Road verges": "Verge",
    "Channel banks": "Subsurface",
    "Field drains": "Subsurface",
    "SPM": "Target",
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
    return data.with_targets(mixed).changed(notes=(as_text(shares, data.sources),))


def as_text(shares, sources):
    medians = pd.Series(np.median(shares.reshape(-1, 3), axis=0), sources)
    return " / ".join(f"{100 * medians[name]:.0f}" for name in ("Topsoil", "Verge", "Subsurface"))
