import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline as Spline

from kernelcore import (
    BSpline,
    Columns,
    DataError,
    Kernel,
    Morlet,
    Product,
    Sum,
    UsageError,
    Wavelet,
    scaling_function,
    wavelet_function,
)

X, Z = np.random.default_rng(0).uniform(-2, 2, (2, 21, 3))
rolloffs = st.floats(1e-4, 1 / 3)


def phi(x, b):
    return np.pi / 2 * np.sinc(x) * np.sinc(b * x + 0.5)


def psi(x, b):
    return 2 * phi(2 * x - 1, b) - phi(0.5 - x, b)


def summed(function, b, x, z, weights, shifts):
    k = np.arange(shifts[0], shifts[1] + 1)
    return sum(
        weight * 2.0**j * function(2.0**j * x[:, None] - k, b) @ function(2.0**j * z[:, None] - k, b).T
        for j, weight in weights.items()
    )


def test_known_values():
    assert scaling_function([-0.5, 0.25, 0.5], 0.25) == pytest.approx(
        [0.7842133036, 0.7849039916, 0.4705279821], abs=1e-10
    )
    assert wavelet_function([0, 0.25, 0.5], 0.25) == pytest.approx([-0.4705279821, 0.7835226155, 1], abs=1e-10)
    assert scaling_function(-1.5, 1 / 3) == pytest.approx(-1 / 3, abs=1e-14)
    approximation, detail = (Wavelet((0, 0), function, rolloff=0.25) for function in ("phi", "psi"))
    assert approximation([[0.3]], [[0.7]]) == pytest.approx(0.7497760333, abs=1e-10)
    assert approximation([[0.25]]) == pytest.approx(0.8408450569, abs=1e-10)
    assert detail([[0.3]], [[0.7]]) == pytest.approx(-0.2992839329, abs=1e-10)


@given(rolloffs, st.floats(-50, 50), st.floats(-12, 0))
def test_functions_are_exact_near_their_removable_points(b, anywhere, power):
    x = np.array([anywhere, 0, 0.5, -0.5 / b]) + 10**power
    np.testing.assert_allclose(scaling_function(x, b), phi(x, b), atol=1e-12)
    np.testing.assert_allclose(wavelet_function(x, b), psi(x, b), atol=1e-12)


@pytest.mark.parametrize(("b", "orthonormal"), [(0.1, True), (0.25, True), (1 / 3, True), (0.5, False)])
def test_orthonormal_up_to_a_third(b, orthonormal):
    step = 1 / 8  # the functions are band-limited, so this sum is the integral
    x = np.arange(-2000, 2000, step)
    basis = [scaling_function(x - k, b) for k in (-1, 0, 1)]
    basis += [2 ** (j / 2) * wavelet_function(2**j * x - k, b) for j in (0, 1) for k in (-1, 0, 1)]
    departure = np.abs(np.inner(basis, basis) * step - np.eye(9)).max()
    assert departure < 1e-9 if orthonormal else departure > 0.01


@given(rolloffs, st.sampled_from(["phi", "psi"]), st.sampled_from(["unit", "dyadic"]), st.integers(-9, 2))
def test_truncated_kernel_is_the_sum_of_translates(b, function, weights, coarsest):
    levels = [(coarsest, coarsest + extra) for extra in range(3)]
    expected = 1.0
    for x, z, (first, last) in zip(X.T, Z.T, levels, strict=True):
        by_level = {j: 1 if weights == "unit" else 2.0**-j for j in range(first, last + 1)}
        expected = expected * summed({"phi": phi, "psi": psi}[function], b, x, z, by_level, (-7, 10))
    np.testing.assert_allclose(Wavelet(levels, function, weights, b, (-7, 10))(X, Z), expected, atol=1e-10)


@pytest.mark.parametrize("b", [0.2, 1 / 3])
def test_closed_forms_are_the_infinite_sums(b):
    x = np.append(X[:, 0], [0, 1e-9, 0.5 / b])

    def series(function, weights):
        return summed(function, b, x, x, weights, (-4000, 4000))

    expected = {
        "phi": series(phi, {-1: 2, 0: 1, 1: 0.5}),
        "psi": series(psi, {-1: 2, 0: 1, 1: 0.5}),
        "graded": series(phi, {-1: 2}) + series(psi, {-1: 2 / 16, 0: 2 / 256}),
    }
    for function, matrix in expected.items():
        np.testing.assert_allclose(Wavelet((-1, 1), function, rolloff=b)(x[:, None]), matrix, atol=1e-9)


def test_morlet():
    t = (X[:, None] - Z) / 1.5
    np.testing.assert_allclose(Morlet(1.5)(X, Z), np.prod(np.cos(1.75 * t) * np.exp(-(t**2) / 2), axis=2), atol=1e-14)


@pytest.mark.parametrize("degree", [1, 3, 7, 15])
def test_b_spline_matches_scipy(degree):
    spline = Spline.basis_element(np.arange(degree + 2) - (degree + 1) / 2, extrapolate=False)
    expected = np.nan_to_num(spline((X[:, None] - Z) / 0.8)).prod(axis=2)
    np.testing.assert_allclose(BSpline(0.8, degree)(X, Z), expected, atol=1e-13)


def test_sums_and_products_nest_over_columns():
    bell, cubic, wavelet, morlet = Kernel("gaussian", 2), Kernel("polynomial"), Wavelet(), Morlet()
    inner = Sum([Columns(bell, [1], weight=3), wavelet])
    kernel = Sum([Product([Columns(inner, [2, 0]), Columns(cubic, [1])]), morlet])
    group = 3 * bell(X[:, :1], Z[:, :1]) + wavelet(X[:, [2, 0]], Z[:, [2, 0]])
    np.testing.assert_allclose(kernel(X, Z), group * cubic(X[:, 1:2], Z[:, 1:2]) + morlet(X, Z), atol=1e-11)


@pytest.mark.parametrize(
    "kernel", [Wavelet(), Wavelet((0, 2), "psi", rolloff=1.22, shifts=(-2, 0), any_rolloff=True), Morlet(), BSpline()]
)
def test_positive_semidefinite(kernel):
    assert np.linalg.eigvalsh(kernel(X)).min() > -1e-10


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: Wavelet(rolloff=0.4),
        lambda: Wavelet(rolloff=0),
        lambda: Wavelet(function="phi", rolloff=0.4, any_rolloff=True),
        lambda: Wavelet(function="phi", rolloff=0.4, shifts=(0, 1)),
        lambda: Wavelet(shifts=(0, 1)),
        lambda: Wavelet((1, 0)),
        lambda: Wavelet((0.5, 1)),
        lambda: Wavelet([(0, 1), (0,)]),
        lambda: Wavelet([(0, 1), (0, 1)])(X),
        lambda: BSpline(degree=2),
        lambda: Morlet(0),
        lambda: Sum([]),
        lambda: Sum(["gaussian"]),
        lambda: Columns(Morlet(), [3])(X),
    ],
)
def test_impossible_kernels_are_refused(attempt):
    with pytest.raises(UsageError):
        attempt()


def test_tables_must_agree():
    with pytest.raises(DataError, match="same columns"):
        Wavelet()(X, Z[:, :2])
