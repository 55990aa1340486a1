"""A cell's chance of a lower and of a higher value, from which local ranges are mixed.

The likelihood smooths a build's quantiles, because it needs a density. A range does not, so it
passes through the calibrated quantiles themselves, and agrees with `lower95.tif` and `upper95.tif`.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from isoscape.assignment.kernels import exact
from isoscape.assignment.likelihood import Likelihood
from isoscape.export.distribution import LEVELS, OFFSET, STEP

ENDS = ("lower95.tif", "upper95.tif")
"""The maps whose codes follow those of `distribution.tif` in a build's layer."""

_TAIL = 0.025
_LEVELS = np.array([_TAIL, *LEVELS, 1 - _TAIL], np.float32)
_SCORES = ndtri(_LEVELS)
_ROWS = np.array([len(LEVELS), *range(len(LEVELS)), len(LEVELS) + 1])
_TAIL_WIDTHS = 3.5
"""A tail falls as the fourth power, and starts as steeply as a normal's with this scale."""


def tails(likelihood: Likelihood, layer: np.ndarray, value: float, sd: float) -> np.ndarray:
    """Rows of each cell's lower tail, upper tail and density, at a value in the map's units."""
    if len(layer) == len(_ROWS):
        return _through_quantiles(layer, value, sd)
    logs, scores = likelihood.on_layer(layer, value, sd)
    return np.array([ndtr(scores), ndtr(-scores), np.exp(logs)])


@exact
def _through_quantiles(codes: np.ndarray, value: float, own_sd: float) -> np.ndarray:
    """Straight between the quantiles, which the specimen's error moves apart in quadrature."""
    count, last = codes.shape[1], len(_ROWS) - 1
    zero, one, four = np.float32(0), np.float32(1), np.float32(4)
    code, sd = np.float32((value - OFFSET) / STEP), np.float32(max(own_sd / STEP, 1.0))
    medians, knots = codes[_ROWS[last // 2]], np.empty((last + 1, count), np.float32)
    for knot in range(last + 1):
        row, out, error = codes[_ROWS[knot]], knots[knot], _SCORES[knot] * sd
        sign = np.float32(np.sign(knot - last // 2))
        for cell in range(count):
            half = np.float32(row[cell]) - np.float32(medians[cell])
            out[cell] = (
                np.float32(medians[cell]) - code + sign * np.sqrt(half * half + error * error)
            )
    found = np.zeros((3, count), np.float32)
    lower, upper, density = found[0], found[1], found[2]
    least, per_unit = np.float32(0.01), np.float32(1 / STEP)
    for knot in range(last):
        low, high, share = knots[knot], knots[knot + 1], _LEVELS[knot + 1] - _LEVELS[knot]
        for cell in range(count):
            steep = one / max(high[cell] - low[cell], least)
            passed = min(max(-low[cell] * steep, zero), one)
            lower[cell] += share * passed
            upper[cell] += share * (one - passed)
            density[cell] += share * steep * per_unit * ((low[cell] <= 0) & (high[cell] > 0))
    tail, widths = np.float32(_TAIL), np.float32(_TAIL_WIDTHS)
    for end, inner, sign, outside, inside in (
        (knots[0], knots[1], one, lower, upper),
        (knots[last], knots[last - 1], -one, upper, lower),
    ):
        for cell in range(count):
            width, beyond = widths * max(abs(end[cell] - inner[cell]), least), sign * end[cell]
            reach = one / (width + max(beyond, zero))
            fall = width * reach * width * reach
            outside[cell] += tail * fall * fall
            inside[cell] += tail * (one - fall * fall)
            density[cell] += four * tail * fall * fall * reach * per_unit if beyond >= 0 else zero
    return found
