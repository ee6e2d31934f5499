import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from sklearn.linear_model import Lasso
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from identification import LocalSelector, RecursiveSelector, StepwiseSelector
from identification.selection.local_fit import design, select_locally
from kernelcore import DataError, UsageError
from tests.support.systems import (
    LOCALITY_POINTS,
    LOCALITY_TRUTH,
    OPERATING_POINTS,
    RELEVANT,
    locality_example,
    selection_example,
)

LOCAL = [LocalSelector, RecursiveSelector]


def chosen(selector, table, y):
    return selector.fit(table, y).get_support(indices=True).tolist()


@pytest.mark.filterwarnings("ignore:No features were selected", "ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [*LOCAL, StepwiseSelector])
def test_scikit_learn_conventions(kind):
    check_estimator(kind())


@pytest.mark.parametrize("example", OPERATING_POINTS)
@pytest.mark.parametrize("kind", [*LOCAL, StepwiseSelector])
def test_the_true_set_is_found(kind, example):
    selector, runs, least = (kind(OPERATING_POINTS[example]), 100, 95) if kind in LOCAL else (kind(), 10, 10)
    truth = [] if example == "noise" else RELEVANT
    assert sum(chosen(selector, *selection_example(example, seed)) == truth for seed in range(runs)) >= least


@pytest.mark.parametrize("kind", LOCAL)
def test_relevance_differs_between_operating_points(kind):
    fits = [kind(LOCALITY_POINTS).fit(*locality_example(seed)) for seed in range(100)]
    assert np.sum([(fit.local_support_ == LOCALITY_TRUTH).all(axis=1) for fit in fits], axis=0).min() >= 90
    assert fits[0].get_support().tolist() == LOCALITY_TRUTH[1]


@pytest.mark.parametrize("kind", LOCAL)
def test_local_model_is_in_the_users_units(kind):
    table = np.random.default_rng(0).uniform(-1, 1, (300, 3)) * [1e-4, 1, 1e4] + [0, 5, 1e7]
    fit = kind([1e-5, 5, 1e7]).fit(table, 1e6 + 2e4 * table[:, 0] - 3 * table[:, 1])
    np.testing.assert_allclose(fit.gradients_, [[2e4, -3, 0]], rtol=1e-6)
    assert fit.values_ == pytest.approx(1e6 + 0.2 - 15, abs=1e-6)


@given(st.integers(0, 1000))
def test_adaptive_lasso_matches_scikit_learn(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(80, 5)) @ (np.eye(5) + 0.3) + 0.2
    y = x @ [1, 0.5, 0.3, 0.2, 0] + random.normal(size=80)
    (level, *slopes), (squares,), _, _ = np.linalg.lstsq(np.column_stack([np.ones(80), x]), y)
    alpha = squares / (80 - 6) * 80 ** (2 / 3) / (2 * 80)
    lasso = Lasso(alpha, fit_intercept=False, tol=1e-12, max_iter=10**5).fit(x * np.abs(slopes), y - level)
    np.testing.assert_array_equal(select_locally(design(x, y).T @ design(x, y), 1.0).gradient != 0, lasso.coef_ != 0)


def test_recursive_weights_narrow_with_each_sample():
    table, y = selection_example("C", 0, 400)
    fit = RecursiveSelector([0] * 8, bandwidth=1.25).fit(table, y)
    widths = 1.25 * np.arange(1, 401) ** (-1 / 34)
    roots = np.sqrt(widths**-8 * np.exp(-np.sum((table / table.std(axis=0)) ** 2, axis=1) / (2 * widths**2)))
    expected = np.linalg.lstsq(np.column_stack([np.ones(400), table[:, RELEVANT]]) * roots[:, None], y * roots)[0]
    np.testing.assert_allclose([*fit.values_, *fit.gradients_[0, RELEVANT]], expected, rtol=1e-9)


@given(st.sets(st.integers(1, 1199), max_size=6), st.sampled_from([None, LOCALITY_POINTS]))
def test_streaming_equals_batch(cuts, points):
    table, y = locality_example(0, 1200)
    batch, stream = RecursiveSelector(points).fit(table, y), RecursiveSelector(points)
    for rows in np.split(np.arange(1200), sorted(cuts)):
        stream.partial_fit(table[rows], y[rows])
    np.testing.assert_array_equal(stream.local_support_, batch.local_support_)
    np.testing.assert_allclose(stream.gradients_, batch.gradients_, rtol=1e-9)


def test_streaming_memory_is_constant_and_early_answers_are_empty():
    table, y = locality_example(0, 6000)
    selector = RecursiveSelector().partial_fit(table[:5], y[:5])
    assert not selector.get_support().any()
    size = len(pickle.dumps(selector.partial_fit(table[5:1000], y[5:1000])))
    assert len(pickle.dumps(selector.partial_fit(table[1000:], y[1000:]))) == size


@pytest.mark.parametrize("kind", [*LOCAL, StepwiseSelector])
def test_frames_in_a_pipeline_with_constant_and_repeated_columns(kind):
    table, y = selection_example("A", 0)
    frame = pd.DataFrame(table, columns=list("abcdefgh")).assign(fixed=0.1, copy=lambda own: 3 - 2 * own.c)
    pipeline = make_pipeline(kind(), KNeighborsRegressor()).fit(frame[:400], y[:400])
    assert pipeline[0].get_feature_names_out().tolist() == ["c", "d", "e"]
    assert pipeline.score(frame[400:], y[400:]) > 0.9
    assert chosen(kind(), frame, np.full(len(y), 0.1)) == []


def test_operating_points_are_matched_by_name():
    table, y = locality_example(0)
    frame, points = pd.DataFrame(table, columns=list("abcd")), pd.DataFrame(LOCALITY_POINTS, columns=list("abcd"))
    assert LocalSelector(points[list("dcba")]).fit(frame, y).local_support_.tolist() == LOCALITY_TRUTH
    for point in (points.iloc[1, ::-1], points.iloc[1, ::-1].to_dict()):
        assert LocalSelector(point).fit(frame, y).points_.tolist() == LOCALITY_POINTS[1:]
    with pytest.raises(UsageError, match="lack the columns d"):
        LocalSelector(points[list("abc")]).fit(frame, y)
    with pytest.raises(UsageError, match="needs 4 values"):
        LocalSelector([0, 0]).fit(table, y)


def test_only_the_pair_step_finds_a_pure_interaction():
    table = np.random.default_rng(1).uniform(-1, 1, (400, 30))
    y = table[:, 7] * table[:, 21]
    assert chosen(StepwiseSelector(), table, y) == [7, 21]
    assert chosen(StepwiseSelector(pairs=False), table, y) != [7, 21]


@pytest.mark.parametrize(
    "interaction", [lambda a, b, c: a * b, lambda a, b, c: 2 * a * b * c, lambda a, b, c: np.sin(5 * a) * np.sin(5 * b)]
)
def test_pairs_are_found_among_many_beside_a_stronger_variable(interaction):
    table = np.random.default_rng(2).uniform(-1, 1, (1000, 40))
    y = 2 * table[:, 3] + interaction(table[:, 7], table[:, 21], table[:, 3])
    assert chosen(StepwiseSelector(), table, y) == [3, 7, 21]


def test_the_backward_step_drops_a_decoy_that_entered_first():
    table = np.random.default_rng(0).uniform(-1, 1, (500, 4))
    y = table[:, 1] + table[:, 2]
    table[:, 0] = y + table[:, 0] / 2
    assert StepwiseSelector(pairs=False).fit(table, y).subsets_[1:3] == [(0,), (1, 2)]


def test_curve_importances_and_a_requested_size():
    table, y = selection_example("A", 0, 2500)
    fit = StepwiseSelector().fit(table, y)
    assert fit.errors_[0] == 1
    assert fit.errors_.argmin() == 3
    assert np.argsort(-fit.importances_)[:3].tolist() == RELEVANT
    assert chosen(StepwiseSelector(2), table, y) == [2, 3]
    with pytest.raises(DataError, match="cannot select 9"):
        StepwiseSelector(9).fit(table, y)


def test_neighbours_in_time_make_unrelated_signals_look_related():
    signals = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(800, 6)), axis=0)
    assert len(chosen(StepwiseSelector(leave_out=0), signals[:, 1:], signals[:, 0])) >= 3
    assert chosen(StepwiseSelector(leave_out=30), signals[:, 1:], signals[:, 0]) == []
    assert chosen(StepwiseSelector(), signals[:, 1:], signals[:, 0]) == []
    assert chosen(StepwiseSelector(), signals, signals[:, 1] * signals[:, 2]) == [1, 2]


@pytest.mark.parametrize("leave_out", [None, 0])
def test_repeated_rows_count_once(leave_out):
    table, y = selection_example("A", 0)
    clean = StepwiseSelector(leave_out=leave_out).fit(table[:200], y[:200])
    for rows in (np.tile(np.arange(200), 4), np.repeat(np.arange(200), 4)):
        repeated = StepwiseSelector(leave_out=leave_out).fit(table[rows], y[rows])
        assert repeated.subsets_ == clean.subsets_
        np.testing.assert_array_equal(repeated.errors_, clean.errors_)


def test_sorted_tables_and_grids_are_not_taken_for_signals():
    table, y = selection_example("A", 0)
    for rows in (np.argsort(y), np.argsort(table[:, 2])):
        assert StepwiseSelector().fit(table[rows], y[rows]).leave_out_ == 0
    grid = np.indices([5] * 4).reshape(4, -1).T
    assert StepwiseSelector().fit(grid, grid[:, 0] * grid[:, 1]).leave_out_ == 0


@pytest.mark.parametrize("value", [-1, np.nan, np.inf, "1"])
@pytest.mark.parametrize("kind", [*LOCAL, StepwiseSelector])
def test_every_parameter_is_checked(kind, value):
    for name in kind().get_params().keys() - {"points"}:
        with pytest.raises(UsageError, match=name):
            kind(**{name: value}).fit(*locality_example(0, 30))


@pytest.mark.parametrize("unit", [1e-170, 1e170])
@pytest.mark.parametrize("kind", [*LOCAL, StepwiseSelector])
def test_values_that_cannot_be_squared_are_refused(kind, unit):
    table, y = locality_example(0, 100)
    for scaled in ((unit * table, y), (table, unit * y)):
        with pytest.raises(DataError, match="change their units"):
            kind().fit(*scaled)


def test_a_column_that_wakes_after_the_warm_up_is_named():
    table, y = locality_example(0, 600)
    table[:500, 2] = 0
    with pytest.warns(UserWarning, match="column 2 has no scale"):
        RecursiveSelector().fit(table, y)
