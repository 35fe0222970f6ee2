"""exp and log for `Lanes`, to about one rounding error: numba has no vector forms of its own."""

import math

from histinfer.engine.jit import inlined
from histinfer.engine.lanes import Lanes, or_bits, shift_bits, splat, where

_LN2_HIGH = 0.693359375  # ln 2 in two parts; a whole number times the first is exact
_LN2_LOW = -2.121944400546905827679e-4
_WHOLE = 2.0**52  # the last bit of a float of this size is worth 1
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / k for k in range(21, 0, -2))


@inlined
def exp(x: Lanes) -> Lanes:
    """eˣ = 2ᵏ eʳ with |r| ≤ ½ ln 2. The argument is held within ±700."""
    x = max(-700.0, min(700.0, x))
    biased = x * (1 / math.log(2)) + (_WHOLE + 1023)
    k = biased - (_WHOLE + 1023)
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    series = splat(0.0)
    for coefficient in _EXP_SERIES:
        series = series * r + coefficient
    return series * shift_bits(biased, 52)


@inlined
def log(x: Lanes) -> Lanes:
    """ln x = k ln 2 + 2 atanh((m − 1)/(m + 1)) with x = 2ᵏ m and m near 1. For finite x > 0; 0 gives −709."""
    k = or_bits(shift_bits(x, -52), _WHOLE) - (_WHOLE + 1023)
    m = or_bits(shift_bits(shift_bits(x, 12), -12), 1.0)
    high = m > math.sqrt(2)
    k, m = where(high, k + 1.0, k), where(high, 0.5 * m, m)
    s = (m - 1.0) / (m + 1.0)
    series = splat(0.0)
    for coefficient in _ATANH_SERIES:
        series = series * (s * s) + coefficient
    return k * _LN2_HIGH + (k * _LN2_LOW + s * series)
