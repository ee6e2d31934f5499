"""What is not one smooth field is written as measured, however it reaches the thinning."""

import numpy as np
import pytest
import xarray as xr

import stream
import thinning
from kernelcore.errors import UsageError
from tests.stream.granules import write_bufr, write_ioda, write_points, write_table
from thinning.points.as_measured import REASON, with_advice
from tsvr.printing.summary import summarise

LAT, LON = np.mgrid[0:30, 0:30].reshape(2, -1) / 5
FIELD = np.sin(LAT) + np.cos(LON)
NOISY = FIELD + np.random.default_rng(0).normal(0, 0.3, LAT.size)
CLASSES = np.select([NOISY > 1, NOISY > 0], [8.0, 2.0], 5.0)
TAILS = np.resize(["N1", "N2"], LAT.size)


def observations(name, values, about=(), **labels):
    places = {key: ("obs", column) for key, column in ({"lat": LAT, "lon": LON} | labels).items()}
    return xr.Dataset({name: ("obs", values, dict(about))}, places)


@pytest.mark.parametrize(
    ("name", "values", "about", "labels", "reason"),
    [
        ("x", CLASSES, {"flag_values": [2, 5, 8]}, {}, "classes"),
        ("cloudType", CLASSES, {}, {}, "classes"),
        ("x", CLASSES, {"units": "CODE TABLE"}, {}, "classes"),
        ("x", CLASSES, {}, {}, "whole numbers"),
        ("tb_37v", NOISY, {"units": "K"}, {}, "radiance"),
        ("x_ch5", NOISY, {}, {}, "radiance"),
        ("x", NOISY, {"standard_name": "toa_brightness_temperature"}, {}, "radiance"),
        ("x", NOISY, {"units": "mW m-2 sr-1 (cm-1)-1"}, {}, "radiance"),
        ("radialVelocity", NOISY, {}, {}, "viewing direction"),
        ("sigma0", NOISY, {}, {}, "viewing direction"),
        ("station_pressure", NOISY, {}, {}, "station"),
        ("x", NOISY, {}, {"los_azimuth": FIELD}, "los_azimuth"),
        ("x", NOISY, {}, {"aircraftRegistrationNumberOrOtherIdentification": TAILS}, "vehicle"),
        ("x", NOISY, {}, {"tail_number": TAILS}, "tail_number"),
        ("x", NOISY, {}, {"stationElevation": FIELD}, "stationElevation"),
    ],
)
def test_values_are_as_measured_and_none_is_a_spike(name, values, about, labels, reason):
    values = np.where(np.arange(LAT.size) == 435, 60, values)
    kept = thinning.thin(observations(name, values, about, **labels))
    np.testing.assert_array_equal(kept[name], values[kept["source_index"]])
    assert kept.attrs["rejected_spike"] == 0
    assert reason in dict(summarise(kept))["values"]


@pytest.mark.parametrize(
    ("name", "about", "labels"),
    [
        ("sst", {"long_name": "sea temperature retrieved from two brightness temperatures"}, {}),
        ("surface_irradiance", {}, {}),
        ("wind", {}, {"platform": TAILS, "flight_direction": TAILS, "satellite_identifier": TAILS}),
        ("wind", {}, {"stationElevation": 0 * LAT, "stationIdentification": np.full(LAT.size, "")}),
    ],
)
def test_a_field_is_still_fitted(name, about, labels):
    assert with_advice(observations(name, NOISY, about, **labels)).attrs == {}


def test_two_aircraft_at_one_place_and_time_do_not_become_their_mean():
    first = observations("t", 219 + FIELD / 10, flight=np.full(LAT.size, "N1"))
    both = xr.concat([first, first.assign(t=first["t"] + 2).assign_coords(flight=first["flight"] + "0")], "obs")
    for method in ("lssvr", "box"):
        kept = thinning.thin(both, method=method)
        np.testing.assert_array_equal(kept["t"], both["t"].values[kept["source_index"]])
        np.testing.assert_array_equal(kept["flight"], both["flight"].values[kept["source_index"]])


@pytest.mark.parametrize("asked", [{"values": "fitted"}, {"method": "superob"}], ids=str)
def test_blending_is_done_on_request_but_never_to_classes(asked):
    kept = thinning.thin(observations("tb", NOISY), **asked)
    assert (kept["tb"] != kept["tb_raw"]).any()
    assert "as you asked" in dict(summarise(kept))["values"]
    with pytest.raises(UsageError, match="cloud_type holds classes"):
        thinning.thin(observations("cloud_type", CLASSES), **asked)


@pytest.mark.parametrize("suffix", ["nc", "parquet"])
def test_classes_stay_classes_from_file_to_file_and_when_restored(tmp_path, suffix):
    about = {"flag_values": np.int8([2, 5, 8]), "flag_meanings": "water ice cirrus"}
    read = stream.read(
        write_points(tmp_path / "a", LAT.size, lat=LAT, lon=LON, x=(np.int8(CLASSES), about)), variables="x"
    )
    kept = thinning.thin(read)
    assert set(thinning.restore(kept, at=read)["x"].values) == {2, 5, 8}
    stream.write(kept, tmp_path / f"kept.{suffix}")
    again = stream.read(tmp_path / f"kept.{suffix}")
    assert (again.sizes["obs"], again.attrs[REASON]) == (kept.sizes["obs"], "x holds classes or codes")


def test_a_weather_code_far_from_the_rest_is_no_fill_value(tmp_path):
    codes = np.resize([0, 1, 2, 3, 4, 5, 95, 99, -999], 90)
    assert set(stream.read(write_table(tmp_path / "a", present_weather=codes))["present_weather"].values) == {
        *codes
    } - {-999}


def test_a_reader_tells_of_stations_that_it_does_not_read(tmp_path):
    path = tmp_path / "a"
    assert "Call Sign" in stream.read(write_table(path, t=NOISY, **{"Call Sign": TAILS})).attrs[REASON]
    write_bufr(
        path,
        [1002, 301021, 12101],
        2,
        {"stationNumber": [1, 2], "latitude": LAT[:2], "longitude": LON[:2], "airTemperature": [280.5, 281.5]},
    )
    assert "stationNumber" in stream.read(path, variables="airTemperature").attrs[REASON]
    track = observations("t", NOISY).assign_attrs(featureType="trajectory")
    assert "trajectory" in stream.read(track).attrs[REASON]


@pytest.mark.parametrize(
    ("name", "metadata", "is_fitted"),
    [
        ("seaSurfaceTemperature", {}, True),
        ("windEastward", {}, True),
        ("windEastward", {"MetaData_pressure": (50_000 + FIELD, {"units": "Pa"})}, False),
        ("specificHumidity", {}, False),
    ],
)
def test_in_ioda_only_known_fields_are_fitted(tmp_path, name, metadata, is_fitted):
    read = stream.read(write_ioda(tmp_path / "a", LAT.size, **{f"ObsValue_{name}": NOISY}, **metadata))
    assert (read.attrs.get("default_values") != "raw") == is_fitted


def test_a_radiance_that_a_profile_renames_is_still_one(tmp_path):
    profile = {"variables": {"t89": {"source": "Earth_Obs_BT"}}}
    assert (
        stream.read(write_table(tmp_path / "a", Earth_Obs_BT=NOISY), product=profile).attrs[REASON]
        == "t89 is a radiance"
    )
