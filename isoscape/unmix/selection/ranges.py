"""Tests of single tracers: are they measured well, and do the targets lie within the sources?"""

from decimal import Decimal

import numpy as np
import pandas as pd
from scipy import stats

from isoscape.unmix.data.fingerprints import Fingerprints

RANGE_TESTS = ("min-max-10", "min-max", "whiskers", "hinge", "mean-sd", "mean", "median")
"""The seven criteria, roughly from the most lenient to the strictest."""

# A target that equals a bound must pass, although the bound went through arithmetic.
_SLACK = 1e-12


def screen_uncertainty(data: Fingerprints) -> pd.DataFrame:
    """Count, per tracer, the samples with a stated uncertainty and those that it makes doubtful.

    A value is doubtful if its uncertainty reaches zero or beyond. Measuring from zero in either
    direction leaves negative quantities, such as d13C, to be judged like any other.
    """
    pairs = [(data.samples, data.sample_errors), (data.targets, data.target_errors)]
    stated = [pair for pair in pairs if pair[0] is not None and pair[1] is not None]
    stated = stated or [(data.targets, data.targets * np.nan)]
    values, errors = (pd.concat(frames, ignore_index=True) for frames in zip(*stated, strict=True))
    return pd.DataFrame(
        {
            "stated": errors.count(),
            "doubtful": ((errors > 0) & (errors >= values.abs())).sum(),
            "relative_uncertainty": (errors / values.abs().where(values != 0)).median(),
        }
    )


def range_test(
    data: Fingerprints, test: str, *, rounded: bool = False, hinge: float = 0.5
) -> pd.DataFrame:
    """Return each tracer's `lower` and `upper` bound, and the number of targets `outside` them.

    `rounded` rounds quantiles and bounds to the decimals of the source samples, as fingR does.
    `hinge` is the central share of each source that the test of that name spans.
    """
    box = hinge if test == "hinge" else 0.5
    if data.samples is None:
        lower, upper = _bounds(test, _normal_quantiles(data, box), data.means, data.sds)
    else:
        lower, upper = _sample_bounds(test, data.samples, rounded, box)
    # A non-detect may lie anywhere from zero to its limit.
    limits = data.targets * np.nan if data.target_limits is None else data.target_limits
    below = limits.fillna(data.targets) < lower - _SLACK * lower.abs()
    above = data.targets.mask(limits.notna(), 0) > upper + _SLACK * upper.abs()
    return pd.DataFrame({"lower": lower, "upper": upper, "outside": (below | above).sum()})


def _sample_bounds(
    test: str, samples: pd.DataFrame, rounded: bool, box: float
) -> tuple[pd.Series, pd.Series]:
    # Zero and negative values have no logarithm, and a shift to give them one would be arbitrary.
    logged = (samples > 0).all() & (test in ("mean", "mean-sd"))
    names = samples.columns[logged]
    values = samples.astype(float)
    values[names] = np.log(values[names])
    groups = values.groupby(level="source")
    quantiles = [groups.quantile(level) for level in (0, 0.5 - box / 2, 0.5, 0.5 + box / 2, 1)]
    decimals = samples.apply(_decimals) + 3 * logged if rounded else None
    if rounded:
        quantiles = [quantile.round(decimals) for quantile in quantiles]
    bounds = pd.DataFrame(_bounds(test, quantiles, groups.mean(), groups.std()))
    if rounded:
        bounds = bounds.round(decimals)
    bounds[names] = np.exp(bounds[names])
    return bounds.iloc[0], bounds.iloc[1]


def _normal_quantiles(data: Fingerprints, box: float) -> list[pd.DataFrame]:
    """Estimate each source's extremes, hinges and median from its summary, as if normal."""
    # Blom's approximation to the expected largest of n values.
    extreme = data.sds.mul(stats.norm.ppf((data.counts - 0.375) / (data.counts + 0.25)), axis=0)
    hinge = np.minimum(data.sds * stats.norm.ppf(0.5 + box / 2), extreme)
    return [data.means + step for step in (-extreme, -hinge, 0, hinge, extreme)]


def _bounds(
    test: str, quantiles: list[pd.DataFrame], mean: pd.DataFrame, sd: pd.DataFrame
) -> tuple[pd.Series, pd.Series]:
    least, first, median, third, most = quantiles
    fence = 1.5 * (third - first)
    lower, upper = {
        "min-max-10": (least - 0.1 * least.abs(), most + 0.1 * most.abs()),
        "min-max": (least, most),
        "whiskers": (np.maximum(least, first - fence), np.minimum(most, third + fence)),
        "hinge": (first, third),
        "mean-sd": (mean - sd, mean + sd),
        "mean": (mean, mean),
        "median": (median, median),
    }[test]
    return lower.min(), upper.max()


def _decimals(values: pd.Series) -> int:
    exponents = (Decimal(f"{value:.12g}").as_tuple().exponent for value in values)
    return max(0, -min(map(int, exponents)))
