"""Forecasts in netCDF and Zarr, as their many writers lay them out."""

import gzip

import fsspec
import numpy as np
import pyproj
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import stream
from kernelcore.errors import DataError
from stream.settings.input import InputSettings
from tests.support.forecasts import (
    after,
    backgrounds,
    everywhere,
    frame,
    gridded,
    observed,
    saved,
    sea,
    true_sst,
    true_wind,
)

LAYOUTS = {
    "plain": lambda: gridded(),
    "south first, from the date line": lambda: gridded(lat=np.arange(-90, 91, 2.0), lon=np.arange(-180, 180, 2.0)),
    "cell centres": lambda: gridded(lat=np.arange(-89, 90, 2.0), lon=np.arange(1, 360, 2.0)),
    "both ends, westward": lambda: gridded(lon=np.arange(360, -1, -2.0)),
    "longitude first": lambda: gridded().transpose("x", "time", "y"),
    "no time": lambda: gridded().isel(time=0, drop=True),
    "usual names": lambda: (
        gridded().drop_attrs().rename(field0="U10M", field1="V10M", field2="sst", y="lat", x="longitude")
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_global_field_is_right_everywhere(tmp_path, layout):
    path = saved(LAYOUTS[layout](), tmp_path / "f.nc")
    lat, lon = everywhere()
    np.testing.assert_allclose(backgrounds(observed(lat, lon), path), true_wind(lat, lon), atol=0.01)
    np.testing.assert_allclose(backgrounds(sea(lat, lon) + 288, path)[0], true_sst(lat, lon), atol=0.01)


@pytest.fixture(scope="module")
def rough(tmp_path_factory):
    """Noise on uneven axes, in which a wrong neighbour or weight shows at once."""
    random = np.random.default_rng(0)
    axes = {"time": after([0, 3, 9]), "lev": [1000, 850, 500, 200], "lat": [50, 44, 43, 30], "lon": [-8, -1, 3, 4, 9]}
    noise = random.normal(size=[len(axis) for axis in axes.values()]).astype(np.float32)
    forecast = xr.Dataset({"t": (list(axes), noise, {"standard_name": "air_temperature", "units": "K"})}, axes)
    forecast["lev"].attrs["units"] = "hPa"
    return forecast, saved(forecast, tmp_path_factory.mktemp("rough") / "f.nc")


@given(st.floats(0, 9), st.floats(200, 1000), st.floats(30, 50), st.floats(-8, 9))
def test_it_agrees_with_xarray_in_time_log_pressure_and_space(rough, hours, level, lat, lon):
    forecast, path = rough
    expected = forecast.assign_coords(lev=np.log(forecast["lev"]), time=[0.0, 3, 9])["t"]
    expected = expected.interp(time=hours, lev=np.log(level), lat=lat, lon=lon)
    rows = observed(lat, lon, hours, ["air_temperature"], "K", pressure=100 * level)
    assert backgrounds(rows, path).item() == pytest.approx(expected.item(), abs=1e-5)


def test_a_value_depends_on_no_other_row(rough):
    random = np.random.default_rng(2)
    hours, level, lat, lon = random.uniform([-1, 1e4, 28, -9], [10, 11e4, 52, 10], (40_000, 4)).T
    rows = observed(lat, lon, hours, ["air_temperature"], "K", pressure=level)
    together = backgrounds(rows, rough[1])[0]
    inside = (abs(hours - 4.5) <= 4.5) & (abs(level - 6e4) <= 4e4) & (abs(lat - 40) <= 10) & (abs(lon - 0.5) <= 8.5)
    assert (np.isfinite(together) != inside).sum() < 5  # all but those within rounding of an edge
    some = random.permutation(40_000)[:500]
    np.testing.assert_array_equal(backgrounds(rows.isel(obs=some), rough[1])[0], together[some])


@pytest.mark.parametrize("lon", [np.arange(170, 191.0), np.r_[-180:-169.0, 170:180.0]])
def test_a_region_across_the_date_line_covers_only_itself(tmp_path, lon):
    path = saved(gridded(lat=np.arange(80, 90.0), lon=lon), tmp_path / "f.nc")
    found = backgrounds(sea([85, 85, 85, 85, 89.5], [179.5, -170, 0, 169, 180]), path)[0]
    np.testing.assert_allclose(found, [*true_sst(85, [179.5, -170]), np.nan, np.nan, np.nan], atol=1e-3)


@pytest.mark.parametrize(
    "encoding",
    [
        {},
        {"_FillValue": -999.0},
        {"_FillValue": 9.999e20},
        {"_FillValue": None, "missing_value": -999.0},
        {"dtype": "int16", "scale_factor": 0.01, "add_offset": 280, "_FillValue": -32768},
        None,
    ],
)
def test_land_never_leaks(tmp_path, encoding):
    forecast = gridded()[["field2"]]
    forecast["field2"].values[:] = np.where(forecast["x"] < 100, 285, 1e20 if encoding is None else np.nan)
    path = saved(forecast, tmp_path / "f.nc", encoding={"field2": encoding or {}})
    found = backgrounds(sea(0.3, [50, 98, 98.9, 99.1, 100, 359.5]), path)[0]
    np.testing.assert_allclose(found, [285, 285, 285, np.nan, np.nan, 285], atol=1e-4)


@pytest.mark.parametrize("about", [{"valid_max": 350.0}, {"valid_range": [200.0, 350.0]}])
def test_floats_beyond_the_valid_range_are_masked(tmp_path, about):
    forecast = gridded()[["field2"]]
    forecast["field2"].values[:] = np.where(forecast["x"] < 100, 285, 999)
    forecast["field2"].attrs |= about
    found = backgrounds(sea(0.3, [50, 150]), saved(forecast, tmp_path / "f.nc"))[0]
    np.testing.assert_allclose(found, [285, np.nan], atol=1e-4)


def test_units_are_converted_or_refused(tmp_path):
    forecast = gridded()
    for name in ("field0", "field1"):
        forecast[name] = (forecast[name] * 3600 / 1852).assign_attrs(forecast[name].attrs, units="knots")
    path = saved(forecast, tmp_path / "f.nc")
    np.testing.assert_allclose(backgrounds(observed(10, 20, units="m/s"), path)[:, 0], true_wind(10, 20), rtol=1e-6)
    assert backgrounds(sea(10, 20, units="degree_C"), path).item() == pytest.approx(true_sst(10, 20) - 273.15, abs=1e-4)
    with pytest.raises(DataError, match="field0 is in knots, which cannot be converted to the K of"):
        backgrounds(sea(10, 20), path, forecast_variables={"sea_surface_temperature": "field0"})
    for zero in (0, 273.15):
        unstated = backgrounds(sea(10, 20, units=None) + 288 - zero, path)
        assert unstated.item() == pytest.approx(true_sst(10, 20) - zero, abs=1e-4)


@pytest.mark.parametrize("valid_time", [False, True])
def test_runs_and_steps_as_dimensions(tmp_path, valid_time):
    """As cfgrib writes them. The second run is warmer by 100."""
    first = gridded(30, hours=[0, 6, 12]).rename(time="step").assign_coords(step=np.array([0, 6, 12], "m8[h]"))
    forecast = xr.concat([first, first + 100], xr.Variable("time", after([0, 6])))
    if valid_time:
        forecast = forecast.assign_coords(valid_time=forecast["time"] + forecast["step"])
    found = backgrounds(sea(0, 0, [0, 3, 6, 15]), saved(forecast, tmp_path / "f.nc"))[0]
    np.testing.assert_allclose(found - true_sst(0, 0), [0, 50, 100, 109], atol=1e-4)


def test_a_file_that_states_no_run_began_at_its_first_time(tmp_path):
    saved(gridded(30, [0, 6, 12]), tmp_path / "b.nc", encoding={"time": {"calendar": "noleap"}})
    saved(gridded(30, [6, 12]) + 100, tmp_path / "c.nc")
    saved((gridded(30, [12]) - 100).assign(forecast_reference_time=after(-6)), tmp_path / "a.nc")
    np.testing.assert_allclose(backgrounds(sea(0, 0, [0, 12]), tmp_path)[0] - true_sst(0, 0), [0, 112], atol=1e-4)


def test_an_ocean_model_gives_its_shallowest_level(tmp_path):
    depth = xr.Variable("depth", [50.0, 0.5], {"units": "m", "positive": "down"})
    forecast = xr.concat([gridded(30) - 9, gridded(30)], depth).rename(field2="thetao")
    forecast["thetao"].attrs["standard_name"] = "sea_water_potential_temperature"
    named = {"sea_surface_temperature": "thetao"}
    found = backgrounds(sea(0, 0), saved(forecast, tmp_path / "f.nc"), forecast_variables=named)
    assert found.item() == pytest.approx(true_sst(0, 0))


@pytest.mark.parametrize("described", [True, False], ids=["grid_mapping", "positions alone"])
@pytest.mark.parametrize(
    ("mapping", "step"),
    [
        (
            {
                "grid_mapping_name": "rotated_latitude_longitude",
                "grid_north_pole_latitude": 5,
                "grid_north_pole_longitude": -170,
            },
            0.5,
        ),
        (
            {
                "grid_mapping_name": "lambert_conformal_conic",
                "standard_parallel": 60,
                "longitude_of_central_meridian": 179,
                "latitude_of_projection_origin": 60,
            },
            50e3,
        ),
    ],
)
def test_winds_along_a_projected_grid_are_turned(tmp_path, mapping, step, described):
    crs = pyproj.CRS.from_cf(mapping)
    to_globe = pyproj.Transformer.from_crs(crs, crs.source_crs, always_xy=True).transform
    x, y = np.meshgrid(np.arange(-30, 31) * step, np.arange(-20, 21) * step)
    lon, lat = to_globe(x, y)
    up, east, north = frame(lat, lon)
    air = true_wind(lat, lon)[0][..., None] * east + true_wind(lat, lon)[1][..., None] * north
    x_axis = frame(*to_globe(x + step / 1000, y)[::-1])[0] - up
    x_axis /= np.linalg.norm(x_axis, axis=-1, keepdims=True)
    about = {"units": "m/s"} | ({"grid_mapping": "crs"} if described else {})
    forecast = xr.Dataset(
        {
            name: (("y", "x"), (air * axis).sum(-1), about | {"standard_name": name})
            for name, axis in {"x_wind": x_axis, "y_wind": np.cross(up, x_axis)}.items()
        },
        {"lat": (("y", "x"), lat), "lon": (("y", "x"), lon)},
    )
    scale, units = (1, "degrees") if step < 1 else (1e-3, "km")
    origin = 0 if step < 1 else 400  # in the units of the axes
    mapping = mapping | ({"false_easting": origin} if origin else {})
    axes = {"x": ("x", x[0] * scale + origin, {"units": units}), "y": ("y", y[:, 0] * scale, {"units": units})}
    path = saved(forecast.assign_coords(axes).assign(crs=((), 0, mapping)), tmp_path / "f.nc")
    lon, lat = to_globe(*np.random.default_rng(0).uniform([-30, -20], [30, 20], (300, 2)).T * step)
    found = backgrounds(observed([*lat, -30], [*lon, 0]), path)
    np.testing.assert_allclose(found, np.c_[true_wind(lat, lon), [np.nan] * 2], atol=0.03)


def test_a_sheared_ocean_grid_has_no_seam(tmp_path):
    lon, lat = np.meshgrid(np.arange(73, 433, 2.0), np.arange(-70, 71, 1.0))
    lon = lon + lat
    positions = {"nav_lat": (("j", "i"), lat), "nav_lon": (("j", "i"), (lon + 180) % 360 - 180)}
    path = saved(xr.Dataset({"tos": (("j", "i"), true_sst(lat, lon), {"units": "K"})}, positions), tmp_path / "f.nc")
    lat, lon = everywhere()
    clear = abs(abs(lat) - 70) > 0.1
    expected = np.where(abs(lat) < 70, true_sst(lat, lon), np.nan)
    np.testing.assert_allclose(backgrounds(sea(lat, lon), path)[0][clear], expected[clear], atol=0.01)


def test_zarr_urls_and_gzip_give_the_same_bits(tmp_path):
    forecast = gridded(10, [0, 6])
    rows = observed(*everywhere(50), 2.5)
    expected = backgrounds(rows, saved(forecast, tmp_path / "f.nc"))
    forecast.to_zarr(tmp_path / "stores" / "f.zarr", consolidated=False)
    forecast.to_zarr(f"memory://{tmp_path.name}/remote.zarr", zarr_format=2)
    classic = saved(forecast, tmp_path / "classic.nc", format="NETCDF3_CLASSIC").read_bytes()
    (tmp_path / "f.nc.gz").write_bytes(gzip.compress(classic))
    fsspec.filesystem("memory").pipe(f"{tmp_path.name}/files/f.nc", (tmp_path / "f.nc").read_bytes())
    remote = [f"memory://{tmp_path.name}/{name}" for name in ("remote.zarr", "files/f.nc", "files/*.nc", "files")]
    for place in (tmp_path / "stores" / "f.zarr", tmp_path / "stores", tmp_path / "f.nc.gz", *remote):
        np.testing.assert_array_equal(backgrounds(rows, place), expected)
    (tmp_path / "cut.nc.gz").write_bytes(gzip.compress(classic[:-100]))
    with pytest.raises(DataError, match="cut short"):
        backgrounds(rows, tmp_path / "cut.nc.gz")


def test_a_packed_zarr_forecast_that_has_lost_a_chunk_is_refused(tmp_path):
    packing = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 200.0, "_FillValue": -32767, "chunks": (1, 10, 18)}
    gridded(10, [0, 6]).to_zarr(tmp_path / "f.zarr", encoding={"field2": packing}, consolidated=False)
    (tmp_path / "f.zarr/field2/c/0/0/1").unlink()
    with pytest.raises(DataError, match="c/0/0/1 is not there"):
        backgrounds(sea(10, 200), tmp_path / "f.zarr")


def test_a_folder_behind_a_cache(tmp_path):
    saved(gridded(30), tmp_path / "runs" / "f.nc")
    found = stream.add_forecast(sea(0, 0), InputSettings(forecast=f"simplecache::file://{tmp_path}/runs/"))
    assert (found["sea_surface_temperature_background"].item(), found.attrs["background_source"]) == (
        294,
        "forecast f.nc",
    )
