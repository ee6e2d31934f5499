"""WRF and ROMS as they write, and a model that the user describes."""

import netCDF4
import numpy as np
import pyproj
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import stream
from kernelcore.errors import DataError, UsageError
from stream.forecast.files import arrays
from stream.forecast.grids.curvilinear import CurvilinearGrid
from stream.forecast.grids.points import grid_of_points
from stream.forecast.grids.regional import regional_grid
from stream.settings.input import InputSettings
from stream.simulator.products import gain_with_height
from stream.simulator.weather import FORECAST, Weather
from stream.simulator.wrf import simulate_wrf
from tests.support.forecasts import along_axes, backgrounds, gridded, observed, saved, sea, true_sst, true_wind

KATRINA = {"lat": 23.711536, "lon": -89.494705, "time": np.datetime64("2005-08-28T15:00", "ns")}
NORDIC = {"lat": 67.353350, "lon": 14.021706, "time": np.datetime64("2016-02-04T12:00", "ns")}
CURRENT = ("eastward_sea_water_velocity", "northward_sea_water_velocity")


@pytest.mark.parametrize("centre", [(55, 179), (-40, 20)])
def test_wrf_winds_are_turned_destaggered_and_placed_by_pressure(tmp_path, centre):
    path = saved(simulate_wrf(centre, step_km=20, size=70), tmp_path / "wrfout")
    lat, lon = (np.array(centre) + np.random.default_rng(0).uniform([-4, -6], [4, 6], (200, 2))).T
    wind = Weather(0).wind(*np.radians([lat, lon]), np.float64(3600), FORECAST)
    np.testing.assert_allclose(backgrounds(observed(lat, lon, 1), path), wind, atol=0.15)
    aloft = backgrounds(observed(lat, lon, 1, pressure=43_000), path)
    np.testing.assert_allclose(aloft / gain_with_height(43_000), wind, atol=0.2)
    assert stream.add_forecast(observed(lat, lon), InputSettings(forecast=path)).attrs["forecast_grid_km"] == 20


def test_a_nest_is_followed_as_it_moves_and_another_domain_is_no_member(tmp_path):
    here, there = (simulate_wrf((45, lon), size=12) for lon in (0, 2))
    moving = xr.concat([here.isel(Time=[0]), there.isel(Time=[1])], "Time")
    moving["SST"].values[:] = true_sst(moving["XLAT"].values, moving["XLONG"].values)
    saved(moving, tmp_path / "wrfout_d02")
    saved(moving.assign(SST=moving["SST"] + 9).assign_attrs(GRID_ID=3), tmp_path / "wrfout_d03")
    found = backgrounds(sea(45, [1, -2, 4, 4], [0.5, 0, 0, 1]), tmp_path)[0]
    np.testing.assert_allclose(found, true_sst(45, [1, -2, np.nan, 4]), atol=0.01)


def test_the_real_wrf_nest(real_file):
    path = real_file("models/wrfout_katrina.nc")
    assert backgrounds(observed(**KATRINA), path)[:, 0] == pytest.approx([14.346, -1.427], abs=2e-3)
    assert backgrounds(observed(**KATRINA, pressure=85_000), path)[:, 0] == pytest.approx([16.397, -0.888], abs=2e-3)
    with netCDF4.Dataset(path) as file:
        theta, pressure = file["T"][1, 5, 9, 9] + 300, file["P"][1, 5, 9, 9] + file["PB"][1, 5, 9, 9]
        cell = KATRINA | {"lat": file["XLAT"][1, 9, 9], "lon": file["XLONG"][1, 9, 9]}
    found = backgrounds(observed(**cell, names=["air_temperature"], units="K", pressure=pressure), path)
    assert found.item() == pytest.approx(theta * (pressure / 1e5) ** (287 / 1004.5), abs=1e-3)
    humid = [observed(**cell, names=["specific_humidity"], units=units, pressure=pressure) for units in ("g/kg", "1")]
    assert backgrounds(humid[0], path).item() == pytest.approx(1000 * backgrounds(humid[1], path).item())


def test_the_real_roms_surface_and_its_land(real_file):
    path = real_file("models/roms_nordic.nc")
    with xr.open_dataset(path, decode_times=False) as roms:
        lat, lon, is_sea = (roms[name].values.ravel() for name in ("lat_rho", "lon_rho", "mask_rho"))
    found = backgrounds(observed(**NORDIC, names=["sst"], units="degC"), path)
    assert found.item() == pytest.approx(6.4687, abs=1e-3)
    assert backgrounds(observed(**NORDIC, names=["adt"], units="cm"), path).item() == pytest.approx(12.22, abs=0.01)
    everywhere = backgrounds(observed(lat, lon, names=["sst"], units="K", time=NORDIC["time"]), path)[0]
    np.testing.assert_array_equal(np.isfinite(everywhere), is_sea > 0.5)
    with pytest.raises(DataError, match="no field for ssha"):  # an anomaly lacks the mean that the model's height has
        backgrounds(observed(**NORDIC, names=["ssha"], units="m"), path)


@pytest.mark.parametrize("is_subset", [False, True], ids=["as written", "cut by ncks"])
def test_roms_currents_are_turned_with_the_positions_in_its_grid_file(tmp_path, is_subset):
    chart = pyproj.Proj(proj="stere", lat_0=90, lon_0=58, R=6_371_000)
    x, y = np.arange(20) * 2e4 - 2.2e6, np.arange(15) * 2e4 - 1.9e6

    def along(x, y):
        lon, lat = chart(*np.meshgrid(x, y), inverse=True)
        return along_axes(true_wind(lat, lon), np.radians(58 - lon))

    last = None if is_subset else -1
    u, v = along(x[:last] + 1e4, y)[0], along(x, y[:last] + 1e4)[1]
    lon, lat = chart(*np.meshgrid(x, y), inverse=True)
    rho = ("eta_rho", "xi_rho")
    history = {
        "ocean_time": ("ocean_time", [0.0], {"units": "seconds since 2024-01-01"}),
        "u": (("ocean_time", "s_rho", "eta_u", "xi_u"), [[0 * u, u]]),
        "v": (("ocean_time", "s_rho", "eta_v", "xi_v"), [[0 * v, v]]),
        "zeta": (("ocean_time", *rho), [0 * lat]),
    }
    grid = saved(xr.Dataset({"lat_rho": (rho, lat), "lon_rho": (rho, lon)}), tmp_path / "grid.nc")
    at = chart(x[5] + 3e3, y[7] + 9e3, inverse=True)[::-1]
    found = backgrounds(
        observed(*at, names=CURRENT), saved(xr.Dataset(history), tmp_path / "his.nc"), forecast_grid=grid
    )
    assert found[:, 0] == pytest.approx(true_wind(*at), abs=0.01)


def test_a_user_describes_a_model_of_their_own(tmp_path):
    forecast = gridded(10).rename(field0="UU", field1="VV", field2="TT", y="phi", x="lam").drop_attrs()
    path = saved(forecast.assign(TT=forecast["TT"] - 250).assign_attrs(model="Ours 2.1"), tmp_path / "f.nc")
    (tmp_path / "ours.toml").write_text(
        """
        match = { attributes = { model = "^Ours" } }
        [variables]
        phi = { standard_name = "latitude" }
        lam = { standard_name = "longitude" }
        UU = { standard_name = "eastward_wind", height = 10 }
        VV = { standard_name = "northward_wind", height = 10 }
        sea = { standard_name = "sea_surface_temperature", units = "K", formula = "TT + 250" }
        """
    )
    (tmp_path / "run.toml").write_text('[input]\nforecast = "f.nc"\nforecast_model = "ours.toml"')
    settings = stream.Settings.load(tmp_path / "run.toml").input
    found = stream.add_forecast(sea(10, 20), settings)["sea_surface_temperature_background"]
    assert found.item() == pytest.approx(true_sst(10, 20))
    assert backgrounds(observed(10, 20), path, forecast_model=tmp_path / "ours.toml")[:, 0] == pytest.approx(
        true_wind(10, 20)
    )
    with pytest.raises(DataError, match="no field"):
        backgrounds(sea(10, 20), saved(forecast, tmp_path / "another.nc"), forecast_model=tmp_path / "ours.toml")


@pytest.mark.parametrize("formula", ["open('x')", "T.real", "T +", "'T'", "3", "T" + "+T" * 200])
def test_a_formula_is_arithmetic_and_nothing_else(tmp_path, formula):
    (tmp_path / "ours.toml").write_text(f'variables.t.formula = "{formula}"')
    with pytest.raises(UsageError, match=r"ours\.toml: .*formula"):
        InputSettings.checked({"forecast_model": tmp_path / "ours.toml"})


@given(st.floats(-90, 90), st.floats(-180, 180), st.floats(0, 6.3), st.sampled_from([1e3, 2e4, 1.5e5]))
def test_a_regional_grid_finds_what_the_search_tree_does(lat, lon, angle, step):
    chart = pyproj.Proj(proj="aeqd", lat_0=lat, lon_0=lon, R=6_371_000)

    def on_the_globe(points):
        turned = points * np.exp(1j * angle) * step
        return chart(turned.real, turned.imag, inverse=True)[::-1]

    points = on_the_globe(np.add.outer(1j * np.arange(-10, 15), np.arange(-20, 12)))
    at = on_the_globe(np.random.default_rng(0).uniform(-25, 25, (200, 2)) @ [1, 1j])
    field = np.add.outer(np.arange(25.0), np.arange(32) * 2).ravel()
    found = []
    for grid in (regional_grid(*points, 1), CurvilinearGrid(*points)):
        stencil = grid.stencil(*at)
        found.append([stencil.mean(field[stencil.points]), np.exp(1j * grid.turning(*at, stencil))])
    np.testing.assert_allclose(*found, atol=0.02)


def test_a_grid_that_bends_back_on_itself_is_searched():
    across, angle = np.meshgrid(np.linspace(0, 0.5, 8), np.linspace(0, 13, 200))
    lat, lon = (2 + across + angle / 6) * np.array([np.sin(angle), np.cos(angle)])
    stencil = grid_of_points(lat, lon).stencil(lat.ravel(), lon.ravel())
    np.testing.assert_allclose(stencil.mean(angle.ravel()[stencil.points]), angle.ravel(), atol=1e-3)


def test_what_dart_writes_beside_its_mean_and_an_increment_are_no_background(tmp_path):
    mean = simulate_wrf((45, 0), size=12)
    expected = backgrounds(sea(45, 0), saved(mean, tmp_path / "preassim_mean.nc"))
    others = [
        mean.assign_attrs(DART_file_information="preassim ensemble sd"),
        mean.assign_attrs(DART_file_information="preassim prior inflation mean"),
        mean.assign(SST=mean["SST"].assign_attrs(long_name="Analysis increment of SST")),
        mean.assign(SST=mean["SST"].assign_attrs(long_name="Sea surface temperature anomaly")),
    ]
    for number, other in enumerate(others):
        path = saved(other.assign(SST=other["SST"].copy(data=mean["SST"].values / 300)), tmp_path / f"a{number}.nc")
        with pytest.raises(DataError, match="has no field for sea_surface_temperature"):
            backgrounds(sea(45, 0), path)
    assert backgrounds(sea(45, 0), tmp_path) == expected


def test_all_the_slabs_that_winds_aloft_need_of_a_compressed_wrf_file_are_kept(tmp_path):
    wrfout = simulate_wrf((45, 0), size=8, levels=16)
    packing = {name: {"zlib": True, "chunksizes": (1, 8, 4, 4)} for name in ("U", "V", "P", "PB")}
    path = saved(wrfout, tmp_path / "wrfout", encoding=packing)
    arrays.forget_slabs()
    backgrounds(observed(45, 0, 0.5, pressure=np.linspace(1e4, 9e4, 50)), path)
    assert len(arrays._read_slab.cache) == 16
