"""A flag is honoured or refused, and codes among measurements are missing values."""

import netCDF4
import numpy as np
import pytest

import stream
from kernelcore.errors import DataError
from tests.stream.granules import LAT, LON, write_netcdf, write_points
from thinning.observations import rejections, value_names

VALUES = np.array([35.1, 35.2, 35.3, 35.4])


def kept(path, **options):
    return stream.read(path, **options)["source_index"].values.tolist()


def flagged(path, flags, **about):
    about = {key: value if isinstance(value, str) else np.int8(value) for key, value in about.items()}
    return write_points(path, sss=(VALUES, {"ancillary_variables": "sss_sd qc"}), qc=(np.int8(flags), about))


@pytest.mark.parametrize(
    ("flags", "about", "rows"),
    [
        ([0, 1, 2, 4], {"flag_values": [0, 1, 2, 4], "flag_meanings": "no_qc good probably_good bad"}, [0, 1, 2]),
        ([1, 2, 3, 4], {"flag_values": [1, 2, 3, 4], "flag_meanings": "PASS NOT_EVALUATED SUSPECT FAIL"}, [0, 1]),
        ([0, 1, 1, 0], {"flag_values": [0, 1], "flag_meanings": "not_valid valid"}, [1, 2]),
        ([0, 1, 2, 0], {"flag_values": "0, 1, 2", "flag_meanings": "no_error land error"}, [0, 3]),
        ([0, 1, 2, 3], {"flag_masks": [1, 2], "flag_meanings": "night retrieval_failed", "_FillValue": 0}, [0, 1]),
        ([0, 1, 2, 3], {"flag_masks": [2, 2], "flag_values": [0, 2], "flag_meanings": "good invalid"}, [0, 1]),
    ],
)
def test_an_ancillary_flag_rejects_what_it_calls_bad(tmp_path, flags, about, rows):
    path = flagged(tmp_path / "a", flags, **about)
    assert kept(path) == rows
    assert "rejected where qc says" in stream.read(path).attrs["input_notes"]
    assert kept(path, screen=False) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "about",
    [{}, {"flag_values": [1, 2], "flag_meanings": "a b"}, {"flag_masks": [1, 2], "flag_meanings": "valid bad"}],
    ids=str,
)
def test_a_status_flag_that_is_not_understood_is_refused_until_it_has_a_rule(tmp_path, about):
    path = flagged(tmp_path / "a", [1, 1, 2, 2], standard_name="sea_surface_salinity status_flag", **about)
    with pytest.raises(DataError, match="sss has the flag qc"):
        stream.read(path, variables="sss")
    assert kept(path, variables="sss", reject="qc == 1") == [2, 3]


def test_an_ancillary_variable_that_only_informs_rejects_nothing(tmp_path):
    assert kept(flagged(tmp_path / "a", [0, 1, 0, 1], flag_values=[0, 1], flag_meanings="day night")) == [0, 1, 2, 3]


def test_an_ancillary_flag_judges_each_channel(tmp_path):
    about = {"flag_values": np.int8([0, 1]), "flag_meanings": "good bad"}
    variables = {
        "lat": ("obs", [1.0, 2.0], LAT),
        "lon": ("obs", [1.0, 2.0], LON),
        "tb": ("obs channel", 200 + VALUES.reshape(2, 2), {"ancillary_variables": "qc"}),
        "qc": ("obs channel", np.int8([[0, 1], [0, 0]]), about),
    }
    read = stream.read(write_netcdf(tmp_path / "a", variables))
    assert [read[name].isnull().values.tolist() for name in value_names(read)] == [[False, False], [True, False]]


@pytest.mark.parametrize(("rule", "rows"), [("qc == 4", [0, 3]), ("qc > 2", [0]), ("qc != 1", [0]), ("qc & 4", [0, 3])])
def test_flags_of_one_character(tmp_path, rule, rows):
    variables = {
        "lat": ("profile", [1.0, 2.0], LAT),
        "lon": ("profile", [1.0, 2.0], LON),
        "depth": ("profile level", [[5.0, 50.0]] * 2, {"units": "m"}),
        "sss": ("profile level", VALUES.reshape(2, 2), {}),
        "qc": ("profile level", [[b"1", b"4"], [b" ", b"3"]], {"_FillValue": b" "}),
    }
    assert kept(write_netcdf(tmp_path / "a", variables), variables="sss", reject=rule) == rows


@pytest.mark.parametrize(
    "about", [{"scale_factor": 0.01}, {"units": "%"}, {"valid_range": np.uint8([0, 100])}, {}], ids=str
)
def test_the_codes_of_a_measurement_are_missing_values(tmp_path, about):
    stored = np.uint8([*range(0, 100, 10), 120, 254])
    path = write_points(tmp_path / "a", 12, conc=(stored, about | {"flag_values": np.uint8([120, 254])}))
    read = stream.read(path, variables=() if about else "conc")
    assert (value_names(read), rejections(read)) == (["conc"], {"missing": 2})
    assert "flag_values" not in read["conc"].attrs


@pytest.mark.parametrize(
    ("product", "columns"),
    [
        ("goes", {"DSR": VALUES}),
        (
            "amv-goes",
            dict.fromkeys(("wind_speed", "wind_direction"), VALUES) | {"pressure": (VALUES * 10, {"units": "hPa"})},
        ),
    ],
)
def test_goes_off_the_fixed_grid_is_screened(tmp_path, product, columns):
    path = write_points(tmp_path / "a", DQF=(np.int8([0, 1, 0, 2]), {"flag_values": np.int8([0, 1, 2])}), **columns)
    with netCDF4.Dataset(path, "a") as file:
        file.platform_ID = "G16"
    assert (stream.read(path).attrs["product"], kept(path)) == (product, [0, 2])
