"""Recognising products, the user's own among them, and saying what a file lacks."""

import pickle

import numpy as np
import pytest

import stream
from kernelcore.errors import DataError, UsageError
from stream.settings.input import InputSettings
from tests.stream.granules import LAT, LON, write_ioda, write_netcdf, write_points, write_table
from thinning.observations import rejections

FOUR = np.arange(4.0)
BUOYS = 'reject = "qc > 1"\n[match]\nvariables = ["wtmp"]\n[variables.sst]\nsource = "wtmp"\n'


@pytest.fixture
def path(tmp_path):
    return tmp_path / "granule"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "profiles").mkdir()
    (tmp_path / "profiles/buoys.toml").write_text(BUOYS)
    return tmp_path / "profiles"


def write_ghrsst(path, level, without=()):
    cube = "time lat lon"
    variables = {
        "time": ("time", [0], {"units": "seconds since 1981-01-01"}),
        "lat": ("lat", [0.0, 1], LAT),
        "lon": ("lon", [0.0, 1], LON),
        "sea_surface_temperature": (cube, [[[290.0, 291], [292, 270]]], {}),
        "sst_dtime": (cube, [[[1, 2], [3, 4]]], {"units": "seconds"}),
        "quality_level": (cube, [[[5, 5], [5, 1]]], {}),
        "sses_bias": (cube, np.full((1, 2, 2), 0.5), {}),
        "sses_standard_deviation": (cube, np.full((1, 2, 2), 0.4), {}),
    }
    return write_netcdf(
        path, {name: each for name, each in variables.items() if name not in without}, {"processing_level": level}
    )


@pytest.mark.parametrize("level", ["L3U", "L3C"])
def test_gridded_ghrsst_is_screened_and_corrected(path, level):
    read = stream.read(write_ghrsst(path, level))
    assert read["sea_surface_temperature"].values.tolist() == [289.5, 290.5, 291.5]
    assert read["time"].values[2] == np.datetime64("1981-01-01T00:00:03")


def test_one_message_names_all_that_a_file_lacks_and_its_advice_suffices(path):
    write_ghrsst(path, "L2P", without=["sst_dtime", "quality_level", "sses_bias", "sses_standard_deviation"])
    advice = (
        "sst_dtime.*--time.*quality_level.*--allow-missing-flags.*sses_bias.*--bias 0.*sses_standard_deviation.*--error"
    )
    with pytest.raises(DataError, match=advice):
        stream.read(path)
    assert stream.read(path, time="time", allow_missing_flags=True, bias=0, error=1).sizes["obs"] == 4


def test_profiles_of_a_folder_are_recognised_and_travel_with_the_settings(path, folder):
    write_table(path, wtmp=FOUR, qc=FOUR)
    settings = InputSettings(profiles=folder)
    (folder / "buoys.toml").unlink()
    for copy in (pickle.loads(pickle.dumps(settings)), InputSettings.model_validate_json(settings.model_dump_json())):
        read = stream.read(path, copy)
        assert (read.attrs["product"], rejections(read)) == ("buoys", {"flagged": 2})
    assert stream.read(path, InputSettings.model_validate_json(read.attrs["input_settings"])).equals(read)
    assert stream.read(write_table(path, x=FOUR), settings).attrs["product"] == "generic"


def test_a_profile_of_the_user_comes_before_a_built_in_one(path, folder):
    (folder / "mine.toml").write_text("match.attributes.processing_level = 'L3U'\n[variables.sea_surface_temperature]")
    assert stream.read(write_ghrsst(path, "L3U"), profiles=folder).attrs["product"] == "mine"


def test_doubt_about_the_profiles_of_a_folder_is_refused(path, folder):
    write_table(path, wtmp=FOUR, qc=FOUR)
    (folder / "ships.toml").write_text(BUOYS)
    with pytest.raises(DataError, match="matches the profiles buoys and ships"):
        stream.read(path, profiles=folder)
    assert stream.read(path, profiles=folder, product="ships").attrs["product"] == "ships"
    (folder / "ships.toml").write_text("lat = 'y'")
    with pytest.raises(UsageError, match=r"ships\.toml: would match every file"):
        stream.read(path, profiles=folder)
    with pytest.raises(UsageError, match="no such folder"):
        stream.read(path, profiles=folder / "absent")


def test_the_table_of_a_product_applies_to_its_files(path, folder):
    settings = stream.Settings(input={"profiles": folder}, products={"buoys": {"input": {"error": 0.5}}})
    assert stream.read(write_table(path, wtmp=FOUR, qc=FOUR), settings)["sst_error"].values[0] == 0.5
    assert "x_error" not in stream.read(write_table(path, x=FOUR), settings)


@pytest.mark.parametrize(
    ("attributes", "options", "expected"),
    [
        ({"start": "2024-01-13T03:00:00Z"}, {"time": ":start"}, "2024-01-13T03:00:00"),
        ({"Year": 2024, "Month": 1, "Day": 13}, {"time": ":Year,:Month,:Day", "time_format": "%Y %m %d"}, "2024-01-13"),
        ({"day": "20240113", "at": "0130"}, {"time": ":day,:at", "time_format": "%Y%m%d %H%M"}, "2024-01-13T01:30"),
        ({"day": "2024-01-13"}, {"time": ":day,since"}, "2024-01-13T00:00:03"),
        ({"day": "20240113"}, {"time": ":day,since", "time_format": "%Y%m%d"}, "2024-01-13T00:00:03"),
    ],
)
def test_a_date_from_global_attributes(path, attributes, options, expected):
    variables = {"lat": ("obs", FOUR, LAT), "lon": ("obs", FOUR, LON), "x": ("obs", FOUR, {})}
    write_netcdf(path, variables | {"since": ("obs", FOUR, {"units": "s"})}, attributes)
    assert stream.read(path, variables="x", **options)["time"].values[3] == np.datetime64(expected)


def test_one_error_never_serves_different_units(path):
    write_points(path, u=(FOUR, {"units": "m/s"}), v=(FOUR, {"units": "m s-1"}), t=(FOUR, {"units": "K"}))
    with pytest.raises(UsageError, match=r"u in m/s and t in K.*\[products.generic.input\]"):
        stream.read(path, variables="u,v,t", error=1.5)
    assert stream.read(path, variables="u,v", error=1.5)["v_error"].values[0] == 1.5
    assert stream.read(path, variables="u,t", error=[1.5, 0.3])["t_error"].values[0] == 0.3


def test_backgrounds_in_a_table(path):
    write_table(path, sst=FOUR, SST_background=[1, np.nan, 2, 3])
    read = stream.read(path)
    np.testing.assert_array_equal(read["sst_background"], [1, np.nan, 2, 3])
    assert read.attrs["background_source"] == "the input's sst_background"
    write_table(path, ff=[2], dd=[90], ff_background=[3], dd_background=[270])
    assert stream.read(path, wind="ff,dd", wind_convention="towards")["eastward_wind_background"].item() == -3


def test_satellites_are_instruments_and_other_categories_are_not(path):
    satellites = np.int32([3, 3, 5, 5])
    write_ioda(
        path, 4, ObsValue_x=FOUR, MetaData_satelliteIdentifier=satellites, MetaData_windComputationMethod=satellites
    )
    assert stream.read(path).attrs["instrument_categories"] == "satellite_identifier"
    read = stream.read(write_table(path, x=FOUR, satellite=list("AABB"), kind=list("abab")), categories="kind")
    assert (read.attrs["categories"], read.attrs["instrument_categories"]) == ("kind satellite", "satellite")
