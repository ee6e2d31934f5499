"""Joining the rows of several inputs."""

import numpy as np
import pytest

import stream
from kernelcore.errors import DataError
from tests.support.forecasts import observed, sea


def test_each_row_says_where_it_came_from_and_the_counts_add_up():
    first = sea([1, 2], 0).assign_attrs(
        platform="A", source_file="a.nc", rejected_flagged=2, license="x", grid_step_km=4
    )
    second = sea(3, 0).assign_coords(quality=("obs", [7], {"units": "1"}))
    second.attrs = {"platform": "B", "source_file": "b.nc", "license": "y", "grid_step_km": 1, "categories": "quality"}
    joined = stream.join([first, sea([], []).drop_vars("time").assign_attrs(rejected_flagged=5), second])
    assert joined["platform"].values.tolist() == ["A", "A", "B"]
    assert joined["source_file"].values.tolist() == ["a.nc", "a.nc", "b.nc"]
    assert (joined["quality"].values.tolist(), joined["quality"].attrs) == ([-1, -1, 7], {"units": "1"})
    assert (joined.attrs["rejected_flagged"], joined.attrs["license"]) == (7, "x; y")
    assert joined.attrs.keys().isdisjoint({"platform", "grid_step_km"})
    assert set(joined.attrs["instrument_categories"].split()) < set(joined.attrs["categories"].split())


def test_values_take_the_units_of_the_first_and_errors_keep_their_size():
    celsius = (sea(0, 0, units="degC") + 15).assign(sea_surface_temperature_error=("obs", [0.3]))
    celsius["sea_surface_temperature"].attrs["units"] = "degC"
    joined = stream.join([sea(0, 0), celsius])
    np.testing.assert_allclose(joined["sea_surface_temperature"], [0, 288.15])
    np.testing.assert_allclose(joined["sea_surface_temperature_error"], [np.nan, 0.3])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (sea(0, 0), "one holds eastward_wind, northward_wind and the other sea_surface_temperature"),
        (observed(0, 0, pressure=5e4), "only one of them has a pressure"),
        (observed(0, 0).drop_vars("time"), "only one of them has a time"),
        (observed(0, 0, units="K"), "in m s-1 in one and in K in the other"),
    ],
)
def test_rows_that_cannot_stand_together_are_refused(other, message):
    with pytest.raises(DataError, match=message):
        stream.join([observed(0, 0), other])


def test_two_sensors_on_one_platform_are_two_instruments():
    joined = stream.join([sea([1, 2], 0).assign_attrs(sensor=sensor) for sensor in ("MODIS", "AMSR-E")])
    assert joined["sensor"].values[[0, -1]].tolist() == ["MODIS", "AMSR-E"]
    assert "sensor" in joined.attrs["instrument_categories"].split()
