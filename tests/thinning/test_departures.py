"""Fitting what the forecast got wrong, with a kernel that is learnt from the data."""

import numpy as np
import pytest
import xarray as xr

import thinning
from kernelcore import DataError
from tests.thinning.fields import dataset, gap, grid, random_field, rmse, spacing, winds

WIND = ("eastward_wind", "northward_wind")


@pytest.fixture(scope="module")
def forecast():
    """A field with fine detail that its background has, and a smooth departure that it lacks."""
    lat, lon = grid(60, 60)
    background = 280 + 3 * np.sin(0.8 * lat) * np.cos(0.7 * lon) + 0.3 * np.sin(9 * lat + 7 * lon)
    return dataset(lat, lon, t=background + np.sin(lat / 2), t_background=background)


def test_the_default_uses_a_background_and_says_so(forecast):
    kept = thinning.thin(forecast.assign_attrs(background_source="GFS"))
    assert kept.background_used == "GFS"
    assert rmse(thinning.restore(kept, forecast), forecast, ["t"]) < 0.01
    assert thinning.thin(forecast).background_used == "t_background"


@pytest.mark.parametrize(
    "options", [{"background": False}, {"tolerance": 0.5}, {"method": "svr"}, {"method": "superob"}], ids=str
)
def test_other_ways_leave_the_background_alone(forecast, options):
    kept, bare = (thinning.thin(each, **options) for each in (forecast, forecast.drop_vars("t_background")))
    assert kept.background_used == "none"
    np.testing.assert_array_equal(kept.t, bare.t)


def test_a_background_that_is_demanded_must_be_there(forecast):
    with pytest.raises(DataError, match="t_background"):
        thinning.thin(forecast.drop_vars("t_background"), background=True)


@pytest.mark.parametrize("lacking", ["east", "scattered", "most", "all"])
def test_rows_without_a_background_are_thinned_as_a_full_field(forecast, lacking):
    lots = np.random.default_rng(0).random(3600)
    absent = {"east": forecast.lon > 6, "scattered": lots < 0.05, "most": lots < 0.9, "all": lots < 1}[lacking]
    observations = forecast.assign(t_background=forecast.t_background.where(~np.asarray(absent)))
    kept = thinning.thin(observations)
    assert kept.sizes["obs"] == pytest.approx(360, rel=0.02)
    assert kept["count"].sum() == 3600
    assert spacing(kept) >= kept.min_spacing_km > 25
    assert gap(kept, observations) <= kept.max_gap_km < 115
    assert "gave way" not in kept.notes
    np.testing.assert_allclose(kept.t, kept.t_raw, atol=1)
    for at in (observations, observations[["t"]]):
        assert rmse(thinning.restore(kept, at), observations, ["t"]) < 0.45
    if lacking == "east":
        assert 0.3 < (kept.lon > 6).mean() < 0.7


def test_one_variable_may_lack_a_background(forecast):
    both = forecast.assign(q=np.cos(forecast.lat).assign_attrs(units="1"))
    restored = thinning.restore(thinning.thin(both), both)
    assert rmse(restored, both, ["t", "q"]) < 0.02


def test_restore_interpolates_a_background_that_the_positions_lack_or_have_from_elsewhere():
    field = winds(*grid(60, 60), noise=0)
    observations = field.assign(u=field.u + np.sin(field.lat), u_background=field.u, v_background=field.v)
    kept = thinning.thin(observations.assign_attrs(background_source="ours"))
    bare = thinning.restore(kept, observations[["u"]])
    assert rmse(bare, observations) < 0.15
    other = observations.assign(u_background=field.u + 9).assign_attrs(background_source="theirs")
    xr.testing.assert_equal(thinning.restore(kept, other), bare)
    assert rmse(thinning.restore(kept, observations[["u"]].drop_vars("time")), observations) < 0.15


def test_values_stay_within_the_observed_range_with_a_background():
    lat, lon = grid(80, 80)
    ice, moved = (np.clip(0.5 + 2 * np.sin((lat + shift) / 2) * np.cos(lon / 2), 0, 1) for shift in (0, 0.6))
    observations = dataset(lat, lon, ice=ice, ice_background=moved)
    kept = thinning.thin(observations)
    for values in (kept.ice, *(thinning.restore(kept, at).ice for at in (observations, observations[["ice"]]))):
        assert (values.min(), values.max()) == (0, 1)


@pytest.mark.parametrize("rows", [48, 160])
def test_the_kernel_follows_the_length_of_the_departures(rows):
    """Forty-eight rows of 42 are a scatterometer's three minutes."""

    def learnt(km, seed):
        departures = random_field(rows, 42, km, seed) + np.random.default_rng(seed).normal(0, 0.2, rows * 42)
        return thinning.thin(dataset(*grid(rows, 42), t=departures, t_background=0 * departures), keep=0.04)

    short, long = ([learnt(km, seed).kernel_length_km for seed in range(4)] for km in (50, 150))
    assert 40 < min(short) <= max(short) < 75
    assert 100 < min(long) <= max(long) <= 230


def test_rotation_is_used_only_where_the_winds_show_it_and_then_restores_better():
    def thinned(u, v, names):
        noise = np.random.default_rng(0).normal(0, 0.2, (2, 6400))
        truth = dataset(*grid(80, 80), **dict(zip(names, (u.ravel() / u.std(), v.ravel() / u.std()), strict=True)))
        noisy = truth.assign(
            {name: truth[name].copy(data=truth[name] + error) for name, error in zip(names, noise, strict=True)}
        )
        noisy = noisy.assign({f"{name}_background": 0 * truth[name] for name in names})
        kept = thinning.thin(noisy)
        return kept.kernel_rotation, rmse(thinning.restore(kept, noisy), truth, names)

    northward, eastward = np.gradient(random_field(80, 80, 150, seed=0, smoothness=2.5).reshape(80, 80))
    rotation, error = thinned(-northward, eastward, WIND)
    assert rotation > 0.7
    assert error < 0.95 * thinned(-northward, eastward, ("a", "b"))[1]
    assert thinned(eastward, northward, WIND)[0] == 0
    assert thinned(*(random_field(80, 80, 100, seed) for seed in (1, 2)), WIND)[0] == 0


@pytest.mark.parametrize("seed", range(4))
def test_the_forecast_of_another_day_is_not_used_unless_it_is_demanded(seed):
    truth, other = (290 + 3 * random_field(80, 80, 200, 2 * seed + day) for day in (0, 1))
    observations = dataset(*grid(80, 80), t=truth, t_background=other)
    kept = thinning.thin(observations)
    np.testing.assert_array_equal(kept.t, thinning.thin(observations, background=False).t)
    assert kept.background_used == "none"
    assert kept.background_ignored in kept.notes
    assert thinning.thin(observations, background=True).background_used == "t_background"
    poor = observations.assign(t_background=("obs", 0.6 * truth + 0.4 * other + 5))
    assert "background_ignored" not in thinning.thin(poor).attrs


@pytest.mark.parametrize("with_background", [False, True])
def test_a_value_on_its_bound_stays_there(with_background):
    ice = np.clip(0.5 + random_field(80, 80, 60, seed=0), 0, 1)
    extra = {"ice_background": np.clip(ice + 0.2 * random_field(80, 80, 60, seed=1), 0, 1)} if with_background else {}
    kept = thinning.thin(dataset(*grid(80, 80), ice=ice, **extra), spikes=False)
    on_bound = kept.ice_raw.isin([0, 1]).values
    assert 50 < on_bound.sum() < 600
    np.testing.assert_array_equal(kept.ice[on_bound], kept.ice_raw[on_bound])
    assert (kept.ice != kept.ice_raw)[~on_bound].mean() > 0.95


@pytest.mark.parametrize("options", [{}, {"method": "superob"}, {"background": False}], ids=str)
def test_the_departures_of_the_input_and_of_the_kept_are_given(forecast, options):
    observations = forecast.assign(t_background=forecast.t_background.where(forecast.lon < 9))
    kept = thinning.thin(observations, **options)
    for stage, rows in (("input", observations), ("kept", kept)):
        departures = (rows.t - rows.t_background).dropna("obs").values
        figures = [kept.t.attrs[f"{stage}_departure_{figure}"] for figure in ("count", "mean", "rms")]
        np.testing.assert_allclose(figures, [len(departures), departures.mean(), np.sqrt(np.mean(departures**2))])
    assert "input_departure_mean" not in thinning.restore(kept, observations).t.attrs
