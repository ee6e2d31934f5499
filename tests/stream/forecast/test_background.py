"""Which rows get a background, what is said of the others, and what a run is told."""

import numpy as np
import pytest
import xarray as xr

import stream
from kernelcore.errors import DataError
from stream.forecast import ForecastChangedError, sample_forecast
from stream.forecast.files import arrays
from stream.settings.input import InputSettings
from tests.support.forecasts import (
    backgrounds,
    grib_handle,
    gridded,
    observed,
    saved,
    sea,
    true_sst,
    true_wind,
    write_grib,
)


@pytest.fixture
def folder(tmp_path):
    for hour in (0, 6):
        saved(gridded(10, [hour], lat=np.arange(0, 61.0, 10)), tmp_path / "runs" / f"f{hour:03}.nc")
    return tmp_path / "runs"


def test_it_replaces_the_products_own_and_counts_the_rows_outside(folder):
    rows = observed([10, 10, 10, -20], 20, [0, 3, 7, 3])
    rows["eastward_wind_background"] = rows["eastward_wind"] + 77
    found = stream.add_forecast(rows, InputSettings(forecast=folder))
    expected = true_wind(10, 20)[0] + np.array([0, 3, np.nan, np.nan])
    np.testing.assert_allclose(found["eastward_wind_background"], expected, rtol=1e-6)
    assert (found.attrs["background_source"], found.attrs["background_missing"]) == ("forecast f000.nc, f006.nc", 2)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (sea(10, 20, [48, 49]), "from 2024-01-01T00:00:00 to 2024-01-01T06:00:00, and they .* 2024-01-03T00"),
        (sea([-30, -20], [170, -175]), r" 0.00 to 60.00 and all .* -30.00 to -20.00 and .* 170.00 to -175"),
        (sea(10, 20).drop_vars("time"), "has no times"),
        (observed(10, 20, pressure=5e4), "no field for eastward_wind on pressure levels; it holds field0@surface"),
        (observed(10, 20, height=[500.0, 3000.0]), "no field for eastward_wind"),
        (observed(10, 20, names=["ozone"]), r"--forecast-var ozone=FIELD, or .* in \[products.generic"),
    ],
)
def test_a_forecast_that_serves_no_row_is_an_error(folder, rows, message):
    with pytest.raises(DataError, match=message):
        backgrounds(rows, folder)


def test_the_margin_and_the_longest_step(folder):
    saved(gridded(10, [100]), folder / "much later.nc")
    rows = sea(10, 20, [-2, -0.5, 3, 6.5, 50, 99.5])
    nan = np.nan
    for settings, expected in [
        ({}, [nan, nan, 3, nan, nan, nan]),
        ({"forecast_margin": "1h"}, [nan, 0, 3, 6, nan, 100]),
        ({"forecast_max_step": "5d"}, [nan, nan, 3, 6.5, 50, 99.5]),
    ]:
        np.testing.assert_allclose(backgrounds(rows, folder, **settings)[0] - true_sst(10, 20), expected, atol=1e-4)


def test_a_nominal_pressure_does_not_lift_a_ten_metre_wind(folder):
    assert backgrounds(observed(10, 20, pressure=101_000, height=10), folder)[:, 0] == pytest.approx(true_wind(10, 20))


def test_radiances_pass_untouched_and_wait_for_nothing(tmp_path):
    rows = observed(10, 20, names=["brightness_temperature_ch1"], units="K")
    sampled = sample_forecast(rows, InputSettings(forecast=tmp_path), live=True)
    assert sampled.observations.identical(rows)
    assert not sampled.is_late


def test_a_live_forecast_is_late_until_it_covers_every_row(tmp_path):
    settings = InputSettings(forecast=tmp_path / "runs")
    rows = sea(10, 20, [0, 3])

    def state():
        sampled = sample_forecast(rows, settings, live=True)
        return (
            sampled.is_late,
            [file.name for file in sampled.files],
            sampled.observations.attrs.get("background_missing"),
        )

    assert state() == (True, [], None)
    saved(gridded(30, [0]), tmp_path / "runs" / "f000.nc")
    whole = saved(gridded(30, [6]), tmp_path / "f006.nc").read_bytes()
    (tmp_path / "runs" / "f006.nc").write_bytes(whole[:2000])
    assert state() == (True, ["f000.nc"], 1)
    with pytest.raises(DataError, match=r"f006\.nc: cut short"):
        sample_forecast(rows, settings)
    (tmp_path / "runs" / "f006.nc").write_bytes(whole)
    assert state() == (False, ["f000.nc", "f006.nc"], 0)


def test_a_granule_outside_a_regional_forecast_does_not_fail_a_run(folder):
    sampled = sample_forecast(sea(-30, 20), InputSettings(forecast=folder))
    assert (sampled.observations.attrs["background_missing"], sampled.is_late) == (1, False)


def test_the_files_that_were_used_give_the_same_again(folder):
    settings = InputSettings(forecast=folder)
    saved(gridded(10, [-9, -6, -3]), folder / "earlier and unused.nc")
    rows = sea(10, 20, np.linspace(0.1, 2.9, 50))
    first = sample_forecast(rows, settings)
    saved(gridded(10, [3], lat=np.arange(0, 61.0, 10)) + 50, folder / "newer.nc")
    assert not sample_forecast(rows, settings).observations.equals(first.observations)
    assert sample_forecast(rows, settings, first.files).observations.identical(first.observations)
    saved(gridded(10, [0]) + 1, folder / "f000.nc")
    with pytest.raises(ForecastChangedError, match=r"f000\.nc"):
        sample_forecast(rows, settings, first.files)


def test_a_field_is_decoded_once_for_all_granules_and_only_if_needed(folder, monkeypatch):
    decodings = []
    convert = arrays.without_fills
    monkeypatch.setattr(arrays, "without_fills", lambda *field: decodings.append(1) or convert(*field))
    saved(gridded(10, [12]), folder / "f012.nc")
    for hour in range(1, 6):
        backgrounds(sea(10, 20, hour), folder)
    assert len(decodings) == 2


@pytest.mark.parametrize("layout", ["axes", "longitude first", "positions", "rotated", "reduced"])
def test_the_step_of_the_grid_is_measured_around_the_rows(tmp_path, layout):
    """The rows are 2 degrees apart, and north of 30 N only 1. Columns close in towards the pole, and do not count."""
    forecast = gridded(lat=np.r_[0:30:2.0, 30:80], lon=np.arange(40.0))
    expected = [222, 111]
    if layout == "longitude first":
        forecast = forecast.transpose("time", "x", "y")
    if layout == "positions":
        lat, lon = (each.variable.to_base_variable() for each in xr.broadcast(forecast["y"], forecast["x"]))
        forecast = forecast.drop_vars(["y", "x"]).assign_coords(lat=lat, lon=lon)
    if layout == "rotated":
        pole = {"grid_north_pole_latitude": 90, "grid_north_pole_longitude": 180}
        forecast["crs"] = ((), 0, {"grid_mapping_name": "rotated_latitude_longitude"} | pole)
        forecast["field2"].attrs["grid_mapping"] = "crs"
    path = saved(forecast, tmp_path / "f.nc")
    if layout == "reduced":
        path = write_grib(path, grib_handle("reduced_gg_pl_48_grib2", true_sst, paramId=34, typeOfLevel="surface"))
        expected = [210, 210]
    for lat, step in zip((10.3, 60.3), expected, strict=True):
        found = stream.add_forecast(sea(lat, np.linspace(5, 25, 500)), InputSettings(forecast=path))
        assert found.attrs["forecast_grid_km"] == pytest.approx(step, rel=0.05)


def test_a_damaged_chunk_is_an_error_that_names_its_file(tmp_path):
    path = saved(gridded()[["field2"]], tmp_path / "f.nc", encoding={"field2": {"zlib": True}})
    stored = path.read_bytes()
    path.write_bytes(stored[:-9000] + bytes(1000) + stored[-8000:])
    with pytest.raises(DataError, match=r"f\.nc: cut short or damaged"):
        backgrounds(sea(10, 20), path)


def test_bare_positions_take_their_variables_from_a_thinned_dataset(folder):
    found = stream.add_forecast(observed(10, 20, names=[]), InputSettings(forecast=folder), like=sea(0, 0))
    assert found["sea_surface_temperature_background"].item() == pytest.approx(true_sst(10, 20))
