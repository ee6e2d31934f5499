import functools

import numpy as np
import pytest
from scipy.signal import lfilter

from identification import NARX, PoorFitWarning, Settings, rmse
from identification.data.memory import Regressors
from identification.data.records import Lags, Signals
from identification.narx.functions.limits import Limits
from identification.narx.functions.team import combine
from identification.narx.search import race
from identification.narx.search.candidates import Metric
from identification.narx.search.fitter import Fitter
from identification.narx.search.folds import Candidate, Folds
from kernelcore import UsageError
from kernelcore.solvers.metric import Shape
from tests.support import records
from tests.support.systems import plant_record


def test_a_long_memory_is_found_and_still_starts_from_ten_samples(wiener):
    model, u, y = wiener
    assert "slow filters" in model.summary()
    assert model.max_lag_ == 10
    assert rmse(y, model.free_run(u, y)) < 0.07 * y.std()
    assert model.model_.cross_validation_rmse < 0.3 * model.model_.linear_rmse


def test_a_fifth_of_the_outputs_may_be_missing():
    record = records.simulated("Hammerstein", 3)
    u, y = record.train
    holed = np.where(np.random.default_rng(0).random(len(y)) < 0.2, np.nan, y)
    whole, broken = (NARX(2, 2, kernel="metric").fit(u, own) for own in (y, holed))
    errors = [record.score(model.simulate(record.test[0], record.test[1][:50])) for model in (whole, broken)]
    assert errors[1] < 1.1 * errors[0]
    assert broken.summary().count("learnt metric") == len(broken.model_.members)


@pytest.mark.parametrize("every", [2, 5])
def test_the_output_may_be_measured_less_often_than_the_input(every):
    u = np.random.default_rng(0).normal(size=100 * every)
    y = lfilter([0, 1], [1, -0.7], np.tanh(u))
    model = NARX().fit(u, np.where(np.arange(len(y)) % every, np.nan, y))
    assert rmse(y, model.free_run(u, y)) < 0.1 * y.std()


def test_noise_gets_the_linear_model_and_a_warning():
    u, y = np.random.default_rng(0).normal(size=(2, 300))
    with pytest.warns(PoorFitWarning, match="hardly better than its mean"):
        model = NARX(2, 2).fit(u, y)
    assert model.n_support_ == 0
    assert model.model_.cross_validation_rmse == model.model_.linear_rmse


def test_a_long_record_is_judged_on_whole_folds_and_reports_its_progress(monkeypatch):
    monkeypatch.setattr(race, "_MOST_SAMPLED", 200)
    u, y = plant_record("bilinear", 0, 1600)
    done = []
    model = NARX(2, 2, kernel="metric").fit(u[:800], y[:800], progress=done.append)
    assert rmse(y[800:], model.free_run(u[800:], y[800:])) < 0.08 * y.std()
    assert done == sorted(done)
    assert done[-1] == 1
    assert np.diff([0, *done]).max() < 0.2


def test_outputs_that_lean_on_each_others_measurements_still_run_together():
    """Each of two sensors of one state says more about the other's next value than the input does."""
    random = np.random.default_rng(0)
    u = random.normal(size=700)
    state = lfilter([0, 1], [1, -0.9], u + 0.5 * random.normal(size=700))
    y = state[:, None] + 0.3 * random.normal(size=(700, 2))
    model = NARX(n_support=0).fit(u[:500], y[:500])
    assert not all(any(team.lags.u[1:]) for team in model.model_.teams)
    run = model.free_run(u[500:], y[500:])
    lower, upper = model.interval(run, 0.9)
    assert rmse(y[500:], run) < 0.6 * y.std()
    assert np.mean((lower <= y[500:]) & (y[500:] <= upper)) > 0.75


def test_a_kernel_that_fades_beyond_the_data_is_charged_for_it():
    u = np.random.default_rng(0).normal(size=1500)
    y = np.append(0, u[:-1] ** 3) + 0.05 * u[::-1]
    regressors = Regressors(Lags((), ((1,),)))
    pairs = regressors.pairs(Signals.of(np.column_stack([y, u])))
    fitter_of = functools.partial(Fitter, settings=Settings(), limits=Limits(0, 1e6))
    folds = Folds(lambda _: pairs, pairs.measured, fitter_of, count=4, most_fitted=1500, by_blocks=True)
    folds.patience = np.inf
    cubic, gaussian = (Candidate(regressors, Metric(Shape(profile, 1))) for profile in ("cubic", "gaussian"))
    for candidate in (cubic, gaussian):
        folds.advance(candidate, 4)
    assert folds.extrapolation(cubic) < 1.5 < 3 < folds.extrapolation(gaussian)


def test_a_member_that_goes_astray_does_not_take_the_mean_with_it():
    assert combine(np.array([[1.0], [1.2], [90.0]]), np.ones(3), leeway=0.5) == pytest.approx(1.3)


def test_a_fixed_model_has_intervals_on_request():
    u, y = plant_record("linear", 0, 200)
    with pytest.raises(UsageError, match="intervals=True"):
        NARX(2, 2, n_support=0, refine=False).fit(u, y).interval(y)
    lower, upper = NARX(2, 2, n_support=0, refine=False, intervals=True).fit(u, y).interval(y)
    assert np.all(lower < upper)


def test_the_tanks_and_the_drives(real_file):
    real_file("identification/DATAUNIF.MAT")
    tanks = records.tanks()
    assert tanks.score(records.fitted_run(NARX(), tanks)[0]) < 0.33
    drives = records.drives()
    model = NARX().fit(*drives.train)
    for record in drives.tests.values():
        assert record.score(model.simulate(record.test[0], record.test[1][:10])) < 0.08
