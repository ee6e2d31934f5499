import numpy as np
import pytest
import xarray as xr

import thinning
from kernelcore import DataError
from tests.thinning.fields import dataset, grid, joined, rmse, winds


@pytest.fixture(scope="module")
def swaths():
    """Two swaths with a gap between, as a scatterometer sees."""
    observations = joined(*(winds(*grid(100, 21, lon=lon), noise=0) for lon in (0, 11)))
    return observations, thinning.thin(observations)


def test_the_field_comes_back_between_observations_in_the_order_asked(swaths):
    between = winds(*np.random.default_rng(0).uniform((0, 0), (19, 4), (500, 2)).T, noise=0)
    restored = thinning.restore(swaths[1], between)
    np.testing.assert_array_equal(restored.lat, between.lat)
    assert rmse(restored, between) < 0.06


def test_it_gives_the_emitted_values_at_the_kept_points(swaths):
    np.testing.assert_allclose(thinning.restore(swaths[1], swaths[1]).u, swaths[1].u, atol=1e-9)


def test_values_are_missing_away_from_the_data(swaths):
    lat, lon = np.array([10, 10, -50, np.nan, 10, 10, 10]), np.array([2, 7.5, 100, 2, 2, 2, 2])
    at = winds(lat, lon, minutes=np.array([0, 0, 0, 0, 29, 31, 1e8]))
    assert np.isfinite(thinning.restore(swaths[1], at).u).values.tolist() == [1, 0, 0, 0, 1, 0, 0]


def test_positions_without_a_time_take_the_pass_that_saw_them():
    both = joined(winds(*grid(), noise=0), winds(*grid(lon=30), noise=0, minutes=100))
    assert rmse(thinning.restore(thinning.thin(both), both.drop_vars("time")), both) < 0.06
    assert rmse(thinning.restore(thinning.thin(both.drop_vars("time")), both), both) < 0.06


def test_values_stay_within_the_range_around_them():
    observations = winds(*grid())
    observations["u"] = 1.0 * (observations.lon + observations.lat > 9)
    restored = thinning.restore(thinning.thin(observations), winds(*grid(130, 130, 0.09, -1, -1)))
    assert (restored.u.min(), restored.u.max()) == (0, 1)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda kept: kept.sortby("lat"), "reordered"),
        (lambda kept: kept.isel(obs=slice(5)), "dropped"),
        (lambda kept: kept.drop_vars("model_weight"), "no model"),
        (lambda kept: kept.drop_vars("model_bias"), "damaged"),
        (lambda kept: kept.assign(model_support=kept.model_support + 10**6), "damaged"),
        (lambda kept: kept.assign(model_terms=kept.model_terms + 1), "damaged"),
        (lambda kept: kept.drop_attrs(deep=False), "not thinned by tsvr"),
    ],
)
def test_a_model_that_no_longer_fits_its_rows_is_refused(swaths, spoil, message):
    with pytest.raises(DataError, match=message):
        thinning.restore(spoil(swaths[1]), swaths[0])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("how", ["tolerance", "lssvr", "svr", "superob", "barnes", "box", "random", "poisson"])
def test_every_report_of_a_fixed_station_is_restored(how, seed):
    random = np.random.default_rng(seed)
    time = np.datetime64("2024-01-01", "ns") + random.integers(0, 20_000, 60).astype("m8[s]")
    places = {"lat": ("obs", np.full(60, 3.0)), "lon": ("obs", np.full(60, 4.0)), "time": ("obs", time)}
    buoy = xr.Dataset({"sst": ("obs", random.random(60))}, places)
    kept = thinning.thin(buoy, **({"tolerance": 0.1} if how == "tolerance" else {"method": how}))
    assert thinning.restore(kept, buoy)["sst"].notnull().all()
    later = buoy.isel(obs=[0]).assign_coords(time=("obs", [time.max() + np.timedelta64(61, "m")]))
    assert thinning.restore(kept, later)["sst"].isnull().all()


def test_a_granule_of_many_parts_has_the_misfits_that_restore_gives():
    observations = winds(*grid(520, 520, 0.1))
    observations = joined(observations, observations.isel(obs=slice(0, None, 97)) + 0.5)
    kept = thinning.thin(observations, spikes=False)
    errors = thinning.restore(kept, observations)["u"] - observations["u"]
    assert kept["count"].sum() == observations.sizes["obs"]
    np.testing.assert_allclose((kept["count"] * kept["u_misfit"] ** 2).sum(), (errors**2).sum(), rtol=1e-9)
    np.testing.assert_allclose(thinning.restore(kept, kept)["u"], kept["u"], atol=1e-9)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ([123, -1, 7, 8], ["00123", "", "007", "A8"]),
        (["00123", "", "007", "A8"], [123, -1, 7, 8]),
        (["True", "False", "a", "b"], ["TRUE", "false", "a", "B"]),
    ],
)
def test_categories_match_however_their_files_spelt_them(ours, theirs):
    def stations(ids):
        return dataset([5] * 4, [7] * 4, u=[1, 2, 3, 4], coords={"id": ids}, attrs={"categories": "id"})

    restored = thinning.restore(thinning.thin(stations(ours)), stations(theirs))
    np.testing.assert_equal(restored["u"].values, [1, 2, 3, np.nan])
