"""What holds for every format: how it is chosen, bad channels, and where each row came from."""

import pkgutil
import sys

import netCDF4
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import xarray as xr

import stream
import thinning
from kernelcore.errors import UsageError
from stream import writers
from stream.formats.outputs import FORMATS
from stream.settings.output import OutputSettings
from stream.writers.formats import settle_format
from tests.stream.granules import winds

TABLES = {
    "a.nc": lambda path: xr.load_dataset(path).to_dataframe(),
    "a.csv": pd.read_csv,
    "a.parquet": pd.read_parquet,
}


@pytest.fixture(scope="module")
def kept():
    labels = {"kind": ("obs", np.resize(["=IR", "WV"], 400)), "scan": ("obs", np.resize([1, np.nan, 3], 400))}
    return thinning.thin(winds().assign_coords(labels).assign_attrs(categories="kind"))


def test_each_format_has_its_module():
    assert FORMATS.keys() <= {module.name for module in pkgutil.iter_modules(writers.__path__)}


@pytest.mark.parametrize(
    ("name", "given", "chosen"),
    [
        ("a.nc", None, "cf"),
        ("orbit.v2.1", None, "cf"),
        ("A.CSV", None, "csv"),
        ("a.parquet", None, "parquet"),
        ("obs_seq.2024011300", None, "dart"),
        ("a.h5", "ioda", "ioda"),
        ("a.txt", "dart", "dart"),
        ("a.out", "dart", "dart"),
        ("a.part", "cf", "cf"),
    ],
)
def test_the_name_implies_the_format(name, given, chosen):
    assert settle_format(name, OutputSettings(format=given)).format == chosen


@pytest.mark.parametrize(
    ("name", "given"),
    [(f"a.{suffix}", None) for suffix in ("odb", "zarr", "GRIB2", "xlsx", "json", "csv.gz")]
    + [
        ("a.csv", "ioda"),
        ("a.nc", "csv"),
        ("a.nc", "dart"),
        ("a.parquet", "cf"),
        ("a.csv.gz", "csv"),
        ("a.json", "csv"),
    ],
)
def test_a_name_that_promises_another_format_is_refused(kept, tmp_path, name, given):
    with pytest.raises(UsageError, match=name):
        stream.write(kept, tmp_path / name, format=given)
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UsageError, match=r"tsvr\[parquet\]"):
        settle_format("a.parquet", OutputSettings())


@pytest.mark.parametrize("name", TABLES)
def test_the_usual_tools_see_one_row_for_each_point(kept, tmp_path, name):
    stream.write(kept, tmp_path / name)
    assert TABLES[name](tmp_path / name)["eastward_wind"].tolist() == pytest.approx(
        kept["eastward_wind"].values.tolist()
    )


def test_parquet_has_its_types_units_and_attributes(kept, tmp_path):
    stream.write(kept.assign_attrs(source_file="caf\udce9.nc"), tmp_path / "a.parquet", constants={"centre": 7})
    schema, table = pq.read_schema(tmp_path / "a.parquet"), pd.read_parquet(tmp_path / "a.parquet")
    assert [str(schema.field(name).type) for name in ("time", "scan")] == ["timestamp[us, tz=UTC]", "int64"]
    units = [schema.field(name).metadata[b"units"] for name in ("lat", "eastward_wind_misfit")]
    assert units == [b"degrees_north", b"m s-1"]
    assert table.attrs["thinning_settings"] == kept.attrs["thinning_settings"]
    assert (set(table["kind"]), set(table["centre"])) == ({"=IR", "WV"}, {7})
    assert table["scan"].isna().tolist() == kept["scan"].isnull().values.tolist()


@pytest.mark.parametrize("rows", [0, 40])
def test_parquet_reads_back_with_no_options(kept, tmp_path, rows):
    some = kept.isel(obs=slice(rows))
    stream.write(some, tmp_path / "a.parquet")
    back = stream.read(tmp_path / "a.parquet")
    names = ["time", "lat", "lon", "eastward_wind", "northward_wind_error", "kind"]
    xr.testing.assert_equal(back.reset_coords()[names], some.reset_coords()[names])
    assert (back["eastward_wind"].units, back.attrs["platform"], back.attrs["categories"]) == (
        "m s-1",
        "Metop-B",
        "kind",
    )


@pytest.mark.parametrize("text", ["=1+1", "a;=1+1", "a\t@x", "a\r-1"])
def test_no_part_of_a_cell_becomes_a_formula(tmp_path, text):
    stream.write(winds(1).assign_coords({"+note": ("obs", [text])}), tmp_path / "a.csv")
    content = (tmp_path / "a.csv").read_bytes().decode()
    assert "'+note" in content
    assert (f",'{text}" if text[0] == "=" else f',"{text}"') in content


def test_a_bad_channel_is_missing_in_every_format(tmp_path):
    good, patchy, dead = (f"brightness_temperature_ch{channel}" for channel in (1, 2, 3))
    columns = {good: [250.0] * 4, patchy: [np.nan, 260, 260, 260], dead: [np.nan] * 4}
    columns |= {f"{name}_error": np.where(np.isnan(values), np.nan, 0.3) for name, values in columns.items()}
    sounder = xr.Dataset({name: ("obs", values) for name, values in columns.items()}, winds(2).coords)
    is_bad = sounder[[good, patchy, dead]].to_dataarray().isnull().values.T.tolist()
    for name, read in TABLES.items():
        stream.write(sounder, tmp_path / name)
        assert read(tmp_path / name)[[good, patchy, dead]].isna().to_numpy().tolist() == is_bad
    stream.write(sounder, tmp_path / "a.nc", format="ioda")
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert file["ObsValue/brightnessTemperature"][:].mask.tolist() == is_bad
        assert (file["PreQC/brightnessTemperature"][:] > 3).tolist() == is_bad


def test_tables_and_ioda_say_where_each_row_came_from(tmp_path):
    origin = {
        "platform": ["Metop-C", "FY-3E", "Metop-B", "Other"],
        "product": ["ascat", "windrad", "ascat-bufr", "generic"],
        "source_file": ["c", "d", "b", "a"],
    }
    merged = winds(2).assign_coords({name: ("obs", words) for name, words in origin.items()})
    del merged.attrs["platform"]
    for name, read in TABLES.items():
        stream.write(merged, tmp_path / name)
        assert read(tmp_path / name)[list(origin)].to_dict("list") == origin
    stream.write(merged, tmp_path / "a.nc", format="ioda")
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert file["MetaData/satelliteIdentifier"][:].tolist() == [5, 524, 3, None]
        assert file["ObsType/windEastward"][:].tolist() == [290, None, 290, None]
        assert file["MetaData/sourceFile"][:].tolist() == origin["source_file"]
