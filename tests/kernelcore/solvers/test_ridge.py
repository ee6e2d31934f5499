import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from kernelcore import Kernel
from kernelcore.solvers.ridge import solve_ridge


def single(array):
    return np.ascontiguousarray(array, np.float32)


@given(
    seed=st.integers(0, 10**6),
    samples=st.integers(1, 150),
    supports=st.integers(1, 40),
    targets=st.integers(1, 20),
    penalty=st.sampled_from([1e-3, 1.0]),
    has_bias=st.booleans(),
)
def test_the_fit_agrees_with_scikit_learn_and_the_leverages_with_an_inverse(
    seed, samples, supports, targets, penalty, has_bias
):
    rng = np.random.default_rng(seed)
    x, z, kernel = rng.normal(size=(samples, 3)), rng.normal(size=(supports, 3)), Kernel("matern32", 0.7)
    values, weights = single(rng.normal(5, 1, (samples, targets))), rng.uniform(0.1, 3, samples)
    columns, gram = single(kernel(z, x)), single(kernel(z))
    padding = np.full((supports, 7), np.nan, np.float32)
    fit = solve_ridge(np.c_[columns, padding], np.c_[gram, padding], values, weights, penalty, has_bias, True)

    # In these coordinates the penalty is the plain sum of squares.
    unmix = np.linalg.inv(np.linalg.cholesky(gram.astype(float))).T
    peer = Ridge(penalty, fit_intercept=has_bias, solver="svd").fit(columns.T @ unmix, values.astype(float), weights)
    np.testing.assert_allclose(fit.coefficients[:, 0], peer.intercept_, atol=1e-5)
    np.testing.assert_allclose(fit.coefficients[:, 1:], peer.coef_.reshape(targets, -1) @ unmix.T, rtol=1e-5, atol=1e-5)

    design, probes = (np.r_[np.ones((int(has_bias), part.shape[1])), part] for part in (columns, gram))
    normal = design * weights @ design.T + np.pad(penalty * gram.astype(float), (int(has_bias), 0))
    np.testing.assert_allclose(fit.leverages, (probes * np.linalg.solve(normal, probes)).sum(axis=0), rtol=1e-6)


def test_a_repeated_support_gets_no_weight_and_no_support_leaves_the_mean():
    x = np.linspace(0, 3, 20)[:, None]
    values, z = single(np.sin(x)), x[[2, 9, 9, 17]]

    def solve(z):
        return solve_ridge(single(Kernel()(z, x)), single(Kernel()(z)), values, np.ones(20), 1e-3, True, False)

    np.testing.assert_allclose(solve(z).coefficients[0], np.insert(solve(z[[0, 1, 3]]).coefficients[0], 3, 0))
    np.testing.assert_allclose(solve(z[:0]).coefficients, [[values.mean()]], rtol=1e-6)
