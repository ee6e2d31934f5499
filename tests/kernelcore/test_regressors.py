import tracemalloc

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import check_estimator

from kernelcore import LPSVR, DataError, EpsilonSVR, SparseLSSVR, UsageError, Wavelet
from kernelcore.kernels.composite import FAMILIES
from kernelcore.solvers.fitting import candidate_rows


def wave(samples):
    x = np.random.default_rng(0).uniform(-2, 2, (samples, 2))
    return x, 10 + np.sin(2 * x[:, 0]) + x[:, 1] ** 2 / 2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("regressor", [LPSVR(), LPSVR(Wavelet()), EpsilonSVR(), SparseLSSVR()], ids=repr)
def test_scikit_learn_conventions(regressor):
    check_estimator(regressor)


def test_epsilon_svr_is_scikit_learns():
    x, y = wave(200)
    ours, theirs = EpsilonSVR(C=5, tol=1e-7).fit(x, y), SVR(C=5, gamma=1 / x.var(axis=0).sum(), tol=1e-7).fit(x, y)
    np.testing.assert_array_equal(ours.support_, theirs.support_)
    np.testing.assert_allclose(ours.predict(x / 2), theirs.predict(x / 2), atol=1e-4)


@pytest.mark.parametrize("family", sorted(set(FAMILIES) - {"linear", "sigmoid", "polynomial"}))
@pytest.mark.parametrize("make", [lambda kernel: LPSVR(kernel, C=10, epsilon=0.02), SparseLSSVR])
def test_every_family_generalises_sparsely(make, family):
    x, y = wave(500)
    regressor = make(family).fit(x[:300], y[:300])
    assert regressor.score(x[300:], y[300:]) > 0.97
    assert len(regressor.support_) < 150


def test_sparse_weights_solve_the_penalised_normal_equations():
    x, y = wave(150)
    fitted = SparseLSSVR(n_support=9, penalty=0.1).fit(x, y)
    columns, residual = fitted.kernel_(x, fitted.support_vectors_), y - fitted.predict(x)
    assert len(fitted.support_) == 9
    assert abs(residual.sum()) < 1e-8
    np.testing.assert_allclose(residual @ columns, 0.1 * columns[fitted.support_] @ fitted.dual_coef_, atol=1e-8)


@pytest.mark.parametrize("regressor", [LPSVR(max_candidates=100), SparseLSSVR(max_candidates=100)], ids=repr)
def test_no_square_matrix_for_many_samples(regressor):
    x, y = wave(12_000)
    regressor.fit(x[:50], y[:50])
    tracemalloc.start()
    regressor.fit(x, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100e6
    assert regressor.score(x, y) > 0.99


def test_candidates_are_bounded_and_reach_the_extremes():
    x = np.random.default_rng(0).normal(size=(60_000, 1))
    rows = candidate_rows(x)
    assert len(rows) * len(x) * 8 <= 256e6
    assert {x.argmin(), x.argmax()} <= set(rows)


def test_limits_are_named():
    with pytest.raises(DataError, match="use lp or lssvr"):
        EpsilonSVR().fit(*wave(10_001))
    with pytest.raises(DataError, match="250,000"):
        LPSVR().fit(*wave(250_001))
    with pytest.warns(ConvergenceWarning):
        EpsilonSVR(max_iter=2).fit(*wave(50))


@pytest.mark.parametrize("value", [-1, np.nan, np.inf, "1"])
@pytest.mark.parametrize("kind", [LPSVR, EpsilonSVR, SparseLSSVR])
def test_every_parameter_is_checked(kind, value):
    for name in kind().get_params():
        with pytest.raises(UsageError, match=name):
            kind(**{name: value}).fit(*wave(20))
