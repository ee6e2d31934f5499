"""The chain rule through a run: how a change to the function travels on through the outputs that are fed back."""

import numpy as np

from identification.data.records import Pairs
from identification.narx.functions.limits import Limits
from kernelcore.jit.decorators import lean
from kernelcore.jit.lanes import WIDTH, load, store


def through_run(jacobian: np.ndarray, gains: np.ndarray, pairs: Pairs, outputs: np.ndarray, limits: Limits) -> None:
    """Turn derivatives of the function, a row for each pair, into those of a run's measured outputs, in place.

    `gains` are the function's derivatives by the output lags.
    """
    _feed_back(jacobian, gains, pairs.y_lags, pairs.fed, outputs, *limits.saturation)
    if not pairs.measured.all():
        jacobian[~pairs.measured] = 0


@lean
def _feed_back(
    jacobian: np.ndarray,
    gains: np.ndarray,
    lags: np.ndarray,
    fed: np.ndarray,
    outputs: np.ndarray,
    low: float,
    high: float,
) -> None:
    width = jacobian.shape[1]
    whole = width - width % WIDTH
    for n in range(len(jacobian)):
        for column in range(len(lags) - 1, -1, -1):
            if fed[n, column]:
                gain = gains[n, column]
                earlier = n - lags[column]
                for start in range(0, whole, WIDTH):
                    here = n * width + start
                    store(jacobian, here, load(jacobian, here) + load(jacobian, earlier * width + start) * gain)
                for parameter in range(whole, width):
                    jacobian[n, parameter] += gain * jacobian[earlier, parameter]
        if outputs[n] <= low or outputs[n] >= high:
            for parameter in range(width):
                jacobian[n, parameter] = 0.0
