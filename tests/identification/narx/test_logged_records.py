"""Records as plants give them: under feedback, with faults of the logger, and from plants that do not settle."""

import numpy as np
import pytest
from scipy.signal import lfilter

from identification import NARX, FeedbackWarning, UnstableModelWarning, rmse
from identification.data.records import Lags, Signals
from identification.narx.functions.stability import largest_pole, stabilised
from tests.support import loops


def error(model, u, y):
    return rmse(y, model.free_run(u, y))


def test_a_closed_loop_gives_the_plant():
    model = NARX().fit(*loops.closed_loop(4, samples=1000))
    u = np.repeat([0, 0.3], 20)
    run = model.simulate(u)
    np.testing.assert_allclose(run - run[19], lfilter(*loops.FIRST_ORDER, u), atol=0.04)
    assert "under feedback" in model.summary()


def test_a_record_of_the_controller_alone_is_named():
    with pytest.warns(FeedbackWarning, match="controller"):
        NARX(n_support=0).fit(*loops.closed_loop(1, moves=0, samples=500))


def test_a_spike_and_missing_inputs_cost_neither_accuracy_nor_the_dead_time():
    u, y, *test = loops.open_loop(1, dead_time=30)
    u[np.random.default_rng(0).random(len(u)) < 0.02] = np.nan
    y[504] += 10
    with pytest.warns(UserWarning, match="1 spike"):
        assert error(NARX().fit(u, y), *test) < 0.02


def test_a_very_long_dead_time_is_found():
    u, y, *test = loops.open_loop(1, dead_time=120)
    with pytest.warns(UserWarning, match="dead time beyond"):
        assert error(NARX(n_support=0).fit(u, y), *test) < 0.25 * y.std()


def test_a_slow_plant_may_be_measured_every_fifth_sample():
    u, y, *test = loops.open_loop(1)
    assert error(NARX().fit(u, np.where(np.arange(len(y)) % 5, np.nan, y)), *test) < 0.03


def test_a_linear_integrator_stays_linear_and_its_interval_widens():
    u, y, test, truth = loops.integrator(2)
    model = NARX().fit(u, y)
    lower, upper = model.interval(model.simulate(test, truth[:50]))
    assert model.n_support_ == 0
    assert (upper - lower)[-1] > 3 * (upper - lower)[60]
    assert np.mean((lower <= truth) & (truth <= upper)) > 0.9
    assert np.abs(np.linalg.eigvals(model.linearise(0.0, 0.0).A)).max() == pytest.approx(1, abs=1e-3)


def test_a_rectifier_is_learnt_from_a_binary_input():
    u, y, *test = loops.rectifier(1)
    assert error(NARX().fit(u, y), *test) < 0.25 * y.std()


def test_slow_growth_is_named_and_can_be_taken_out():
    random = np.random.default_rng(0)
    u, y = np.zeros((2, 500))
    for n in range(1, 500):
        y[n] = 1.02 * y[n - 1] + 0.1 * u[n - 1] + 1e-4 * random.normal()
        u[n] = random.normal() - 0.5 * y[n]
    with pytest.warns(UnstableModelWarning, match=r"1\.0(2|19)"):
        model = NARX(1, 1, n_support=0, scale=False).fit(u, y)
    pairs = Lags((1,), ((1,),)).pairs(Signals.of(np.column_stack([y, u])))
    assert largest_pole(stabilised(model.model_.members[0].function, pairs), pairs) == pytest.approx(1)
