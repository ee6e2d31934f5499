"""The corners of the netCDF formats, of their libraries and of the CF conventions."""

import fcntl
import gc
import os

import h5py
import netCDF4
import numpy as np
import pytest

import stream
from kernelcore.errors import DataError, UsageError
from tests.stream.granules import TIME, write_points

FOUR = np.arange(4.0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "granule.nc"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("stored", "about", "expected"),
    [
        (np.int8([1, -56, -1]), {"valid_range": np.int16([0, 254])}, [1, 200]),
        (np.int16([1, -2, -1]), {"valid_min": 0, "valid_max": 65535, "_FillValue": np.int16(-1)}, [1, 65534]),
        (np.int8([1, -56, -1]), {"valid_range": np.int16([-100, 200])}, [1, -56, -1]),
        (np.int8([1, -56, -1]), {"valid_range": np.int16([0, 254]), "_Unsigned": "false"}, [1]),
        (np.int16([1, -32767, -30000]), {"_Unsigned": "true"}, [1, 35536]),
        (np.int8([1, -56, -1]), {"_Unsigned": "true", "missing_value": np.int32(-1)}, [1, 200]),
        (np.int16([-50, -5, 10]), {"valid_max": np.int32(65535)}, [-50, -5, 10]),
        (np.int16([1, 5, 10]), {"valid_max": np.int16([100, 100])}, [1, 5, 10]),
        (np.int16([-999, 5, 10]), {"valid_range": np.int32([0, 65535]), "missing_value": -999.0}, [5, 10]),
        (np.int16([-999, 5, 10]), {"_Unsigned": "true", "missing_value": "-999"}, [5, 10]),
        (np.float32([1, -9, 2]), {"valid_min": np.nan, "_FillValue": np.float32(-9)}, [1, 2]),
        (np.float32([1, -9, 2]), {"valid_range": [0, 1e300]}, [1, 2]),
        (np.float64([1, -999.9, np.float32(-999.9)]), {"missing_value": np.float32(-999.9)}, [1]),
    ],
)
def test_which_stored_numbers_are_valid(path, stored, about, expected):
    assert stream.read(write_points(path, 3, x=(stored, about)), fill="none")["x"].values.tolist() == expected


def test_a_given_fill_holds_for_unsigned_numbers(path):
    write_points(path, 3, x=(np.int16([-999, 5, -2]), {"_Unsigned": "true"}))
    assert stream.read(path, fill=[-999, "none"])["x"].values.tolist() == [5, 65534]


def test_the_fill_of_unsigned_numbers_in_the_other_byte_order(path):
    with netCDF4.Dataset(write_points(path), "a") as file:
        variable = file.createVariable("x", ">i2", ("obs",), endian="big", fill_value=-1)
        variable[:3] = [1, -2, 3]
        variable.setncattr("_Unsigned", "true")
    assert stream.read(path)["x"].values.tolist() == [1, 65534, 3]


def write_characters(path, words, fill=None, **about):
    with netCDF4.Dataset(write_points(path, x=FOUR), "a") as file:
        file.createDimension("letter", 6)
        variable = file.createVariable("site", "S1", ("obs", "letter"), fill_value=fill)
        variable[: len(words)] = np.array(words, "S6").view("S1").reshape(-1, 6)
        variable.setncatts(about)
    return path


@pytest.mark.parametrize(
    ("words", "about", "expected"),
    [
        ([b"IR    ", b"IR", b"IR\0old", b"      "], {}, ["IR", "IR", "IR", ""]),
        ([b"IR****"], {"fill": b"*"}, ["IR", "", "", ""]),
        (["Bodø".encode("latin-1")], {"_Encoding": "iso-8859-1"}, ["Bodø", "", "", ""]),
        (["Bodø".encode(), b"Bod\xf8"], {}, ["Bodø", "Bod\N{REPLACEMENT CHARACTER}", "", ""]),
    ],
)
def test_arrays_of_characters(path, words, about, expected):
    assert stream.read(write_characters(path, words, **about), carry="site")["site"].values.tolist() == expected


def test_an_unknown_encoding_is_named(path):
    with pytest.raises(DataError, match="site has the _Encoding 'runes'"):
        stream.read(write_characters(path, [b"a"], _Encoding="runes"), carry="site")


def test_a_string_that_was_never_written_is_missing(path):
    with netCDF4.Dataset(write_points(path, x=FOUR), "a") as file:
        file.createVariable("site", str, ("obs",), fill_value="MISSING")[1] = "a"
    assert stream.read(path, carry="site")["site"].values.tolist() == ["", "a", "", ""]


def test_bytes_that_are_not_utf_8_can_be_written(path):
    observations = stream.read(write_points(path, x=FOUR))
    stream.write(observations.assign_coords(site=("obs", np.array([b"Bod\xf8"] * 4))), path)
    assert stream.read(path)["site"].values[0] == "Bod\N{REPLACEMENT CHARACTER}"


def write_hdf5(path, **options):
    file = h5py.File(path, "w", **options)
    file["lat"] = file["lon"] = file["x"] = FOUR
    return file


def test_an_attribute_of_variable_length_is_passed_over(path):
    with write_hdf5(path) as file:
        file["ragged"], lists = h5py.vlen_dtype("i4"), np.array([np.int32([1, 2]), np.int32([3])], object)
        for owner in (file, file["x"]):
            owner.attrs.create("lists", lists, dtype=file["ragged"])
        file["x"].attrs["scale_factor"] = 2.0
    assert stream.read(path)["x"].values.tolist() == [0, 2, 4, 6]


@pytest.mark.filterwarnings("error")
def test_a_variable_of_an_opaque_type_is_passed_over_quietly(path):
    with write_hdf5(path) as file:
        file["blob"] = np.void(b"ab")
    assert stream.read(path).sizes["obs"] == 4


def test_hdf5_after_a_large_block_of_the_producer(path):
    write_hdf5(path, userblock_size=1 << 20).close()
    assert stream.read(path).sizes["obs"] == 4


def test_a_filter_that_the_library_lacks_is_named(path):
    with write_hdf5(path) as file:
        file.create_dataset("y", data=FOUR * 0, compression="lzf")
    with pytest.raises(DataError, match=r"a part of HDF5 .*filter"):
        stream.read(path, variables="y")


def test_a_file_that_fails_halfway_through_opening_is_closed(path):
    with write_hdf5(path) as file:
        file["x"].attrs["matrix"] = np.eye(2)
    gc.disable()
    try:
        with pytest.raises(DataError, match=r"a part of HDF5 .*attribute"):
            stream.read(path)
        write_points(path, x=FOUR)  # which the library refuses while it has the file open
    finally:
        gc.enable()
    assert stream.read(path).sizes["obs"] == 4


@pytest.mark.skipif("HDF5_USE_FILE_LOCKING" in os.environ, reason="locks may be off")
def test_a_file_that_is_being_written_is_not_called_damaged(path):
    with write_points(path, x=FOUR).open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        with pytest.raises(OSError, match=r"open for writing.*granule\.nc"):
            stream.read(path)
    assert stream.read(path).sizes["obs"] == 4


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA"])
def test_a_file_without_a_count_of_records_is_named(path, format):
    content = write_points(path, format=format, unlimited="obs", x=FOUR).read_bytes()
    width = 8 if format.endswith("DATA") else 4
    path.write_bytes(content[:4] + b"\xff" * width + content[4 + width :])
    with pytest.raises(DataError, match="no count of records"):
        stream.read(path)


@pytest.mark.parametrize("name", [os.fsdecode(b"caf\xe9.nc"), "風.nc", "[log]a?b#mode=zarr", "file:/a.nc"], ids=ascii)
def test_odd_names_of_files(path, monkeypatch, name):
    monkeypatch.chdir(path.parent)
    stream.write(stream.read(write_points(path, x=FOUR)), name)
    assert stream.read(name)["x"].values.tolist() == FOUR.tolist()


def test_a_backslash_never_leads_to_another_file(path):
    observations = stream.read(write_points(path, x=FOUR))
    stream.write(observations, path.parent / "a" / "b.nc")
    odd = path.rename(path.with_name("a\\b.nc"))
    with pytest.raises(UsageError, match="backslash"):
        stream.read(odd)
    with pytest.raises(UsageError, match="backslash"):
        stream.write(observations, odd)
    write_points(path, format="NETCDF3_CLASSIC", x=FOUR + 1).replace(odd)  # which is opened by other code
    assert stream.read(odd)["x"].values[0] == 1


def first_time(path, about, **options):
    return stream.read(write_points(path, x=FOUR, time=(FOUR, about)), **options)["time"].values[0]


@pytest.mark.parametrize(
    "epoch",
    ["0:0:0 0", "2:0:0 2", "11:00:00 +11", "5:30:00 5:30", "5:30:0 0530", "5:30:0 530", "5:03:0 +5:3", "0:00:00 0:00"],
)
def test_every_spelling_of_a_time_zone(path, epoch):
    assert first_time(path, {"units": f"hours since 2020-1-1 {epoch}"}) == np.datetime64("2020-01-01")


@pytest.mark.parametrize("epoch", ["12 30", "12:30 45", "12:30:001"])
def test_a_stray_number_is_no_time_zone(path, epoch):
    with pytest.raises(DataError, match="not understood"):
        first_time(path, {"units": f"hours since 2020-1-1 {epoch}"})


@pytest.mark.parametrize("calendar", ["", "Gregorian "])
def test_a_padded_or_empty_calendar(path, calendar):
    assert first_time(path, TIME | {"calendar": calendar}) == np.datetime64("2020-01-01")


@pytest.mark.parametrize("calendar", ["utc", "TAI"])
def test_leap_seconds_are_ignored_only_on_request(path, calendar):
    with pytest.raises(DataError, match=r"leap seconds.*--time-units 'seconds since 2020-01-01'"):
        first_time(path, TIME | {"calendar": calendar})
    assert first_time(path, TIME | {"calendar": calendar}, time_units=TIME["units"]) == np.datetime64("2020-01-01")


@pytest.mark.parametrize("name", ["a\x01", "a\x7f", "a" * 256, "é" * 128], ids=lambda name: ascii(name[:2]))
def test_an_illegal_name_for_a_variable_is_refused(path, name):
    observations = stream.read(write_points(path, x=FOUR))
    with pytest.raises(DataError, match="cannot name a variable"):
        stream.write(observations.rename(x=name), path)


@pytest.mark.parametrize("name", ["a/b", "a ", "_NCProperties", "CLASS"])
def test_an_illegal_name_for_an_attribute_is_refused(path, name):
    observations = stream.read(write_points(path, x=FOUR))
    with pytest.raises(DataError, match=f"an attribute named '{name}'"):
        stream.write(observations.assign_attrs({name: "text"}), path)


def test_an_attribute_in_half_precision_is_widened(path):
    stream.write(stream.read(write_points(path, x=FOUR)).assign_attrs(gain=np.float16(0.5)), path)
    assert stream.open_thinned(path).attrs["gain"] == 0.5


@pytest.mark.parametrize("format", ["cf", "ioda"])
@pytest.mark.parametrize("ids", [np.uint64([2**63 + 5, 1, 2, 3]), np.int64([1 - 2**31, 1, 2, 3])], ids=["huge", "fill"])
def test_integers_at_the_ends_of_their_types_come_back(path, format, ids):
    stream.write(stream.read(write_points(path, x=FOUR, id=ids), carry="id", error=1), path, format=format)
    assert list(map(int, stream.read(path)["id"].values)) == ids.tolist()
