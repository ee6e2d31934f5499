import gzip
import json
import math
import os
import subprocess
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

import pandas as pd
import psutil
import pytest
import xarray as xr
from prometheus_client.parser import text_string_to_metric_families

import stream
from stream.feeds.arrivals import Arrivals
from stream.feeds.sources import Source
from stream.runs.watch import _Daemon
from tests.stream.runs.conftest import configured, deliver, watching
from tests.support.rig import TSVR, contents, free_port, published, running, wait_until

HOUR = pd.Timestamp.now("UTC").floor("h")


def recent(path, hours_ago, duration="1min"):
    """A granule that lies within one whole hour."""
    start = HOUR - pd.Timedelta(hours=hours_ago - 0.25)
    stream.write(stream.simulate(start=start, duration=duration, grid_step=50), path)


def get(port, page):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{port}/{page}"
        ) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def test_a_file_is_ready_once_it_has_stopped_changing_on_our_clock(monkeypatch):
    asked = []
    arrivals = Arrivals(5, lambda source: asked.append(source) or (None if source.path == "done" else 0))
    ready = []
    for now, stamp in [(0, "a"), (4, "b"), (8, "b"), (9, "b")]:
        monkeypatch.setattr("stream.feeds.arrivals.time.monotonic", lambda now=now: now)
        ready.append(len(arrivals.ready([Source("growing", stamp), Source("done", "a")])))
    assert ready == [0, 0, 0, 1]
    assert asked.count(Source("done", "a")) == 1


@pytest.mark.parametrize("kind", ["netcdf4", "netcdf3", "gzip"])
def test_a_file_written_in_bursts_gives_no_output_until_whole_and_then_one(granules, feed, output, tmp_path, kind):
    whole = granules[0].read_bytes()
    if kind == "netcdf3":
        whole = bytes(xr.load_dataset(granules[0], decode_times=False).to_netcdf(engine="scipy"))
    whole = gzip.compress(whole) if kind == "gzip" else whole
    with watching(feed, output, feed_attempts=1) as tally, (feed / "x.nc").open("wb", buffering=0) as file:
        for failures, size in enumerate([0, 8, len(whole) // 2, len(whole) - 1], 1):
            file.write(whole[file.tell() : size])
            wait_until(lambda failures=failures: tally.events["failed"] >= failures)
            assert not published(output)
        file.write(whole[file.tell() :])
        wait_until(lambda: tally.events["thinned"])
    assert (tally.events["thinned"], tally.events["reissued"], published(output)) == (1, 0, ["x.nc"])
    assert not stream.status(output)["failures"]


def test_old_files_renamed_in_are_taken_and_bad_ones_tried_a_bounded_number_of_times(granules, feed, output, tmp_path):
    (feed / "bad.nc").write_bytes(b"\x89HDF\r\n\x1a\n and no more")
    with watching(feed, output, feed_retry_delay=0.01) as tally:
        wait_until(lambda: tally.events["failed"] == 3)
        os.utime(old := deliver(granules[0], tmp_path / "old.nc"), (0, time.time() - 7 * 86_400))
        old.rename(feed / "old.nc")
        wait_until(lambda: tally.events["thinned"])
    with watching(feed, output, feed_retry_delay=0.01) as again:
        deliver(granules[1], feed / "new.nc")
        wait_until(lambda: again.events["thinned"])
    assert (tally.events["failed"], sum(again.events.values())) == (3, 1)
    assert stream.status(output)["failures"][0]["attempts"] == 3


def test_new_files_are_taken_between_the_listings_of_a_large_folder(granules, feed, output, in_process, monkeypatch):
    def as_if_slow(daemon, poll=_Daemon._poll):
        poll(daemon)
        daemon._next_poll = math.inf
        listed.set()

    listed = threading.Event()
    monkeypatch.setattr(_Daemon, "_poll", as_if_slow)
    deliver(granules[0], feed / "first.nc")
    with watching(feed, output, feed_settle=0.1) as tally:
        listed.wait()
        deliver(granules[1], feed / "day" / "second.nc")
        wait_until(lambda: tally.events["thinned"] == 2)
    assert published(output) == ["first.nc", "second.nc"]


def test_late_data_are_republished_until_the_cutoff_and_then_counted(feed, output):
    def rows():
        return [stream.open_thinned(path).sizes["obs"] for path in sorted(output.glob("windows/*.nc"))]

    keys = {"windows_length": "1h", "windows_wait": "3h", "windows_cutoff": "8h"}
    recent(feed / "waiting.nc", 1)
    recent(feed / "due.nc", 6)
    with watching(feed, output, **keys) as tally:
        wait_until(lambda: tally.windows >= 3)
        first, *empty = rows()
        assert first > 0
        assert not any(empty)  # up to the window that is still waiting
        recent(feed / "more.nc", 6, "3min")
        wait_until(lambda: rows()[0] > first)
        recent(feed / "late.nc", 12)
        wait_until(lambda: tally.events["late"])
    assert "late.nc" in published(output)
    assert sum(map(bool, rows())) == 1
    assert stream.status(output)["granules"]["late"] == 1
    stream.replay(feed, output, configured(**keys))  # which has no cut-off
    assert (len(rows()), sum(map(bool, rows()))) == (12, 3)


def test_the_clock_closes_windows_when_the_feed_is_silent(feed, output):
    stream.write(stream.simulate(duration="0s"), feed / "all-flagged.nc")
    with watching(feed, output, windows_length="1s", windows_wait=0, windows_cutoff=60) as tally:
        wait_until(lambda: tally.windows >= 2)
    assert all(stream.open_thinned(path).sizes["obs"] == 0 for path in output.glob("windows/*"))


def test_retention_deletes_old_output_but_not_open_windows_and_redoes_nothing(feed, output):
    keys = {"windows_length": "1h", "windows_cutoff": "6h"}
    recent(feed / "old.nc", 9)
    recent(feed / "open.nc", 1)
    stream.replay(feed, output, configured(**keys))
    oldest, *_, newest = published(output, "windows")
    with watching(feed, output, **keys, feed_retain=0.01) as tally:
        wait_until(lambda: published(output) == ["open.nc"] and oldest not in published(output, "windows"))
    assert newest in published(output, "windows")
    assert not tally.events["thinned"]
    assert len(list(feed.iterdir())) == 2
    recent(feed / "more.nc", 9, "30s")
    assert stream.replay(feed, output, configured(**keys)).events["late"] == 1
    assert oldest not in published(output, "windows")


def test_metrics_and_health_follow_the_feed(granules, feed, output):
    port = free_port()
    deliver(granules[0], feed / "x.nc")
    with watching(feed, output, feed_metrics_port=port) as tally:
        wait_until(lambda: tally.events["thinned"])
        families = text_string_to_metric_families(get(port, "metrics")[1])
        metrics = {(sample.name, *sample.labels.values()): sample.value for one in families for sample in one.samples}
        assert get(port, "health")[0] == 200
        listening = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
        assert ("127.0.0.1", port) in listening
        feed.rename(feed.with_name("unmounted"))
        wait_until(lambda: get(port, "health")[0] == 503)
        feed.mkdir()
        wait_until(lambda: get(port, "health")[0] == 200)
    assert metrics["tsvr_granules_total", "thinned"] == 1
    assert metrics["tsvr_observations_kept_total",] == stream.open_thinned(output / "granules/x.nc").sizes["obs"]
    assert metrics["tsvr_lag_seconds",] == pytest.approx(time.time() - pd.Timestamp("2020-01-01").timestamp(), abs=400)
    assert 0.1 < metrics["tsvr_misfit", "synthetic_synthetic", "eastward_wind"] < 3


def test_announced_paths_outlast_a_restart_and_bad_lines_do_no_harm(granules, output, caplog):
    with watching([f"\ufeff{granules[0]}\r\n", "\n"], output, feed_settle=1000) as tally:
        wait_until(lambda: tally.backlog)
    senseless = ["/no/such.nc", "~nobody-at-all/x", "x" * 5000, "unknown://x.nc", str(output.parent)]
    ignored = ["a\0b", "memory://me:secret@x.nc", str(output / "granules" / granules[0].name)]
    tally = stream.watch([*senseless, *ignored, f"file://{granules[1]}"], output, configured(feed_settle=0))
    assert (tally.events["thinned"], tally.events["failed"]) == (2, len(senseless))
    assert "secret" not in caplog.text + json.dumps(stream.status(output))


def test_sigterm_finishes_what_is_in_flight_and_logs_are_json(granules, output):
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "process_group": 0}
    with running(*TSVR, "watch", "-", "-o", output, "--settle", "0", "--workers", "1", **pipes) as daemon:
        print(*granules, sep="\n", file=daemon.stdin, flush=True)
        wait_until(lambda: any(output.glob("granules/*")), pause=0.001)
        for process in (*psutil.Process(daemon.pid).children(recursive=True), daemon):  # as a service manager does
            process.terminate()
        assert daemon.wait() == 0
        events = [json.loads(line)["event"] for line in daemon.stderr]
    assert (events[-1], "failed" in events) == ("stopped", False)
    assert events.count("thinned") == len(contents(output)) == stream.status(output)["granules"]["thinned"] >= 1


def test_a_full_disk_pauses_the_work_and_loses_nothing(granules, feed, output, tmp_path, with_tmpfs):
    port, keys = free_port(), ("--window", "6min", "--cutoff", "30000d", "--settle", "0", "--set", "feed.attempts=1")
    output.mkdir()
    command = [*with_tmpfs(output, "4m"), *TSVR, "watch", feed, "-o", output, "--metrics-port", port, *keys]
    with running(*command, stderr=subprocess.PIPE, text=True) as daemon:
        wait_until(lambda: '"started"' in daemon.stderr.readline())
        disk = Path(f"/proc/{daemon.pid}/root{output}")
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(5 << 20))
        for source in granules[:3]:
            deliver(source, feed / source.name)
        wait_until(lambda: get(port, "health")[0] == 503)
        assert "No space" in get(port, "health")[1]
        (disk / "filler").unlink()
        stream.replay(granules[:3], tmp_path / "expected", configured(windows_length="6min"))
        expected = contents(tmp_path / "expected")
        wait_until(lambda: len(published(disk)) == 3 and expected.items() <= _visible(disk).items())
        wait_until(lambda: get(port, "health")[0] == 200)


def _visible(output):
    try:
        return contents(output)
    except FileNotFoundError:  # a temporary file, renamed meanwhile
        return {}
