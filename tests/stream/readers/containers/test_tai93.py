from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import stream
from tests.support.hdf4 import write_hdf4

UNITS = "Seconds since 1993-1-1 00:00:00.0 0"
MODIS = {"long_name": "TAI Time at Start of Scan replicated across the swath", "units": UNITS}
NEW_YEAR_2020 = 9861 * 86_400.0  # since 1993, without the leap seconds
PUBLISHED = Path("/usr/share/zoneinfo/leap-seconds.list")


def swath(seconds, name="Scan_Start_Time", about=MODIS):
    places = np.arange(len(seconds), dtype=float)
    columns = {"lat": places, "lon": places, "aod": places, name: np.array(seconds, float)}
    return xr.Dataset({key: ("obs", column, about if key == name else {}) for key, column in columns.items()})


def times_of(source, name="Scan_Start_Time", **options):
    return stream.read(source, variables="aod", time=name, **options)["time"].values.astype("M8[us]").tolist()


def test_modis_is_on_time_in_a_file_and_in_xarray_unless_units_are_given(tmp_path):
    raw = swath([NEW_YEAR_2020 + 10, NEW_YEAR_2020 + 11.5])
    raw.to_netcdf(tmp_path / "swath.nc")
    write_hdf4(tmp_path / "swath.hdf", {name: (raw[name].values, raw[name].attrs) for name in raw}, dimensions=["obs"])
    decoded = xr.load_dataset(tmp_path / "swath.nc")
    assert decoded["Scan_Start_Time"].dtype.kind == "M"
    for source in (raw, decoded, tmp_path / "swath.nc", tmp_path / "swath.hdf"):
        assert times_of(source) == [datetime(2020, 1, 1), datetime(2020, 1, 1, 0, 0, 1, 500_000)]
        assert times_of(source, time_units=UNITS)[0] == datetime(2020, 1, 1, 0, 0, 10)


@pytest.mark.parametrize(
    ("name", "about", "second"),
    [
        ("obs_time_tai93", {}, 0),
        ("scanTimeTAI93", {}, 0),
        ("t", {"Title": "Time in International Atomic Time"}, 0),
        ("t", {}, 10),
        ("t", {"long_name": "time, to a certain DETAIL"}, 10),
        ("tai", {"units": "seconds since 1992-12-31 23:59:55"}, 5),
    ],
)
def test_both_the_epoch_and_the_word_are_needed(name, about, second):
    rows = swath([NEW_YEAR_2020 + 10], name, {"units": "seconds since 1993-01-01 00:00"} | about)
    assert times_of(rows, name) == [datetime(2020, 1, 1, 0, 0, second)]


@pytest.mark.skipif(not PUBLISHED.exists(), reason="needs the system's tzdata")
def test_either_side_of_each_published_leap_second():
    since_1900, tai_less_utc = np.loadtxt(PUBLISHED, usecols=(0, 1), unpack=True)
    since_1993 = since_1900 - (datetime(1993, 1, 1, tzinfo=UTC) - datetime(1900, 1, 1, tzinfo=UTC)).total_seconds()
    midnights = since_1993[since_1993 > 0]
    counts = midnights + tai_less_utc[since_1993 > 0] - tai_less_utc[since_1993 <= 0][-1]
    for in_tai, in_utc in ((-1.5, -0.5), (-0.75, 0.25), (0, 0)):  # before, within and after the leap second
        expected = [datetime(1993, 1, 1) + timedelta(seconds=midnight + in_utc) for midnight in midnights]
        assert times_of(swath(counts + in_tai)) == expected
