import json
import os
import pickle
import shutil
import sys
import warnings

import fsspec
import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr

import stream
from kernelcore.errors import DataError, UsageError
from stream.formats.stores import group_by_store, store_digest, store_stamp
from stream.formats.zarr.store import ZarrStore
from tests.support.forecasts import backgrounds, gridded, sea

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:saving variable")


@pytest.fixture(scope="module", params=[2, 3])
def original(request, swath_file, tmp_path_factory):
    path = tmp_path_factory.mktemp("zarr") / "swath"
    xr.load_dataset(swath_file, decode_cf=False).to_zarr(path, zarr_format=request.param)
    return path


@pytest.fixture
def store(original, tmp_path):
    return shutil.copytree(original, tmp_path / "swath")


def plain_store(path, **options):
    """As zarr itself writes one: no names of dimensions, and a fill value of 0."""
    group = zarr.create_group(path, zarr_format=2)
    for name in ("lat", "lon"):
        group.create_array(name, data=np.arange(3.0))
    group.create_array("rain", data=np.arange(3.0), **options)
    return path


def test_a_store_reads_as_its_netcdf_file(original, swath_file, swath_options, assert_same_observations):
    assert_same_observations(stream.read(original, **swath_options), stream.read(swath_file, **swath_options))


def test_a_store_is_written_as_netcdf_without_a_warning(tmp_path):
    stream.simulate(duration="1min").to_zarr(tmp_path / "winds.zarr", consolidated=False)
    observations = stream.read(tmp_path / "winds.zarr")
    with warnings.catch_warnings(action="error"):
        stream.write(observations, tmp_path / "winds.nc")
    np.testing.assert_array_equal(xr.load_dataset(tmp_path / "winds.nc").eastward_wind, observations.eastward_wind)


def test_a_store_at_a_url(original, swath_options, assert_same_observations):
    fsspec.filesystem("memory").put(str(original), f"/{original.parent.name}/swath", recursive=True)
    remote = stream.read(f"memory://{original.parent.name}/swath", **swath_options)
    assert_same_observations(remote, stream.read(original, **swath_options))


def test_a_profile_for_netcdf_knows_its_product_in_zarr(real_file, tmp_path, assert_same_observations):
    path = real_file("ascat-edge-cases/SS_ascat*")
    xr.load_dataset(path).to_zarr(tmp_path / "ascat.zarr")
    assert_same_observations(stream.read(tmp_path / "ascat.zarr"), stream.read(path))


def test_zero_is_a_value_though_it_is_zarrs_fill(tmp_path):
    assert stream.read(plain_store(tmp_path / "a"))["rain"].values.tolist() == [0, 1, 2]


@pytest.mark.parametrize("filters", [["pickle"], ["vlen-utf8", "pickle"]], ids=str)
def test_a_pickled_array_is_refused_unopened(tmp_path, filters):
    class LeavesATrace:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "trace"),)

    path = plain_store(tmp_path / "a")
    pickled = {"dtype": "|O", "compressor": None, "filters": [{"id": name} for name in filters]}
    (path / "rain/.zarray").write_text(json.dumps(json.loads((path / "rain/.zarray").read_text()) | pickled))
    (path / "rain/0").write_bytes(pickle.dumps(LeavesATrace()))
    with pytest.raises(DataError, match="pickle"):
        stream.read(path, variables="rain")
    assert not (tmp_path / "trace").exists()


@pytest.mark.parametrize("end", [0, 8, -1])
def test_a_chunk_that_is_cut_short(store, end):
    chunk = next(path for path in (store / "sst").rglob("0*") if path.is_file())
    chunk.write_bytes(chunk.read_bytes()[:end])
    with pytest.raises(DataError, match=r"swath: cut short.* sst"):
        stream.read(store, variables="sst")


def test_a_store_that_lacks_a_part(store, tmp_path):
    shutil.rmtree(store / "sst")
    with pytest.raises(DataError, match="cut short: the Zarr store lists sst"):
        stream.read(store, variables="sst")
    for description in filter(lambda path: path.is_file(), store.iterdir()):
        description.write_bytes(description.read_bytes()[:9])
    with pytest.raises(DataError, match="cut short or damaged: the description"):
        stream.read(store)
    (tmp_path / "new.zarr").mkdir()
    with pytest.raises(DataError, match=r"cut short: the Zarr store has no zarr\.json"):
        stream.read(tmp_path / "new.zarr")


def test_the_limits_count_rows_and_whole_chunks(tmp_path):
    path = plain_store(tmp_path / "a", chunks=(200_000,))
    for limit in ("max_observations", "max_unpacked_mb"):
        with pytest.raises(DataError, match=limit):
            stream.read(path, **{limit: 1})


def test_a_copy_has_the_digest_of_its_store_until_a_chunk_changes(original, store):
    assert store_digest(store) == store_digest(original)
    stamp = store_stamp(store)
    next(path for path in (store / "sst").rglob("0*") if path.is_file()).write_bytes(b"other")
    assert store_digest(store) != store_digest(original)
    assert store_stamp(store) != stamp


def test_a_flat_listing_is_grouped_by_the_outermost_store():
    keys = ["b/a.nc", "b/s/zarr.json", "b/s/x/zarr.json", "b/s/x/c/0", "b/new.zarr/x/0"]
    assert group_by_store(keys) == {"b/a.nc": keys[:1], "b/s": keys[1:4], "b/new.zarr": keys[4:]}


def test_the_missing_extra_is_named(original, monkeypatch):
    for module in ("readers.containers.arrays.zarr", "formats.zarr.store", "formats.zarr.chunks"):
        monkeypatch.delitem(sys.modules, f"stream.{module}", raising=False)
    monkeypatch.setitem(sys.modules, "zarr", None)
    with pytest.raises(UsageError, match=r"tsvr\[zarr\]"):
        stream.read(original)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_lost_chunk_is_told_from_one_of_zeros_that_was_never_written(tmp_path, zarr_format):
    rows = np.arange(400)
    group = zarr.create_group(tmp_path / "a", zarr_format=zarr_format)
    for name, values in {
        "lat": rows / 9 + 1,
        "lon": rows / 7 + 1,
        "sst": rows + 1,
        "rain": rows % 2 * (rows > 99),
    }.items():
        group.create_array(name, data=values, chunks=(100,))
    assert stream.read(tmp_path / "a", variables=["sst", "rain"]).sizes["obs"] == 400
    next((tmp_path / "a/sst").rglob("1")).unlink()
    with pytest.raises(DataError, match=r"cut short: the chunk sst/(c/)?1 is not there"):
        stream.read(tmp_path / "a", variables="sst")
    assert stream.read(tmp_path / "a", variables="sst", fill=0).sizes["obs"] == 300


@pytest.mark.parametrize(("shape", "chunks"), [((1600,), (400,)), ((40, 40), (20, 20))])
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_lost_chunk_of_flags_does_not_pass_its_rows_as_good(tmp_path, zarr_format, shape, chunks):
    rows = np.arange(1600).reshape(shape)
    group = zarr.create_group(tmp_path / "a", zarr_format=zarr_format)
    raised = {"rain_flag": np.random.default_rng(0).random(shape) < 0.3, "ice_flag": (rows > 1000) & (rows % 40 > 35)}
    for name, values in ({"lat": rows / 90 + 1, "lon": rows / 70 + 1, "sst": rows + 1} | raised).items():
        group.create_array(name, data=values * 1, chunks=chunks)
    options = {"variables": "sst", "reject": ["rain_flag > 0", "ice_flag > 0"]}
    assert group["ice_flag"].nchunks_initialized < 4
    assert stream.read(tmp_path / "a", **options).sizes["obs"] == np.sum(~raised["rain_flag"] & ~raised["ice_flag"])
    max(path for path in (tmp_path / "a/rain_flag").rglob("[0-9]*") if path.is_file()).unlink()
    with pytest.raises(DataError, match="cut short: the chunk rain_flag"):
        stream.read(tmp_path / "a", **options)


def test_a_temperature_without_any_chunk_is_lost(tmp_path):
    group = zarr.create_group(tmp_path / "a")
    for name in ("lat", "lon"):
        group.create_array(name, data=np.arange(100) / 9)
    group.create_array("sst", shape=100, dtype="i2", attributes={"standard_name": "sea_surface_temperature"})
    with pytest.raises(DataError, match="is not there"):
        stream.read(tmp_path / "a")


def test_the_fill_value_of_format_3_is_a_value(tmp_path):
    place = np.linspace(1, 5, 50)
    rows = xr.Dataset({"fraction": ("n", np.minimum(place / 3, 1)), "lat": ("n", place), "lon": ("n", place)})
    rows.to_zarr(tmp_path / "a", zarr_format=3, encoding={"fraction": {"fill_value": 1.0, "_FillValue": None}})
    np.testing.assert_array_equal(stream.read(tmp_path / "a")["fraction"], rows["fraction"])


COMPRESSORS = [numcodecs.get_codec({"id": name}) for name in ("blosc", "zstd", "lz4", "gzip", "zlib", "bz2", "lzma")]


@pytest.mark.parametrize("compressor", COMPRESSORS, ids=lambda codec: codec.codec_id)
def test_no_chunk_unpacks_past_its_declared_size(tmp_path, compressor):
    path = plain_store(tmp_path / "a", compressors=compressor)
    assert stream.read(path)["rain"].values.tolist() == [0, 1, 2]
    (path / "rain/0").write_bytes(compressor.encode(np.zeros(10_000)))
    with pytest.raises(DataError, match="rain/0 unpacks to more than its declared size"):
        stream.read(path)


@pytest.mark.parametrize("index", [(), (slice(150, 250),)])
def test_the_chunks_within_a_shard_are_checked(tmp_path, index):
    values = np.arange(400.0)
    zarr.create_group(tmp_path / "a").create_array("x", data=values, chunks=(100,), shards=(400,))
    np.testing.assert_array_equal(ZarrStore(tmp_path / "a", 1).read("x", index), values[index])
    description = tmp_path / "a/x/zarr.json"
    description.write_text(description.read_text().replace("float64", "int8").replace('_value": 0.0', '_value": 0'))
    with pytest.raises(DataError, match="more than its declared size"):
        ZarrStore(tmp_path / "a", 1).read("x", index)


@pytest.mark.parametrize(("shape", "chunks"), [((10**7,), (1,)), ((1000, 10), (1, 10**7))])
def test_the_number_and_size_of_declared_chunks_count_against_the_limit(tmp_path, shape, chunks):
    zarr.create_group(tmp_path / "a").create_array("x", shape=shape, chunks=chunks, dtype="f4")
    with pytest.raises(DataError, match="max_unpacked_mb"):
        ZarrStore(tmp_path / "a", 2048).read("x", ())


def test_a_store_as_a_dataset_decodes_as_xarray_opens_it(original):
    ours = xr.decode_cf(ZarrStore(original, 100).as_dataset())
    xr.testing.assert_allclose(ours, xr.open_zarr(original).load())


@pytest.mark.parametrize("name", ["field2", "y"])
def test_a_forecast_gets_the_same_checks(tmp_path, name):
    gridded(10, [0, 6]).to_zarr(tmp_path / "f.zarr", zarr_format=2)
    chunk = next((tmp_path / "f.zarr" / name).glob("0*"))
    chunk.write_bytes(chunk.read_bytes()[:-9])
    with pytest.raises(DataError, match=f"cut short.*{name}"):
        backgrounds(sea(10, 200), tmp_path / "f.zarr")
