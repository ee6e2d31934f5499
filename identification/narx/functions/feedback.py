"""The chain rule through a run: how a change to the function travels on through the outputs that are fed back."""

import numpy as np

from identification.data.records import Pairs
from identification.narx.functions.limits import Limits
from kernelcore.jit.decorators import lean


def through_run(jacobian: np.ndarray, gains: np.ndarray, pairs: Pairs, outputs: np.ndarray, limits: Limits) -> None:
    """Turn derivatives of the function, a row for each pair, into those of a run's measured outputs, in place.

    `gains` are the function's derivatives by the output lags.
    """
    low, high = limits.saturation
    _feed_back(jacobian, gains, pairs.y_lags, pairs.fed, (outputs <= low) | (outputs >= high))
    jacobian[~pairs.measured] = 0


@lean
def _feed_back(jacobian: np.ndarray, gains: np.ndarray, lags: np.ndarray, fed: np.ndarray, stuck: np.ndarray) -> None:
    for n in range(len(jacobian)):
        row = jacobian[n]
        for column in range(len(lags)):
            if fed[n, column]:
                gain = gains[n, column]
                earlier = jacobian[n - lags[column]]
                for parameter in range(len(row)):
                    row[parameter] += gain * earlier[parameter]
        if stuck[n]:
            for parameter in range(len(row)):
                row[parameter] = 0.0
