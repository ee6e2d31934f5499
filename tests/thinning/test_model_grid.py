"""Thinning for a forecast model: only what it resolves, and with its ensemble."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import thinning
from kernelcore import UsageError
from tests.thinning.fields import dataset, gap, grid, random_field, rmse, spacing

LAT, LON = grid(80, 80)
X, Y = 111.2 * LON, 111.2 * LAT


def wave(km):
    return np.sin(2 * np.pi * (0.8 * X + 0.6 * Y) / km)


def departing(departures, **options):
    background = 280 + 3 * LAT
    return dataset(LAT, LON, t=background + departures, t_background=background, **options)


@pytest.mark.parametrize(("model_grid", "long", "short"), [(100, 450, 190), (50, 330, 100)])
def test_waves_of_over_three_grid_steps_are_written_and_shorter_ones_are_not(model_grid, long, short):
    observations = departing(wave(long) + wave(short) + np.random.default_rng(0).normal(0, 0.2, 6400))

    def amplitudes(kept):
        waves = np.c_[wave(long), wave(short)][kept.source_index]
        return np.linalg.lstsq(waves, (kept.t - kept.t_background).values)[0]

    kept = thinning.thin(observations, model_grid=model_grid)
    np.testing.assert_allclose(amplitudes(kept), [1, 0], atol=0.15)
    assert amplitudes(thinning.thin(observations))[1] > 0.3
    assert kept.resolved_for_grid_km == model_grid


@pytest.mark.parametrize("with_background", [False, True])
def test_the_resolved_part_is_that_of_a_fourier_filter(with_background):
    whole = random_field(256, 256, 60, seed=1).reshape(256, 256)
    waves = np.fft.fftfreq(256, 22.2)
    resolved = np.fft.ifft2(np.fft.fft2(whole) * (np.hypot(waves[:, None], waves) < 1 / 300)).real[:80, :80].ravel()
    observations = departing(whole[:80, :80].ravel())
    kept = thinning.thin(observations, model_grid=100, background=with_background)
    errors = (kept.t - kept.t_background).values - resolved[kept.source_index]
    assert np.sqrt(np.mean(errors**2)) < 0.5 * np.std(whole[:80, :80].ravel() - resolved)
    np.testing.assert_array_equal(thinning.restore(kept, kept).t, kept.t)
    assert thinning.restore(kept, observations).t.notnull().all()


def test_the_grid_is_that_of_the_users_forecast_unless_it_is_given():
    observations = departing(wave(450), attrs={"forecast_grid_km": 100.0})

    def used(observations=observations, **options):
        return thinning.thin(observations, **options).attrs.get("resolved_for_grid_km", 0)

    assert [used(), used(model_grid=60), used(model_grid=0)] == [100, 60, 0]
    assert used(observations.drop_attrs(deep=False)) == 0  # a product's own background
    assert used(observations.assign_attrs(forecast_grid_km=25.0)) == 0  # it resolves all that was observed
    assert used(background=False) == used(values="raw") == used(method="superob") == used(tolerance=1) == 0
    with pytest.raises(UsageError, match="model_grid"):
        used(model_grid=100, method="superob")


def with_members(observations, anomalies):
    return observations.assign(t_members=(("obs", "member"), observations.t_background.values[:, None] + anomalies))


@settings(max_examples=12)
@given(
    seed=st.integers(0, 1000),
    rows=st.sampled_from([3, 40, 500, 6400]),
    keep=st.sampled_from([0.01, 0.1, 0.5]),
    model_grid=st.sampled_from([0, 40, 300, 20_000]),
    members=st.sampled_from([2, 10]),
)
def test_the_count_the_distances_and_the_bits_hold(seed, rows, keep, model_grid, members):
    random = np.random.default_rng(seed)
    anomalies = np.where(random.random((6400, 1)) < 0.1, np.nan, random.normal(size=(6400, members)))
    observations = with_members(departing(random_field(80, 80, 80, seed)), anomalies).isel(obs=slice(rows))
    kept = thinning.thin(observations, keep=keep, model_grid=model_grid)
    assert kept.sizes["obs"] == pytest.approx(keep * rows, rel=0.02, abs=1)
    assert spacing(kept) >= kept.min_spacing_km
    assert gap(kept, observations) <= kept.max_gap_km
    assert observations.t.min() <= kept.t.min() <= kept.t.max() <= observations.t.max()
    shuffled = observations.isel(obs=random.permutation(rows))
    xr.testing.assert_identical(thinning.thin(shuffled, keep=keep, model_grid=model_grid), kept)


def test_members_bring_the_values_nearer_the_truth_and_restore_needs_none():
    """The forecast is sure of itself in the west, where the departures are all noise."""
    uncertainty = np.where(LON > 8, 1.0, 0.05)
    truth, *anomalies = (uncertainty * random_field(80, 80, 150, seed) for seed in range(21))
    plain = departing(truth + np.random.default_rng(0).normal(0, 1, 6400))
    alone, kept = (thinning.thin(each, keep=0.03) for each in (plain, with_members(plain, np.transpose(anomalies))))

    def error(kept):
        return np.std(((kept.t - kept.t_background).values - truth[kept.source_index])[kept.lon < 7])

    assert (alone.ensemble_members, kept.ensemble_members) == (0, 20)
    assert error(kept) < 0.9 * error(alone)
    assert (kept.lon > 8).sum() >= (alone.lon > 8).sum()
    assert "t_members" not in kept
    assert rmse(thinning.restore(kept, plain), departing(truth), ["t"]) < 0.35


def test_a_long_wave_along_a_track_is_resolved_whole():
    lat = 0.063 * np.arange(1400) - 44
    truth = np.sin(lat * 111.2 / 400)
    kept = thinning.thin(dataset(lat, 0 * lat, t=truth, t_background=0 * lat), model_grid=12)
    np.testing.assert_allclose(kept.t, truth[kept.source_index], atol=0.05)


def test_members_count_by_their_spread_alone_and_the_misfits_are_those_of_restore():
    truth, *anomalies = (random_field(80, 80, 300, seed) for seed in range(13))
    plain = departing(truth + np.random.default_rng(0).normal(0, 0.5, 6400))
    kept, shifted = (thinning.thin(with_members(plain, np.transpose(anomalies) + shift)) for shift in (0, 2))
    np.testing.assert_allclose(shifted.t, kept.t, atol=1e-3)
    assert np.std((kept.t - kept.t_background).values - truth[kept.source_index]) < 0.25
    overall = np.sqrt((kept.t_misfit**2 * kept["count"]).sum() / kept["count"].sum())
    assert overall == pytest.approx(rmse(thinning.restore(kept, plain), plain, ["t"]))
