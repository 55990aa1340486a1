"""The mixing space: which targets no mixture of the sources could be, and how to draw it."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from scipy.stats import chi2

from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.inference.posterior import SharePosterior
from isoscape.unmix.inference.sampler_input import pooled_moments, stated_errors

LEVEL = 0.99
REACH = 3.0  # SDs beyond the mean of every source


def locate_targets(data: Fingerprints) -> pd.DataFrame:
    """Give a row per target that says whether it lies outside the sources' mixing space.

    `distance` is that to the nearest mixture of the source means, in SDs of those sources. A target
    is `outside` if chi-square finds that too far, or if one of its tracers lies beyond every
    source. `tracer` is the one that fits worst, and `misfit` says by how many SDs.

    Parameters
    ----------
    data
        The sources and targets, as `read_fingerprints` gives them.

    Returns
    -------
    pandas.DataFrame
        A row per target.

    Examples
    --------
    >>> data = unmix.read_fingerprints("core/simulated_core.csv")
    >>> int(unmix.locate_targets(data)["outside"].sum())
    0
    """
    if data.sources_by is not None:
        sites = [locate_targets(replace(own, sources_by=None)) for own in data.by_site().values()]
        return pd.concat(sites).loc[data.targets.index]
    means, variances = source_moments(data)
    floor = (1e-6 * pooled_moments(data)[1]) ** 2
    targets, noise = data.targets.to_numpy(), stated_errors(data) ** 2 + floor
    weights, gaps = data.weights(), np.isnan(targets)
    targets, noise = np.where(gaps, means.mean(axis=0), targets), np.where(gaps, np.inf, noise)
    misfits = np.array(
        [
            _nearest(target, means, variances, weights, error)
            for target, error in zip(targets, noise, strict=True)
        ]
    )
    scores = (targets[:, None] - means) / np.sqrt(variances + noise[:, None])
    beyond = ((scores > REACH).all(axis=1) | (scores < -REACH).all(axis=1)).any(axis=1)
    squares, worst = (misfits**2).sum(axis=1), np.abs(misfits).argmax(axis=1)
    columns = {
        "outside": beyond | (squares > chi2.ppf(LEVEL, (~gaps).sum(axis=1))),
        "distance": np.sqrt(squares),
        "tracer": np.array(data.tracers)[worst],
        "misfit": misfits[np.arange(len(targets)), worst],
    }
    return pd.DataFrame(columns, data.targets.index)


def source_moments(data: Fingerprints) -> tuple[np.ndarray, np.ndarray]:
    """Give the (source, tracer) means and variances as they reach a target."""
    means, variances = data.means.to_numpy(), data.sds.to_numpy() ** 2
    if data.offsets is None or data.offset_sds is None:
        return means, variances
    return means + data.offsets.to_numpy(), variances + data.offset_sds.to_numpy() ** 2


def _nearest(
    target: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    contents: np.ndarray,
    noise: np.ndarray,
) -> np.ndarray:
    """Give the standardised misfits of the nearest mixture, by reweighted least squares."""
    shares = np.full(len(means), 1 / len(means))
    wanted = np.append(np.zeros(len(target)), 1.0)
    found = []
    for _ in range(6):
        weights = shares[:, None] * contents / (shares @ contents)
        sds = np.sqrt((weights * variances).sum(axis=0) + noise)
        found.append((target - (weights * means).sum(axis=0)) / sds)
        gaps = (means - target) * contents / (shares @ contents) / sds
        solution = nnls(np.vstack([gaps.T, np.ones(len(means))]), wanted)[0]
        shares = solution / solution.sum()
    return min(found, key=lambda misfits: misfits @ misfits)


def expected_tracers(
    data: Fingerprints, posterior: SharePosterior
) -> tuple[np.ndarray, np.ndarray]:
    """Give the (target, tracer) mean and SD of the sampled sources, mixed in the fitted shares."""
    draws = posterior.pooled()
    draws = draws[:: len(draws) // 200 + 1, posterior.ess.index.get_indexer(posterior.members)]
    expected = np.empty((2, *data.targets.shape))
    for own in [data] if data.sources_by is None else data.by_site().values():
        here = data.targets.index.get_indexer(own.targets.index)
        expected[:, here] = _expected(own, draws[:, here])
    return expected[0], expected[1]


def _expected(data: Fingerprints, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    contents, variances = data.weights(), source_moments(data)[1]
    mixed = data.mix(draws)
    within = (draws**2 @ (contents**2 * variances)) / (draws @ contents) ** 2
    return mixed.mean(axis=0), np.sqrt(
        mixed.var(axis=0) + within.mean(axis=0) + stated_errors(data) ** 2
    )


def discriminant_axes(data: Fingerprints) -> np.ndarray:
    """Give (tracer, 2) weights of the plane in which the source means lie furthest apart."""
    means, variances = source_moments(data)
    sds = np.sqrt(variances.mean(axis=0)) + 1e-6 * pooled_moments(data)[1]
    axes = np.linalg.svd((means - means.mean(axis=0)) / sds)[2][:2].T
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]]) / sds[:, None]
