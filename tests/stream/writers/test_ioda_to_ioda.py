"""An IODA file that is thinned keeps all that JEDI may ask of it, and revives nothing."""

import shutil

import netCDF4
import numpy as np
import pytest

import stream
import thinning
from kernelcore.errors import DataError
from stream.together import join
from tests.stream.granules import write_netcdf

LAT, LON = np.mgrid[0:12, 0:12].reshape(2, -1) / 4
ROW = np.arange(144)
CHANNELS = np.array([5, 7, 16], "i4")
FILL = {"_FillValue": np.int32(-999)}
TB = "brightnessTemperature"
SST = "seaSurfaceTemperature"


def ioda(path, variables, attributes=()):
    """Variables given as bare arrays are on Location, and on Channel if they have two dimensions."""
    place = {
        "MetaData/latitude": LAT.astype("f4"),
        "MetaData/longitude": LON.astype("f4"),
        "MetaData/dateTime": ("Location", 1_705_114_800 + ROW, {"units": "seconds since 1970-01-01T00:00:00Z"}),
    }
    stated = {
        name: each if isinstance(each, tuple) else (" ".join(["Location", "Channel"][: each.ndim]), each, {})
        for name, each in (place | variables).items()
    }
    return write_netcdf(path, stated, attributes)


def stored(path):
    """The masked values and the dimensions of each variable, and the global attributes."""

    def walk(group):
        for variable in group.variables.values():
            yield f"{group.path}/{variable.name}".lstrip("/"), (variable[...], variable.dimensions)
        for child in group.groups.values():
            yield from walk(child)

    with netCDF4.Dataset(path) as file:
        return dict(walk(file)), file.__dict__


def thinned(source, reading=(), **writing):
    stream.write(
        thinning.thin(stream.read(source, **dict(reading))), source.with_name("out.nc"), format="ioda", **writing
    )
    return {name: values for name, (values, _) in stored(source.with_name("out.nc"))[0].items()}


@pytest.fixture
def sounder(tmp_path):
    measured = (250 + np.sin(LAT)[:, None] + CHANNELS).astype("f4")
    by_place = (ROW[:, None] + 1000 * CHANNELS).astype("f4")
    variables = {
        "Channel": ("Channel", CHANNELS, {}),
        "MetaData/sensorCentralFrequency": ("Channel", np.array([52.8e9, 54.4e9, 88.2e9], "f4"), {"units": "Hz"}),
        "MetaData/sensorPolarizationDirection": ("Channel", np.array([1, -999, 2], "i4"), FILL),
        "MetaData/sensorScanPosition": ("Location", np.where(ROW % 2, ROW, -999).astype("i4"), FILL),
        "MetaData/height": (830_000 + 50 * ROW).astype("f4"),
        "MetaData/stationIdentification": np.char.add("s", ROW.astype(str)),
        f"ObsValue/{TB}": measured,
        f"ObsError/{TB}": np.ones_like(measured),
        f"PreQC/{TB}": (by_place % 3).astype("i4"),
        f"EffectiveQC/{TB}": np.zeros(measured.shape, "i4"),
        f"HofX/{TB}": measured - 1,
        f"ObsBias/{TB}": by_place,
        f"GsiHofXBc/{TB}": by_place + 0.5,
        f"DiagnosticFlags/cloudy/{TB}": (by_place % 2).astype("i1"),
        "RetrievalAncillaryData/kernel": ("Location Layer", by_place[:, :2], {}),
        "RetrievalAncillaryData/level": ("Layer", np.array([85_000, 50_000], "f4"), {}),
    }
    return ioda(tmp_path / "in.nc", variables, {"sensor": np.int32(621), "platform": "npp", "wavelengths": [1.5, 2.5]})


def assert_all_survives(source, output):
    (before, said), (after, says) = stored(source), stored(output)
    rows = after["MetaData/sourceIndex"][0]
    assert 0 < len(rows) < 144
    for name, (values, dimensions) in before.items():
        expected = values[rows] if "Location" in dimensions else values
        assert (after[name][0].tolist(), after[name][1]) == (expected.tolist(), dimensions), name
        assert after[name][0].dtype == values.dtype, name
    np.testing.assert_equal({name: says[name] for name in said}, said)


def test_everything_on_location_or_channel_survives(sounder):
    thinned(sounder)
    assert_all_survives(sounder, sounder.with_name("out.nc"))


def test_it_survives_in_a_window_too(sounder, tmp_path):
    settings = {"output": {"format": "ioda"}, "windows": {"length": "6h"}, "cluster": {"workers": 1}}
    stream.replay(sounder, tmp_path / "run", stream.Settings.checked(settings))
    (window,) = (tmp_path / "run" / "windows").rglob("*.nc")
    assert_all_survives(sounder, window)


def test_joined_files_keep_what_they_do_not_disagree_on(sounder, tmp_path):
    other = shutil.copy(sounder, tmp_path / "other.nc")
    with netCDF4.Dataset(other, "a") as file:
        file.platform = "n20"
        file["MetaData/sensorPolarizationDirection"][2] = 1
    stream.write(join([stream.read(sounder), stream.read(other)]), tmp_path / "out.nc", format="ioda")
    variables, attributes = stored(tmp_path / "out.nc")
    assert (attributes["sensor"], "platform" in attributes) == (621, False)
    assert variables["MetaData/sensorPolarizationDirection"][0].tolist() == [1, None, None]
    assert variables["MetaData/sensorCentralFrequency"][0].count() == 3


def test_chosen_channels_take_their_own_share_along(sounder):
    out = thinned(sounder, {"channels": "16,5"})
    assert out["Channel"].tolist() == [5, 16]
    assert out["MetaData/sensorPolarizationDirection"].tolist() == [1, 2]
    assert (out[f"ObsBias/{TB}"] - out["MetaData/sourceIndex"][:, None] == [5000, 16_000]).all()


def test_channels_that_the_dimension_does_not_number_go_by_their_metadata(sounder):
    with netCDF4.Dataset(sounder, "a") as file:
        file["Channel"][:] = 0
        file.createVariable("MetaData/sensorChannelNumber", "i4", ("Channel",))[:] = CHANNELS
    assert thinned(sounder)["Channel"].tolist() == CHANNELS.tolist()


@pytest.mark.parametrize(("group", "mark"), [("PreQC", 9), ("EffectiveQC", 19)])
def test_a_rejected_channel_is_missing_and_keeps_its_mark(sounder, group, mark):
    with netCDF4.Dataset(sounder, "a") as file:
        file[f"{group}/{TB}"][:72, 2] = mark
        file[f"{group}/{TB}"][120:] = mark
    out = thinned(sounder)
    rows = out["MetaData/sourceIndex"]
    assert rows.min() < 72 < rows.max() < 120
    assert out[f"ObsValue/{TB}"].mask.tolist() == [[False, False, row < 72] for row in rows]
    assert (out[f"{group}/{TB}"][rows < 72, 2] == mark).all()


def sea(path, marks, **others):
    celsius = (15 + np.sin(LAT)).astype("f4")
    variables = {f"ObsValue/{SST}": ("Location", celsius, {"units": "celsius"}), f"HofX/{SST}": celsius + 1}
    variables |= {f"ObsError/{SST}": np.full(144, 0.3, "f4"), f"ObsBias/{SST}": np.full(144, 0.25, "f4")}
    return ioda(path, variables | {f"PreQC/{SST}": np.resize(np.array(marks, "i4"), 144)} | others)


@pytest.mark.parametrize("group", ["EffectiveQC", "EffectiveQC1"])
def test_a_row_that_a_filter_rejected_stays_out(tmp_path, group):
    source = sea(tmp_path / "in.nc", [0], **{f"{group}/{SST}": np.where(ROW < 100, 12, 0).astype("i4")})
    out = thinned(source)
    assert (out["MetaData/sourceIndex"].min() >= 100, out["MetaData/thinningCount"].sum()) == (True, 44)


def test_only_the_best_quality_level_of_satellite_sst_passes(tmp_path):
    assert set(stream.read(sea(tmp_path / "satellite.nc", [0, 1, 2, 3]))["pre_qc"].values) == {0}
    ships = sea(tmp_path / "ships.nc", [1, 2, 3, 9], **{f"ObsType/{SST}": np.full(144, 180, "i4")})
    assert set(stream.read(ships)["pre_qc"].values) == {1, 2, 3}


@pytest.mark.parametrize(("units", "zero"), [(None, 0), ("K", 273.15)])
def test_sst_keeps_its_units_and_the_background_follows_any_change(tmp_path, units, zero):
    out = thinned(sea(tmp_path / "in.nc", [0]), sst_units=units)
    measured = 15 + np.sin(LAT)[out["MetaData/sourceIndex"]] + zero
    np.testing.assert_allclose(out[f"RawObsValue/{SST}"], measured, atol=1e-4)
    np.testing.assert_allclose(out[f"HofX/{SST}"], measured + 1, atol=1e-4)
    assert set(out[f"ObsBias/{SST}"]) == {0.25}


def test_a_variable_that_is_not_thinned_comes_along_as_measured(tmp_path):
    others = {"ObsValue/salinity": ROW.astype("f4"), "PreQC/salinity": (ROW % 10).astype("i4")}
    out = thinned(
        sea(tmp_path / "in.nc", [0], **others), {"variables": SST}, ioda_names={"sea_surface_temperature": "t"}
    )
    assert out["ObsValue/salinity"].tolist() == out["MetaData/sourceIndex"].tolist()
    assert out["PreQC/salinity"].tolist() == (out["MetaData/sourceIndex"] % 10).tolist()
    assert {"HofX/t", "ObsBias/t", "PreQC/t"} <= out.keys()
    assert not any(SST in name for name in out)


@pytest.mark.parametrize(("pattern", "reading"), [("ioda/fed*", {}), ("ioda/gdas*", {"variables": "wind", "error": 2})])
def test_real_files_lose_no_variable_on_location(real_file, tmp_path, pattern, reading):
    (tmp_path / "in.nc").symlink_to(real_file(pattern))
    on_location = {name for name, (_, dimensions) in stored(real_file(pattern))[0].items() if "Location" in dimensions}
    assert on_location <= thinned(tmp_path / "in.nc", reading).keys()


def test_a_stored_departure_follows_the_fitted_value(tmp_path):
    measured = (285 + np.sin(LAT) + np.random.default_rng(0).normal(0, 0.3, 144)).astype("f4")
    forecast = np.full(144, 285, "f4")
    groups = {"ObsValue": measured, "ObsError": forecast / 500, "HofX": forecast, "ombg": measured - forecast}
    out = thinned(ioda(tmp_path / "in.nc", {f"{group}/{SST}": values for group, values in groups.items()}))
    assert np.abs(out[f"ObsValue/{SST}"] - out[f"RawObsValue/{SST}"]).max() > 0.1
    np.testing.assert_allclose(out[f"ombg/{SST}"], out[f"ObsValue/{SST}"] - out[f"HofX/{SST}"], atol=1e-4)
    assert out[f"ombg/{SST}"].dtype == np.float32


def test_what_is_known_of_each_channel_survives_a_cf_file(sounder):
    between = sounder.with_name("cf.nc")
    stream.write(thinning.thin(stream.read(sounder), keep=0.5), between)

    np.testing.assert_allclose(thinned(between)["MetaData/sensorCentralFrequency"], [52.8e9, 54.4e9, 88.2e9], 1e-6)
    with netCDF4.Dataset(between, "a") as file:
        file.ioda_header = "[1"
    with pytest.raises(DataError, match="ioda_header is damaged"):
        thinned(between)
