"""Simulated plants with states that the output does not show, driven and measured as in a laboratory.

The automatic NARX recipe was tuned on `TUNING`, and never on `KEPT_APART`, which are to stay so.
"""

import numpy as np
from scipy.signal import butter, cheby1, lfilter

from tests.support.records import Record

_WARM_UP = 200


def _steps(random, samples, longest):
    """Random levels, each held for a random time."""
    return np.repeat(random.uniform(-1, 1, samples), random.integers(1, longest + 1, samples))[:samples]


def _smooth(random, samples, cutoff):
    u = lfilter(*butter(3, cutoff), random.standard_normal(samples))
    return u / u.std()


def _integrate(rates, state, u, step, parts=4):
    """The first state at each sample, by Euler's method with the input held."""
    state = np.array(state, float)
    y = np.empty(len(u))
    for n, level in enumerate(u):
        y[n] = state[0]
        for _ in range(parts):
            state = state + step / parts * np.array(rates(*state, level))
    return y


def wiener(random, samples):
    u = _steps(random, samples, 8)
    x = lfilter([0, 0.06, 0.05], [1, -1.65, 0.76], u)
    return u, np.tanh(2 * x) + 0.5 * x**2, 0.03


def reactor(random, samples):
    def rates(product, feed, flow):
        flow = 1.1 + flow
        return feed - 1.3 * product - flow * product, flow * (3 - feed) - feed - 0.4 * feed**2

    u = _steps(random, samples, 30)
    return u, _integrate(rates, [0.5, 1], u, 0.12), 0.05


def damper(random, samples):
    """Bouc-Wen hysteresis, driven by a velocity."""
    u = _smooth(random, samples, 0.08)
    force = _integrate(lambda z, v: [v - 0.7 * abs(v) * z - 0.3 * v * abs(z)], [0], u, 0.6)
    return u, force + 0.2 * u, 0.05


def exchanger(random, samples):
    """Six stages of a pipe whose flow is the input, with a drifting disturbance."""

    def rates(*state):
        heat = np.array(state[:-1])
        return (1 + 0.7 * state[-1]) * (np.append(heat[1:], 0) - heat) + 0.15 * (1 - heat)

    u = _steps(random, samples, 12)
    y = _integrate(rates, [0.5] * 6, u, 0.4)
    return u, y + 0.1 * y.std() * _smooth(random, samples, 0.02), 0.05


def two_tanks(random, samples):
    def rates(lower, upper, pump):
        between = np.sqrt(max(upper, 0))
        return between - 1.1 * np.sqrt(max(lower, 0)), 1 + 0.9 * pump - between

    u = _steps(random, samples, 60)
    return u, _integrate(rates, [1, 1], u, 0.12), 0.03


def wiener_hammerstein(random, samples):
    u = _smooth(random, samples, 0.3)
    x = lfilter(*cheby1(3, 0.5, 0.17), u)
    return u, lfilter(*butter(2, 0.2), np.where(x < 0.2, x, 0.2 + 0.25 * (x - 0.2))), 0.02


def integrating(random, samples):
    """A level behind a slow valve, which a weak controller keeps in range."""
    u = _steps(random, samples, 15)
    y = np.zeros(samples)
    flow = 0.0
    for n in range(samples - 1):
        u[n] -= 0.15 * y[n]
        flow += 0.3 * (u[n] + 0.4 * u[n] * abs(u[n]) - flow)
        y[n + 1] = y[n] + 0.1 * flow
    return u, y, 0.01


def sticky_motor(random, samples):
    def rates(speed, current, volts):
        return current - 0.3 * speed - 0.3 * np.tanh(25 * speed), 2 * (volts - current - 0.2 * speed)

    u = _steps(random, samples, 20)
    return u, _integrate(rates, [0, 0], u, 0.3, 8), 0.02


def long_delay(random, samples):
    u = _steps(random, samples, 10)
    return u, lfilter([0] * 18 + [0.02], [1, -1.7, 0.72], u + 0.6 * u**2), 0.04


def several_inputs(random, samples):
    u = np.column_stack([_steps(random, samples, 15), _smooth(random, samples, 0.1), _steps(random, samples, 5)])
    heat = lfilter([0, 0, 0.15], [1, -0.85], u[:, 0])
    return u, lfilter([0, 0.3], [1, -0.7], heat * (1 + 0.4 * np.tanh(u[:, 1])) + 0.3 * u[:, 2]), 0.04


TUNING = {"Wiener": wiener, "reactor": reactor, "damper": damper, "exchanger": exchanger, "two tanks": two_tanks}
KEPT_APART = {
    "Wiener-Hammerstein": wiener_hammerstein,
    "integrating": integrating,
    "sticky motor": sticky_motor,
    "long delay": long_delay,
    "several inputs": several_inputs,
}


def laboratory_record(name: str, seed: int, samples: int = 1000) -> Record:
    """So many samples to train on and as many to test. Each plant gives its sensor's noise as a share of the spread."""
    random = np.random.default_rng(seed)
    u, y, noise = (TUNING | KEPT_APART)[name](random, _WARM_UP + 2 * samples)
    y = y + noise * y[_WARM_UP:].std() * random.standard_normal(len(y))
    train = slice(_WARM_UP, -samples)
    test = slice(-samples - 50, None)
    return Record((u[train], y[train]), (u[test], y[test]), 50, [1, 2, 3, 4], [1, 2, 3, 4])
