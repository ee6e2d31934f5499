"""With real `dask scheduler` and `dask worker` processes on loopback."""

import shutil
from pathlib import Path
from unittest.mock import Mock, patch

import pytest
import xarray as xr
from distributed import Client, Security, get_task_stream

import stream
import thinning
from stream.feeds.sources import Source
from stream.ledger.tasks import GranuleTask
from stream.parallel.cluster.connection import Connection
from stream.parallel.cluster.errors import ClusterError
from stream.runs.workers.cluster import ClusterWorkers
from stream.settings.cluster import ClusterSettings
from stream.simulator.forecast import write_forecast
from tests.stream.runs.conftest import configured, deliver
from tests.support.faults import with_faults
from tests.support.rig import DaskProcesses, contents, free_port, published, wait_until, write_granules

WINDOWS = {"windows_length": "12min", "windows_step": "6min"}


@pytest.fixture(scope="module")
def expected(granules, tmp_path_factory):
    stream.replay(granules, output := tmp_path_factory.mktemp("expected"), configured(**WINDOWS))
    return contents(output)


@pytest.fixture
def cluster(tmp_path):
    with DaskProcesses(tmp_path) as processes:
        yield processes


def replay_on(cluster, inputs, output, **keys):
    return stream.replay(inputs, output, configured(cluster_scheduler_file=str(cluster.file), **keys))


def test_any_number_of_threads_and_two_workers_give_the_same_orbit_and_the_same_folder(
    cluster, granules, expected, tmp_path
):
    cluster.start_scheduler()
    cluster.start_worker()
    cluster.start_worker(threads=2)
    orbit = stream.simulate()
    alone = thinning.thin(orbit)
    for workers in (1, 2, 5):
        with stream.open_executor(ClusterSettings(workers=workers)) as executor:
            xr.testing.assert_identical(thinning.thin(orbit, executor=executor), alone)
    with Client(cluster.address, set_as_default=False) as watcher:
        watcher.wait_for_workers(2)
        with (
            stream.open_executor(ClusterSettings(scheduler=cluster.address)) as executor,
            get_task_stream(watcher) as ran,
        ):
            xr.testing.assert_identical(thinning.thin(orbit, executor=executor), alone)
        assert len({task["worker"] for task in ran.data}) == 2

        with get_task_stream(watcher) as ran:
            replay_on(cluster, granules, tmp_path / "small", **WINDOWS)
        assert contents(tmp_path / "small") == expected
        assert max(task["nbytes"] for task in ran.data) < 40_000  # names, counts and where the granule lies

        (large,) = write_granules(tmp_path, 1, "80min", grid_step=12.5)
        with get_task_stream(watcher) as ran:
            replay_on(cluster, large, tmp_path / "spread")
        assert len({task["worker"] for task in ran.data if task["nbytes"] > 40_000}) == 2
        assert watcher.run_on_scheduler(lambda dask_scheduler: set(dask_scheduler.task_prefixes)) == {"tsvr"}
    stream.replay(large, tmp_path / "local")
    assert contents(tmp_path / "spread") == contents(tmp_path / "local")


@pytest.mark.parametrize(
    ("threads", "backlog", "share"),
    [(2, 1, 2), (1, 1, 1), (2, 2, 1), (8, 2, 4), (100, 3, 1), (100, 50, 1), (8, 500, 1)],
)
def test_a_granule_may_be_spread_only_if_the_workers_and_the_driver_have_cores_to_spare(threads, backlog, share):
    connection = Mock(workers=threads, call=lambda function, item: function(item))
    workers = ClusterWorkers(connection, Mock(), cores=2, shared_files=None)
    task = GranuleTask(Source("large.nc", ""), stream.Settings(), Path(), frozenset(), backlog)
    with patch("stream.runs.workers.cluster._run_on_worker", lambda sent: sent.cores):
        assert workers.run(task) == share


def test_tls_with_a_worker_that_cannot_see_the_input_or_the_forecast(
    granules, expected, tmp_path, output, with_tmpfs, caplog
):
    ours, theirs = tmp_path / "ours.pem", tmp_path / "theirs.pem"
    for path in (ours, theirs):
        security = Security.temporary()
        path.write_text(security.tls_client_cert + security.tls_client_key)
    options = ["--protocol", "tls", "--tls-ca-file", ours, "--tls-cert", ours]
    credentials = {"ca_file": str(ours), "cert": str(ours)}
    hidden = shutil.copytree(granules[0].parent, tmp_path / "hidden")
    with DaskProcesses(tmp_path, options) as cluster:
        cluster.start_scheduler()
        cluster.start_worker(before=with_tmpfs(hidden))
        replay_on(cluster, hidden, output, **WINDOWS, cluster_tls=credentials)
        assert contents(output) == expected
        assert "do not see the files" in caplog.text
        write_forecast(stream.simulate_forecast(start="2020-01-01", duration="1h", grid_step=5), hidden / "model.nc")
        keys = {"input_forecast": str(hidden / "model.nc"), "cluster_tls": credentials}
        assert replay_on(cluster, granules[0], tmp_path / "forecast", **keys).events["thinned"] == 1
        for tls, reason in ((None, "needs credentials"), ({"ca_file": str(theirs), "cert": str(ours)}, "certificate")):
            with pytest.raises(ClusterError, match=reason):
                replay_on(cluster, granules, tmp_path / "refused", cluster_tls=tls)


def test_losing_a_worker_all_workers_and_the_scheduler_loses_and_doubles_nothing(
    cluster, tmp_path, output, monkeypatch
):
    sources = write_granules(tmp_path / "many", 60)
    stream.replay(sources, tmp_path / "undisturbed", configured(**WINDOWS))
    cluster.start_scheduler()
    cluster.start_worker()
    cluster.start_worker()

    def lose_one_worker():
        cluster.kill(cluster.workers[0])

    def lose_all_workers():
        cluster.kill(cluster.workers[1])
        cluster.start_worker()

    def lose_the_scheduler():
        cluster.kill(cluster.scheduler)
        cluster.kill(cluster.workers[2])
        cluster.start_scheduler()
        cluster.start_worker()

    mishaps = {0.01: lose_one_worker, 0.3: lose_all_workers, 0.6: lose_the_scheduler}

    def progress(done):
        if mishaps and min(mishaps) <= done < 1:
            mishaps.pop(min(mishaps))()

    monkeypatch.setattr("stream.runs.driver._BATCH", 0)
    monkeypatch.setattr(
        "stream.parallel.cluster.bundles._MOST", 2
    )  # so at most a fifth is in flight, and no mishap is skipped
    done = stream.replay(
        sources, output, configured(cluster_scheduler_file=str(cluster.file), **WINDOWS), progress=progress
    )
    assert not mishaps
    assert (done.events["thinned"], done.events["failed"]) == (len(sources), 0)
    assert contents(output) == contents(tmp_path / "undisturbed")


def test_granules_that_crash_or_kill_their_worker_fail_alone(cluster, granules, feed, output, tmp_path, monkeypatch):
    for name, source in zip(("a.nc", "crash.nc", "killer.nc", "z.nc"), granules, strict=False):
        deliver(source, feed / name)
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")  # every death blames the bystanders
    cluster.start_scheduler()
    cluster.start_worker(nanny=True, env=with_faults(tmp_path))
    done = replay_on(cluster, feed, output)
    assert published(output) == ["a.nc", "z.nc"]
    assert {Path(path).name: reason.split()[1] for path, reason in done.failed.items()} == {
        "crash.nc": "process",
        "killer.nc": "killed",
    }


def test_no_scheduler_no_workers_and_another_tsvr_are_said_within_the_deadline(cluster, granules, output, tmp_path):
    for place in ({"scheduler": f"127.0.0.1:{free_port()}"}, {"scheduler_file": str(cluster.file)}):
        with (
            pytest.raises(ClusterError, match="no answer"),
            stream.open_executor(ClusterSettings(**place, timeout=0.2)),
        ):
            pass
    cluster.start_scheduler()

    def has_reached_the_scheduler():  # which on a busy machine can itself take longer than the deadline
        with pytest.raises(ClusterError, match="gave up") as refusal:
            replay_on(cluster, granules, output, cluster_timeout=0.5)
        return "has no workers" in str(refusal.value)

    wait_until(has_reached_the_scheduler)
    assert not stream.status(output)["failures"]

    other = shutil.copytree(
        Path(stream.__file__).parent, tmp_path / "other/stream", ignore=shutil.ignore_patterns("__pyc*")
    )
    with Connection(ClusterSettings(scheduler=cluster.address)) as connected_before:
        cluster.start_worker(cwd=other.parent)
        with pytest.raises(ClusterError, match="install the same"):
            connected_before.call(abs, -1)
    with (
        pytest.raises(ClusterError, match=r"the worker tcp.* runs tsvr"),
        Connection(ClusterSettings(scheduler=cluster.address)) as new,
    ):
        new.wait()
