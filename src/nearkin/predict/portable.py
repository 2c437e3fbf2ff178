"""Functions that give the same bits on every CPU, as NumPy's `exp` and `sin` do not.

They use only the operations that IEEE 754 rounds in one way, in a fixed order.
"""

import math

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels.jit import kernel
from nearkin.search.kernels.matrix import frozen
from nearkin.search.kernels.memory import at, reinterpret

_LOG2_E = 1.4426950408889634
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has 33 bits
_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_VANISHES = -708.0


@kernel
def _decay(values: NDArray[np.float64], out: NDArray[np.float64]) -> None:
    bits = reinterpret(at(out, 0), np.int64)
    for place in range(values.size):
        value = max(values[place], _VANISHES)
        twos = np.rint(value * _LOG2_E)
        rest = value - twos * _LN2_HIGH - twos * _LN2_LOW
        power = 0.0
        for coefficient in _SERIES:
            power = power * rest + coefficient
        bits[place] = (np.int64(twos) + 1023) << 52
        out[place] *= power
        if not values[place] > _VANISHES:
            out[place] = 0.0 if values[place] == values[place] else np.nan


def exp(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """For values that are not positive."""
    out = np.empty(values.shape)
    _decay(frozen(values), out.ravel())
    return out
