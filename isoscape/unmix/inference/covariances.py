"""The covariance of each source's tracers: as measured, or as expected of a sample not yet seen."""

import numpy as np
from scipy.linalg import orth
from scipy.special import fdtri

from isoscape.unmix.data.fingerprints import Fingerprints

# How many samples the other sources' evidence, or the assumption of no correlation, is worth.
_POOL_FOR_VARIANCE = 5.0
_POOL_FOR_CORRELATION = 20.0
_INDEPENDENCE_PER_TRACER = 2.0
_LEAST_FREEDOM = 8
# A source lends little to one whose variance is smaller by this factor, and by more than chance.
_UNLIKE, _CHANCE = 30.0, 0.01


def sample_covariances(data: Fingerprints, *, correlated: bool) -> np.ndarray:
    """Give (source, tracer, tracer) covariances. Summaries give diagonal ones."""
    if data.samples is None or not correlated:
        return data.sds.to_numpy()[:, None] ** 2 * np.eye(len(data.tracers))
    covariances = np.array([data.samples.loc[source].cov() for source in data.sources])
    # A gap holds its source's mean, and so adds nothing to the sums of squares.
    gains = np.sqrt((data.counts.to_numpy()[:, None] - 1) / _freedom(data))
    return covariances * gains[:, :, None] * gains[:, None]


def _freedom(data: Fingerprints) -> np.ndarray:
    return np.maximum(data.measured_counts().to_numpy() - 1, 1)


def predictive_sources(
    data: Fingerprints, *, correlated: bool, optimism: float = 0.0, robust: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Give the (source, tracer) means and the covariances that a new sample is expected to have.

    A few dozen samples cannot fix a covariance, so each source borrows from the others, and the
    correlations shrink towards none. No step depends on units or on the order of anything.
    """
    means, counts = _weighted_means(data), data.counts.to_numpy()
    freedom = _freedom(data)
    variances = _borrow_variances(data.sds.to_numpy() ** 2, freedom)
    if robust:
        variances = _borrow_from_tracers(variances, means, freedom.sum(axis=0))
    variances = np.maximum(variances * (1 + 1 / (freedom + 1)), 1e-10 * means.var(axis=0))
    correlations = _correlations(sample_covariances(data, correlated=correlated), counts - 1)
    roots = np.sqrt(variances)[..., None] * np.linalg.cholesky(correlations)
    covariances = roots @ roots.transpose(0, 2, 1)
    if data.samples is not None and correlated:
        # Weights fitted to few samples separate new ones less well than they promise, by about
        # the spare tracers over the degrees of freedom. That error lies between the sources.
        optimism += max(len(data.tracers) - len(means) + 1, 0) / (counts - 1).sum()
    for covariance, root in zip(covariances, roots, strict=True):
        between = root @ orth(np.linalg.solve(root, (means[1:] - means[0]).T))
        covariance += optimism * between @ between.T
    return means, covariances


def _weighted_means(data: Fingerprints) -> np.ndarray:
    """A source's isotope ratio is that of its samples mixed, where the richer ones count more."""
    means, contents = data.means.copy(), data.sample_concentrations
    if data.samples is not None and contents is not None:
        amounts = (data.samples[data.ratios] * contents).groupby(level="source").sum()
        means[data.ratios] = amounts / contents.groupby(level="source").sum()
    return means.to_numpy()


def _borrow_variances(own: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Blend each (source, tracer) variance with those of the sources that are not far wider.

    A source in which a tracer is constant shows nothing of its spread, and borrows from all.
    """
    borrower = own[:, None]
    limits = np.maximum(_UNLIKE, fdtri(freedom, freedom[:, None], 1 - _CHANCE))
    varies = borrower > 1e-12 * own.max(axis=0)
    excess = own / limits / np.where(varies, borrower, np.inf)
    lent = freedom / (1 + excess**4)
    return _blend(own, (lent * own).sum(axis=1) / lent.sum(axis=1), freedom, _POOL_FOR_VARIANCE)


def _blend(own: np.ndarray, pooled: np.ndarray, freedom: np.ndarray, weight: float) -> np.ndarray:
    """The pooled statistic counts as `weight` samples."""
    return (freedom * own + weight * pooled) / (freedom + weight)


def _borrow_from_tracers(
    variances: np.ndarray, means: np.ndarray, freedom: np.ndarray
) -> np.ndarray:
    """Keep a tracer from seeming precise only because a handful of samples happen to agree.

    The freedom that is lacking comes from the tracers' usual ratio of variance within the sources
    to variance between them.
    """
    between, lacking = means.var(axis=0), np.maximum(1 - freedom / _LEAST_FREEDOM, 0)
    usual = np.median(variances.mean(axis=0) / np.maximum(between, 1e-100)) * between
    return variances + lacking * np.maximum(usual - variances, 0)


def _correlations(covariances: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    tracers = covariances.shape[1]
    sds = np.sqrt(np.einsum("kjj->kj", covariances))
    products = sds[:, :, None] * sds[:, None]
    own = np.divide(covariances, products, out=np.zeros(products.shape), where=products > 0)
    kept = freedom.sum() / (freedom.sum() + _INDEPENDENCE_PER_TRACER * tracers)
    pooled = np.average(own, axis=0, weights=freedom)
    shrunk = kept * _blend(own, pooled, freedom[:, None, None], _POOL_FOR_CORRELATION)
    return np.where(np.eye(tracers, dtype=bool), 1.0, shrunk)
