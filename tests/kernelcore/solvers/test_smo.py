import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import SVR

from kernelcore import DataError, Kernel
from kernelcore.solvers.smo import solve_svr


@given(
    seed=st.integers(0, 10**6),
    samples=st.integers(2, 150),
    name=st.sampled_from(["gaussian", "matern32", "linear", "inverse_multiquadric"]),
    bound=st.sampled_from([0.05, 1, 50]),
    epsilon=st.sampled_from([0, 0.1, 1, 100]),
)
def test_random_cells_agree_with_scikit_learn(seed, samples, name, bound, epsilon):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (samples, 3))
    y = 3 * np.sin(x[:, 0]) + x[:, 1] * x[:, 2] + rng.normal(0, 0.3, samples)
    gram = Kernel(name)(x).astype("f4").astype("f8")  # LIBSVM holds its matrix in single precision
    ours = solve_svr(gram, y, C=bound, epsilon=epsilon, tolerance=1e-5)
    theirs = SVR(kernel="precomputed", C=bound, epsilon=epsilon, tol=1e-5).fit(gram, y)
    assert ours.converged
    assert abs(ours.weights.sum()) < 1e-9
    assert np.abs(ours.weights).max() <= bound
    np.testing.assert_allclose(gram @ ours.weights + ours.bias, theirs.predict(gram), atol=2e-3)
    if name != "linear":  # whose weights are not unique
        assert len(np.setxor1d(np.flatnonzero(ours.weights), theirs.support_)) <= 1


def test_a_hopeless_problem_stops_at_the_cap_and_says_so():
    rng = np.random.default_rng(0)
    x = np.repeat(rng.normal(size=(40, 2)), 2, axis=0)
    result = solve_svr(Kernel()(x), rng.normal(0, 1e6, 80), C=1e12, epsilon=0, max_iterations=500)
    assert (result.iterations, result.converged) == (500, False)
    assert np.isfinite(result.weights).all()


def test_missing_values_are_refused():
    with pytest.raises(DataError, match="finite"):
        solve_svr(np.eye(2), [1, np.nan])


def test_a_smooth_kernel_on_rough_data_takes_few_steps():
    """Pair steps alone, which is all that LIBSVM takes, zigzag here."""
    rng = np.random.default_rng(0)
    gram, y = Kernel()(rng.uniform(0, 1.5, (40, 2))), rng.normal(size=40)
    theirs = SVR(kernel="precomputed", C=100, epsilon=0.2, tol=2e-4).fit(gram, y)
    ours = solve_svr(gram, y, C=100, epsilon=0.2, tolerance=2e-4)
    assert ours.converged
    assert ours.iterations < theirs.n_iter_ / 5
    np.testing.assert_allclose(gram @ ours.weights + ours.bias, theirs.predict(gram), atol=5e-3)
