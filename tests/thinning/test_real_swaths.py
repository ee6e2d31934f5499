"""The promises that are made about real orbits."""

import subprocess
import sys

import numpy as np
import pytest

import stream
import thinning
from tests.support.real_data import DATA
from tests.thinning.fields import gap, rmse, spacing
from thinning.observations import WIND

ORBITS = ["ascat-25km/*45145*", "ascat-25km/*45146*", "ascat-25km/*76026*", "ascat-coastal/*.gz"]


@pytest.fixture(scope="module", params=ORBITS)
def orbit(request, real_file):
    return stream.read(real_file(request.param))


@pytest.mark.long
def test_the_independent_judge_finds_that_superobbing_is_beaten(real_file):
    real_file(ORBITS[0])
    verdict = subprocess.run([sys.executable, "-B", DATA.parent / "judge.py"], capture_output=True, text=True)
    assert verdict.returncode == 0, verdict.stdout + verdict.stderr


def test_the_defaults_hold_count_spacing_and_gap_and_reject_almost_nothing(orbit):
    kept, rows = thinning.thin(orbit), orbit.sizes["obs"]
    mean_spacing = orbit.grid_step_km / 0.1**0.5
    assert kept.sizes["obs"] == pytest.approx(0.1 * rows, rel=0.02)
    assert spacing(kept) >= 0.4 * mean_spacing
    assert gap(kept, orbit) <= 1.5 * mean_spacing
    assert kept.rejected_spike < 0.0005 * rows
    assert kept.rejected_departure < 0.001 * rows
    assert kept["count"].sum() + kept.rejected_spike + kept.rejected_departure == rows


def test_svr_reaches_the_papers_level(orbit):
    kept = thinning.thin(orbit, method="svr")
    restored = thinning.restore(kept, orbit)
    assert kept.sizes["obs"] == pytest.approx(0.1 * orbit.sizes["obs"], rel=0.02)
    errors = [float(abs(restored[name] - orbit[name]).mean()) for name in WIND]
    correlations = [np.corrcoef(restored[name], orbit[name])[0, 1] for name in WIND]
    print(f"MAE of u and v {np.round(errors, 3)}, correlation {np.round(correlations, 4)}")
    assert np.mean(errors) <= 0.6
    assert min(correlations) >= 0.98


def test_a_tolerance_holds_from_the_written_file(orbit, tmp_path):
    stream.write(thinning.thin(orbit, tolerance=0.5), tmp_path / "thinned.nc")
    restored = thinning.restore(stream.open_thinned(tmp_path / "thinned.nc"), orbit)
    assert all((abs(restored[name] - orbit[name]) <= 0.5).all() for name in WIND)


def test_one_percent_of_wild_winds_barely_matters(orbit):
    rng, rows = np.random.default_rng(0), orbit.sizes["obs"]
    wild, angles = rng.choice(rows, rows // 100, replace=False), rng.uniform(0, 2 * np.pi, rows // 100)
    spoilt = orbit.copy(deep=True)
    for name, shift in zip(WIND, (np.sin(angles), np.cos(angles)), strict=True):
        spoilt[name].values[wild] += 15 * shift
    kept = thinning.thin(spoilt)
    share = np.isin(kept.source_index, orbit.source_index[wild]).mean()
    errors = [rmse(thinning.restore(each, orbit), orbit, WIND) for each in (kept, thinning.thin(orbit))]
    print(f"spikes among the kept {share:.3%}, error ratio {errors[0] / errors[1]:.3f}")
    assert share < 0.005
    assert errors[0] <= 1.1 * errors[1]


def test_the_strongest_wind_of_a_storm_is_restored(real_file):
    storm = stream.read(real_file("ascat-25km/*76026*"))
    restored = thinning.restore(thinning.thin(storm), storm)
    speeds, ours = (np.hypot(*(winds[name].values for name in WIND)) for winds in (storm, restored))
    print(f"strongest {speeds.max():.2f} m/s, restored {ours[speeds.argmax()]:.2f}")
    assert ours[speeds.argmax()] == pytest.approx(speeds.max(), rel=0.05)


@pytest.mark.long
def test_the_independent_judge_of_departures_is_satisfied(real_file):
    real_file(ORBITS[0])
    verdict = subprocess.run([sys.executable, "-B", DATA.parent / "departures.py"], capture_output=True, text=True)
    assert verdict.returncode == 0, verdict.stdout + verdict.stderr
