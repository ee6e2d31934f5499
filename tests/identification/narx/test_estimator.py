import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from identification import NARX, DivergenceError, DivergenceWarning, UnstableModelWarning, rmse
from kernelcore import LPSVR, BSpline, Columns, DataError, Kernel, Morlet, Product, Sum, UsageError, Wavelet
from tests.support import narx_peers, records
from tests.support.records import fitted_run, simulated
from tests.support.systems import plant_record

HERE = Path(__file__).parent
QUICK = {"kernel": Kernel("gaussian", 1.5), "n_support": 16, "penalty": 1e-3, "refine": False}
U, Y = plant_record("sine", 0, 400)


@pytest.fixture(scope="module")
def model():
    return NARX([1, 2], [1, 2], **QUICK).fit(U, Y)


def noise(samples, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, samples)


@pytest.mark.parametrize("plant", ["noisy sensor", "Hammerstein", "bilinear", "pendulum", "sine"])
def test_the_automatic_fit_beats_arx_where_it_can(plant):
    record = simulated(plant, 7)
    run, size = fitted_run(NARX(record.y_lags, record.u_lags), record)
    assert record.score(run) < 0.6 * record.score(narx_peers.arx(record)[0])
    assert size <= 41


@pytest.mark.parametrize("pole", [0.5, 0.95])
def test_an_exact_linear_plant_gets_the_linear_model(pole):
    y = lfilter([0, 1], [1, -pole], U)
    fitted = NARX(1, 1).fit(U, y)
    assert fitted.n_support_ == 0
    np.testing.assert_allclose(fitted.simulate(1e4 * U, [0]), 1e4 * y, atol=1e-6)


def test_no_support_and_no_refinement_is_least_squares():
    record = simulated("friction", 0)
    run, _ = fitted_run(NARX(record.y_lags, record.u_lags, n_support=0, refine=False), record)
    np.testing.assert_allclose(run, narx_peers.arx(record)[0], atol=1e-9)


@pytest.mark.parametrize("structure", ["composite", "joint"])
@pytest.mark.parametrize("solver", ["lp", "svr", "lssvr"])
def test_each_solver_and_structure_learns(solver, structure):
    fitted = NARX(2, 2, solver=solver, kernel="gaussian", structure=structure, folds=2).fit(U[:200], Y[:200])
    assert rmse(Y[200:], fitted.free_run(U[200:], Y[200:])) < 0.2 * Y.std()
    assert f"{structure} gaussian" in fitted.summary()
    assert solver in fitted.summary()


@pytest.mark.parametrize(
    "kernel",
    [Wavelet(), Wavelet((-2, 0), "phi", shifts=(-5, 5)), Product([Morlet(4), BSpline(3)]), Kernel("matern52", 2)],
)
def test_the_compiled_run_equals_a_loop_over_a_regressor(kernel):
    record = records.Record((U, Y), (U, Y), 3, [1, 3], [0, 1, 2])
    rows = narx_peers.training_rows(record)
    regressor = LPSVR(Sum([Columns(kernel, [0, 1]), Columns(kernel, [2, 3, 4])]), fit_intercept=False)
    regressor.fit(narx_peers.regressors(record, U, Y, rows), Y[rows])
    fitted = NARX([1, 3], [0, 1, 2], kernel=kernel, solver="lp", C=1, epsilon=0.1, linear=False, scale=False).fit(U, Y)
    expected = narx_peers.free_run(record, lambda x: regressor.predict([x])[0], U[:40], Y[:40], rows[:37])
    np.testing.assert_allclose(fitted.simulate(U[:40], Y[:3]), expected, atol=1e-7)


@given(st.integers(1, 12), st.integers(20, 59))
def test_k_steps_ahead_is_a_short_free_run(model, steps, row):
    start = row - steps - 1
    expected = model.simulate(U[start : row + 1], Y[start : start + 2])[-1]
    assert model.predict(U[:60], Y[:60], steps)[row] == pytest.approx(expected, abs=1e-10)


def test_a_run_starts_with_what_it_is_given_and_sees_no_later_output(model):
    run = model.simulate(U, Y[:10])
    np.testing.assert_array_equal(run[:10], Y[:10])
    np.testing.assert_array_equal(model.free_run(U[8:], np.append(Y[8:10], 0 * Y[10:]))[2:], run[10:])
    np.testing.assert_allclose(model.predict(U[8:40], Y[8:40], 10**9)[2:], run[10:40], atol=1e-10)
    assert np.ptp(model.simulate(np.full(20, 0.3))) < 1e-9


def test_looking_further_ahead_than_a_long_record_is_one_free_run(model, monkeypatch):
    monkeypatch.delattr("identification.narx.running.records._LookAhead")
    np.testing.assert_array_equal(model.predict(U, Y, 400), model.free_run(U, Y))


def test_the_first_of_several_records_may_be_tiny(model):
    first, second = model.free_run([U[:1], U], [Y[:1], Y])
    assert np.isnan(first).all()
    assert rmse([Y[:1], Y], [first, second]) == rmse(Y, second)
    np.testing.assert_array_equal(second, model.free_run(U, Y))


def test_gaps_split_a_record_and_records_do_not_touch():
    gappy = U.copy()
    gappy[200:203] = np.nan
    pieces = [U[:200], U[203:]], [Y[:200], Y[203:]]
    one, two = NARX(2, 2, **QUICK).fit(gappy, Y), NARX(2, 2, **QUICK).fit(*pieces)
    assert one.model_.pairs == two.model_.pairs == 397 - 2 * 2
    run, (first, second) = one.free_run(gappy, Y), two.free_run(*pieces)
    np.testing.assert_array_equal(run, np.concatenate([first, [np.nan] * 3, second]))
    assert np.flatnonzero(np.isnan(run)).tolist() == [0, 1, 200, 201, 202, 203, 204]
    np.testing.assert_allclose(second[2:], two.simulate(U[203:], Y[203:205])[2:])


def test_several_inputs_are_matched_by_name():
    frame = pd.DataFrame({"valve": noise(400, 1), "heat": noise(400, 2), "fixed": 0.1})
    y = pd.Series(lfilter([0, 1], [1, -0.5], frame.valve * np.roll(frame.heat, 2)), name="level")
    with pytest.warns(UserWarning, match="input 'fixed' never changes"):
        fitted = NARX([1], [[1], [3], [1]]).fit(frame, y)
    assert fitted.summary().startswith("regressors: level[n-1], valve[n-1], heat[n-3], fixed[n-1]")
    assert rmse(y, fitted.simulate(frame[["heat", "fixed", "valve"]], y[:3])) < 0.02 * y.std()
    with pytest.raises(DataError, match="lacks the input 'heat'"):
        fitted.simulate(frame[["valve", "fixed"]])


def test_the_missing_values_of_pandas_are_gaps():
    frame = pd.DataFrame({"a": U, "b": noise(400)}, dtype="Float64").mask(lambda own: own > 0.95)
    nullable, plain = (NARX(1, 1, n_support=0).fit(u, Y) for u in (frame, frame.astype(float)))
    np.testing.assert_array_equal(nullable.free_run(frame, Y), plain.free_run(frame, Y))


def test_units_do_not_matter(model):
    rescaled = NARX(2, 2, **QUICK).fit(1e-6 * U + 1, 1e9 * Y - 1e10)
    run = rescaled.simulate(1e-6 * U + 1, 1e9 * Y[:2] - 1e10)
    np.testing.assert_allclose((run + 1e10) / 1e9, model.simulate(U, Y[:2]), atol=1e-5)


@pytest.mark.parametrize("linear", [True, False])
def test_refinement_lowers_the_free_run_error_under_sensor_noise(linear):
    u, y = plant_record("noisy sensor", 0, 800)
    plain, refined = (
        rmse(
            y[400:],
            NARX(2, 2, **QUICK | {"refine": refine, "linear": linear}).fit(u[:400], y[:400]).free_run(u[400:], y[400:]),
        )
        for refine in (False, True)
    )
    assert refined < 0.75 * plain


def test_a_plain_time_series():
    y = np.full(300, 0.3)
    for n in range(1, 300):
        y[n] = 3.8 * y[n - 1] * (1 - y[n - 1])
    fitted = NARX().fit(None, y[:250])
    np.testing.assert_allclose(fitted.simulate(8, y[250:254]), y[250:258], atol=0.01)
    assert "unstable" not in fitted.summary()  # it is chaotic, but bounded


def test_saturation_is_found_but_rest_is_not_taken_for_it():
    u, y = lfilter([1], [1, -0.8], noise(600)), np.zeros(600)
    for n in range(1, 600):
        y[n] = min(0.8 * y[n - 1] + u[n - 1], 3)
    assert NARX(1, 1, **QUICK).fit(u, y).simulate(2 * u).max() == pytest.approx(3)
    assert "saturates" not in NARX(1, 1, saturation=False, **QUICK).fit(u, y).summary()
    pulses = np.abs(u) * (np.arange(600) % 100 < 40)
    assert "saturates" not in NARX(1, 1, **QUICK).fit(pulses, lfilter([0, 1], [1, -0.5], pulses).round(2)).summary()


def cubic_model():
    y = np.zeros(300)
    for n in range(1, 300):
        y[n] = 0.5 * y[n - 1] + 0.2 * y[n - 1] ** 3 + 0.3 * U[n - 1]
    return NARX(1, 1, **QUICK | {"kernel": Kernel("polynomial")}).fit(U[:300], y)


def test_divergence_is_reported():
    fitted, u = cubic_model(), np.repeat([0.0, 5.0], 30)
    with pytest.raises(DivergenceError, match=r"diverged at sample 3\d"):
        fitted.simulate(u, [0])
    with pytest.raises(DivergenceError):
        fitted.predict(u, 0 * u, steps=20)
    steady = NARX(1, 1, n_support=0).fit(U, Y).model_.members[0]
    fitted.model_.teams[0].members.append(steady)
    with pytest.warns(DivergenceWarning, match="1 of the 2"):
        assert np.isfinite(fitted.simulate(u, [0])).all()


def test_an_unstable_plant_is_fitted_one_step_ahead_and_named():
    u, y, dither = np.zeros(800), np.zeros(800), noise(800)
    for n in range(1, 800):
        y[n] = 1.3 * y[n - 1] + u[n - 1] + 0.01 * noise(1, n)[0]
        u[n] = dither[n] - y[n]
    for settings in ({}, {"horizon": 5}):
        with pytest.warns(UnstableModelWarning, match=r"pole of size 1\.(3|29)"):
            fitted = NARX(1, 1, n_support=0, **settings).fit(u, y)
        assert rmse(y, fitted.predict(u, y)) < 0.01


def test_lags_are_found_behind_a_long_delay_and_an_idle_input_is_dropped():
    u = np.column_stack([noise(600, 1), noise(600, 2)])
    y = lfilter([0] * 23 + [1], [1, -1.2, 0.5], np.tanh(2 * u[:, 1])) + 0.01 * noise(600)
    fitted = NARX().fit(u, y)
    assert fitted.u_lags_[0] == []
    assert 23 in fitted.u_lags_[1]
    assert rmse(y, fitted.free_run(u, y)) < 0.03 * y.std()


def test_lags_are_found_where_correlation_sees_none():
    u = noise(500)
    y = lfilter([0] * 7 + [1], [1, -0.5], u**2) + 0.01 * noise(500, 1)
    fitted = NARX(y_lags=[1]).fit(u, y)
    assert fitted.y_lags_ == [1]
    assert fitted.u_lags_ in ([[7]], [[7, 8]])


@pytest.mark.parametrize(("samples", "gap_every"), [(45, 100), (400, 9), (400, 6)])
def test_lags_are_found_in_short_and_broken_records(samples, gap_every):
    y = lfilter([0, 1], [1, -0.5], U[:samples])
    y[::gap_every] = np.nan
    assert rmse(y, NARX().fit(U[:samples], y).free_run(U[:samples], y)) < 1e-6


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"n_support": 0},
        QUICK | {"kernel": Product([Morlet(3), Columns(BSpline(4), [0])]), "input_kernel": Wavelet([(-2, 0), (-1, 0)])},
    ],
)
def test_a_saved_model_runs_identically(settings, tmp_path):
    fitted = NARX(2, 2, **settings).fit(U[:200], Y[:200])
    fitted.save(tmp_path / "model.json")
    loaded = NARX.load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.simulate(U), fitted.simulate(U))
    assert (loaded.settings, loaded.summary()) == (fitted.settings, fitted.summary())


def test_a_version_1_file_still_opens():
    """The sample was fitted to the sine plant."""
    assert rmse(Y, NARX.load(HERE / "model-version-1.json").simulate(U, Y[:2])) < 0.15 * Y.std()


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda document: document.update(version=4), "upgrade"),
        (lambda document: document.pop("format"), "not a saved"),
        (lambda document: document.pop("scales"), "damaged"),
        (lambda document: document.update(members=[]), "damaged"),
        (lambda document: document.update(pairs=np.inf), "damaged"),
        (lambda document: document.update(scales=[1, 10**400]), "damaged"),
        (lambda document: document.update(saturation=[1, -1]), "damaged"),
        (lambda document: document.update(saturation=[np.nan, None]), "damaged"),
        (lambda document: document.update(time_step="soon"), "damaged"),
        (lambda document: document["members"][0]["kernel"]["parts"][0].update(columns=[0.5, 1]), "damaged"),
        (lambda document: document.update(y_lags=[-1, 2]), "damaged"),
        (lambda document: document.update(y_lags=[2, 1]), "damaged"),
        (lambda document: document["members"][0]["weights"].pop(), "damaged"),
        (lambda document: document["members"][0].update(bias=None), "damaged"),
        (lambda document: document["members"][0]["kernel"]["parts"][0].update(columns=[9]), "damaged"),
    ],
)
def test_a_bad_file_is_refused(change, complaint, tmp_path):
    document = json.loads((HERE / "model-version-1.json").read_text())
    change(document)
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(DataError, match=complaint):
        NARX.load(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"y_lags": [0, 1]}, "start at 1"),
        ({"u_lags": [1.5]}, "whole numbers"),
        ({"u_lags": [[1], [2]]}, "2 inputs"),
        ({"y_lags": [], "u_lags": []}, "1 to 200"),
        ({"kernal": "gaussian"}, "kernal: unknown setting"),
        ({"kernel": "gauss"}, "unknown kernel"),
        ({"kernel": {"name": "morlet", "width": 2}}, "no setting 'width'"),
        ({"kernel": {"name": "gaussian", "length": "wide"}}, "wrong type"),
        ({"kernel": {"name": "polynomial", "offset": "a"}}, "offset .* finite number"),
        ({"kernel": {"name": "polynomial", "offset": np.nan}}, "offset .* finite number"),
        ({"kernel": {"name": "polynomial", "degree": 2.5}}, "degree .* whole numbers"),
        ({"kernel": {"name": "polynomial", "degree": 10**30}}, "degree .* whole numbers"),
        ({"C": 3}, "lp or svr"),
        ({"solver": "lp", "C": -1}, "C: "),
        ({"input_kernel": Morlet()}, "full kernel"),
    ],
)
def test_bad_settings_are_named(settings, complaint):
    with pytest.raises(UsageError, match=complaint):
        NARX(**{"y_lags": 1, "u_lags": 1} | settings).fit(U, Y)


@pytest.mark.parametrize(
    ("attempt", "complaint"),
    [
        (lambda _: NARX(1, 1).fit(U[1:], Y), "399 samples"),
        (lambda _: NARX(1, 1).fit(U, 1e200 * Y), "change their units"),
        (lambda _: NARX(1, 1).fit(1e-170 * U, Y), "change their units"),
        (lambda _: NARX(1, 1).fit(pd.Series(U), pd.Series(Y).sort_values()), "different orders"),
        (lambda _: NARX(1, 1).fit(0 * U, Y), "input 1 never changes"),
        (lambda _: NARX(1, 1).fit(np.nan * U, Y), "only 0 training row"),
        (lambda model: model.predict(U, Y, 1.5), "whole number"),
        (lambda _: NARX(1, 1).fit(U, 0 * Y), "never changes"),
        (lambda _: NARX(1, 1).fit(U, np.append(Y[1:], np.inf)), "infinite at sample 399"),
        (lambda _: NARX(1, 1).fit(["a", "b"], [1, 2]), "must hold numbers"),
        (lambda _: NARX(5, 5).fit(U[:20], Y[:20]), "need 24 samples"),
        (lambda _: NARX().fit(U[:20], Y[:20]), "give the lags"),
        (lambda _: NARX(1, 1).fit(U, [Y, Y]), "list of 2 records"),
        (lambda _: NARX(1, 1).simulate(U), "not been fitted"),
        (lambda model: model.simulate(U, Y[:1]), "needs from 2"),
        (lambda model: model.simulate(np.column_stack([U, U])), "has 1 input"),
        (lambda model: model.simulate(np.append(U[:9], np.nan), Y[:5]), "sample 9 is missing"),
    ],
)
def test_bad_data_are_named(model, attempt, complaint):
    with pytest.raises(ValueError, match=complaint):
        attempt(model)


@pytest.mark.parametrize(("name", "published"), [("furnace", 0.5148), ("arm", 0.467)])
def test_fixed_settings_meet_the_published_figures(real_file, name, published):
    real_file("identification/dryer.csv")
    record, settings = records.RECORDS[name](), (HERE.parents[2] / "config" / f"narx-{name}.toml").read_text("utf-8")
    assert record.score(fitted_run(NARX(**tomllib.loads(settings)), record)[0]) < published


@pytest.mark.parametrize(("name", "share"), [("furnace", 1.05), ("arm", 0.8), ("dryer", 1.05), ("Silverbox", 0.06)])
def test_measured_records_against_arx(real_file, name, share):
    real_file("identification/dryer.csv")
    record = records.RECORDS[name]()
    run, _ = fitted_run(NARX(record.y_lags, record.u_lags), record)
    assert record.score(run) < share * record.score(narx_peers.arx(record)[0])
