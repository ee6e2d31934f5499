"""A DataFrame, and the Parquet file that it is saved as."""

import datetime
import decimal
import io
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stream
from kernelcore.errors import DataError, UsageError
from tests.stream.granules import winds

TEXT = """time,Lat,Lon,sst (K),ship,count_id,good
2024-01-13T03:00:00.25Z,1.5,2,290.5,A,7,True
2024-01-13T03:01:00.00Z,2.5,3,,B,8,True
,3.5,4,291.5,A,9,True
2024-01-13T03:03:00.00Z,4.5,5,292.5,,,True
2024-01-13T03:04:00.00Z,5.5,6,293.5,B,11,False
"""
OPTIONS = {"variables": "sst", "carry": "ship,count_id", "reject": "good == False"}


@pytest.fixture(params=["pandas", "parquet"])
def hold(request, tmp_path):
    def in_container(frame):
        if request.param == "pandas":
            return frame
        frame.to_parquet(tmp_path / "table")
        return tmp_path / "table"

    return in_container


@pytest.mark.parametrize(
    "parsing",
    [
        {},
        {"parse_dates": ["time"], "index_col": "time"},
        {"dtype_backend": "numpy_nullable", "index_col": ["Lat", "Lon"]},
        {"dtype_backend": "pyarrow", "engine": "pyarrow"},
        {"dtype": {"ship": "category", "Lon": "int8"}},
    ],
    ids=str,
)
def test_a_table_reads_as_its_text(hold, tmp_path, parsing, assert_same_observations):
    (tmp_path / "table.csv").write_text(TEXT)
    frame = pd.read_csv(io.StringIO(TEXT), **parsing)
    assert_same_observations(stream.read(hold(frame), **OPTIONS), stream.read(tmp_path / "table.csv", **OPTIONS))


@pytest.mark.parametrize(
    "times",
    [
        {"time": pd.to_datetime(["2024-01-13T05:00+02:00"])},
        {"date": [datetime.date(2024, 1, 13)], "time": [datetime.time(3)]},
        {"date": pd.to_datetime(["2024-01-13"]), "time": pd.to_timedelta([3], "h")},
        {"date": pd.to_datetime(["2024-01-13"]), "time": ["03:00"]},
        {"year": [2024], "doy": [13], "hour": [3]},
    ],
    ids=["zone", "objects", "duration", "text", "parts"],
)
def test_times_of_every_type(hold, times):
    read = stream.read(hold(pd.DataFrame({"lat": [1], "lon": [2], "x": [decimal.Decimal("3.5")]} | times)))
    assert (read["time"].values[0], read["x"].item()) == (np.datetime64("2024-01-13T03:00"), 3.5)


def test_a_filtered_frame_is_counted_by_position_and_left_as_it_was(hold):
    frame = pd.DataFrame({"lat": [1.0, 2, 3], "lon": [350.0, 351, 352], "x": [4.0, 5, 6]}, index=[9, 3, 7])
    before = frame.copy()
    read = stream.read(hold(frame))
    assert (read["source_index"].values.tolist(), read["lon"].values.tolist()) == ([0, 1, 2], [-10, -9, -8])
    read["x"].values[:] = 0
    pd.testing.assert_frame_equal(frame, before)


def test_long_codes_beside_a_gap_keep_their_digits(hold):
    frame = pd.DataFrame({"lat": [1, 2], "lon": [1, 2], "x": [1, 2], "id": pd.array([2**53 + 1, None], "Int64")})
    assert stream.read(hold(frame), carry="id")["id"].values.tolist() == ["9007199254740993", ""]


def test_a_word_among_the_numbers_of_a_frame():
    frame = pd.read_csv(io.StringIO("lat,lon,x\n1,1,7.5\n2,2,MM\n3,3,8\n"))
    with pytest.raises(DataError, match=r"DataFrame: position 1, column 'x': 'MM' is not a number; give fill='MM'"):
        stream.read(frame)
    assert stream.read(frame, fill="MM")["x"].values.tolist() == [7.5, 8]


def test_our_own_parquet_comes_back_with_units_and_attributes(tmp_path):
    stream.write(winds(3), tmp_path / "winds.parquet")
    read = stream.read(tmp_path / "winds.parquet")
    assert (read["eastward_wind"].attrs["units"], read.attrs["platform"]) == ("m s-1", "Metop-B")
    for name in ("eastward_wind", "northward_wind_error", "time", "lat"):
        np.testing.assert_equal(read[name].values, winds(3)[name].values)


@pytest.fixture
def parquet(tmp_path):
    zeros = np.zeros(50_000)
    table = pa.table({"lat": zeros, "lon": zeros, "x": zeros, "track": pa.nulls(len(zeros), pa.list_(pa.int8()))})
    pq.write_table(table, tmp_path / "a.parquet")
    return tmp_path / "a.parquet"


@pytest.mark.parametrize("end", [2, 4, 8, 500, -1])
def test_parquet_that_is_cut_short(parquet, end):
    parquet.write_bytes(parquet.read_bytes()[:end])
    with pytest.raises(DataError, match=r"a\.parquet: cut short"):
        stream.read(parquet)


def test_parquet_with_a_damaged_page(parquet):
    content = parquet.read_bytes()
    parquet.write_bytes(content[:6] + b"\xff" * 30 + content[36:])
    with pytest.raises(DataError, match="damaged Parquet"):
        stream.read(parquet)


@pytest.mark.parametrize("limit", ["max_observations", "max_unpacked_mb"])
def test_the_limits_hold_for_parquet(parquet, limit):
    with pytest.raises(DataError, match=limit):
        stream.read(parquet, **{limit: 1})


def test_a_heading_like_parquets_signature_is_text(tmp_path):
    (tmp_path / "light.csv").write_text("PAR1,lat,lon\n5,1,2\n")
    assert stream.read(tmp_path / "light.csv")["PAR1"].item() == 5


def test_the_missing_extra_is_named(parquet, monkeypatch):
    monkeypatch.delitem(sys.modules, "stream.readers.containers.tables.parquet", raising=False)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(UsageError, match=r"tsvr\[parquet\]"):
        stream.read(parquet)


def test_cells_that_are_lists_are_passed_over(hold):
    assert stream.read(hold(pd.DataFrame({"lat": [1], "lon": [1], "x": [2.0], "y": [[1]]})))["x"].item() == 2


def test_a_table_without_rows(hold):
    assert (
        stream.read(hold(pd.DataFrame({"lat": [], "lon": [], "x": [], "time": pd.to_datetime([])}))).sizes["obs"] == 0
    )
