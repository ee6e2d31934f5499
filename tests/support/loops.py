"""Records as plants give them: logged under feedback, or from plants that integrate or rectify."""

import numpy as np
from scipy.signal import cont2discrete, lfilter

FIRST_ORDER = [0, 0.1], [1, -0.9]
SECOND_ORDER = [0, 0.06, 0.04], [1, -1.4, 0.5]
LEVEL = [0, 0.05], [1, -1]


def steps(random, samples, shortest=5, longest=30):
    """Random levels, each held for a random time."""
    return np.repeat(random.uniform(-1, 1, samples), random.integers(shortest, longest, samples))[:samples]


def saturating(u, dead_time=0):
    """A second-order plant behind a valve that saturates."""
    return lfilter(np.r_[np.zeros(dead_time), SECOND_ORDER[0]], SECOND_ORDER[1], np.tanh(1.5 * u))


def open_loop(seed, dead_time=0, samples=1000):
    """The input and noisy output of the saturating plant, and then those of a test without noise."""
    random = np.random.default_rng(seed)
    u, test = steps(random, samples), steps(random, samples)
    return u, saturating(u, dead_time) + 0.02 * random.normal(size=samples), test, saturating(test, dead_time)


def integrator(seed, samples=1000):
    """As `open_loop`, for a level behind a slow valve."""
    random = np.random.default_rng(seed)
    u, test = steps(random, samples), steps(random, samples)
    y, truth = (np.cumsum(lfilter([0, 0.02], [1, -0.8], own)) for own in (u, test))
    return u, y + 0.02 * random.normal(size=samples), test, truth


def rectifier(seed, samples=400):
    """As `open_loop`, for a springy drive under a binary input, whose sensor cannot tell the direction."""
    random = np.random.default_rng(seed)
    numerator, denominator, _ = cont2discrete(([4000], np.polymul([1, 6], [1, 8, 650])), 0.02)
    u, test = np.repeat(random.choice([-1.0, 1.0], (2, samples // 5)), 5, axis=1)
    y, truth = (np.abs(lfilter(numerator[0], denominator, own)) for own in (u, test))
    return u, y + 0.01 * random.normal(size=samples), test, truth


def closed_loop(
    seed, plant=FIRST_ORDER, *, gain=1.5, reset=0.15, moves=0.5, load=0.05, sensor=0.0, wait=0, valve=None, samples=1500
):
    """The input and measured output of a plant under PI control, with set-point steps and a slow disturbance.

    The controller acts on the output of `wait` samples before. `valve` is a function of the input.
    """
    random = np.random.default_rng(seed)
    target = moves * steps(random, samples, 50, 150)
    y = lfilter([load], [1, -0.9], random.normal(size=samples)) + sensor * random.normal(size=samples)
    u = np.zeros(samples)
    state = np.zeros(max(map(len, plant)) - 1)
    integral = 0.0
    for n in range(samples):
        y[n] += state[0]
        error = target[n] - y[max(n - wait, 0)]
        integral += reset * error
        u[n] = gain * error + integral
        state = lfilter(*plant, [valve(u[n]) if valve else u[n]], zi=state)[1]
    return u, y
