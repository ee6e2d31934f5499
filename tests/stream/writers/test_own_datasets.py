"""Datasets as people build them in xarray, through thinning, every format and back."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import stream
import thinning
from kernelcore.errors import DataError, UsageError
from tests.stream.granules import winds

PATCH = winds()
ROWS = PATCH.sizes["obs"]


def beside(values, **attributes):
    return PATCH.assign_coords(extra=("obs", np.resize(values, ROWS))).assign_attrs(attributes)


def stacked():
    axes = {"lat": np.arange(20) / 4, "lon": np.arange(20) / 4, "time": PATCH["time"].values[0]}
    fields = {name: (("lat", "lon"), each.values.reshape(20, 20), each.attrs) for name, each in PATCH.items()}
    return xr.Dataset(fields, axes).stack(obs=("lat", "lon"))


DATASETS = {
    "stacked, with one time": stacked,
    "zoned times": lambda: PATCH.assign_coords(
        time=("obs", pd.DatetimeIndex(PATCH["time"].values, tz="UTC").tz_convert("Asia/Tokyo"))
    ),
    "one pressure": lambda: PATCH.assign_coords(pressure=50_000.0),
    "labels with gaps": lambda: beside(np.array(["a", None], object), categories=["extra"]),
    "bytes": lambda: beside([b"a", b"b"]),
    "durations": lambda: beside(np.arange(3).astype("m8[s]")),
    "other times": lambda: beside(np.arange(3).astype("M8[s]")),
    "half precision": lambda: beside(np.ones(1, "f2")),
    "big-endian": lambda: PATCH.assign_coords(extra=("obs", np.ones(ROWS, ">f4"))),
    "any attributes": lambda: PATCH.assign_attrs(a={"b": 1}, c=[1, "a"], d=np.datetime64("2020"), e=[[1], [2, 3]]),
    "a packed range": lambda: PATCH.assign(eastward_wind=PATCH["eastward_wind"].assign_attrs(valid_range=[100, 900])),
}


@pytest.mark.parametrize("kind", DATASETS)
def test_every_format_reads_back_and_the_field_is_restored(tmp_path, kind):
    observations = DATASETS[kind]()
    kept = thinning.thin(observations)
    for name in ("csv", "ioda", "cf"):
        stream.write(kept, tmp_path / name, format=name)
        back = stream.read(tmp_path / name, variables="eastward_wind")
        assert back["eastward_wind"].values == pytest.approx(kept["eastward_wind"].values)
        assert back["time"].values.astype("M8[h]").tolist() == [np.datetime64("2021-08-01T03").item()] * 40
    field = thinning.restore(stream.open_thinned(tmp_path / "cf"), at=observations)
    assert np.abs(field["eastward_wind"].values - PATCH["eastward_wind"].values).max() < 0.5


def test_a_pressure_in_hectopascals_makes_layers():
    pressure = ("obs", np.resize([250, 550, 850], ROWS), {"units": "hPa"})
    kept = thinning.thin(PATCH.assign_coords(pressure=pressure), keep=1 / ROWS)
    assert sorted(kept["pressure"].values) == [25_000, 55_000, 85_000]


@pytest.mark.parametrize(
    ("observations", "message"),
    [
        (PATCH.to_dataframe(), "not a DataFrame"),
        (PATCH.rename(obs="index"), "no dimension 'obs'"),
        (PATCH.rename(eastward_wind=1), "not text"),
        (PATCH.rename(eastward_wind="model_bias"), "would clash"),
        (PATCH.rename(eastward_wind="east wind"), "cannot name a variable"),
        (PATCH.assign_attrs(grid_step_km="25 km"), "must be a distance"),
        (PATCH.assign_coords(pressure=xr.Variable((), 1, {"units": "atm"})), "Pa or hPa"),
    ],
)
def test_what_cannot_be_used_is_named(tmp_path, observations, message):
    with pytest.raises((DataError, UsageError), match=message):
        stream.write(thinning.thin(observations), tmp_path / "kept.nc")


@pytest.mark.parametrize(
    "options",
    [
        {"format": "ioda", "ioda_names": {"count": "latitude"}},
        {"format": "ioda", "ioda_names": {"count": "ObsValue/windEastward"}},
        {"format": "ioda", "ioda_names": {"misspelt": "name"}},
        {"constants": {"model_bias": 1}},
        {"constants": {"obs": 1}},
    ],
)
def test_no_column_replaces_another(tmp_path, options):
    with pytest.raises(UsageError):
        stream.write(thinning.thin(PATCH), tmp_path / "kept.nc", **options)


def test_a_small_variable_is_not_drowned_by_a_large_one_when_neither_has_units():
    random = np.random.default_rng(0)
    columns = {"sst": np.tanh(4 * PATCH["lat"].values - 10), "slp": random.normal(1e5, 500, ROWS)}
    bare, stated = (
        xr.Dataset({name: ("obs", column, {"units": name * known}) for name, column in columns.items()}, PATCH.coords)
        for known in (False, True)
    )
    assert thinning.thin(bare)["sst"].values.tolist() == thinning.thin(stated)["sst"].values.tolist()


def test_many_spikes_are_remarked_on():
    showers = np.random.default_rng(0).random(ROWS) / 100
    showers[::23] = np.arange(1, 19) ** 2
    assert "--no-spikes" in thinning.thin(xr.Dataset({"rain": ("obs", showers)}, PATCH.coords)).attrs["notes"]


def test_restoring_for_one_category_named_once():
    kept = thinning.thin(beside(["a", "b"], categories="extra"))
    assert thinning.restore(kept, at=PATCH.assign_coords(extra="b"))["eastward_wind"].notnull().all()


@pytest.mark.parametrize("number", [np.int16(-32767), np.uint16(65535), np.int32(-2147483647)], ids=repr)
def test_an_integer_that_is_netcdfs_default_fill_stays_a_number(tmp_path, number):
    stream.write(beside([number]), tmp_path / "own.nc")
    assert (stream.read(tmp_path / "own.nc")["extra"] == number).all()
