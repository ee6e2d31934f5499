"""Runs over the kinds of input that need an extra, one of which is a folder."""

import shutil
import sys

import numpy as np
import pytest
import xarray as xr

import stream
from tests.stream.runs.conftest import deliver, watching
from tests.support.disk import write_disk
from tests.support.hdf4 import write_hdf4
from tests.support.rig import contents, wait_until

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


def test_replay_and_watch_take_hdf4_zarr_and_parquet(tmp_path):
    feed = tmp_path / "feed"
    feed.mkdir()
    lat, lon = np.mgrid[:12, :12] / 4
    fields = {"lat": lat, "lon": lon, "sst": 290 + np.sin(lat + lon)}
    swath = xr.Dataset({name: (("scan", "pixel"), values) for name, values in fields.items()})
    write_hdf4(feed / "a.hdf", {name: (values, {}) for name, values in fields.items()})
    swath.to_dataframe().to_parquet(feed / "b.parquet")
    swath.to_zarr(feed / "c.zarr")
    shutil.copytree(feed / "c.zarr", feed / "copy.zarr")

    stream.replay(feed, tmp_path / "replayed")
    kept = [stream.open_thinned(path) for path in (tmp_path / "replayed/granules").iterdir()]
    assert sorted(each.attrs["source_file"] for each in kept) == ["a.hdf", "b.parquet", "c.zarr"]
    assert len({each["sst"].values.tobytes() for each in kept}) == 1

    shutil.rmtree(feed / "copy.zarr")
    with watching(feed, tmp_path / "watched") as tally:
        wait_until(lambda: tally.events["thinned"] == 3)
    assert contents(tmp_path / "watched") == contents(tmp_path / "replayed")


def test_a_daemon_navigates_a_fixed_grid_once(feed, output, tmp_path, in_process, monkeypatch):
    with watching(feed, output) as tally:
        deliver(write_disk(tmp_path / "disk", 63), feed / "first.nc")
        wait_until(lambda: tally.events["thinned"])
        monkeypatch.setitem(sys.modules, "pyproj", None)  # so that another navigation would fail
        deliver(write_disk(tmp_path / "disk", 63, cloud=0.3), feed / "second.nc")
        wait_until(lambda: sum(tally.events.values()) == 2)
    assert tally.events["thinned"] == 2
