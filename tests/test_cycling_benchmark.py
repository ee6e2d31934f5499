"""The cycling benchmark gives the README's figures, so its parts are checked against plain linear algebra."""

import numpy as np
import pytest

from benchmarks.quality.cycling import assimilation, cache, rivals
from benchmarks.quality.cycling.__main__ import main
from benchmarks.quality.cycling.assimilation import Assimilation, Thinned
from benchmarks.quality.cycling.atmosphere import SIDE_KM, TRUTH, Model
from benchmarks.quality.cycling.experiment import Swath
from benchmarks.quality.cycling.satellite import TEMPERATURE, WIND, Operator, positions


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_a_coarse_models_winds_are_observed_as_they_are_on_its_grid(random):
    model = Model(32)
    state = model.from_truth_grid(TRUTH.random_state(random, length_km=200, wind_rms=5))
    observed = Operator(WIND, model.places)(model.on_truth_grid(state))
    np.testing.assert_allclose(observed, model.winds(state).reshape(2, -1).T, atol=1e-4)


def test_the_ensemble_filter_moves_its_mean_by_the_kalman_gain(random, monkeypatch):
    monkeypatch.setattr(assimilation, "_LOCALISATION_KM", 1e9)
    model, places = Model(32), random.uniform(0, SIDE_KM, (6, 2))
    members = np.array([model.random_state(random, length_km=300, wind_rms=1) for _ in range(20)])
    observe = Operator(WIND, places)
    before = observe(model.on_truth_grid(members)).reshape(12, 20)
    values = random.standard_normal((6, 2))

    system = Assimilation(model, WIND, ensemble_share=1.0)
    system.learn(members[0])
    analysed = system.analyse(members, Thinned(places, values, np.full((6, 2), 0.5)), limit=np.inf)

    gain = np.cov(before) @ np.linalg.inv(np.cov(before) + 0.5 * np.eye(12))
    mean = before.mean(axis=1)
    deviations = before - mean[:, None]
    expected = (mean + gain @ (values.ravel() - mean))[:, None] + deviations - 0.5 * gain @ deviations
    np.testing.assert_allclose(observe(model.on_truth_grid(analysed)).reshape(12, 20), expected, atol=0.03)


@pytest.mark.parametrize("points", [32, 128])
def test_3d_var_goes_halfway_to_an_observation_as_good_as_its_background(random, points):
    model, place = Model(points), np.array([[800.0, 400.0]])
    error = model.random_state(random, length_km=100, wind_rms=2)
    system = Assimilation(model, TEMPERATURE, ensemble_share=0.0)
    system.learn(error)
    variance = np.fft.irfft2(error, norm="forward").var()
    analysed = system.analyse(np.zeros_like(error)[None], Thinned(place, np.ones((1, 1)), np.array([[variance]])), 9)
    assert Operator(TEMPERATURE, place)(model.on_truth_grid(analysed[0])).item() == pytest.approx(0.5, abs=0.02)


def test_the_largest_departure_is_kept_unless_it_failed_the_check():
    places = positions(cycle=0)
    values = np.ones((len(places), 2))
    values[[100, 4000]] = [[5, 5], [50, 50]]
    swath = Swath(WIND, places, values, np.ones_like(values), members=None, passed=values[:, 0] < 10)
    kept = rivals.largest_departure(swath, keep=0.02, variance_factor=1)
    assert kept.values.max() == 4
    assert len(kept.places) == pytest.approx(0.02 * len(places), rel=0.1)


def test_the_command_prints_a_row_for_each_case_and_draws(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(cache, "FOLDER", tmp_path)
    main(["--case", "hybrid", "cloudy", "--keep", "0.02", "--cycles", "2", "--figure", str(tmp_path / "gains.png")])
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[2:4]]
    assert [row[0] for row in rows] == ["| Hybrid, 50 km model", "| 3D-Var, 50 km model, undetected cloud"]
    assert all(0.5 < float(row[1]) < 3 for row in rows)
    assert (tmp_path / "gains.png").stat().st_size
