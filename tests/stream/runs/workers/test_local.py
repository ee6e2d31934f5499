import collections
import errno
import json
import subprocess

import psutil
import pytest

import stream
from stream.parallel.cluster.errors import ClusterError
from tests.stream.runs.conftest import configured, deliver, watching
from tests.support.faults import with_faults
from tests.support.rig import TSVR, are_gone, contents, published, running, wait_until


@pytest.fixture
def marks(tmp_path, monkeypatch):
    """Counts what the stages of `tests.support.spied_work` have marked."""
    (tmp_path / "marks").mkdir()
    monkeypatch.setenv("MARKS", str(tmp_path / "marks"))
    monkeypatch.setattr("stream.runs.workers.local.WORK", "tests.support.spied_work")
    return lambda: collections.Counter(path.stem for path in (tmp_path / "marks").iterdir())


def test_one_worker_plans_the_next_granule_while_it_fits_on_dask(granules, output, marks, monkeypatch):
    monkeypatch.setenv("AWAITED", "planned")  # no fit ends before a second granule is planned
    assert not stream.replay(granules[:3], output, configured(cluster_workers=1)).failed
    assert marks()["at-once-1"] == 3
    assert marks()["dask"] >= 3


def test_a_daemon_with_two_workers_fits_two_granules_at_once_on_dask(granules, output, marks, monkeypatch):
    monkeypatch.setenv("AWAITED", "fitting")  # no fit ends before a second has begun
    with watching(granules[0].parent, output, cluster_workers=2) as tally:
        wait_until(lambda: tally.events["failed"] or tally.events["thinned"] == len(granules))
    assert not tally.events["failed"]
    assert not marks()["at-once-3"]
    assert marks()["dask"] >= len(granules)


def test_the_solvers_of_every_product_are_loaded_before_any_deadline_starts(granules, output, marks, monkeypatch):
    monkeypatch.setenv("AWAITED", "planned")
    settings = stream.Settings(products={"ghrsst": {"thinning": {"method": "superob"}}})
    assert not stream.replay(granules[:2], output, settings).failed
    assert {"ready-for-lssvr", "ready-for-superob"} <= marks().keys()


def test_a_file_is_published_only_once_it_is_on_the_disk(granules, output, monkeypatch):
    def fail(path):
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr("stream.runs.workers.local.sync", fail)
        with pytest.raises(OSError, match="Input/output"):
            stream.replay(granules[0], output)
    assert not contents(output, "granules", ".tsvr/staging")
    assert stream.replay(granules[0], output).events["thinned"] == 1


@pytest.mark.long
def test_the_command_does_all_others_when_files_are_bad_crash_or_hang(granules, feed, output, tmp_path, tsvr):
    for name, source in zip(("a.nc", "crash.nc", "hang.nc", "z.nc"), granules, strict=False):
        deliver(source, feed / name)
    (feed / "cut\x1b[2J.nc").write_bytes(granules[0].read_bytes()[:-1])
    before = contents(feed, ".")
    result = tsvr("replay", feed, "-o", output, "--timeout", 3, "--set", "feed.attempts=1", env=with_faults(tmp_path))
    assert result.returncode == 1
    assert "2 thinned, 3 failed" in result.stdout
    assert len(result.stderr.splitlines()) == 3
    assert published(output) == ["a.nc", "z.nc"]
    assert contents(feed, ".") == before
    told = tsvr("status", output).stdout
    for reason in ("crash.nc: its process crashed", "hang.nc: hung", "cut\\x1b[2J.nc: cut short"):
        assert reason in result.stderr
        assert reason in told
    assert json.loads(tsvr("status", output, "--json").stdout)["granules"]["failed"] == 3


_REPORT_LIBRARIES = """
import atexit, sys
from tsvr.__main__ import main
atexit.register(lambda: print("loaded:", *sys.modules.keys() & {"numpy", "dask", "stream.runs.driver"}))
main()
"""


def test_the_driver_of_a_replay_leaves_the_numerical_libraries_to_its_children(granules, output):
    command = [TSVR[0], "-c", _REPORT_LIBRARIES, "replay", granules[0], "-o", output, "--window", "1h"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout.splitlines()[-1] == "loaded: stream.runs.driver"


def test_a_killed_daemon_leaves_no_hung_child_and_no_file_and_its_feed_supplies_no_code(granules, feed, tmp_path):
    deliver(granules[0], feed / "hang.nc")
    (feed / "loky.py").write_text("open('imported', 'w')")
    (scratch := tmp_path / "scratch").mkdir()
    command = [TSVR[0], "-P", *TSVR[1:], "watch", ".", "-o", tmp_path / "output", "--settle", 0, "--include", "*.nc"]
    environment = with_faults(tmp_path) | {"TMPDIR": str(scratch)}
    with running(*command, env=environment, cwd=feed, stderr=subprocess.DEVNULL) as daemon:
        wait_until((tmp_path / "hanging").exists)
        children = psutil.Process(daemon.pid).children(recursive=True)
        assert any(scratch.iterdir())
    assert children
    wait_until(lambda: are_gone(children), 20)
    assert not any(scratch.iterdir())
    assert not (feed / "imported").exists()


def test_no_granule_is_blamed_when_no_process_can_be_started(granules, output, monkeypatch):
    def refuse():
        raise BlockingIOError(11, "Resource temporarily unavailable")

    monkeypatch.setattr("stream.parallel.children._spares", [])
    monkeypatch.setattr("stream.parallel.children.Child", refuse)
    with pytest.raises(ClusterError, match="could not start"):
        stream.replay(granules[:2], output)
    assert not stream.status(output)["failures"]
