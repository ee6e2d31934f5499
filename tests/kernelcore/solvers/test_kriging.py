import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

from kernelcore.kernels.two_scales import TwoScales
from kernelcore.solvers.kriging import solve_kriging


@given(seed=st.integers(0, 1000), samples=st.integers(1, 60), targets=st.integers(1, 3))
def test_the_estimate_is_scikit_learns(seed, samples, targets):
    random = np.random.default_rng(seed)
    places, values, noise = (
        random.random((samples, 2)),
        random.random((samples, targets)),
        random.uniform(0.01, 1, samples),
    )
    theirs = 0.6 * Matern(0.3, nu=1.5) + 0.4 * Matern(1.2, nu=1.5) + ConstantKernel(100)
    expected = GaussianProcessRegressor(theirs, alpha=noise, optimizer=None).fit(places, values).predict(places)
    gram = TwoScales(0.3, 0.4).correlation(np.linalg.norm(places[:, None] - places, axis=2))
    coefficients = solve_kriging(gram.astype(np.float32), values.astype(np.float32), noise)
    np.testing.assert_allclose(
        coefficients[:, 0] + gram @ coefficients[:, 1:].T, expected.reshape(samples, -1), atol=1e-4
    )
