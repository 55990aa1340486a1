"""The exponential, the logarithm and the normal quantile, in forms that the compiler vectorises.

numba calls the C library once per value, and so does NumPy for float64 without AVX-512. That would
be most of the cost of a posterior.
"""

import math

import numpy as np

from isoscape.runtime.kernels.compiling import compiled

_inlined = compiled(fastmath={"contract"}, forceinline=True)

_LN2 = math.log(2)
_ROUNDER = 1.5 * 2**52
_ONE_BITS = int(np.float64(1).view(np.int64))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_INTEGER_BITS = int(np.float64(2**52).view(np.int64))

# Polynomials' coefficients run from the highest power down.
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(17, 0, -2))
# Odeh and Evans (1974), Applied Statistics 23, algorithm AS 70.
_QUANTILE_ABOVE = (0.453642210148e-4, 0.0204231210245, 0.342242088547, 1.0, 0.322232431088)
_QUANTILE_BELOW = (0.38560700634e-2, 0.10353775285, 0.531103462366, 0.588581570495, 0.099348462606)


@_inlined
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    total = coefficients[0]
    for position in range(1, len(coefficients)):
        total = total * x + coefficients[position]
    return total


@_inlined
def exp(x: float) -> float:
    """e to the power x, for x <= 0, to a relative 1e-13. Below -700 it is 0."""
    bounded = max(x, -700.0)
    shifted = np.float64(bounded * (1 / _LN2) + _ROUNDER)
    power_of_two = np.int64((shifted.view(np.int64) << 52) + _ONE_BITS).view(np.float64)
    value = _polynomial(_EXP_SERIES, bounded - (shifted - _ROUNDER) * _LN2) * power_of_two
    return value if x >= -700.0 else 0.0


@_inlined
def log(x: float) -> float:
    """The natural logarithm of a positive, normal float, to an absolute 1e-13."""
    bits = np.float64(x).view(np.int64) + (_ONE_BITS - _ROOT_HALF_BITS)
    exponent = np.int64(bits >> 52 | _INTEGER_BITS).view(np.float64) - (2.0**52 + 1023)
    fraction = np.int64((bits & (2**52 - 1)) + _ROOT_HALF_BITS).view(np.float64)
    ratio = (fraction - 1) / (fraction + 1)
    return exponent * _LN2 + ratio * _polynomial(_ATANH_SERIES, ratio * ratio)


@_inlined
def normal_score(tail: float) -> float:
    """The z whose upper tail is `tail`, from 1e-20 to 0.5, to 2e-8."""
    root = math.sqrt(-2 * log(tail))
    return root - _polynomial(_QUANTILE_ABOVE, root) / _polynomial(_QUANTILE_BELOW, root)
