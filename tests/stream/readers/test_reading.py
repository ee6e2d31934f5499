import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import fsspec
import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import stream
import thinning
from kernelcore.errors import DataError, UsageError
from tests.stream.granules import LAT, LON, TIME, write_bufr, write_netcdf, write_points
from thinning.observations import rejections, value_names

FOUR = np.arange(4.0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "granule"


def seconds(dataset, since):
    return ((dataset["time"].values - np.datetime64(since)) / np.timedelta64(1, "s")).tolist()


def test_bad_rows_never_pass_and_the_counts_add_up(path):
    write_points(
        path,
        8,
        u=[1, np.nan, 3, 4, 5, 6, np.inf, 8.0],
        v=([1, 2, -99, 4, 5, 6, 7, 8.0], {"_FillValue": -99.0}),
        lat=([0, 0, 0, np.nan, 91, 0, 0, 0], LAT),
        flag=np.int16([0, 1, 0, 0, 0, 4, 0, 2]),
    )
    observations = stream.read(path, variables=["u", "v"], reject="flag & 0x5")
    assert observations["source_index"].values.tolist() == [0, 7]
    assert rejections(observations) == {"missing": 3, "position": 2, "flagged": 1}


@given(
    st.sampled_from(["i1", "u1", "i2", "u2", "i4", "f4"]),
    st.lists(st.integers(0, 120), min_size=1, max_size=40),
    st.sampled_from([1.0, 0.01, 0.25, 3.0, -0.5]),
    st.integers(0, 120),
    st.sampled_from([{}, {"valid_min": 9}, {"valid_max": 99}, {"valid_range": [5, 70]}, {"missing_value": [0, 3]}]),
)
def test_unpacking_agrees_with_the_library(tmp_path_factory, kind, stored, scale, fill, limits):
    path = tmp_path_factory.getbasetemp() / "packed.nc"
    about = {key: np.array(value, kind) for key, value in (limits | {"_FillValue": fill}).items()}
    write_points(path, len(stored), x=(np.array(stored, kind), about | {"scale_factor": scale, "add_offset": 2.0}))
    with netCDF4.Dataset(path) as file:
        np.testing.assert_allclose(stream.read(path)["x"], file["x"][:].compressed(), atol=1e-5)


def test_flags_apply_before_the_thinning(path):
    lat, lon = np.mgrid[0:20, 0:20].reshape(2, -1) / 4
    flags = np.arange(400, dtype="i2") % 7 == 0
    write_points(path, 400, lat=lat, lon=lon, x=np.where(flags, 1e3, lat), flag=flags.astype("i1"))
    kept = thinning.thin(stream.read(path, variables="x", reject="flag & 1"), spikes=False)
    assert (kept["x_raw"].max() < 5, kept["count"].sum()) == (True, (~flags).sum())


def test_unsigned_bytes_and_the_default_fill(path):
    write_points(
        path,
        x=(np.int8([1, -56, -1, 3]), {"_Unsigned": "true", "_FillValue": np.int8(-1)}),
        y=[1, 2, 3, 9.969209968386869e36],
    )
    assert stream.read(path, variables="x,y")["x"].values.tolist() == [1, 200]


def test_a_threshold_is_exact_on_packed_numbers(path):
    write_points(
        path, x=FOUR, qa=(np.uint8([69, 70, 71, 255]), {"scale_factor": np.float32(0.01), "_FillValue": np.uint8(255)})
    )
    assert stream.read(path, variables="x", reject="qa > 0.7")["x"].values.tolist() == [0, 1]


@pytest.mark.parametrize(("convention", "u"), [("towards", 10), ("from", -10)])
def test_wind_conventions(path, convention, u):
    write_points(path, speed=np.full(4, 10.0), heading=[90, 359, 1, 360.0])
    wind = stream.read(path, wind="speed,heading", wind_convention=convention)
    assert wind["eastward_wind"].values == pytest.approx([u, -u * 0.01745, u * 0.01745, 0], abs=1e-3)
    assert wind["northward_wind"].values == pytest.approx([0, u, u, u], abs=2e-3)
    with pytest.raises(DataError, match="--wind-convention"):
        stream.read(path, wind="speed,heading")


def test_packed_directions_give_what_unpacked_ones_do(path):
    stored = np.random.default_rng(0).integers(-5, 40, 400).astype("i2")
    about = {
        "scale_factor": 10.0,
        "valid_min": np.int16(0),
        "valid_max": np.int16(36),
        "standard_name": "wind_to_direction",
    }
    wind = stream.read(write_points(path, 400, s=np.ones(400), d=(stored, about)), wind="s,d")
    np.testing.assert_allclose(
        wind["eastward_wind"], np.sin(np.radians(10.0 * stored[(stored >= 0) & (stored <= 36)])), atol=1e-12
    )


@pytest.mark.parametrize("name", ["dir", "wind_dir", "WDIR", "windDirection", "wd", "mean_wave_direction"])
def test_a_direction_is_never_fitted(path, name):
    with pytest.raises(DataError, match="is a direction"):
        stream.read(write_points(path, **{name: FOUR}))


def test_both_ranges_of_longitude_give_the_same_bits(path):
    east = np.array([0, 180, 360, 329.89758, 179.99999, 180.00001])
    read = [
        stream.read(write_points(path, 6, lon=(lon, LON), x=east))["lon"].values
        for lon in (east, (east + 180) % 360 - 180)
    ]
    assert read[0].tobytes() == read[1].tobytes()
    assert read[0][:3].tolist() == [0, -180, 0]


def test_offsets_from_a_far_epoch_give_exact_seconds(path):
    variables = {
        "lat": ("obs", FOUR, LAT),
        "lon": ("obs", FOUR, LON),
        "time": ("time", np.int32([1219254865]), {"units": "seconds since 1981-01-01"}),
        "offset": ("time obs", np.float32([[0, 1, -9, 2]]), {"units": "second", "_FillValue": np.float32(-9)}),
        "x": ("time obs", [FOUR], {}),
    }
    observations = stream.read(write_netcdf(path, variables), variables="x", time="time,offset")
    assert seconds(observations, "2019-08-21T17:54:25") == [0, 1, 2]
    assert rejections(observations) == {"time": 1}


@pytest.mark.parametrize(
    ("units", "number"),
    [
        ("seconds since 1970-01-01T00:00:00Z", 1577836800),
        ("Seconds Since 1981-1-1", 1230681600),
        ("minutes since 2020-01-01 02:00:00 +02:00", 0),
        ("days since 1858-11-17 00:00:00 UTC", 58849),
        ("hours since 0001-01-01", 17698224),
        ("nanoseconds since 2019-12-31 23:59:59", 10**9),
    ],
)
def test_time_units(path, units, number):
    write_points(path, 1, x=[1.0], time=([number], {"units": units}))
    assert seconds(stream.read(path), "2020-01-01") == [0]


def test_the_time_zone_of_the_machine_changes_nothing(tmp_path):
    epochs = {1970: 1577836800, 1981: 1230681600, 1990: 946684800}
    for year, number in epochs.items():
        write_points(tmp_path / f"{year}", 1, x=[1.0], time=([number], {"units": f"seconds since {year}-01-01"}))
    script = f"import stream\nfor year in {list(epochs)}: stream.write(stream.read(str(year)), f'{{year}}.nc')"
    for zone in ("AAA-9", "BBB+8"):
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"TZ": zone}, check=True)
        for year in epochs:
            with netCDF4.Dataset(tmp_path / f"{year}.nc") as file:
                assert (file["time"][0], file["time"].units) == (1577836800, "seconds since 1970-01-01T00:00:00Z")


def test_a_file_without_a_time_is_a_snapshot_unless_one_is_given(path):
    write_points(path, x=FOUR, time=None)
    assert "time" not in stream.read(path).variables
    assert seconds(stream.read(path, time="2021-08-01T05:00+02:00"), "2021-08-01T03:00") == [0] * 4


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"a": FOUR, "b": FOUR}, {}, "several variables; choose with --var from a, b"),
        ({"a": FOUR}, {"variables": "c"}, "no variable 'c'.*it has lat, lon, time, a"),
        ({"a": FOUR, "lat": None}, {}, "no latitude for a; name it with --lat"),
        ({"a": FOUR, "time": FOUR}, {}, "--time-units"),
        ({"a": FOUR, "time": (FOUR, {"units": "months since 2020-01-01"})}, {}, "--time-units"),
        ({"a": FOUR, "time": (FOUR, TIME | {"calendar": "360_day"})}, {}, "360_day"),
        ({"a": FOUR, "pressure": FOUR + 500}, {}, "--pressure-units"),
        ({"a": (FOUR, {"scale_factor": "big"})}, {}, "cannot be unpacked"),
        ({"a": FOUR}, {"require_background": True}, "--background-var"),
        ({"a": FOUR}, {"reject": "flag & 1"}, "no variable 'flag'"),
        ({"a": FOUR}, {"variables": "a[1]"}, "no extra dimension"),
    ],
)
def test_what_is_open_names_its_option(path, columns, options, message):
    with pytest.raises(DataError, match=f"granule: .*{message}"):
        stream.read(write_points(path, **columns), **options)


def test_a_regular_grid_with_levels(path):
    field = np.arange(24.0).reshape(2, 4, 3)
    write_netcdf(path, {"lat": ("y", [0.0, 1, 2], LAT), "lon": ("x", FOUR, LON), "t": ("level x y", field, {})})
    with pytest.raises(DataError, match=r"extra dimension level \(0 to 1\).*--var 't\[0\]'"):
        stream.read(path)
    upper = stream.read(path, variables="t[1]")
    assert (upper["t_1"] == 12 + 3 * upper["lon"] + upper["lat"]).all()
    assert upper["source_index"].values.tolist() == list(range(12))


def test_columns_for_assimilation(path):
    write_points(
        path,
        x=FOUR,
        fg=[1, np.nan, 1, 1],
        sigma=FOUR + 1,
        p=(FOUR + 500, {"units": "hPa"}),
        q=FOUR,
        kind=np.int8([1, 1, 2, 2]),
    )
    options = {
        "error": "sigma",
        "inflate_error": 2,
        "pressure": "p",
        "priority": "q",
        "categories": "kind",
        "carry": "sigma",
    }
    settings = stream.Settings.checked(
        {
            "thinning": {"background": True},
            "input": options | {"variables": "x", "background_variables": "fg", "bias": 1},
        }
    )
    read = stream.read(path, settings.input)
    assert (value_names(read), read.attrs["categories"], rejections(read)) == (["x"], "kind", {})
    assert read.attrs["background_source"] == "the input's fg"
    assert rejections(stream.read(path, settings, require_background=True)) == {"background": 1}
    assert read.isel(obs=2).drop_vars(["lat", "lon", "time"]).to_pandas().to_dict() == {
        "x": 1,
        "x_error": 6,
        "x_background": 1,
    }
    assert [read[name].values[2] for name in ("pressure", "priority", "kind", "sigma")] == [50200, 2, 2, 3]


def test_a_source_name_cannot_take_the_place_of_another_column(path):
    write_points(path, **{"count": FOUR, "x": FOUR, "x_raw": FOUR, "2 m temp": FOUR})
    read = stream.read(path, variables=["count", "x", "x_raw", "2 m temp"])
    assert value_names(read) == ["count_value", "x", "x_raw_value", "value_2_m_temp"]


PROFILE = """
group = "swath"
lat = "Y"
lon = "X"
time = "scan_time"
time_units = "minutes since 2020-01-01"
platform = "=NOAA 20"
grid_step = 12
spike_screen = false
[match]
attributes = { instrument = "RAIN" }
[packing]
scale = "Gain"
fill = "Missing"
[variables.rain]
source = "R[{index}]"
channels = [7, 9]
error = 0.5
bounds = [0, 3]
"""


def test_a_new_product_is_a_profile(path, tmp_path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.attrs["instrument"] = "RAIN-1"
        file["swath/Y"] = file["swath/X"] = np.arange(12.0).reshape(3, 4)
        file["swath/scan_time"] = [0, 1, 2]
        file["swath/R"] = np.arange(24, dtype=">i2").reshape(3, 4, 2)
        file["swath/R"].attrs.update({"Gain": [0.25], "Missing": [2]})
    (tmp_path / "rain.toml").write_text(PROFILE)
    read = stream.read(path, product=tmp_path / "rain.toml", channels=7)
    assert read["rain_ch7"].values.tolist() == [0, 1, 1.5, 2, 2.5, 3]
    assert seconds(read, "2020-01-01") == [0, 0, 0, 60, 60, 60]
    assert rejections(read) == {"missing": 1, "bounds": 5}
    expected = {"product": "rain", "platform": "NOAA-20", "grid_step_km": 12, "spike_screen": 0}
    assert {key: read.attrs[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [("latt = 'a'", "latt: unknown setting"), ("reject = 'flag'", "not a rule"), ("a = ", "not valid TOML")],
)
def test_a_faulty_profile_is_named(path, tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(UsageError, match=f"bad.toml: .*{message}"):
        stream.read(path, product=str(tmp_path / "bad.toml"))


@pytest.mark.parametrize(
    ("compressed", "replications", "temperatures", "second"),
    [
        (True, [2], {"#1#airTemperature": [280.0, 281, 282], "#2#airTemperature": [250.0]}, [250, 250, 250]),
        (False, [2, 2, 2], {"airTemperature": [280.0, 250, 281, 251, 282, 252]}, [250, 251, 252]),
        (False, [3, 1, 2], {"airTemperature": [280.0, 250, 220, 281, 282, 252]}, [250, 252]),
    ],
)
def test_bufr_ranks_count_within_each_subset(path, compressed, replications, temperatures, second):
    places = {"latitude": [1.0, 2, 3], "longitude": [4.0, 5, 6], "year": [2020] * 3, "month": [2] * 3, "day": [29] * 3}
    write_bufr(path, [301011, 301021, 101000, 31001, 12101], 3, places | temperatures, compressed, replications)
    path.write_bytes(b"\x01\r\r\n001\r\r\nISXX01 EUMS 290000\r\r\n" + path.read_bytes() * 2)
    first = stream.read(path, variables="#1#airTemperature")
    assert first["air_temperature"].values == pytest.approx([280, 281, 282] * 2)
    assert seconds(first, "2020-02-29") == [0] * 6
    assert stream.read(path, variables="#2#airTemperature")["air_temperature_2"].values == pytest.approx(second * 2)


def test_a_url_is_fetched(path):
    local = stream.read(write_points(path, x=FOUR))
    fsspec.filesystem("memory").pipe("/feed/granule", path.read_bytes())
    xr.testing.assert_identical(stream.read("memory://feed/granule"), local)


def test_threads_can_read_and_write_at_once(tmp_path):
    source = write_points(tmp_path / "source.nc", 500, x=np.arange(500.0))

    def copy(number):
        stream.write(stream.read(source), tmp_path / f"{number}.nc")
        return float(stream.open_thinned(tmp_path / f"{number}.nc")["x"].sum())

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(copy, range(40))) == {124750}


@pytest.mark.parametrize("compressed", [True, False])
def test_bufr_text_can_be_a_category(path, compressed):
    values = {"latitude": [1.0, 2], "longitude": [1.0, 2], "airTemperature": [280.0, 281]}
    write_bufr(path, [301021, 12101, 1011], 2, values | {"shipOrMobileLandStationIdentifier": ["AB", "CD"]}, compressed)
    read = stream.read(path, categories="shipOrMobileLandStationIdentifier")
    assert read[read.attrs["categories"]].values.tolist() == ["AB", "CD"]


def test_a_background_an_error_and_a_bias_take_the_units_of_their_value(tmp_path):
    def column(number, units):
        return np.full(4, number), {"units": units}

    path = write_points(tmp_path / "a", x=column(290.0, "K"), x_background=column(17.0, "C"), x_error=column(0.5, "C"))
    row = stream.read(path).isel(obs=0)
    assert (row["x_background"], row["x_error"]) == (290.15, 0.5)
    write_points(path, x=column(2.0, "m"), x_error=column(30.0, "cm"), offset=column(500.0, "mm"))
    row = stream.read(path, variables="x", bias="offset").isel(obs=0)
    assert (row["x"].item(), row["x_error"].item()) == pytest.approx((1.5, 0.3))


def test_a_wind_in_ioda_goes_by_its_bare_names(real_file):
    path = real_file("ioda/gdas*")
    assert stream.read(path, wind="windSpeed,windDirection").equals(stream.read(path, variables="wind"))


def test_a_folder_is_no_granule(tmp_path):
    with pytest.raises(UsageError, match="is a folder; name its files"):
        stream.read(tmp_path)


def test_the_row_numbers_that_pandas_saves_are_no_variable(tmp_path):
    (tmp_path / "frame.csv").write_text(",lat,lon,sst\n0,1,2,20\n1,1,3,21\n")
    assert value_names(stream.read(tmp_path / "frame.csv")) == ["sst"]
