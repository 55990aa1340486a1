"""The error that all targets share, because they are unmixed from the same source samples.

The default model takes the targets' errors as independent, so a group of many would seem to be
known ever better. Here each draw gets source means of its own, and its shares follow them to first
order.
"""

import numpy as np

from isoscape.unmix.inference.sampler_input import SamplerInput

_SHARE_VARIANCE = 0.1  # about that of the prior; it bounds a move that the tracers leave free


def add_shared_error(
    shares: np.ndarray, problem: SamplerInput, rng: np.random.Generator
) -> np.ndarray:
    """Move (chain, group, source, draw) shares by the uncertainty of the sources' means."""
    chains, _, sources, count = shares.shape
    means, contents = problem.means, problem.contents[problem.rows].T
    covariances = problem.by_site("covariances").mean(axis=0)
    roots = np.linalg.cholesky(covariances)
    parts = 1 / problem.by_site("counts").mean(axis=0) + problem.leverages.mean(axis=1)
    noise = rng.standard_normal((chains, *means.shape, count))
    errors = np.sqrt(parts)[:, None, None] * (roots @ noise)
    measuring = np.diag(np.median(problem.errors, axis=1))
    prior = _SHARE_VARIANCE * (np.eye(sources) - 1 / sources)
    moved = np.empty(shares.shape)
    for group, centre in enumerate(shares.mean(axis=(0, 3))):
        weights = centre[:, None] * contents / (centre @ contents)
        slopes = (means - (weights * means).sum(axis=0)) * contents / (centre @ contents)
        scatter = np.einsum("kj,kl,kjl,k->jl", weights, weights, covariances, parts) + measuring
        gain = np.linalg.solve(slopes.T @ prior @ slopes + scatter, slopes.T @ prior).T
        moved[:, group] = shares[:, group] - gain @ np.einsum("kj,ckjd->cjd", weights, errors)
    moved = np.abs(moved)
    return moved / moved.sum(axis=2, keepdims=True)
