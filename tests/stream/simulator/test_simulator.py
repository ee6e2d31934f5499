import numpy as np
import pytest
import xarray as xr
from scipy.spatial import cKDTree

import stream
from kernelcore.errors import UsageError
from stream.settings.input import InputSettings
from stream.simulator import PERIOD, simulate
from thinning.observations import value_names


@pytest.fixture(scope="module")
def orbit():
    return simulate()


def kilometres(dataset):
    lat, lon = np.radians(dataset.lat.values), np.radians(dataset.lon.values)
    return 6371 * np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]


def test_an_orbit_has_two_swaths_on_the_stated_grid_and_passes_both_poles(orbit):
    xyz = kilometres(orbit)
    across = np.linalg.norm(np.diff(xyz[:42], axis=0), axis=1)
    assert np.delete(across, 20) == pytest.approx(25, rel=0.01)
    assert across[20] == pytest.approx(745, rel=0.01)
    assert np.median(cKDTree(xyz).query(xyz, k=2)[0][:, 1]) == pytest.approx(25, rel=0.03)
    assert orbit.lat.min() < -88 < 88 < orbit.lat.max()
    assert -180 <= orbit.lon.min() < orbit.lon.max() < 180


def test_the_next_orbit_lies_where_the_earth_has_turned(orbit):
    following = simulate(orbit=1, duration="1min")
    assert following.attrs["orbit_number"] == 1
    assert float(orbit.lon[0] - following.lon[0]) == pytest.approx(360 * PERIOD.total_seconds() / 86_400, abs=0.2)


def test_the_noise_is_as_stated_and_the_background_is_worse(orbit):
    assert value_names(orbit) == ["eastward_wind", "northward_wind"]
    assert "synthetic" in orbit.attrs["title"].lower()
    errors = [(orbit[name] - orbit[f"{name}_truth"]).values for name in value_names(orbit)]
    assert np.cov(errors) == pytest.approx(0.25 * np.eye(2), abs=0.01)
    assert (orbit.eastward_wind_error == 0.5).all()
    assert 0.8 < (orbit.eastward_wind_background - orbit.eastward_wind_truth).std() < 2


def test_the_wind_has_trades_westerlies_and_storms(orbit):
    assert orbit.eastward_wind[abs(orbit.lat) < 15].mean() < -2
    assert orbit.eastward_wind[abs(abs(orbit.lat) - 45) < 8].mean() > 2
    assert np.hypot(orbit.eastward_wind, orbit.northward_wind).max() > 25


def test_granules_join_up_into_the_longer_one():
    whole = simulate(start="2023-05-01T10:00", duration="4min")
    halves = [simulate(start=start, duration="2min") for start in ("2023-05-01T10:00", "2023-05-01T12:02+02:00")]
    joined = xr.concat(halves, "obs")
    xr.testing.assert_allclose(joined.drop_vars("source_index"), whole.drop_vars("source_index"), atol=1e-4)


def test_the_seed_decides_the_weather():
    first, again, other = (simulate(duration="1min", seed=seed) for seed in (1, 1, 2))
    xr.testing.assert_identical(first, again)
    assert abs(first.eastward_wind_truth - other.eastward_wind_truth).mean() > 0.5


@pytest.mark.parametrize(
    "request_",
    [{"grid_step": 0}, {"noise": -1}, {"seed": -1}, {"duration": "-1h"}, {"duration": "999D", "grid_step": 1}],
)
def test_impossible_requests_are_refused(request_):
    with pytest.raises(UsageError):
        simulate(**request_)


@pytest.mark.parametrize(("product", "limit"), [("ascat", 2), ("amv-bufr", 4), ("ghrsst", 0.6)])
def test_a_stand_in_is_near_the_simulated_forecast_and_joins_up(tmp_path, product, limit):
    stream.simulate_forecast(duration="1min", grid_step=2, mixed=True).to_netcdf(tmp_path / "f.nc")
    whole = stream.simulate_product(product, start="2024-01-01T00:12", duration="2min", grid_step=50)
    found = stream.add_forecast(whole, InputSettings(forecast=tmp_path / "f.nc"))
    name = next(iter(whole.data_vars))
    assert found.attrs["background_missing"] == 0
    assert ((found[name] - found[f"{name}_background"]) ** 2).mean() < limit**2
    later = stream.simulate_product(product, start="2024-01-01T00:13", duration="1min", grid_step=50)
    np.testing.assert_allclose(whole[name][-later.sizes["obs"] :], later[name], atol=1e-3)


def test_a_sounders_angles_agree_with_a_real_scanner_and_the_almanac():
    scenes = stream.simulate_product("atms", start="2024-06-21T12:00", duration="100min", grid_step=200)
    from_830_km = np.degrees(np.arcsin(6378 / (6378 + 830) * np.sin(np.radians(scenes["satellite_zenith_angle"]))))
    np.testing.assert_allclose(abs(scenes["view_angle"]), from_830_km, atol=0.1)
    # At the solstice the sun is overhead on the tropic, so near the north pole it stands about that high all day.
    polar = scenes["lat"].values > 85
    np.testing.assert_allclose(90 - scenes["solar_zenith_angle"][polar], 23.44, atol=5)
    assert polar.any()
