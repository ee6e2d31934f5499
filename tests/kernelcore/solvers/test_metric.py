import numpy as np
import pytest
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import check_estimator

from kernelcore import MetricRegressor, UsageError
from kernelcore.kernels.metric import MetricExpansion

X = np.random.default_rng(0).normal(size=(600, 10))
T = X[:, 0] - X[:, 3]


@pytest.mark.parametrize(
    ("profile", "formula"), [("sigmoid", np.tanh), ("hinge", lambda t: np.hypot(1, t)), ("cubic", lambda t: t**3)]
)
def test_each_profile_is_its_formula_and_finds_its_direction(profile, formula):
    function = MetricExpansion(profile, np.eye(10)[:2], np.array([1.0, 2.0]), np.empty((0, 1)), np.array([3.0]))
    np.testing.assert_allclose(function(X), 1 + X[:, 0] + 3 * formula(X[:, 1] + 2), atol=1e-12)
    (direction,) = MetricRegressor(profile, rank=1).fit(X, formula(T + 1)).metric_
    assert abs(direction[0] - direction[3]) / np.linalg.norm(direction) == pytest.approx(np.sqrt(2), rel=1e-3)


def test_a_learnt_metric_beats_a_fixed_one_in_any_units():
    y = np.cos(2 * T) + 0.05 * np.random.default_rng(1).normal(size=600)
    units = np.geomspace(1e-6, 1e6, 10)
    assert MetricRegressor(rank=1).fit(X[:400] * units, y[:400]).score(X[400:] * units, y[400:]) > 0.95
    assert SVR(C=10).fit(X[:400], y[:400]).score(X[400:], y[400:]) < 0.5


def test_scikit_learn_conventions():
    check_estimator(MetricRegressor(rank=1), on_skip=None)
    with pytest.raises(UsageError, match="unknown profile"):
        MetricRegressor("square").fit(X, T)
