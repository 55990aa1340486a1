"""The covariance of each source's tracers: as measured, or as expected of a sample not yet seen."""

import numpy as np

from isoscape.unmix.data import Fingerprints

TAIL_FREEDOM = 5.0
_BORROWED_FOR_VARIANCE = 2.0
_BORROWED_FOR_CORRELATION = 20.0


def sample_covariances(data: Fingerprints, *, correlated: bool) -> np.ndarray:
    """Give (source, tracer, tracer) covariances. Summaries give diagonal ones."""
    if data.samples is None or not correlated:
        return data.sds.to_numpy()[:, None] ** 2 * np.eye(len(data.tracers))
    return np.array([data.samples.loc[source].cov() for source in data.sources])


def predictive_sources(data: Fingerprints, *, correlated: bool) -> tuple[np.ndarray, np.ndarray]:
    return data.means.to_numpy(), sample_covariances(data, correlated=False)
