from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stream
from kernelcore.errors import DataError
from stream.formats.times import as_datetimes, from_digits, from_text
from stream.settings.input import InputSettings
from tests.stream.granules import LAT, LON, write_netcdf
from thinning.observations import rejections


@pytest.fixture
def table(tmp_path):
    """Save a table that has these time columns, a position and a value."""

    def save(header, *rows):
        lines = [f"lat,lon,x,{header}", *(f"{number},2,3,{row}" for number, row in enumerate(rows))]
        (tmp_path / "table.csv").write_text("\n".join(lines) + "\n")
        return tmp_path / "table.csv"

    return save


def times_of(observations):
    return np.datetime_as_string(observations["time"].values, "ms").tolist()


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("d,t", "2024-02-03,0130", {"time": "d,t", "time_format": "%Y-%m-%d %H%M"}),
        ("d,t", "2024-02-03,130", {"time": "d,t", "time_format": "%Y-%m-%d %H%M"}),
        ("d,t", "3 Feb 2024,13000", {"time": "d,t", "time_format": "%d %b %Y %H%M%S"}),
        ("d,t", "3022024,1:30", {"time": "d,t", "time_format": "%d%m%Y %H:%M"}),
        ("d,t", "240203,130", {"time": "d,t", "time_format": "%y%m%d %H%M"}),
        ("d,t", "2024-02-03,013000.0", {"time": "d,t", "time_format": "%Y-%m-%d %H%M%S.%f"}),
        ("t", "2024-02-03 130", {"time": "t", "time_format": "%Y-%m-%d %H%M"}),
        ("t", "20240203013000000", {"time": "t", "time_format": "%Y%m%d%H%M%S%f"}),
        ("t", "03/02/2024 01:30 UTC", {"time": "t", "time_format": "%d/%m/%Y %H:%M UTC"}),
        ("a,b,c,d,e", "2024,2,3,1,30", {"time": "a,b,c,d,e", "time_format": "%Y-%m-%d %H:%M"}),
        ("a,b,c", "2024,34,5400", {"time": "a,b,c", "time_format": "%Y %j %S"}),
        ("a,b,c", "2024,34,90", {"time": "a,b,c", "time_format": "%Y %j", "time_units": "minutes"}),
        ("d,t (s)", "2024-02-03,5400", {"time": "d,t"}),
        ("date,hour", "2024-02-03,1.5", {"time": "date,hour"}),
        ("date,hhmm", "2024-02-03,130", {"time": "date,hhmm"}),
        ("date,time", "2024-02-03 00:00:00,01:30:00", {}),
        ("acq_date,acq_time", "2024-02-03,0130", {}),
        ("date,time", "20240203,013000", {"time_format": "%Y%m%d %H%M%S"}),
        ("YYYY,MM,DD,hh,mm", "2024,02,03,01,30", {}),
        ("YY,MM,DD,hh,mm,ss", "24,02,03,01,30,00", {}),
        ("yyyy,mo,dd,HH,MM", "2024,2,3,1,30", {}),
        ("Year,Month,Day,Time", "2024,Feb,3,01:30", {}),
        ("year,month,day,time", "2024,2,3,2024-02-03T01:30", {}),
        ("year,month,day,hour,timestamp", "2024,2,3,1,2024-02-03T01:30", {}),
        ("year,month,day,time (minutes since 2024-02-02)", "2024,2,3,1530", {}),
        ("year,doy,hhmm", "2024,34,130", {}),
        ("year,day,msec", "2024,34,5400000", {}),
        ("obs_year,obs_day_of_year,obs_second_of_day", "2024,34,5400", {}),
        ("time", "2024-034T01:30:00.000", {}),
        ("time", "2024-034T01:30:00Z", {}),
        ("time", "3-Feb-24 1:30", {}),
    ],
)
def test_spellings_of_half_past_one(table, header, cells, options):
    read = stream.read(table(header, cells), **options)
    assert times_of(read) == ["2024-02-03T01:30:00.000"]
    assert list(read.data_vars) == ["x"]


def test_digits_of_uneven_length_are_no_clock_without_a_format(table):
    with pytest.raises(DataError, match=r"how time gives the time of day; give --time-format"):
        stream.read(table("date,time", "2024-02-03,130", "2024-02-03,1300"))


@given(
    st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["%Y%m%d %H%M%S", "%d%m%y %H %M %S", "%Y %j %H%M %S", "%m%d%Y %H%M%S"]),
)
def test_numbers_and_text_without_their_zeros_agree_with_strftime(moments, spelling):
    numbers = np.array([list(map(int, moment.strftime(spelling).split())) for moment in moments])
    words = np.array([" ".join(map(str, row)) for row in numbers], object)
    expected = np.array(moments, "M8[s]")
    np.testing.assert_equal(as_datetimes(from_digits(list(numbers.T.astype(float)), spelling)), expected)
    np.testing.assert_equal(as_datetimes(from_text(words, spelling, str)), expected)


@pytest.mark.parametrize(
    ("header", "rows", "options"),
    [
        ("time", ["2016-12-31T23:59:60.25Z", "2016-12-31T24:00:00Z"], {}),
        ("time", ["20161231T235960.25", "2016-12-31 24:00"], {}),
        ("time", ["2017-01-01T05:29:60.25+05:30", "2017-01-01"], {}),
        ("time", ["31/12/2016 23:59:60.25", "01/01/2017"], {}),
        ("time", ["2016-366T23:59:60.250", "2016-366T24:00:00"], {}),
        ("date,time", ["31.12.16,23:59:60.25", "31.12.16,24:00"], {}),
        ("year,month,day,hour,minute,second", ["2016,12,31,23,59,60.25", "2016,12,31,24,0,0"], {}),
        ("year,day,msec", ["2016,366,86400250", "2017,1,0"], {}),
        ("d,t", ["2016-12-31,235960.25", "2016-12-31,240000"], {"time": "d,t", "time_format": "%Y-%m-%d %H%M%S"}),
    ],
)
def test_a_leap_second_and_the_end_of_a_day_run_into_the_next(table, header, rows, options):
    read = stream.read(table(header, *rows), **options)
    assert times_of(read) == ["2017-01-01T00:00:00.250", "2017-01-01T00:00:00.000"]


def test_a_spreadsheet_leaves_out_the_clock_at_midnight(table):
    read = stream.read(table("time", "1/13/2024", "1/13/2024 0:10", "1/13/2024 0:10:30"))
    assert [time[11:19] for time in times_of(read)] == ["00:00:00", "00:10:00", "00:10:30"]


@pytest.mark.parametrize("good", ["2024-01-13T03:00", "13/01/2024 03:00"])
@pytest.mark.parametrize("padding", ["0000-00-00", "0000-00-00T00:00:00Z", "00/00/0000 00:00", "9999-99-99 99:99"])
def test_padding_is_a_missing_time(table, good, padding):
    read = stream.read(table("time", padding, good))
    assert (times_of(read), rejections(read)) == (["2024-01-13T03:00:00.000"], {"time": 1})


def test_a_rejected_row_has_no_say_in_the_time(table):
    path = table("flag,time", "1,01/14/2024", "1,no fix", "0,13/01/2024")
    settings = InputSettings(variables="x", reject="flag > 0")
    every_row = stream.read_all_rows(path, settings)
    assert times_of(every_row) == ["NaT", "NaT", "2024-01-13T00:00:00.000"]
    assert times_of(stream.read(path, settings)) == times_of(stream.usable_rows(every_row))
    with pytest.raises(DataError, match="row 3, column 'time': 'no fix' is not a time"):
        stream.read_all_rows(table("flag,time", "1,no fix", "0,no fix"), settings)


def test_a_year_of_two_digits_may_leave_the_order_open(table):
    with pytest.raises(DataError, match="give --time-format"):
        stream.read(table("time", "13/01/24"))


def swath(path, **times):
    """Two scans of three pixels. A time variable is its values, or its dimensions, values and attributes."""
    grid = np.arange(6.0).reshape(2, 3)
    variables = {"lat": ("scan pixel", grid, LAT), "lon": ("scan pixel", grid, LON), "x": ("scan pixel", grid, {})}
    variables |= {name: each if isinstance(each, tuple) else ("scan", each, {}) for name, each in times.items()}
    return write_netcdf(path, variables)


YEAR, DAY, MSEC = [2023, 2024], [365, 1], [86_399_500, 250]
CLOCK = {"Hour": [23, 0], "Minute": [59, 0], "Second": [59, 0], "MilliSecond": [500, 250]}


@pytest.mark.parametrize(
    "times",
    [
        {"year": YEAR, "day": DAY, "msec": MSEC},
        {"lines/year": YEAR, "lines/day": ("scan", DAY, {"units": "days"}), "lines/msec": MSEC},
        {"scan_year": YEAR, "scan_doy": DAY, "scan_time": ("scan", MSEC, {"units": "ms"})},
        {"year": YEAR, "doy": DAY, "msec": MSEC, "time": ("", 0, {"units": "days since 2023-12-31"})},
        {"year": YEAR, "doy": DAY, "msec": MSEC, "timeMidScan": ("scan", [1.0, 2], {"units": "s"})},
        {
            f"ScanTime/{name}": values
            for name, values in (
                {"Year": YEAR, "Month": [12, 1], "DayOfMonth": [31, 1], "DayOfYear": DAY} | CLOCK
            ).items()
        },
        {f"ScanTime_{name}": values for name, values in ({"year": YEAR, "doy": DAY} | CLOCK).items()},
    ],
    ids=lambda times: ",".join(times)[:40],
)
def test_a_time_in_parts_for_each_scan(tmp_path, times):
    read = stream.read(swath(tmp_path / "swath.nc", **times), variables="x" if "timeMidScan" in times else ())
    assert times_of(read) == ["2023-12-31T23:59:59.500"] * 3 + ["2024-01-01T00:00:00.250"] * 3


@pytest.mark.parametrize("padding", [{"year": [2023, 0], "day": [365, 0]}, {"msec": [5, -999]}])
def test_a_scan_whose_parts_are_padding_is_rejected(tmp_path, padding):
    read = stream.read(swath(tmp_path / "swath.nc", **{"year": YEAR, "day": DAY, "msec": MSEC} | padding))
    assert rejections(read) == {"time": 3}


@pytest.mark.parametrize(
    "times",
    [
        {"day": DAY, "msec": MSEC},
        {"year": YEAR, "doy": DAY, "frame_msec": MSEC},
        {"start_year": YEAR, "start_doy": DAY, "end_year": YEAR, "end_doy": DAY},
    ],
)
def test_parts_that_leave_doubt_are_not_passed_over(tmp_path, times):
    with pytest.raises(DataError, match="--time"):
        stream.read(swath(tmp_path / "swath.nc", **times), variables="x")


def test_the_present_is_no_time_of_observation(table):
    with pytest.raises(DataError, match="'now' is not a time"):
        stream.read(table("time", "now"))
