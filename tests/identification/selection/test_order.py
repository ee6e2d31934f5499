import itertools

import numpy as np
import pytest

from identification import determine_order, goodness_of_fit, rmse
from identification.data.scores import correlations
from kernelcore import DataError


def second_order(samples, noise=0.0):
    random = np.random.default_rng(0)
    u, y = random.uniform(-1, 1, samples), np.zeros(samples)
    for n in range(2, samples):
        y[n] = 0.5 * y[n - 1] - 0.4 * np.sin(2 * y[n - 2]) + u[n - 1] + 0.5 * u[n - 2] ** 2
    return u, y + noise * random.normal(size=samples)


@pytest.mark.parametrize("noise", [0, 0.02])
def test_both_methods_find_the_order(noise):
    found = determine_order(*second_order(1000, noise), 4)
    assert (found.lipschitz, found.false_neighbours) == (2, 2)
    assert found.lipschitz_indices[0] > 10 * found.lipschitz_indices[1]
    assert found.false_fractions[0] > 0.5


@pytest.mark.parametrize("leave_out", [0, 3])
def test_curves_match_their_definitions(leave_out):
    u, y = ((signal - signal.mean()) / signal.std() for signal in second_order(101))
    x, target = np.column_stack([y, u])[:-1], y[1:]
    quotients, distances = np.zeros((100, 100)), np.full((100, 100), np.inf)
    for i, j in itertools.product(range(100), repeat=2):
        if abs(i - j) > leave_out:
            distances[i, j] = np.linalg.norm(x[i] - x[j])
            quotients[i, j] = abs(target[i] - target[j]) / distances[i, j]
    found = determine_order(u, y, 1, leave_out=leave_out)
    assert found.lipschitz_indices[0] == pytest.approx(np.sqrt(2 * np.sort(np.triu(quotients), None)[-2:].prod()))
    assert found.false_fractions[0] == np.mean(quotients[np.arange(100), distances.argmin(axis=1)] > 3)


def test_repeats_gaps_and_short_records():
    u, y = second_order(400)
    y[100] = np.nan
    assert determine_order([u, u], [y, y], 4).lipschitz == 2
    with pytest.raises(DataError, match="too short"):
        determine_order(u[:12], y[:12])


def test_scores():
    assert goodness_of_fit([1, 2, 3], [1, 2, 3]) == 1
    assert goodness_of_fit([1, 2, 3], [2, 2, 2]) == 0
    assert goodness_of_fit([0, 4, 9], [1, 3, np.nan]) == 0.5
    assert np.isnan(goodness_of_fit([1, 1], [1, 2]))
    assert rmse([0, 0, np.nan], [3, -3, 1]) == 3
    with pytest.raises(DataError, match="2 measured"):
        rmse([1, 2], [1])


def test_correlations_peak_at_the_delay():
    u = np.random.default_rng(0).normal(size=500)
    lags = np.arange(-5, 6)
    found = correlations(np.roll(u, 3), u, lags)
    assert lags[found.argmax()] == 3
    assert found.max() == pytest.approx(1, abs=0.02)


def test_a_record_of_nothing_but_gaps_is_named():
    with pytest.raises(DataError, match="too many gaps"):
        determine_order(np.zeros(50), np.full(50, np.nan))
