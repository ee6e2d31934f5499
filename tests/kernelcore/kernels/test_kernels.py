import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics import pairwise

from kernelcore import DataError, Kernel, UsageError
from kernelcore.kernels.basic import KERNEL_NAMES, fill_gram

LENGTH = 1.7
ORACLES = {
    "gaussian": lambda x, z: pairwise.rbf_kernel(x, z, gamma=0.5 / LENGTH**2),
    "matern12": Matern(LENGTH, nu=0.5),
    "matern32": Matern(LENGTH, nu=1.5),
    "matern52": Matern(LENGTH, nu=2.5),
    "inverse_multiquadric": lambda x, z: (cdist(x, z, "sqeuclidean") + LENGTH**2) ** -0.5,
    "linear": lambda x, z: x @ z.T / LENGTH**2,
    "polynomial": lambda x, z: pairwise.polynomial_kernel(x, z, degree=3, gamma=LENGTH**-2, coef0=1),
    "sigmoid": lambda x, z: pairwise.sigmoid_kernel(x, z, gamma=LENGTH**-2, coef0=1),
}


@pytest.mark.parametrize("features", [1, 3, 7])
@pytest.mark.parametrize("name", KERNEL_NAMES)
def test_kernels_agree_with_scikit_learn_in_both_precisions(name, features):
    rng = np.random.default_rng(features)
    x, z = rng.normal(size=(9, features)), rng.normal(size=(37, features))
    expected = ORACLES[name](x, z)
    np.testing.assert_allclose(Kernel(name, LENGTH)(x, z), expected, rtol=1e-12, atol=1e-14)
    single = np.empty(expected.shape, "f4")
    fill_gram(Kernel(name, LENGTH).spec, x.astype("f4"), z.T.astype("f4", order="C"), single)
    np.testing.assert_allclose(single, expected, rtol=1e-5, atol=1e-6)


def test_the_exponential_is_accurate_over_its_range_and_vanishes_beyond():
    distances = np.r_[0, np.geomspace(1e-9, 350, 999)]
    np.testing.assert_allclose(Kernel("matern12")([[0]], distances[:, None])[0], np.exp(-distances), rtol=2e-13)
    assert 0 <= Kernel("gaussian")([[0]], [[1e9]])[0, 0] < 1e-150


def test_bad_kernels_and_shapes_are_refused():
    with pytest.raises(UsageError, match="unknown kernel"):
        Kernel("rbff")
    with pytest.raises(UsageError, match="positive length"):
        Kernel(length=0)
    with pytest.raises(DataError, match="same columns"):
        Kernel()(np.ones((3, 2)), np.ones((3, 4)))
