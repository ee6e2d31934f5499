"""Tests of whether anything that a model could have learnt is left in its one-step residuals.

They are the five correlation tests of Billings and Voon, which add products and squares to the two linear ones.
"""

from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from identification.data.scores import correlations

_MOST_LAGS = 20
_FALSE_ALARMS = 0.01  # of each test, over all its lags

Kind = Literal["noise", "linear", "nonlinear"]


class Correlogram(NamedTuple):
    """One test: the correlations of two signals, and the size that chance would hardly give any of them."""

    name: str
    kind: Kind  # what a failure points to
    lags: np.ndarray
    values: np.ndarray
    limit: float

    @property
    def passes(self) -> bool:
        """Whether every correlation is within the limit."""
        return bool(np.all(np.abs(self.values) <= self.limit))

    def __str__(self) -> str:
        worst = np.abs(self.values).argmax()
        return f"{self.name}: {self.values[worst]:.2f} at lag {self.lags[worst]}, limit {self.limit:.2f}"


def residual_tests(residual: np.ndarray, inputs: dict[str, np.ndarray]) -> list[Correlogram]:
    """Test residuals, with NaN where there are none, against themselves and the past of each named input."""
    count = int(np.isfinite(residual).sum())
    past = np.arange(max(1, min(_MOST_LAGS, count // 4)) + 1)
    residual = residual - np.nanmean(residual)
    tests = [_test("residual with itself", "noise", residual, residual, past[1:])]
    for name, signal in inputs.items():
        u = np.where(np.isfinite(residual), signal, np.nan)
        u -= np.nanmean(u)
        tests += [
            _test(f"residual with {name}", "linear", residual, u, past),
            _test(f"residual with {name} squared", "nonlinear", residual, u**2, past),
            _test(f"residual with residual times {name}", "nonlinear", residual, residual * u, past[1:]),
            _test(f"squared residual with {name} squared", "nonlinear", residual**2, u**2, past),
        ]
    return tests


def _test(name: str, kind: Kind, left: np.ndarray, right: np.ndarray, lags: np.ndarray) -> Correlogram:
    """Two slow signals correlate more by chance than two white ones; Bartlett's formula says by how much."""
    near = np.arange(1, len(lags) + 1)
    slowness = 0.0 if kind == "noise" else correlations(left, left, near) @ correlations(right, right, near)
    deviation = np.sqrt((1 + 2 * max(slowness, 0.0)) / np.isfinite(left).sum())
    limit = NormalDist().inv_cdf(1 - _FALSE_ALARMS / 2 / len(lags)) * deviation
    return Correlogram(name, kind, lags, correlations(left, right, lags), float(limit))


def verdict(tests: list[Correlogram]) -> str:
    """What the tests say, in a sentence."""
    failed = {test.kind for test in tests if not test.passes}
    findings = {
        "linear": "an input's linear effect is left in them, so try more lags",
        "nonlinear": "a nonlinear effect of an input is left in them, so try more data or other lags",
    }
    if found := [finding for kind, finding in findings.items() if kind in failed]:
        return "fail; " + "; ".join(found)
    if failed:
        return (
            "fail only in that the residuals are not white, as with sensor noise, a disturbance or too few output lags"
        )
    return "pass; the residuals are white, and no linear or nonlinear effect of an input is left in them"
