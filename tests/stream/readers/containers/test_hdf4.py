import sys

import numpy as np
import pytest
from pyhdf.HDF import HC

import stream
from kernelcore.errors import DataError, UsageError
from tests.support.hdf4 import write_hdf4
from thinning.observations import rejections

SCANS, PIXELS = np.mgrid[:3, :4]
PLACE = {"Latitude": (SCANS.astype("f4"), {}), "Longitude": (PIXELS.astype("f4"), {})}


def test_an_nscat_orbit_needs_no_options(real_file):
    orbit = stream.read(real_file("other/S2000415.HDF.gz"))
    assert (orbit.attrs["product"], orbit.sizes["obs"]) == ("nscat", 7505)
    means = [orbit["eastward_wind"].mean(), orbit["northward_wind"].mean()]
    np.testing.assert_allclose(means, [1.9089, 2.7290], atol=5e-5)
    cell = orbit.isel(obs=int(np.flatnonzero(orbit["source_index"] == 288 * 24 + 23)[0]))
    found = [cell[name] for name in ("lat", "lon", "eastward_wind", "northward_wind")]
    np.testing.assert_allclose(found, [11.81, 82.87, 9.496, 9.397], atol=5e-4)
    # The file's First_Data_Time and Last_Data_Time.
    span = np.array(["1996-09-15T03:43:48.945", "1996-09-15T05:09:48.997"], "M8[ns]")
    np.testing.assert_equal(orbit["time"].values[[0, -1]], span)


@pytest.mark.parametrize(
    ("formula", "expected"), [({}, [150, 290]), ({"formula": "data * scale_factor + add_offset"}, [-15000, -14860])]
)
def test_the_offset_is_subtracted_before_scaling_unless_the_file_says_otherwise(tmp_path, formula, expected):
    stored = np.where(PIXELS == 0, 0, 14000).astype("i2")
    stored[1:] = [-9999, 20001, -1, -9999]
    packing = {"scale_factor": 0.01, "add_offset": -15000.0, "_FillValue": np.int16(-9999), "units": "K\0"}
    about = packing | formula | {"valid_range": np.array([0, 20000], "i2")}
    read = stream.read(write_hdf4(tmp_path / "a.hdf", PLACE | {"T": (stored, about)}))
    assert (read["T"].values[:2].tolist(), read["T"].attrs["units"]) == (expected, "K")
    assert rejections(read) == {"missing": 8}


def test_a_fraction_is_divided_by_a_large_scale_factor(tmp_path):
    about = {"scale_factor": 10000.0, "add_offset": 0.0, "units": "NDVI"}
    read = stream.read(write_hdf4(tmp_path / "a.hdf", PLACE | {"x": ((2500 + PIXELS).astype("i2"), about)}))
    assert read["x"].values[:2].tolist() == [0.25, 0.2501]


def test_attributes_keep_the_type_of_the_data(tmp_path):
    arrays = {
        "x": (np.where(SCANS == 0, -999.9, 5).astype("f4"), {"_FillValue": np.float32(-999.9)}),
        "y": (np.full((3, 4), 35000, "u2"), {"valid_range": np.array([0, -29545], "i2")}),
        "qa": (np.where(SCANS == 1, -128, -127).astype("i1"), {"valid_range": np.array([0, -1], "i1")}),
    }
    read = stream.read(write_hdf4(tmp_path / "a.hdf", PLACE | arrays), variables="x,y", reject="qa & 1")
    assert (read["lat"].values.tolist(), read["y"].values.tolist()) == ([1] * 4, [35000] * 4)


@pytest.mark.parametrize("dimensions", [(), ("row", "cell", "solution")], ids=["unnamed", "named"])
@pytest.mark.parametrize("time", [(), "row_time", "rows/row_time", "day,seconds"])
def test_a_wind_with_its_times_in_a_vdata(tmp_path, dimensions, time):
    speed = np.stack([np.full((3, 4), 100), 500 + 100 * SCANS], axis=-1).astype("i2")
    arrays = {"speed": (speed, {"scale_factor": 0.01}), "direction": (np.full((3, 4, 2), 90, "u2"), {})}
    fields = [("row_time", HC.CHAR8, 21), ("day", HC.CHAR8, 10), ("seconds", HC.FLOAT64, 1), ("bad", HC.UINT8, 1)]
    records = [[f"2001-032T00:00:0{n}.500", "2001-02-01", n + 0.5, int(n == 1)] for n in range(3)]
    path = write_hdf4(tmp_path / "a.hdf", PLACE | arrays, [("rows", fields, records)], dimensions)
    read = stream.read(path, wind="speed[1],direction[1]", wind_convention="towards", reject="bad == 1", time=time)
    assert read["eastward_wind"].values.tolist() == [5] * 4 + [7] * 4
    np.testing.assert_equal(
        read["time"].values[[0, -1]], np.array(["2001-02-01T00:00:00.5", "2001-02-01T00:00:02.5"], "M8[ns]")
    )


@pytest.fixture
def small(tmp_path):
    return write_hdf4(tmp_path / "a.hdf", PLACE | {"x": (np.sin(SCANS + PIXELS), {})})


@pytest.mark.parametrize("end", [3, 4, 8, 500, 3000, -20])
def test_a_file_that_is_cut_short(small, end):
    small.write_bytes(small.read_bytes()[:end])
    with pytest.raises(DataError, match=r"a\.hdf: cut short"):
        stream.read(small)


def test_damaged_values(small):
    content = small.read_bytes()
    small.write_bytes(content.replace(b"\x78\x01", b"\xff\xff"))  # the header of each deflated array
    with pytest.raises(DataError, match=r"a\.hdf: damaged"):
        stream.read(small)


def test_no_other_file_is_read_on_the_word_of_this_one(tmp_path):
    path = write_hdf4(tmp_path / "a.hdf", PLACE | {"x": (SCANS * 1.0, {})}, elsewhere=tmp_path / "values")
    with pytest.raises(DataError, match="keeps data in other files"):
        stream.read(path)


def test_the_limit_on_rows(small):
    with pytest.raises(DataError, match="max_observations"):
        stream.read(small, max_observations=11)


def test_the_missing_extra_is_named(small, monkeypatch):
    monkeypatch.delitem(sys.modules, "stream.readers.containers.arrays.hdf4", raising=False)
    monkeypatch.setitem(sys.modules, "pyhdf.SD", None)
    with pytest.raises(UsageError, match=r"tsvr\[hdf4\]"):
        stream.read(small)


def test_trmm_is_divided_by_its_scale_factor(real_file):
    radar = stream.read(real_file("other/trmm_2A25.HDF"), variables="correctZFactor[60]")
    (values,) = radar.data_vars.values()
    assert (values.min(), values.max(), radar.attrs["product"]) == (0, 48.49, "trmm")
    assert str(radar["time"].values[0]).startswith("2010-02-06T11:14:22.114")


@pytest.mark.parametrize(("divide", "first"), [(True, 48.49), (False, 484_900)])
def test_a_scale_factor_of_100_is_refused_until_a_profile_says_what_it_does(tmp_path, divide, first):
    path = write_hdf4(tmp_path / "a.hdf", PLACE | {"x": ((4849 + PIXELS).astype("i2"), {"scale_factor": 100.0})})
    with pytest.raises(DataError, match="may multiply or divide"):
        stream.read(path)
    assert stream.read(path, product={"packing": {"divide": divide}})["x"][0] == first
