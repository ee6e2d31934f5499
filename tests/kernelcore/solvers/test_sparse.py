import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kernelcore import Kernel
from kernelcore.solvers.sparse import solve_sparse


def brute_force(columns, gram, y, weights, support, penalty):
    """The cost and coefficients (bias first) of the best fit on a given support."""
    design = np.c_[np.ones(len(y)), columns[:, support]]
    ridge = np.pad(penalty * gram[np.ix_(support, support)], ((1, 0), (1, 0)))
    coefficients = np.linalg.solve(design.T @ (weights[:, None] * design) + ridge, design.T @ (weights[:, None] * y))
    errors = (weights[:, None] * (design @ coefficients - y) ** 2).sum()
    return errors + np.trace(coefficients.T @ ridge @ coefficients), coefficients


problems = given(
    seed=st.integers(0, 10**6),
    candidates=st.integers(8, 90),
    targets=st.integers(1, 9),
    penalty=st.sampled_from([0, 1e-3, 1]),
)


def solved(seed, candidates, targets, penalty, **options):
    rng = np.random.default_rng(seed)
    x, z, kernel = rng.normal(size=(50, 2)), rng.normal(size=(candidates, 2)), Kernel("matern32", 2)
    y, weights = np.sin(x @ rng.normal(size=(2, targets))) + 100, rng.uniform(0.2, 2, 50)
    columns, gram = kernel(x, z), kernel(z)
    result = solve_sparse(columns, y, size=6, penalty=penalty, candidate_gram=gram, sample_weights=weights, **options)
    return result, lambda support: brute_force(columns, gram, y, weights, list(support), penalty)


@problems
def test_each_greedy_step_is_the_best_one(seed, candidates, targets, penalty):
    result, fit = solved(seed, candidates, targets, penalty, passes=0)
    assert len(result.support) == 6
    for step in range(6):
        before = list(result.support[:step])
        best = min(fit([*before, c])[0] for c in range(candidates) if c not in before)
        assert fit(result.support[: step + 1])[0] <= best * (1 + 1e-7)


@problems
def test_exchange_ends_where_no_swap_helps_with_exact_weights(seed, candidates, targets, penalty):
    result, fit = solved(seed, candidates, targets, penalty, passes=100)
    cost, coefficients = fit(result.support)
    np.testing.assert_allclose(np.vstack([result.bias, result.weights]), coefficients, rtol=1e-5, atol=1e-5)
    for gone in result.support:
        rest = [c for c in result.support if c != gone]
        best = min(fit([*rest, c])[0] for c in range(candidates) if c not in result.support)
        assert cost - best <= 0.0011 * (fit(rest)[0] - cost) + 1e-9


def test_duplicate_columns_and_flat_targets_add_nothing():
    gram = Kernel()(np.repeat([[0.0], [1.0], [2.5]], 4, axis=0))
    assert len(solve_sparse(gram, np.repeat([1.0, 5.0, 2.0], 4), size=10).support) == 2
    flat = solve_sparse(gram, np.full(12, 7.0), size=10)
    assert (len(flat.support), flat.bias[0]) == (0, 7.0)
