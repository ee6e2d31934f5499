import gzip
import tracemalloc

import netCDF4
import numpy as np
import pytest

import stream
from kernelcore.errors import DataError
from tests.stream.granules import LAT, LON, write_bufr, write_points

VALUES = np.arange(201, dtype="i2")
CLASSIC = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]


def whole_file(path, kind):
    if kind == "bufr":
        return write_bufr(
            path, [301021, 12101], 2, {"latitude": [1.0, 2], "longitude": [1.0, 2], "airTemperature": [280.0, 281]}
        )
    if kind == "ioda":
        stream.write(stream.read(whole_file(path, "NETCDF4"), error=1), path, format="ioda")
        return path
    format, _, unlimited = kind.partition(" ")
    return write_points(path, 201, format, unlimited, x=VALUES)


def refusal(path):
    with pytest.raises(DataError) as caught:
        stream.read(path)
    assert str(caught.value).startswith(str(path))
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("kind", [*CLASSIC, *(f"{kind} obs" for kind in CLASSIC), "NETCDF4", "ioda", "bufr"])
def test_a_file_cut_anywhere_is_refused_in_one_line(tmp_path, capfd, kind, packed):
    path = whole_file(tmp_path / "granule", kind)
    content = gzip.compress(path.read_bytes()) if packed else path.read_bytes()
    path.write_bytes(content)
    assert stream.read(path).sizes["obs"] == (2 if kind == "bufr" else 201)
    for size in (0, 3, 4, 8, 40, len(content) // 2, len(content) - 1):
        path.write_bytes(content[:size])
        assert ("cut short" if size else "empty") in refusal(path)
    assert capfd.readouterr().err == ""


def test_a_whole_gzip_of_a_cut_file_is_refused(tmp_path):
    path = whole_file(tmp_path / "granule", CLASSIC[0])
    path.write_bytes(gzip.compress(path.read_bytes()[:-10]))
    assert "cut short" in refusal(path)


@pytest.mark.parametrize("left", [1, 3, 6, 30])
def test_bufr_cut_in_a_later_message_is_refused(tmp_path, left):
    path = whole_file(tmp_path / "granule", "bufr")
    path.write_bytes(path.read_bytes() + path.read_bytes()[:left])
    assert "cut short" in refusal(path)


def test_a_damaged_block_is_refused(tmp_path):
    with netCDF4.Dataset(path := write_points(tmp_path / "granule", 900), "a") as file:
        file.createVariable("x", "f8", ("obs",), zlib=True)[:] = np.random.default_rng(0).random(900)
    content = path.read_bytes()
    path.write_bytes(content[:-3000] + bytes(100) + content[-2900:])
    assert "damaged" in refusal(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"GRIB\0\0\0\2", "is GRIB"),
        (b"PK\3\4\0\0", "zip archive"),
        (b"<html><body>404 Not Found</body></html>", "web page"),
        (bytes(range(256)), "unknown kind"),
        ("lat,lon,x\n1,2,3\n".encode("utf-16"), "save it as CSV UTF-8"),
        (b"\n \n", "holds no table"),
        (b"lat,lon,x\n1,2,3\n4,5", "row 3 has 2 cells, not 3; the file is cut short"),
        (b"Permission denied\n", "--"),
    ],
)
def test_another_kind_of_file_is_named(tmp_path, content, message):
    (tmp_path / "granule.nc").write_bytes(content)
    assert message in refusal(tmp_path / "granule.nc")


def peak_bytes_of_refusal(path, message, **options):
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match=message):
            stream.read(path, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_small_file_that_declares_too_many_rows_costs_no_memory(tmp_path):
    with netCDF4.Dataset(tmp_path / "huge.nc", "w") as file:
        file.createDimension("obs", 10**10)
        for name, about in {"lat": LAT, "lon": LON, "x": {}}.items():
            file.createVariable(name, "f4", ("obs",), zlib=True).setncatts(about)
    assert peak_bytes_of_refusal(tmp_path / "huge.nc", "100,000,000 observations") < 1e7


def test_a_small_file_that_unpacks_to_too_much_costs_no_memory(tmp_path):
    (tmp_path / "huge.gz").write_bytes(gzip.compress(bytes(1 << 20)) * 4000)
    assert peak_bytes_of_refusal(tmp_path / "huge.gz", "more than 50 MB", max_unpacked_mb=50) < 1e7


@pytest.mark.parametrize("kind", ["bufr", "text"])
def test_the_limit_on_rows_holds_for_every_container(tmp_path, kind):
    path = tmp_path / "granule"
    path.write_bytes(whole_file(path, kind).read_bytes() * 3 if kind == "bufr" else b"lat,lon,x\n" + b"1,2,3\n" * 6)
    with pytest.raises(DataError, match="more than 5 observations"):
        stream.read(path, max_observations=5)


def test_a_gzip_that_states_too_large_a_size_is_not_unpacked_to_the_limit(tmp_path):
    content = gzip.compress(bytes(40 << 20))
    (tmp_path / "huge.gz").write_bytes(content[:-4] + (3 << 30).to_bytes(4, "little"))
    assert "more than 2,048 MB" in refusal(tmp_path / "huge.gz")
