import gzip
import os
import threading
import zipfile
from pathlib import Path
from unittest import mock

import pytest
import xarray as xr

import stream
import thinning
from kernelcore.errors import DataError, UsageError
from tests.stream.runs.conftest import configured, deliver, watching
from tests.support.kills import kill_repeatedly
from tests.support.rig import contents, published, wait_until


@pytest.mark.parametrize("method", ["lssvr", "svr"])
def test_replay_watch_and_thin_write_the_same_bytes(granules, tmp_path, tsvr, method):
    stream.replay(granules[:2], tmp_path / "replayed", configured(thinning_method=method))
    with watching(map(str, granules[:2]), tmp_path / "watched", thinning_method=method) as tally:
        wait_until(lambda: tally.events["thinned"] == 2)
    assert tsvr("thin", granules[0], "-o", tmp_path / "alone.nc", "--method", method).returncode == 0
    assert contents(tmp_path / "replayed") == contents(tmp_path / "watched")
    assert (tmp_path / "alone.nc").read_bytes() == (tmp_path / "replayed/granules" / granules[0].name).read_bytes()


def test_a_second_run_resumes_and_other_workers_redo_nothing(granules, output):
    stream.replay(granules[:3], output, configured(cluster_workers=1))
    before = {path: path.stat().st_mtime_ns for path in output.glob("granules/*")}
    done = stream.replay(granules[0].parent, output, configured(cluster_workers=2, thinning_keep=0.1))
    assert (done.done_before, done.events["thinned"]) == (3, 5)
    assert before == {path: path.stat().st_mtime_ns for path in before}


def test_unfinished_files_side_files_and_our_own_output_are_passed_over(granules, feed, in_process):
    for name in (".a.nc.Xy12", ".~tmp~/b.nc", "tmp/c.nc", "d.nc.tmp", "e.PART", "README.txt", "f.nc.md5", "g.nc"):
        deliver(granules[1], feed / name)
    (feed / "g.nc").chmod(0)
    os.mkfifo(feed / "pipe.nc")
    (feed / "loop").symlink_to(feed)
    (feed / "broken.nc").symlink_to("nowhere")
    (feed / "day [1]").mkdir()
    (feed / "day [1]" / "caf\udce9 1.5.nc.gz").write_bytes(gzip.compress(granules[0].read_bytes()))
    for _ in range(2):
        assert stream.replay(feed, feed).inputs == 1
    assert published(feed) == ["caf 1.5.nc"]
    with pytest.raises(UsageError, match="where this run writes"):
        stream.replay(feed / "granules", feed)


def test_globs_patterns_and_archives_select_files(granules, tmp_path, in_process):
    folder = granules[0].parent
    assert stream.replay(f"{folder}/**/*[01].nc", tmp_path / "glob").inputs == 2
    assert stream.replay(folder, tmp_path / "some", configured(feed_include=["*[012].NC"], feed_exclude=["*2.nc"]))
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for path in granules[:2]:
            archive.write(path, f"day/{path.name}")
    stream.replay(f"zip://day/*.nc::{tmp_path}/all.zip", tmp_path / "zipped")
    assert contents(tmp_path / "glob") == contents(tmp_path / "some") == contents(tmp_path / "zipped")
    with pytest.raises(DataError, match="no granules"):
        stream.replay(f"{folder}/*.bufr", tmp_path / "none")
    with pytest.raises(FileNotFoundError):
        stream.replay(folder / "typo", tmp_path / "none")
    assert not (tmp_path / "none").exists()


def test_speed_paces_chunks_by_observation_time_and_jumps_long_gaps(granules, tmp_path, output, in_process):
    class Stop(threading.Event):
        def wait(self, seconds):
            waits[len(published(output))] = seconds

    waits = {}  # by the number of files that were published before
    stream.write(stream.simulate(start="2021-01-01", duration="1min", grid_step=50), tmp_path / "next-year.nc")
    settings = configured(feed_chunk="1min", feed_speed=60)
    with mock.patch("stream.runs.replay.time", monotonic=lambda: 0):
        stream.replay([*granules[:2], tmp_path / "next-year.nc"], output, settings, stop=Stop())
    assert len(published(output)) == 7
    assert waits == pytest.approx({minute: minute for minute in range(1, 6)}, abs=0.5)


def test_other_formats_and_all_rows(granules, tmp_path, in_process):
    stream.replay(granules[0], tmp_path / "csv", configured(output_format="csv", windows_length="1h"))
    assert {Path(name).suffix for name in contents(tmp_path / "csv")} == {".csv"}
    stream.replay(granules[0], tmp_path / "all", configured(output_all_rows=True, windows_length="1h"))
    with xr.open_dataset(tmp_path / "all/granules" / granules[0].name) as marked:
        assert marked.sizes["obs"] == stream.read(granules[0]).sizes["obs"]
        assert marked["kept"].sum() == thinning.thin(stream.read(granules[0])).sizes["obs"]


def test_two_sensors_of_one_platform_get_windows_of_their_own(granules, tmp_path, in_process):
    for sensor in ("MODIS", "AMSRE"):
        stream.write(stream.read(granules[0]).assign_attrs(sensor=sensor), tmp_path / "in" / f"{sensor}.nc")
    stream.replay(tmp_path / "in", tmp_path / "out", configured(windows_length="6h"))
    windows = published(tmp_path / "out", "windows")
    assert sum("_modis_" in name for name in windows) == sum("_amsre_" in name for name in windows) > 0


@pytest.mark.long
def test_kills_at_random_moments_change_nothing(tmp_path):
    claims = kill_repeatedly(tmp_path, granules=12, kills=3)
    assert all(claims.values()), claims
