"""What the data cannot tell: sources that look alike, and shares that are only their prior."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from scipy.linalg import helmert
from scipy.special import softmax

from isoscape.errors import option
from isoscape.unmix.data.fingerprints import Fingerprints
from isoscape.unmix.inference.covariances import predictive_sources
from isoscape.unmix.inference.outliers import without_outliers
from isoscape.unmix.inference.posterior import SharePosterior
from isoscape.unmix.inference.sampler_input import SamplerInput, standardise

# At this distance, one sample in six is nearer to the other source's mean than to its own.
LEAST_DISTANCE = 2.0
_HARDLY_NARROWER = 0.7
_PRIOR_DRAWS = 4000
_MOST_NAMED = 5


def source_distances(data: Fingerprints) -> dict[tuple[str, str], float]:
    """Give the Mahalanobis distance between each two sources, less what chance adds to it."""
    data = without_outliers(data)
    means, covariances = predictive_sources(data, correlated=True)
    means = means if data.offsets is None else means + data.offsets.to_numpy()
    distances = {}
    for first, second in combinations(range(len(means)), 2):
        gap, both = means[first] - means[second], covariances[[first, second]].mean(axis=0)
        chance = len(gap) * (1 / data.counts.iloc[[first, second]]).sum()
        square = gap @ np.linalg.solve(both, gap) - chance
        distances[data.sources[first], data.sources[second]] = float(np.sqrt(max(square, 0)))
    return distances


def describe_alike(data: Fingerprints, sums: Mapping[str, Sequence[str]]) -> list[str]:
    """Name the pairs of sources that the tracers do not separate."""
    notes = []
    for pair, distance in source_distances(data).items():
        if distance >= LEAST_DISTANCE:
            continue
        both = "+".join(pair)
        flag = option("combine", f'"Both={both}"', python=f"combine={ {'Both': both} }")
        advice = f"Their sum is known better than either; combine them with {flag}."
        if len(data.sources) == 2:
            advice = "Look for other tracers."
        for name in (name for name, parts in sums.items() if set(pair) <= set(parts)):
            advice = f"Rely on their sum, {name}."
        notes.append(
            f"The tracers do not separate {pair[0]} from {pair[1]}: their means are "
            f"{distance:.1f} SDs apart. {advice}"
        )
    return notes


def widths_over_prior(data: Fingerprints, posterior: SharePosterior) -> np.ndarray:
    """Give the (sample, source) widths of the 95% intervals, as shares of the prior's."""
    prior = _prior_shares(standardise(data, posterior.model, posterior.prior))
    before, after = (
        np.diff(np.quantile(draws, [0.025, 0.975], axis=0), axis=0)[0]
        for draws in (prior, posterior.pooled())
    )
    return after / before


def describe_vague(data: Fingerprints, posterior: SharePosterior) -> list[str]:
    """Say which samples have a posterior that is hardly narrower than the prior."""
    if posterior.model.method != "bayes":
        return []
    ratios = widths_over_prior(data, posterior).mean(axis=1)
    vague = posterior.ess.index[ratios > _HARDLY_NARROWER]
    if vague.empty:
        return []
    named = ", ".join(vague[:_MOST_NAMED]) + ", ..." * (len(vague) > _MOST_NAMED)
    return [
        f"The posterior is hardly narrower than the prior for {len(vague)} of {len(ratios)} "
        f"sample(s) ({named}): their intervals are {ratios[ratios > _HARDLY_NARROWER].mean():.0%} "
        "as wide as without any data. Those shares say more about the model than the sediment."
    ]


def _prior_shares(problem: SamplerInput) -> np.ndarray:
    """Draw one target's shares from the prior."""
    model, rng = problem.model, np.random.default_rng(0)
    shape = _PRIOR_DRAWS, len(problem.basis)

    def inverse_gamma(columns: int) -> np.ndarray:
        drawn = rng.gamma(model.spread_shape, size=(_PRIOR_DRAWS, columns))
        return model.spread_rate / np.maximum(drawn, 1e-4 * model.spread_rate)

    if model.proportions in ("ilr", "clr"):
        mean, variance = problem.centre_prior()
        return softmax(
            rng.normal(mean, np.sqrt(variance + inverse_gamma(shape[1]))) @ problem.basis, axis=1
        )
    alpha = np.tile(problem.alpha, (_PRIOR_DRAWS, 1))
    if model.proportions == "dirichlet":
        alpha = alpha * inverse_gamma(len(problem.alpha))
    logs = np.log(rng.gamma(alpha) + 1e-300)
    if model.proportions == "baseline":
        logs += rng.standard_normal(shape) @ helmert(len(problem.alpha))
    return softmax(logs, axis=1)
