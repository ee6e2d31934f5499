"""A field that cannot be a forecast of the observations is refused, whatever its file is called."""

import numpy as np
import pytest

from kernelcore.errors import DataError
from tests.support.forecasts import backgrounds, gridded, observed, saved, sea, true_sst

LAT = np.linspace(-60, 60, 50)


def measured(hours=0.0):
    return sea(LAT, 20, hours) + true_sst(LAT, 20)


def spread(hours=(0.0,)):
    forecast = gridded(30, hours)
    forecast["field2"].values[:] = 1.5
    return forecast


@pytest.mark.parametrize("members", [0, 1, 9])
def test_an_unlabelled_spread_is_refused_alone_and_among_numbered_files(tmp_path, members):
    for member in range(members):
        saved(gridded(30), tmp_path / f"f{member}.nc")
    saved(spread(), tmp_path / "f99.nc")
    with pytest.raises(DataError, match=r"f99\.nc is about 1\.5 where sea_surface_temperature is about 29"):
        backgrounds(measured(), tmp_path)


def test_a_spread_that_starts_later_is_refused_however_little_it_weighs(tmp_path):
    saved(gridded(30, [0, 6]), tmp_path / "mean.nc")
    saved(spread([6, 12]), tmp_path / "other.nc")
    with pytest.raises(DataError, match=r"other\.nc is about 1\.5"):
        backgrounds(measured(hours=0.1), tmp_path)


@pytest.mark.parametrize(
    ("name", "units", "usual", "poor", "absurd"),
    [
        ("air_temperature", "K", 290, 200, 17),
        ("air_temperature", "degC", 1, -30, 274),
        ("air_temperature", "", 290, 200, 17),
        ("surface_air_pressure", "hPa", 1000, 500, 100_000),
        ("air_pressure_at_mean_sea_level", "Pa", 100_000, 90_000, 1000),
    ],
)
def test_wrong_units_are_refused_and_a_poor_forecast_is_not(tmp_path, name, units, usual, poor, absurd):
    def background(level):
        forecast = gridded(30)[["field2"]] * 0 + level
        forecast["field2"].attrs = {"standard_name": name, "units": units}
        rows = observed(LAT, 20, names=[name], units=units) + usual
        return backgrounds(rows, saved(forecast, tmp_path / f"{level}.nc"))

    np.testing.assert_allclose(background(poor), poor)
    with pytest.raises(DataError, match="check the units"):
        background(absurd)
