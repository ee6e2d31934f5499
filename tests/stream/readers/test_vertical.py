"""Any vertical coordinate reaches the thinning, which keeps its levels apart."""

import numpy as np
import pytest

import stream
import thinning
from kernelcore.errors import DataError
from tests.stream.granules import LAT, LON, write_ioda, write_netcdf, write_points, write_table
from thinning.observations import category_names, rejections, value_names

LEVELS = np.array([5.0, 100, 500, 1500])
WATER = np.array([26.0, 20, 8, 4])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "granule"


@pytest.mark.parametrize(
    ("name", "about", "coordinate", "factor"),
    [
        ("depth", {}, "depth", 1),
        ("DEPTH_m", {}, "depth", 1),
        ("alt_km", {}, "height", 100),
        ("altitude", {"units": "ft"}, "height", 0.3048),
        ("zz", {"standard_name": "depth", "units": "cm"}, "depth", 0.01),
        ("zz", {"positive": "down", "units": "m"}, "depth", 1),
        ("zz", {"axis": "Z", "units": "m"}, "height", 1),
        ("pressure", {"units": "dbar"}, "depth", 1),
        ("plev", {"units": "hPa"}, "pressure", 100),
    ],
)
def test_a_vertical_coordinate_is_known_by_any_sign(path, name, about, coordinate, factor):
    stored = LEVELS / 10 if name == "alt_km" else LEVELS
    read = stream.read(write_points(path, t=WATER, **{name: (stored, about)}), variables="t")
    assert read.coords[coordinate].values == pytest.approx(LEVELS * factor)


def test_a_level_that_is_no_length_is_a_category(path):
    write_points(
        path, t=WATER, eta=([0.1, 0.1, 0.9, 0.9], {"standard_name": "atmosphere_sigma_coordinate", "positive": "down"})
    )
    assert stream.read(path).attrs["categories"] == "eta"


def test_profiles_on_a_dimension_of_levels_are_read_whole_or_by_level(path):
    variables = {
        "lat": ("station", [1.0, 2], LAT),
        "lon": ("station", [1.0, 2], LON),
        "depth": ("depth", LEVELS, {"units": "m"}),
        "t": ("station depth", [WATER, WATER + 1], {}),
    }
    whole = stream.read(write_netcdf(path, variables))
    assert (whole["depth"].values.tolist(), whole["t"].values.tolist()) == ([*LEVELS] * 2, [*WATER, *WATER + 1])
    assert stream.read(path, variables="t[2]")["depth"].values.tolist() == [500, 500]


def test_ioda_uses_the_first_vertical_coordinate_that_has_values(path):
    write_ioda(path, 4, ObsValue_t=WATER, MetaData_depth=np.full(4, np.nan), MetaData_height=[1, -999, 2, 3.0])
    read = stream.read(path)
    assert (read["height"].values.tolist(), rejections(read)) == ([1, 2, 3], {"vertical": 1})
    assert "depth" not in read.coords


def test_what_is_not_the_level_of_a_row(path):
    assert "height" not in stream.read(write_table(path, t=WATER, altitude=LEVELS + 824e3)).coords
    assert (
        "height"
        not in stream.read(write_table(path, t=WATER, height=LEVELS, pressure=[9e4] * 4), carry="height").coords
    )
    assert "depth" not in stream.read(write_table(path, t=WATER, depth=LEVELS), vertical="none").coords
    assert value_names(stream.read(write_table(path, height=WATER))) == ["height"]


def test_a_named_level_and_one_that_is_also_a_category(path):
    write_table(path, t=WATER, below=LEVELS, depth=LEVELS + 1)
    assert stream.read(path, variables="t", vertical="below").attrs["categories"] == "below"
    assert stream.read(path, variables="t", categories="depth").attrs["categories"] == "depth"


@pytest.mark.parametrize("name", ["kept.nc", "kept.ioda"])
def test_a_real_radiosonde_keeps_its_levels_apart_and_stays_a_sounding_in_its_files(real_file, tmp_path, name):
    kept = thinning.thin(stream.read(real_file("ioda/gdas*"), variables="airTemperature", error=1))
    assert abs(kept["airTemperature"] - kept["airTemperature_raw"]).max() < 1
    stream.write(kept, tmp_path / name)
    again = stream.read(tmp_path / name, variables="airTemperature")
    assert "pressure" in category_names(again)
    assert not {"pressure_value", "MetaData_pressure"} & set(again.coords)


def test_soundings_are_told_from_single_levels(path):
    levels = np.array([98_000.0, 95_000, 92_500, 90_000])
    columns = {"x": np.arange(40.0), "pressure": np.tile(levels, 10)}
    assert category_names(stream.read(write_table(path, **columns))) == []
    assert category_names(stream.read(write_table(path, lat=np.arange(40) // 4, **columns))) == ["pressure"]
    places = {"lat": ("at", [0.0, 1], LAT), "lon": ("at", [0.0, 1], LON), "plev": ("plev", levels[:2], {"units": "Pa"})}
    write_netcdf(path, places | {"x": ("plev at", [[1.0, 2], [3, 4]], {})})
    assert category_names(stream.read(path)) == ["pressure"]


def test_a_pressure_with_a_short_name_is_the_vertical_only_in_a_sounding(path):
    levels = np.tile([950, 925, 850, 500], 2)
    cast = {"lat": np.arange(8) // 4, "x": np.arange(8)}
    read = stream.read(write_table(path, **cast, **{"p (hPa)": levels}), variables="x")
    assert read["pressure"].values.tolist() == (100 * levels).tolist()
    with pytest.raises(DataError, match="several values of PRES at one place and time"):
        stream.read(write_table(path, **cast, PRES=levels), variables="x")
    assert category_names(stream.read(path, variables="x", vertical="PRES")) == ["PRES"]
    assert "pressure" not in stream.read(path, variables="x", pressure="none").coords
    hours = [f"2024-01-13T0{hour}:00" for hour in range(8)]
    buoys = write_table(path, **cast, time=hours, PRES=[*levels[1:], "MM"])
    assert "pressure" not in stream.read(buoys, variables="x").coords
