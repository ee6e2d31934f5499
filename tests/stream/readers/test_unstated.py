"""What a file says in an unusual way is either understood or asked about, and never passed over."""

import numpy as np
import pytest
import xarray as xr

import stream
from kernelcore.errors import DataError
from tests.stream.granules import write_points

FOUR = np.arange(4.0)


@pytest.fixture
def table(tmp_path):
    def read(*lines, **options):
        (tmp_path / "table").write_text("\n".join(lines) + "\n")
        return stream.read(tmp_path / "table", **options)

    return read


@pytest.fixture
def points(tmp_path):
    return lambda options=(), **columns: stream.read(write_points(tmp_path / "points", **columns), **dict(options))


@pytest.mark.parametrize(
    "epoch",
    [
        "2020-01-01 6",
        "2020-01-01T06Z",
        "2020-1-1  06:00:00.0",
        "2020-01-01, 06:00 UTC",
        "2020-01-01 06:00:00 0:00",
        "2020-01-01 00:00 -6:00",
        "2020-01-01 00:00 -6",
        "2020-01-01T11:30+0530",
        "2020-01-01 16:00 UTC+10",
    ],
)
def test_all_of_an_epoch_counts(points, epoch):
    read = points(sst=FOUR, time=(FOUR, {"units": f"hours since {epoch}"}))
    assert read["time"].values[1] == np.datetime64("2020-01-01T07")


@pytest.mark.parametrize("epoch", ["2020-01-01 12:00 EST", "01-02-2020", "2020-01-01 noon", "2020-02-30"])
def test_an_epoch_that_is_half_understood_is_refused(points, epoch):
    with pytest.raises(DataError, match="--time-units"):
        points(sst=FOUR, time=(FOUR, {"units": f"hours since {epoch}"}))


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("yr,mo,dy,hr,min", "2024,2,13,15,50"),
        ("year,doy,hour,minute", "2024,44,15,50"),
        ("time", "2/13/2024 3:50 PM"),
        ("time (UTC)", "2024-02-13 15:50"),
    ],
)
def test_other_spellings_of_a_time(table, names, cells):
    assert table(f"lat,lon,sst,{names}", f"1,2,3,{cells}")["time"].values[0] == np.datetime64("2024-02-13T15:50")


def test_calendar_parts_in_netcdf(points):
    read = points(sst=FOUR, time=None, year=FOUR * 0 + 2020, month=FOUR + 1, day=FOUR + 1, hour=FOUR)
    assert read["time"].values[2] == np.datetime64("2020-03-03T02")


def test_a_measurement_is_not_taken_for_a_part_of_a_date(table):
    with pytest.raises(DataError, match="dx, dy"):
        table("lat,lon,dx,dy", "1,2,3,4")


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("date,hour", "2024-01-13,3"),
        ("date,utc", "2024-01-13,03:00"),
        ("mjd", "60000.1"),
        ("time (EST)", "2024-01-13 03:00"),
        ("time (UTC+8)", "2024-01-13 03:00"),
    ],
)
def test_no_part_of_a_time_is_passed_over(table, names, cells):
    lines = (f"lat,lon,sst,{names}", f"1,2,3,{cells}")
    with pytest.raises(DataError, match=r"--time|in UTC"):
        table(*lines, variables="sst")
    assert "time" not in table(*lines, variables="sst", time="none")


def test_a_time_on_a_dimension_of_its_own_is_asked_about(tmp_path):
    swath = dict.fromkeys(("lat", "lon", "tb"), (("scan", "pixel"), np.ones((4, 2))))
    xr.Dataset(swath, {"time": FOUR.astype("M8[s]")}).to_netcdf(tmp_path / "swath")
    with pytest.raises(DataError, match="may keep its time in time"):
        stream.read(tmp_path / "swath")


@pytest.mark.parametrize(("level", "rows"), [("T[1]", 40), ("T[1,1]", 20)])
def test_time_and_pressure_follow_the_level_that_was_chosen(tmp_path, level, rows):
    pressure = ("level", [850.0, 500, 300], {"standard_name": "air_pressure", "units": "hPa"})
    axes = {"time": FOUR[:2].astype("M8[s]"), "level": pressure, "lat": FOUR, "lon": np.arange(5.0)}
    xr.Dataset({"T": (list(axes), np.arange(120.0).reshape(2, 3, 4, 5))}, axes).to_netcdf(tmp_path / "grid")
    read = stream.read(tmp_path / "grid", variables=level)
    assert read["pressure"].values.tolist() == [50_000] * rows
    last = read.isel(obs=-1)
    assert (last["time"], last.to_array().item()) == (np.datetime64(1, "s"), 99)


def test_degrees_west_and_south(table):
    read = table("lat (deg S),lon (°W),sst", "10,30,3")
    assert (read["lat"].item(), read["lon"].item()) == (-10, -30)
    assert table("lat (degrees),lon (degs),sst", "10,30,3")["lat"].item() == 10


@pytest.mark.parametrize("units", ["degrees_north,degrees_east,hPa,knots,1", "[deg],[deg],[hPa],[knots],[1]"])
def test_a_row_of_units_is_no_header_and_its_units_count(table, units):
    read = table("lat,lon,pressure,speed,n", units, "1,2,850,3,1", "1,3,850,4,1", "1,4,850,4,1", variables="speed")
    assert read["pressure"].values.tolist() == [85_000] * 3
    assert read["speed"].attrs["units"] == "knots"


def test_packing_and_fill_values_that_are_not_cf(points):
    stored = np.array([1, 2, 3, 7], "i2")
    assert points(sst=(stored, {"FillValue": 7, "Slope": 1.0}))["sst"].values.tolist() == [1, 2, 3]
    with pytest.raises(DataError, match="packed by Slope"):
        points(sst=(stored, {"Slope": 0.01}))


def test_a_fill_value_spares_positions_and_directions_that_equal_it(table):
    lines = ("lat,lon,speed,dir", "1,-99,3,99", "1,3,99,5", "-99,-99,3,5")
    read = table(*lines, wind="speed,dir", wind_convention="from", fill=(-99, 99))
    assert read["lon"].values.tolist() == [-99]


@pytest.mark.parametrize(
    ("name", "about"),
    [
        ("WD10M", {}),
        ("mwd", {}),
        ("heading", {}),
        ("wind_dir", {"units": "1"}),
        ("x", {"units": "degrees_true"}),
        ("phi", {"units": "degrees", "long_name": "Wind direction at 10 m"}),
    ],
)
def test_a_direction_is_known_by_any_sign(points, name, about):
    with pytest.raises(DataError, match="is a direction"):
        points(**{name: (FOUR, about)})


def test_a_directional_spread_is_a_plain_number(points):
    about = {"units": "degree", "standard_name": "sea_surface_wave_directional_spread"}
    assert points(spread=(FOUR, about)).sizes["obs"] == 4


def test_projected_coordinates_are_not_degrees(points):
    with pytest.raises(DataError, match="not degrees"):
        points(sst=FOUR, lat=(FOUR, {"units": "km"}))


@pytest.mark.parametrize("header", ["pressure\uff08hPa\uff09", "Pressure_hPa", "pressure mb"])
def test_other_headers_of_a_pressure(table, header):
    read = table(f"lat,lon,sst,{header}", "1,2,3,850", variables="sst", pressure_units="hPa")
    assert read["pressure"].item() == 85_000
