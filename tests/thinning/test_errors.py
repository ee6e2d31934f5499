"""Stated errors: they weigh the fit and the choice, and those that are written are honest."""

import numpy as np
import pytest

import stream
import thinning
from tests.thinning.fields import dataset, grid, joined, winds

WIND = ("eastward_wind", "northward_wind")


def true_over_written(kept):
    errors = [(kept[name] - kept[f"{name}_truth"]).values for name in WIND]
    return np.sqrt(np.mean(np.square(errors)) / np.mean([kept[f"{name}_error"].values ** 2 for name in WIND]))


@pytest.mark.parametrize("keep", [0.1, 0.01])
@pytest.mark.parametrize("poor_share", [0.1, 0.5, 0.7])
def test_poor_observations_neither_bend_the_fit_nor_are_kept(keep, poor_share):
    lat, lon = grid(80, 80)
    random = np.random.default_rng(0)
    truth, error = np.sin(lat / 2) * np.cos(lon / 3), np.where(random.random(6400) < poor_share, 50, 0.1)
    kept = thinning.thin(dataset(lat, lon, t=random.normal(truth, error), t_error=error), keep=keep, spikes=False)
    good = kept.t_error.values < 1
    assert good.mean() > 0.97
    assert np.std((kept.t.values - truth[kept.source_index])[good]) < 0.1


def test_coincident_rows_are_averaged_by_their_errors_and_the_best_stands_for_them():
    kept = thinning.thin(dataset([5, 5], [7, 7], t=[10, 0], t_error=[2, 1]))
    assert (kept.t.item(), kept.t_raw.item(), kept.t_error.item()) == (pytest.approx(2), 0, 1)


def test_missing_and_impossible_errors_count_as_usual():
    observations = winds(*grid())
    stated = observations.assign(u_error=("obs", np.tile([0.1, np.nan, 0, -1, 0.2], 500)))
    kept = thinning.thin(stated)
    np.testing.assert_allclose(kept.u, kept.u_raw, atol=1)


@pytest.mark.parametrize(("keep", "background"), [(0.1, True), (0.1, False), (0.03, True), (0.3, False)])
def test_raw_values_are_no_noisier_than_their_stated_error(keep, background):
    observations = stream.simulate(duration="60min", noise=1.5)
    kept = thinning.thin(observations, keep=keep, background=background, values="raw", error_share=0)
    assert (kept.eastward_wind_error == 1.5).all()
    assert true_over_written(kept) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("noise", [0.5, 1.5])
@pytest.mark.parametrize("keep", [0.1, 0.03])
@pytest.mark.parametrize("options", [{}, {"background": False}, {"method": "superob"}], ids=str)
def test_with_no_shared_error_the_written_error_is_the_true_one(options, keep, noise):
    kept = thinning.thin(stream.simulate(duration="30min", noise=noise), keep=keep, error_share=0, **options)
    assert true_over_written(kept) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("method", ["lssvr", "superob"])
def test_the_error_share_changes_only_the_errors(method):
    observations = stream.simulate(duration="5min", noise=1.0)
    none, half, whole = (thinning.thin(observations, method=method, error_share=share) for share in (0, 0.5, 1))
    np.testing.assert_array_equal(none.eastward_wind, whole.eastward_wind)
    assert (whole.eastward_wind_error == 1).all()
    np.testing.assert_allclose(half.eastward_wind_error**2, 0.5 + 0.5 * none.eastward_wind_error**2)


def test_a_superob_has_the_error_of_the_mean_of_its_own_rows():
    both = joined(*(dataset([5 + k / 100], [7], t=[1], t_error=[error]) for k, error in enumerate((1, 3))))
    kept = thinning.thin(both, method="superob", resolution=500, error_share=0)
    assert kept.t_error.item() == pytest.approx(np.hypot(1, 3) / 2)
