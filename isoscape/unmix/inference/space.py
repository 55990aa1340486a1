"""The sources as they reach a target, what their mixtures hold, and how to draw them."""

import numpy as np

from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.inference.posterior import SharePosterior
from isoscape.unmix.inference.sampler_input import pooled_moments, stated_errors


def source_moments(data: Fingerprints) -> tuple[np.ndarray, np.ndarray]:
    """Give the (source, tracer) means and variances as they reach a target."""
    means, variances = data.means.to_numpy(), data.sds.to_numpy() ** 2
    if data.offsets is None or data.offset_sds is None:
        return means, variances
    return means + data.offsets.to_numpy(), variances + data.offset_sds.to_numpy() ** 2


def expected_tracers(
    data: Fingerprints, posterior: SharePosterior
) -> tuple[np.ndarray, np.ndarray]:
    """Give the (target, tracer) mean and SD of the sampled sources, mixed in the fitted shares."""
    draws = posterior.pooled()
    draws = draws[:: len(draws) // 200 + 1, posterior.ess.index.get_indexer(posterior.members)]
    draws = draws[..., : len(data.sources)]
    draws = draws / draws.sum(axis=-1, keepdims=True)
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
