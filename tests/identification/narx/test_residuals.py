import numpy as np
import pytest
from scipy.signal import lfilter

from identification.narx.residuals import residual_tests, verdict


def signals(seed):
    u, noise = np.random.default_rng(seed).normal(size=(2, 600))
    return lfilter([0.6], [1, -0.8], u), noise


@pytest.mark.parametrize(
    ("left_over", "finding"),
    [
        (lambda u, noise: 0, "pass;"),
        (lambda u, noise: np.roll(noise, 1), "not white"),
        (lambda u, noise: 0.5 * np.roll(u, 3), "linear effect is left"),
        (lambda u, noise: 0.4 * np.roll(u, 3) ** 2, "nonlinear effect of an input is left in them, so"),
        (lambda u, noise: 0.5 * np.roll(u * noise, 2), "nonlinear effect of an input is left in them, so"),
    ],
)
def test_the_verdict_names_what_is_left(left_over, finding):
    u, noise = signals(0)
    assert finding in verdict(residual_tests(noise + left_over(u, noise), {"u": u}))


def test_slow_noise_is_seldom_blamed_on_a_slow_input():
    alarms = 0
    for u, noise in map(signals, range(100)):
        alarms += not residual_tests(lfilter([1], [1, -0.8], noise), {"u": u})[1].passes
    assert alarms <= 3
