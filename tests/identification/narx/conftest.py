from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from identification import NARX
from tests.support.plants import laboratory_record


class Fitted(NamedTuple):
    model: NARX
    u: np.ndarray  # of a test experiment
    y: np.ndarray


@pytest.fixture(scope="session")
def wiener():
    """The automatic model of a plant with a long memory, which takes slow filters and learnt metrics."""
    record = laboratory_record("Wiener", 5, 600)
    return Fitted(NARX().fit(*record.train, time_step=0.5), *record.test)


@pytest.fixture(scope="session")
def coupled():
    """Two outputs, each of which depends on the other's past, and one of which the input does not reach directly."""
    random = np.random.default_rng(0)
    u = random.uniform(-1, 1, 600)
    y = np.zeros((600, 2))
    for n in range(1, 600):
        y[n] = 0.5 * y[n - 1, 0] - 0.4 * y[n - 1, 1] + u[n - 1], 0.3 * y[n - 1, 1] + np.tanh(2 * y[n - 1, 0])
    y += 0.005 * random.normal(size=y.shape)
    return Fitted(NARX(1, 1).fit(u[:400], pd.DataFrame(y[:400], columns=["a", "b"])), u[400:], y[400:])
