import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelcore import DataError, Kernel, LinearProgramme, UsageError, Wavelet
from tests.support.narx_peers import dense_programme


def problem(seed, samples=60, kernel=None):
    random = np.random.default_rng(seed)
    x = random.normal(size=(samples, 2))
    return (kernel or Wavelet())(x), np.sin(2 * x[:, 0]) * x[:, 1] + 0.1 * random.normal(size=samples), x


@given(
    st.integers(0, 1000),
    st.sampled_from([Wavelet(), Kernel("gaussian", 0.2), Kernel("gaussian", 5), Kernel("sigmoid"), Kernel("linear")]),
    st.sampled_from([0.01, 1, 100]),
    st.sampled_from([0, 0.05, 0.5]),
    st.booleans(),
)
def test_optimum_is_that_of_linprog(seed, kernel, C, epsilon, with_trend):
    gram, y, x = problem(seed, kernel=kernel)
    free = np.column_stack([x, np.ones(len(x))])[:, : 3 * with_trend]
    solution = LinearProgramme(gram, y, free).solve(C, epsilon)
    misfit = np.abs(y - gram @ solution.weights - free @ solution.free_weights)
    attained = np.abs(solution.weights).sum() + C * np.maximum(misfit - epsilon, 0).sum()
    assert attained == pytest.approx(solution.objective, rel=1e-9)
    assert attained == pytest.approx(dense_programme(gram, y, C, epsilon, free), rel=1e-7)
    assert solution.gap < 1e-7


def test_a_warm_path_equals_cold_solves_in_fewer_steps():
    gram, y, _ = problem(0, 300)
    programme, warm_steps, cold_steps = LinearProgramme(gram, y), 0, 0
    for C, epsilon in [(1, 0.1), (2, 0.1), (4, 0.1), (4, 0.05), (4, 0.0), (3, 0.0), (3, 0.2)]:
        warm, cold = programme.solve(C, epsilon), LinearProgramme(gram, y).solve(C, epsilon)
        assert warm.objective == pytest.approx(cold.objective, rel=1e-8)
        assert max(warm.gap, cold.gap) < 1e-7
        assert np.count_nonzero(warm.weights) < 75
        warm_steps, cold_steps = warm_steps + warm.iterations, cold_steps + cold.iterations
    assert warm_steps < 0.6 * cold_steps
    assert programme.solve(3, 0.2).iterations == 0


@pytest.mark.parametrize(("kernel_scale", "y_scale"), [(1, 1e-8), (1, 1e8), (1e-8, 1), (1e8, 1)])
def test_units_do_not_matter(kernel_scale, y_scale):
    """HiGHS's tolerances, and the size below which it drops an entry, are absolute."""
    gram, y, _ = problem(1)
    solution = LinearProgramme(kernel_scale * gram, y_scale * y).solve(5 / kernel_scale, 0.05 * y_scale)
    assert solution.objective == pytest.approx(
        dense_programme(gram, y, 5, 0.05) * y_scale / kernel_scale, rel=1e-7, abs=0
    )
    assert solution.gap < 1e-7


def test_repeated_samples_and_few_candidates():
    gram, y, _ = problem(2)
    columns, y = np.tile(gram[:, :10], (3, 2)), np.tile(y, 3)
    solution = LinearProgramme(columns, y).solve(3, 0.0)
    assert solution.objective == pytest.approx(dense_programme(columns, y, 3, 0.0), rel=1e-8)


def test_a_tube_that_holds_everything_needs_no_support():
    gram, y, _ = problem(3)
    programme = LinearProgramme(gram, y)
    for _ in range(2):
        solution = programme.solve(1, 100)
        assert (solution.objective, solution.gap, solution.weights.any()) == (0, 0, False)
        assert programme.solve(1, 0.1).weights.any()


def test_bad_problems_are_refused():
    gram, y, _ = problem(4)
    with pytest.raises(UsageError):
        LinearProgramme(gram, y).solve(0, 0.1)
    with pytest.raises(DataError, match="finite"):
        LinearProgramme(gram, np.append(y[1:], np.nan))
    with pytest.raises(DataError, match="targets"):
        LinearProgramme(gram, y[1:])
