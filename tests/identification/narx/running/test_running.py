"""Runs along a record, the stepper and the linearisation are separate code, and must agree."""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy.signal import dlsim, lfilter

from identification import NARX, DivergenceError, rmse
from kernelcore import DataError, Kernel
from tests.support.systems import plant_record


@pytest.fixture(params=["wiener", "coupled"])
def fitted(request):
    return request.getfixturevalue(request.param)


def with_holes(y, share=0.2):
    holes = np.random.default_rng(0).random(y.shape) < share
    holes[:12] = False
    return np.where(holes, np.nan, y)


def test_a_stepper_gives_the_free_run_and_with_measurements_the_predictions(fitted):
    model, u, y = fitted
    free = model.stepper(u[:12], y[:12], adaptation=0)
    corrected = copy.deepcopy(free)
    np.testing.assert_allclose([free.step(level) for level in u[12:90]], model.simulate(u, y[:12])[12:90], atol=1e-9)
    y = with_holes(y)
    ahead = [corrected.step(u[n], measured=y[n - 1]) for n in range(12, 90)]
    np.testing.assert_allclose(ahead, model.predict(u, y)[12:90], atol=1e-9)


@pytest.mark.parametrize("steps", [1, 2, 7])
def test_steps_ahead_is_a_short_run(fitted, steps):
    model, u, y = fitted
    expected = model.simulate(u[:61], y[: 61 - steps])[-1]
    np.testing.assert_allclose(model.predict(u, y, steps)[60], expected, atol=1e-9)


def test_missing_outputs_neither_restart_a_run_nor_let_a_prediction_look_ahead(fitted):
    model, u, y = fitted
    holed = with_holes(y)
    np.testing.assert_allclose(model.free_run(u, holed), model.free_run(u, y), atol=1e-12)
    holed[57:60] = np.nan
    later = np.concatenate([holed[:60], holed[60:] + 1])
    np.testing.assert_allclose(model.predict(u, holed, 2)[:62], model.predict(u, later, 2)[:62], atol=1e-12)


def test_the_linear_model_gives_the_response_to_small_changes(fitted):
    model = fitted.model
    system = model.linearise(0.2, tolerance=0.005)
    stepper = model.stepper(0.2)
    rest = stepper.step(0.2)
    changes = 1e-4 * np.random.default_rng(0).normal(size=40)
    response = np.reshape([stepper.step(0.2 + change) - rest for change in changes], (40, -1))
    np.testing.assert_allclose(dlsim(system, changes)[1], response, atol=0.01 * np.abs(response).max())
    assert system.dt == (model.model_.time_step or 1)


def test_a_linear_plant_is_linearised_to_itself_in_its_own_units():
    u = 1e3 * np.random.default_rng(0).normal(size=200)
    y = 50 + lfilter([0, 2e-3, 1e-3], [1, -1.2, 0.5], u)
    system = NARX(2, 2, n_support=0).fit(u, y).linearise(u=100, y=51)
    np.testing.assert_allclose(dlsim(system, u)[1][:, 0], y - 50, atol=1e-6)


def test_a_stepper_takes_inputs_by_name_and_names_what_is_wrong():
    u, y = plant_record("sine", 0, 200)
    frame = pd.DataFrame({"valve": u, "heat": u[::-1]})
    model = NARX(2, 2, kernel=Kernel("polynomial"), n_support=12, penalty=0, refine=False).fit(frame, y)
    stepper = model.stepper(frame[["heat", "valve"]][:5], y[:5])
    assert stepper.step({"heat": u[-6], "valve": u[5]}) == pytest.approx(model.simulate(frame[:6], y[:5])[5])
    for attempt, complaint in [
        (lambda: stepper.step(1.0), "2 value"),
        (lambda: stepper.step({"valve": 1}), "lacks the input 'heat'"),
        (lambda: stepper.step([1, np.nan]), "missing"),
        (lambda: model.stepper(frame[:1], y[:1]), "2 samples"),
        (lambda: model.linearise(frame[:2]), "one value for each"),
    ]:
        with pytest.raises(DataError, match=complaint):
            attempt()
    with pytest.raises(DivergenceError):
        [stepper.step([50, 50]) for _ in range(30)]


def test_each_of_several_outputs_sees_the_others(coupled):
    model, u, y = coupled
    assert "regressors of b: b[n-1], u[n-1], a[n-1]" in model.summary()
    run = model.free_run(u, pd.DataFrame(y[:, ::-1], columns=["b", "a"]))
    assert all(rmse(measured, own) < 0.03 * measured.std() for measured, own in zip(y.T, run.T, strict=True))
    with pytest.raises(DataError, match="has 2 output"):
        model.free_run(u, y[:, 0])


def test_intervals_hold_about_their_share_and_widen_with_the_steps(wiener):
    model, u, y = wiener
    run = model.simulate(u, y[:50])
    for level in (0.5, 0.9):
        lower, upper = model.interval(run, level)
        assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(level, abs=0.16)
    slow = lfilter([0, 1], [1, -0.95], u + np.random.default_rng(0).normal(size=len(u)))
    model = NARX(1, 1, n_support=0).fit(u, slow)
    widths = [model.interval(0.0, steps=steps)[1] for steps in (1, 4, None)]
    assert widths[0] == pytest.approx(1.96, rel=0.1)
    assert widths == sorted(set(widths))
