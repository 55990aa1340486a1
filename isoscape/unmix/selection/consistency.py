"""FingerPro's consistent tracer selection (Latorre et al. 2021), for any number of sources.

K - 1 tracers fix the shares of K sources exactly. Of all such seeds, the one whose shares move
least with the error of the source means is chosen, and each tracer that agrees with them joins it.
"""

import math
from itertools import combinations

import numpy as np
import pandas as pd

from isoscape.unmix.data.fingerprints import Fingerprints

_DRAWS = 1000
_MOST_SEEDS = 20_000
_SHORTLIST = 30


def consistent_tracers(
    data: Fingerprints, limit: float, *, seed: int = 0
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Give a row per target and tracer, and the tracers that are consistent in the mean target.

    Each target may have a seed of its own, and their lists would have little in common.
    """
    rng = np.random.default_rng(seed)
    seeds = _seeds(len(data.tracers), len(data.sources) - 1, rng)
    means, sds, counts = (x.to_numpy(float) for x in (data.means, data.sds, data.counts))
    span = (means + sds).max(axis=0) - (means - sds).min(axis=0)
    span, weights = np.where(span > 0, span, np.nan), data.weights()
    errors = sds / np.sqrt(counts)[:, None] / span
    noise = errors * rng.standard_t(counts[:, None], (_DRAWS, *means.shape))

    def judge(target: np.ndarray) -> pd.DataFrame:
        chosen, shares = _best_seed(seeds, (means - target) / span, errors, noise, weights)
        table = pd.DataFrame({"tracer": data.tracers, "error": np.abs(data.mix(shares) - target)})
        table["error"] /= span
        table.insert(1, "seed", table.index.isin(chosen))
        return table.assign(kept=table["error"] <= limit + 1e-9)

    tables = {
        name: judge(row) for name, row in zip(data.targets.index, data.targets.values, strict=True)
    }
    whole, rows = judge(data.targets.mean().to_numpy()), pd.concat(tables, names=["sample"])
    return rows.reset_index("sample").reset_index(drop=True), tuple(whole["tracer"][whole["kept"]])


def _seeds(tracers: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """Give every (seed, member) set of tracers, or a sample of them if they are too many."""
    if math.comb(tracers, size) <= _MOST_SEEDS:
        return np.array([*combinations(range(tracers), size)], dtype=int).reshape(-1, size)
    return np.sort(rng.random((_MOST_SEEDS, tracers)).argsort(axis=1)[:, :size])


def _best_seed(
    seeds: np.ndarray, gaps: np.ndarray, errors: np.ndarray, noise: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give the steadiest seed whose shares are possible, and those shares; or none, and NaN.

    `gaps` are the (source, tracer) means less the target. Only the seeds that are steadiest to
    first order are tried on the draws of `noise`.
    """
    seeds = seeds[np.isfinite(gaps).all(axis=0)[seeds].all(axis=1)]
    equations = _equations(gaps * weights, seeds)
    solvable = np.abs(np.linalg.det(equations)) > 1e-12 * weights.max(axis=0)[seeds].prod(axis=1)
    seeds, inverses = seeds[solvable], np.linalg.inv(equations[solvable])
    possible = (inverses[..., -1] >= 0).all(axis=1)
    if not possible.any():
        return np.empty(0, dtype=int), np.full(len(gaps), np.nan)
    seeds, inverses = seeds[possible], inverses[possible]
    shares = inverses[..., -1]
    variances = np.einsum("sk,ksj->sj", shares**2, ((errors * weights) ** 2)[:, seeds])
    rough = np.einsum("skj,sj->sk", inverses[..., :-1] ** 2, variances).max(axis=1)
    short = np.argsort(rough, kind="stable")[:_SHORTLIST]
    drawn = np.linalg.solve(
        _equations((gaps + noise) * weights, seeds[short]), np.eye(len(gaps))[-1]
    )
    best = short[np.ptp(np.quantile(drawn, [0.16, 0.84], axis=0), axis=0).max(axis=1).argmin()]
    return seeds[best], shares[best]


def _equations(balances: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Give (..., seed, equation, source) matrices, whose last row sums the shares."""
    rows = np.moveaxis(balances[..., seeds], -3, -1)
    return np.concatenate([rows, np.ones((*rows.shape[:-2], 1, rows.shape[-1]))], axis=-2)
