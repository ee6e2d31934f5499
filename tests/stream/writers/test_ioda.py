"""What JEDI demands, checked on the raw file through another library than the one that wrote it."""

import h5py
import numpy as np
import pytest
import xarray as xr

import stream
import thinning
from kernelcore.errors import DataError, UsageError
from tests.stream.granules import winds
from thinning.observations import value_names


@pytest.fixture(scope="module")
def kept():
    patch = winds()
    return thinning.thin(patch.assign_coords(flags=("obs", np.ones(400, "u2")), kind=("obs", np.full(400, "IR"))))


@pytest.fixture
def raw(tmp_path):
    def write(dataset, **options):
        """The stored arrays and their attributes, by path."""
        stream.write(dataset, tmp_path / "ioda.nc", format="ioda", **options)
        with h5py.File(tmp_path / "ioda.nc") as file:
            names = ["/"]
            file.visit(names.append)
            arrays = {name: file[name][...] for name in names if isinstance(file[name], h5py.Dataset)}
            return arrays, {name: {k: v for k, v in file[name].attrs.items() if not k.isupper()} for name in names}

    return write


def units(about, name):
    return np.ravel(about[name]["units"])[0]


def sst(kelvin_or_celsius, **about):
    patch = winds(2)
    variables = {"sea_surface_temperature": ("obs", np.full(4, kelvin_or_celsius), about)}
    return xr.Dataset(variables | {"sea_surface_temperature_error": ("obs", np.full(4, 0.5))}, patch.coords)


def test_layout(kept, raw):
    arrays, about = raw(kept)
    assert [name for name in arrays if name.count("/") != 1] == ["Location"]
    assert (arrays["Location"].dtype, len(arrays["Location"])) == (np.int64, kept.sizes["obs"])
    assert (about["/"]["_ioda_layout"], about["/"]["_ioda_layout_version"]) == ("ObsGroup", 0)
    assert about["/"]["_ioda_layout_version"].dtype == np.int32
    assert not any(about[group] for group in ("MetaData", "ObsValue", "ObsError", "PreQC"))
    np.testing.assert_array_equal(arrays["RawObsValue/windEastward"], kept["eastward_wind_raw"].astype("f4"))
    np.testing.assert_array_equal(arrays["MetaData/thinningCount"], kept["count"])
    assert (units(about, "MetaData/latitude"), units(about, "MetaData/longitude")) == ("degrees_north", "degrees_east")
    assert units(about, "ObsValue/windNorthward") == units(about, "ObsError/windNorthward") == "m s-1"


def test_only_the_types_that_jedi_reads_and_no_packing(kept, raw):
    arrays, about = raw(kept, constants={"a": 1.5, "b": 2**40, "c": "text"})
    assert {array.dtype.name for array in arrays.values()} == {"int32", "int64", "float32", "object"}
    assert all("_FillValue" in about[name] and "scale_factor" not in about[name] for name in arrays if "/" in name)


def test_time_is_plain_seconds_with_a_literal_z(kept, raw):
    arrays, about = raw(kept)
    assert units(about, "MetaData/dateTime") == "seconds since 1970-01-01T00:00:00Z"
    assert arrays["MetaData/dateTime"].dtype == np.int64
    np.testing.assert_array_equal(arrays["MetaData/dateTime"].view("M8[s]"), kept["time"])


def test_a_row_stays_inside_a_window_that_excludes_its_beginning(raw):
    begin, patch = np.datetime64("2021-08-01T03:00", "ns"), winds(2)
    times = begin + np.array([1, 400, 21_599_999, 21_600_000], "m8[ms]")
    stored = raw(patch.assign_coords(time=("obs", times)))[0]["MetaData/dateTime"]
    assert (stored - 1627786800).tolist() == [1, 1, 21600, 21600]


def test_no_nan(raw):
    patch = winds(2)
    for name in ("lat", "eastward_wind", "eastward_wind_error"):
        patch[name].values[0] = np.nan
    patch["time"].values[0] = np.datetime64("NaT")
    arrays, about = raw(patch)
    assert all(np.isfinite(array).all() for array in arrays.values())
    for name in ("MetaData/latitude", "MetaData/dateTime", "ObsValue/windEastward", "ObsError/windEastward"):
        assert arrays[name][0] == about[name]["_FillValue"] != arrays[name][1]


def test_every_row_has_an_error_and_passes_preqc(kept, raw):
    arrays, _ = raw(kept)
    assert (set(arrays["ObsError/windEastward"]), set(arrays["PreQC/windEastward"])) == ({1.5}, {0})


@pytest.mark.parametrize(("absent", "option"), [("northward_wind_error", "--error"), ("time", "--time")])
def test_what_jedi_would_throw_away_is_refused(kept, raw, tmp_path, absent, option):
    with pytest.raises(DataError, match=option):
        raw(kept.drop_vars(absent))
    assert not list(tmp_path.iterdir())


def test_an_error_column_with_nothing_in_it_is_no_error(kept, raw):
    with pytest.raises(DataError, match="--error"):
        raw(kept.assign(eastward_wind_error=kept["eastward_wind_error"] * np.nan))


def test_zero_rows_have_every_group_and_variable(kept, raw, tmp_path):
    full, (empty, _) = raw(kept)[0], raw(kept.isel(obs=slice(0)))
    assert {name: array.dtype for name, array in empty.items()} == {name: array.dtype for name, array in full.items()}
    assert not any(map(len, empty.values()))
    assert stream.read(tmp_path / "ioda.nc").sizes["obs"] == 0


@pytest.mark.parametrize(("given", "unit"), [(283.15, "kelvin"), (10, "degC")])
@pytest.mark.parametrize(("setting", "value"), [("K", 283.15), ("C", 10)])
def test_sst_units_are_a_setting(raw, given, unit, setting, value):
    arrays, about = raw(sst(given, units=unit), sst_units=setting)
    assert arrays["ObsValue/seaSurfaceTemperature"] == pytest.approx([value] * 4)
    assert (arrays["ObsError/seaSurfaceTemperature"][0], units(about, "ObsValue/seaSurfaceTemperature")) == (
        0.5,
        setting,
    )


def test_sst_in_unstated_units_is_told_by_its_size(raw):
    assert raw(sst(10))[0]["ObsValue/seaSurfaceTemperature"][0] == pytest.approx(283.15)


def test_skin_temperature_has_its_own_name(raw):
    assert (
        "ObsValue/seaSurfaceSkinTemperature"
        in raw(sst(280, units="K", standard_name="sea_surface_skin_temperature"))[0]
    )


def test_other_units_are_refused(kept, raw):
    with pytest.raises(DataError, match="windEastward in m s-1, and eastward_wind is in Bft"):
        raw(kept.assign(eastward_wind=kept["eastward_wind"].assign_attrs(units="Bft")))


def test_the_columns_that_ncep_adds(kept, raw):
    constants = {"ObsType/windEastward": 290, "MetaData/pressure": 101000, "stationElevation": 0}
    arrays, about = raw(kept, constants=constants, ioda_names={"flags": "qualityFlags"})
    expected = {"ObsType/windEastward": np.int32(290), "MetaData/pressure": np.float32(101000)}
    expected |= {"MetaData/height": np.float32(10), "MetaData/stationElevation": np.float32(0)}
    expected |= {"MetaData/qualityFlags": np.int32(1), "MetaData/satelliteIdentifier": np.int32(3)}
    assert {name: repr(arrays[name][0]) for name in expected} == {name: repr(value) for name, value in expected.items()}
    assert units(about, "MetaData/pressure") == "Pa"
    with pytest.raises(UsageError, match="would replace"):
        raw(kept, constants={"ObsValue/windEastward": 1})


def test_output_reads_back(kept, raw, tmp_path):
    raw(kept)
    back = stream.read(tmp_path / "ioda.nc")
    assert (value_names(back), back.attrs["platform"], back["kind"][0]) == (value_names(kept), "Metop-B", "IR")
    names = ["lat", "lon", "time", "eastward_wind", "northward_wind", "northward_wind_error"]
    xr.testing.assert_allclose(back.reset_coords()[names], kept.reset_coords()[names])


def test_thinning_a_file_keeps_its_metadata_and_ignores_an_unfilled_pressure(raw, tmp_path):
    constants = {"ObsType/windEastward": 290, "sensorZenithAngle": 12.5}
    raw(winds().assign_coords(pressure=("obs", np.full(400, np.nan))), constants=constants)
    arrays, _ = raw(thinning.thin(stream.read(tmp_path / "ioda.nc")))
    assert arrays["ObsType/windEastward"].tolist() == [290] * 40
    assert (arrays["MetaData/sensorZenithAngle"][0], arrays["MetaData/height"][0]) == (12.5, 10)


def test_channels_share_one_variable(raw, tmp_path):
    names = {"brightness_temperature_ch9": 250.0, "brightness_temperature_ch5": 270.0}
    variables = {
        name + end: ("obs", np.full(4, v)) for name in names for end, v in (("", names[name]), ("_error", 0.3))
    }
    arrays, _ = raw(xr.Dataset(variables, winds(2).coords))
    assert (arrays["Channel"].tolist(), arrays["Channel"].dtype) == ([5, 9], np.int32)
    assert arrays["ObsValue/brightnessTemperature"].tolist() == [[270, 250]] * 4
    assert (arrays["PreQC/brightnessTemperature"].dtype, arrays["PreQC/brightnessTemperature"].shape) == (
        np.int32,
        (4, 2),
    )
    back = stream.read(tmp_path / "ioda.nc", channels=9)
    assert (back["brightness_temperature_ch9"][0], back.attrs["default_values"]) == (250, "raw")


def test_thinning_does_not_improve_a_quality_mark(raw, tmp_path):
    raw(winds().assign_coords(pre_qc=("obs", np.repeat([0, 2, 2, 9], 100))))
    arrays, _ = raw(thinning.thin(stream.read(tmp_path / "ioda.nc")))
    marks, counts = arrays["PreQC/windEastward"], arrays["MetaData/thinningCount"]
    assert np.bincount(marks, counts).tolist() == [100, 0, 200]


def test_a_variable_is_named_by_its_standard_name(raw):
    arrays, _ = raw(thinning.thin(winds().rename(eastward_wind="u10", eastward_wind_error="u10_error")))
    assert "ObsValue/windEastward" in arrays


def test_categories_are_still_kept_apart_after_reading_back(tmp_path):
    labelled = winds().assign_coords(kind=("obs", np.resize(["IR", "WV"], 400))).assign_attrs(categories="kind")
    stream.write(thinning.thin(labelled), tmp_path / "ioda.nc", format="ioda")
    assert "kind" in stream.read(tmp_path / "ioda.nc").attrs["categories"].split()
