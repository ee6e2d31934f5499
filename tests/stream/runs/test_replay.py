import functools
import gzip
import http.server
import json
import os
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import pytest
import xarray as xr

import stream
import thinning
from kernelcore.errors import DataError, UsageError
from stream.formats.publish import temporary_path
from stream.ledger.ledger import Ledger
from tests.stream.runs.conftest import configured, deliver, watching
from tests.support.rig import contents, free_port, published, running, wait_until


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


def test_other_settings_are_refused_by_name_unless_nothing_was_thinned(granules, output):
    assert stream.replay(granules[0], output, configured(input_variables="absent")).failed
    assert not stream.replay(granules[0], output).failed
    with pytest.raises(UsageError, match=r"thinning.keep was unset and is 0.2"):
        stream.replay(granules[1], output, configured(thinning_keep=0.2))
    assert len(published(output)) == 1


def test_duplicates_are_skipped_and_namesakes_both_survive(granules, feed, output):
    deliver(granules[0], feed / "a/x.nc")
    deliver(granules[1], feed / "b/x.nc")
    deliver(granules[0], feed / "c/x.nc")
    deliver(granules[0], feed / "c/y.nc")
    assert stream.replay(feed, output).events["duplicate"] == 2
    marked, plain = published(output)
    assert plain == "x.nc"
    for name, source in ((plain, granules[0]), (marked, granules[1])):
        starts = (stream.open_thinned(output / "granules" / name), stream.read(source))
        assert len({dataset.attrs["time_coverage_start"] for dataset in starts}) == 1


def test_a_reissue_replaces_all_chunks_even_with_the_old_size_and_time(granules, feed, output):
    settings = configured(feed_chunk="1min")
    status = deliver(granules[0], feed / "x.nc").stat()
    stream.replay(feed, output, settings)
    os.utime(deliver(granules[1], feed / "x.nc"), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert stream.replay(feed, output, settings).events["reissued"] == 1
    assert published(output) == [f"x_20200101T000{minute}00Z.nc" for minute in (3, 4, 5)]


def test_a_copy_gets_its_own_output_when_its_twin_is_reissued(granules, feed, output):
    deliver(granules[0], feed / "latest.nc")
    deliver(granules[0], feed / "monday.nc")
    stream.replay(feed, output)
    deliver(granules[1], feed / "latest.nc")
    stream.replay(feed, output)
    assert published(output) == ["latest.nc", "monday.nc"]


def test_a_reissue_in_a_moved_archive_still_replaces(granules, feed, output):
    deliver(granules[0], feed / "old/x.nc")
    stream.replay(feed, output)
    (feed / "old").rename(feed / "new")
    assert stream.replay(feed, output).events["duplicate"] == 1
    deliver(granules[1], feed / "new/x.nc")
    assert stream.replay(feed, output).events["reissued"] == 1
    assert published(output) == ["x.nc"]


def test_unfinished_files_side_files_and_our_own_output_are_passed_over(granules, feed):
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


def test_globs_patterns_and_archives_select_files(granules, tmp_path):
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


def test_a_folder_takes_one_process_and_no_strange_files(granules, output, tmp_path):
    with Ledger.open(output, configured()):
        assert stream.status(output)["running"]
        with pytest.raises(UsageError, match="another tsvr"):
            stream.replay(granules[0], output)
    deliver(granules[0], tmp_path / "mine/granules" / granules[0].name)
    with pytest.raises(UsageError, match="no ledger accounts for"):
        stream.replay(granules[0], tmp_path / "mine")


def test_a_state_folder_can_be_shared_and_is_remembered(granules, tmp_path):
    settings = configured(feed_state_dir=str(tmp_path / "state"))
    for name in ("one", "two"):
        assert stream.replay(granules[0], tmp_path / name, settings).events["thinned"] == 1
    assert stream.replay(granules[0], tmp_path / "one").done_before == 1
    (tmp_path / "state").rename(tmp_path / "moved")
    with pytest.raises(DataError, match="is missing"):
        stream.replay(granules[0], tmp_path / "one")
    assert stream.replay(granules[0], tmp_path / "one", configured(feed_state_dir=str(tmp_path / "moved"))).done_before
    assert stream.status(tmp_path / "one")["granules"]["thinned"] == 1


def test_a_crash_between_the_ledger_and_the_rename_is_made_good(granules, tmp_path, output, monkeypatch):
    def crash(*_):
        raise KeyboardInterrupt

    settings = configured(windows_length="6min")
    stream.replay(granules[0], tmp_path / "expected", settings)
    with monkeypatch.context() as patch:
        patch.setattr("stream.runs.driver.Driver._wait_for", crash)
        with pytest.raises(KeyboardInterrupt):
            stream.replay(granules[0], output, settings)
    assert not published(output)
    assert stream.replay(granules[0], output, settings).done_before == 1
    assert contents(output) == contents(tmp_path / "expected")


def test_state_of_format_1_is_taken_up_and_a_newer_one_refused(output, granules):
    with zipfile.ZipFile(Path(__file__).with_name("state-format-1.zip")) as sample:
        sample.extractall(output)
    assert stream.status(output)["granules"]["thinned"] == 1
    stream.replay(granules[1], output, configured(windows_length="1h", windows_offset="30min"))
    (window,) = output.glob("windows/*")
    assert stream.open_thinned(window).attrs["granule_count"] == 2
    record = output / ".tsvr/folder.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 2}))
    with pytest.raises(DataError, match="newer tsvr"):
        stream.status(output)


@pytest.mark.parametrize("text", ["", "[]", '{"format_version": "1"}', '{"format_version": 1}'])
def test_a_damaged_record_is_said_to_be(output, text):
    (output / ".tsvr").mkdir(parents=True)
    (output / ".tsvr/folder.json").write_text(text)
    with pytest.raises(DataError, match="is damaged"):
        stream.status(output)


def test_a_ledger_in_the_feed_is_no_input_and_only_our_own_temporaries_are_swept(granules, feed, output):
    deliver(granules[0], feed / "a.nc")
    stream.replay(feed, output, configured(feed_state_dir=str(feed)))
    ours, theirs = temporary_path(output / "granules/part"), output / "granules/.a.nc.tmp"
    ours.touch()
    theirs.touch()
    assert stream.replay(feed, output).inputs == 1
    assert (ours.exists(), theirs.exists()) == (False, True)


def test_speed_paces_chunks_by_observation_time_and_jumps_long_gaps(granules, tmp_path, output):
    stream.write(stream.simulate(start="2021-01-01", duration="1min", grid_step=50), tmp_path / "next-year.nc")
    settings = configured(feed_chunk="1min", feed_speed=600)
    stream.replay([*granules[:2], tmp_path / "next-year.nc"], output, settings)
    seen = [(output / "granules" / name).stat().st_ctime for name in published(output)]
    assert len(seen) == 7
    assert seen[5] - seen[0] > 0.4  # five minutes at 600 times


def test_other_formats_and_all_rows(granules, tmp_path):
    stream.replay(granules[0], tmp_path / "csv", configured(output_format="csv", windows_length="1h"))
    assert {Path(name).suffix for name in contents(tmp_path / "csv")} == {".csv"}
    stream.replay(granules[0], tmp_path / "all", configured(output_all_rows=True, windows_length="1h"))
    with xr.open_dataset(tmp_path / "all/granules" / granules[0].name) as marked:
        assert marked.sizes["obs"] == stream.read(granules[0]).sizes["obs"]
        assert marked["kept"].sum() == thinning.thin(stream.read(granules[0])).sizes["obs"]


def test_a_web_folder_is_replayed(granules, tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=granules[0].parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}/"
        done = stream.replay([f"{site}{granules[0].name}?signed=1", f"{site}*1.nc"], tmp_path / "web")
        assert stream.replay(site, tmp_path / "all", configured(feed_include=["*[01].nc"])).inputs == 2
        server.shutdown()
    stream.replay(granules[:2], tmp_path / "local")
    assert not done.failed
    assert contents(tmp_path / "web") == contents(tmp_path / "all") == contents(tmp_path / "local")


def test_s3_is_replayed_and_watched(granules, tmp_path, monkeypatch):
    endpoint = f"http://127.0.0.1:{free_port()}"
    for name, value in {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    import s3fs

    server = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", endpoint.rpartition(":")[2]]
    with running(*server, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as moto:
        wait_until(lambda: b"Running on" in moto.stderr.readline())
        threading.Thread(target=moto.stderr.read, daemon=True).start()
        store = s3fs.S3FileSystem(key="dummy", secret="dummy", endpoint_url=endpoint, skip_instance_cache=True)
        store.mkdir("swaths")
        with watching("s3://swaths/day", tmp_path / "watched", feed_poll=0.2, cluster_workers=1) as tally:
            store.put_file(granules[2], "swaths/day/tmp/staged.nc")
            store.put_file(granules[1], f"swaths/day/{granules[0].name}")
            wait_until(lambda: tally.events["thinned"])
            store.put_file(granules[0], f"swaths/day/{granules[0].name}")
            wait_until(lambda: tally.events["reissued"])
        assert not stream.replay("s3://swaths/day/*.nc", tmp_path / "replayed").failed
        assert stream.replay(f"s3://swaths/day/{granules[0].name}", tmp_path / "replayed").done_before == 1
        with pytest.raises(FileNotFoundError):
            stream.replay("s3://misspelt/day", tmp_path / "replayed")
    stream.replay(granules[0], tmp_path / "local")
    assert contents(tmp_path / "watched") == contents(tmp_path / "replayed") == contents(tmp_path / "local")


def test_two_sensors_of_one_platform_get_windows_of_their_own(granules, tmp_path):
    for sensor in ("MODIS", "AMSRE"):
        stream.write(stream.read(granules[0]).assign_attrs(sensor=sensor), tmp_path / "in" / f"{sensor}.nc")
    stream.replay(tmp_path / "in", tmp_path / "out", configured(windows_length="6h"))
    windows = published(tmp_path / "out", "windows")
    assert sum("_modis_" in name for name in windows) == sum("_amsre_" in name for name in windows) > 0
