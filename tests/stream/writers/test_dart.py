"""DART's observation sequences, compared with the rows that they were written from."""

import numpy as np
import pytest
import xarray as xr

import stream
import thinning
from kernelcore.errors import DataError, UsageError
from stream.loading import load_for_file
from stream.pipeline import thin_file
from tests.stream.granules import winds, write_points
from tests.support.dart import read_sequence

PATCH = winds(5).isel(obs=slice(None, None, -1))  # backwards in time
PATCH = PATCH.assign_coords(lon=PATCH["lon"] - 0.5, lat=PATCH["lat"] - 60)
U, V = "QKSWND_U_WIND_COMPONENT", "QKSWND_V_WIND_COMPONENT"


@pytest.fixture
def written(tmp_path):
    def write(dataset, **options):
        stream.write(dataset, tmp_path / "obs_seq.out", **options)
        return read_sequence(tmp_path / "obs_seq.out")

    return write


def scalar(name, value, **about):
    variables = {name: ("obs", np.full(25, value), about), f"{name}_error": ("obs", np.full(25, 0.5))}
    return xr.Dataset(variables, PATCH.coords)


def test_a_wind_is_two_observations_at_its_place_and_time(written):
    table, rows = written(PATCH), PATCH.sortby("time")
    assert table["type"].tolist() == [U, V] * 25
    for kind, name in {U: "eastward_wind", V: "northward_wind"}.items():
        part = table[table["type"] == kind]
        assert part["observation"].tolist() == rows[name].values.tolist()
        np.testing.assert_allclose(part[["longitude", "latitude"]].T, [rows["lon"] % 360, rows["lat"]], atol=1e-10)
        np.testing.assert_array_equal(part["time"], rows["time"])
    assert set(zip(table["vertical"], table["vert_unit"], strict=True)) == {(10, "height (m)")}
    assert (set(table["obs_err_var"]), set(table["Data_QC"])) == ({2.25}, {0})


def test_real_motion_vectors_are_at_their_pressure(real_file, written):
    kept = thinning.thin(stream.read(real_file("bufr/amv2*"), error=4), method="box")
    table = written(kept)
    assert set(table["type"]) == {"SAT_U_WIND_COMPONENT", "SAT_V_WIND_COMPONENT"}
    assert set(table["vert_unit"]) == {"pressure (Pa)"}
    assert sorted(table["vertical"][::2]) == sorted(kept["pressure"].values)


@pytest.mark.parametrize(("pattern", "kind"), [("*VIIRS*", "INFRARED"), ("*AMSR2*", "MICROWAVE")])
def test_real_sst_is_in_celsius_and_typed_by_its_sensor(real_file, written, pattern, kind):
    rows = stream.read(real_file(f"ghrsst-l2p/{pattern}")).isel(obs=slice(50))
    table = written(rows)
    assert set(zip(table["type"], table["vert_unit"], strict=True)) == {(f"SATELLITE_{kind}_SST", "surface (m)")}
    np.testing.assert_allclose(sorted(table["observation"]), np.sort(rows["sea_surface_temperature"]) - 273.15)
    np.testing.assert_allclose(sorted(table["obs_err_var"]), np.sort(rows["sea_surface_temperature_error"]) ** 2)


def test_types_and_units_can_be_chosen(written):
    table = written(scalar("t", 10.0, units="degC"), dart_types={"t": "SATELLITE_BLENDED_SST"}, sst_units="K")
    assert set(zip(table["type"], table["observation"], strict=True)) == {("SATELLITE_BLENDED_SST", 283.15)}
    assert set(written(PATCH, dart_types={"eastward_wind": "MY_U"})["type"]) == {"MY_U", V}
    assert set(written(PATCH.drop_attrs(deep=False), constants={"height": 4})["vertical"]) == {4}


def test_a_wind_without_a_level_is_at_ten_metres(written):
    assert set(written(PATCH.drop_attrs(deep=False))["vertical"]) == {10}


def test_what_is_not_whole_is_left_out(written):
    patch = PATCH.copy(deep=True)
    patch["eastward_wind"][0], patch["northward_wind_error"][1] = np.nan, np.nan
    patch["lat"].values[2], patch["time"].values[3] = np.nan, np.datetime64("NaT")
    assert len(written(patch)) == 50 - 6


def test_of_all_rows_only_the_kept_pass_darts_limit(written, tmp_path):
    source = write_points(tmp_path / "in.nc", 40, sst=(280 + np.arange(40) / 9, {"units": "K"}))
    settings = stream.Settings.checked({"input": {"error": 1}}).input
    kept = thinning.thin(stream.read(source, settings))
    table = written(stream.mark_rows(kept, stream.read_all_rows(source, settings)))
    assert (len(table), (table["Data_QC"] <= 3).sum()) == (40, kept.sizes["obs"])


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        (PATCH.drop_vars("time"), {}, "--time"),
        (PATCH.drop_vars("eastward_wind_error"), {}, "--error"),
        (PATCH.drop_attrs(deep=False).assign_attrs(product="amv-bufr"), {}, "level of a motion vector"),
        (PATCH.assign(eastward_wind=PATCH["eastward_wind"].assign_attrs(units="Bft")), {}, "is in Bft"),
        (scalar("rain", 1.0), {}, "--dart-type rain=TYPE"),
        (scalar("brightness_temperature_ch5", 250.0), {}, "radiance"),
        (PATCH, {"dart_types": {"wind": "X"}}, "not one of the variables"),
        (PATCH, {"dart_types": {"eastward_wind": "X" * 32}}, "31 characters"),
        (PATCH, {"dart_types": {"eastward_wind": "TWO\nLINES"}}, "dart_types"),
        (PATCH, {"constants": {"centre": 7}}, "no place for the constant"),
    ],
)
def test_what_dart_cannot_use_is_refused(tmp_path, dataset, options, message):
    with pytest.raises((DataError, UsageError), match=message):
        stream.write(dataset, tmp_path / "obs_seq.out", **options)
    assert not list(tmp_path.iterdir())


def test_windows_hold_their_own_observations_and_an_empty_one_says_so(tmp_path):
    for hour in (0, 2):
        stream.write(
            PATCH.assign_coords(time=PATCH["time"] + np.timedelta64(60 * hour + 5, "m")), tmp_path / f"{hour}.nc"
        )
    settings = {"output": {"format": "dart"}, "windows": {"length": "1h"}, "cluster": {"workers": 1}}
    stream.replay(str(tmp_path / "*.nc"), tmp_path / "run", stream.Settings.checked(settings))
    first, empty, last = sorted((tmp_path / "run" / "windows").rglob("*.out"))
    assert [set(read_sequence(path)["time"].dt.hour) for path in (first, last)] == [{3}, {5}]
    assert "num_obs: 0 max_num_obs: 0" in empty.read_text()


@pytest.fixture
def two_products(tmp_path):
    """A folder with winds of two platforms and a sea temperature, and settings that thin the products differently."""
    (folder := tmp_path / "in").mkdir()
    patch = winds(10)
    for name, shift in {"Metop-B": 0, "Metop-C": 20}.items():
        moved = patch.assign_coords(lat=patch["lat"] + shift)
        stream.write(moved.assign_attrs(product="ascat", platform=name), folder / f"{name}.nc")
    sst = xr.Dataset({"sst": ("obs", 280 + np.arange(100) / 9, {"units": "K"})}, patch.coords, {"product": "ghrsst"})
    stream.write(sst, folder / "sst.nc")
    tables = {
        "thinning": {"method": "random", "keep": 0.2},
        "products": {"ghrsst": {"thinning": {"keep": 0.5}, "input": {"error": 0.5}}},
        "output": {"format": "dart"},
        "cluster": {"workers": 1},
    }
    return folder, tables


def assert_holds_both_products(path):
    table = read_sequence(path)
    assert table["type"].value_counts().to_dict() == {U: 40, V: 40, "SATELLITE_INFRARED_SST": 50}
    assert "num_copies: 1 num_qc: 1\n" in path.read_text()  # as in every file, so that DART can merge them


def test_unlike_products_are_thinned_apart_into_one_file(two_products, tmp_path):
    folder, tables = two_products
    target = tmp_path / "obs_seq.out"
    thin_file(load_for_file(sorted(folder.iterdir()), stream.Settings.checked(tables), target), target)
    assert_holds_both_products(target)


def test_unlike_products_can_share_their_windows(two_products, tmp_path):
    folder, tables = two_products
    tables["windows"] = {"length": "1d", "together": [["ascat", "ghrsst"]]}
    stream.replay(str(folder), tmp_path / "run", stream.Settings.checked(tables))
    (window,) = (tmp_path / "run" / "windows").glob("*.out")
    assert_holds_both_products(window)


def test_knots_become_metres_a_second(written):
    table = written(scalar("eastward_wind", 20.0, units="knots"))
    np.testing.assert_allclose(table[["observation", "obs_err_var"]].iloc[0], [10.2889, 0.25722**2], rtol=1e-4)
