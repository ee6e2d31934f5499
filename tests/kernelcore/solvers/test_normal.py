import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kernelcore.solvers.normal import ROUNDING, rough_normal


@given(st.integers(1, 300), st.integers(1, 70))
def test_it_is_the_product_to_single_precision(rows, columns):
    jacobian = np.random.default_rng(rows).normal(size=(rows, columns)) * np.geomspace(1e-3, 1e3, columns)
    sizes = np.linalg.norm(jacobian, axis=0)
    error = rough_normal(np.pad(jacobian, [(0, 0), (0, -columns % 16)]), columns) - jacobian.T @ jacobian
    assert np.abs(error / np.outer(sizes, sizes)).max() < 10 * ROUNDING
