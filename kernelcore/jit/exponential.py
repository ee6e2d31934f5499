"""exp(-x) in plain arithmetic. A call to the C library's exp would stop every kernel loop from being vectorised."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload


def decay(x: float) -> float:
    """exp(-x) for x >= 0. Compiled, it is good to a few units in the last place and never underflows to zero."""
    return math.exp(-x)


@overload(decay, jit_options={"fastmath": {"contract"}, "forceinline": True})
def _decay(x: Any) -> Callable[[Any], Any]:
    real: Any
    whole: Any
    real, whole, degree = (np.float32, np.int32, 6) if x == types.float32 else (np.float64, np.int64, 12)
    info = np.finfo(real)
    # The square of the smallest result is still a normal number: subnormals are a hundred times slower.
    largest = real(-info.minexp * math.log(2) / 2)
    mantissa_bits, exponent_bias = whole(info.nmant), whole(info.maxexp - 1)
    series = tuple(real(1 / math.factorial(power)) for power in range(degree, -1, -1))
    log2_e, ln2_head, ln2_tail = real(1 / math.log(2)), real(355 / 512), real(-2.1219444005469058277e-4)

    def implementation(x: Any) -> Any:
        x = largest if x > largest else x
        halvings = np.rint(x * log2_e)
        rest = (halvings * ln2_head - x) + halvings * ln2_tail
        total = real(0)
        for coefficient in series:
            total = total * rest + coefficient
        return total * whole(whole(exponent_bias - np.int32(halvings)) << mantissa_bits).view(real)

    return implementation
