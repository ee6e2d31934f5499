"""Batches stay on real Dask workers from round to round."""

import functools
import operator
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from distributed import Client, Future

import stream
import thinning
from stream.parallel.cluster.connection import Connection
from stream.parallel.cluster.remote import Parcel
from stream.parallel.threads import local_cores
from stream.settings.cluster import ClusterSettings
from tests.support.rig import DaskProcesses, wait_until
from thinning import sharing
from thinning.observations import WIND


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, DaskProcesses(tmp_path_factory.mktemp("cluster")) as processes:
        patch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")  # every death blames the bystanders
        processes.start_scheduler()
        yield processes


@pytest.fixture
def connection(cluster):
    """To two workers, on which a test must leave nothing."""
    for _ in range(2 - len(living(cluster))):
        cluster.start_worker()
    with Connection(ClusterSettings(scheduler_file=str(cluster.file))) as connected:
        wait_until(lambda: connected.workers == 2)
        yield connected
        wait_until(lambda: is_empty(connected.wait()))


@pytest.fixture
def sent(monkeypatch):
    """The bytes of each task that is submitted."""
    sizes, submit = [], Client.submit

    def weigh(client, function, *arguments, **options):
        sizes.append(len(pickle.dumps([each for each in arguments if not isinstance(each, Future)], 5)))
        return submit(client, function, *arguments, **options)

    monkeypatch.setattr(Client, "submit", weigh)
    return sizes


@functools.cache
def winds():
    return stream.simulate(duration="40min")


def living(cluster):
    return [worker for worker in cluster.workers if worker.poll() is None]


def holdings(client):
    return client.run(lambda dask_worker: len(dask_worker.data))


def is_empty(client):
    tasks = client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
    return not tasks and not any(holdings(client).values())


def after_round_one(mishap):
    """A `progress` that calls it, once."""
    waiting = [mishap]
    return lambda _: waiting and waiting.pop()()


@pytest.mark.parametrize(("method", "batches"), [("lssvr", "fitting_jobs"), ("svr", "batches")])
def test_a_batch_travels_once(connection, sent, method, batches):
    planned = thinning.plan(winds(), thinning.Settings(method=method))
    first_round = []
    kept = thinning.fit(planned, executor=connection, progress=after_round_one(lambda: first_round.extend(sent)))
    xr.testing.assert_identical(kept, thinning.fit(planned))
    once = len(pickle.dumps(getattr(planned.prepared, batches), 5))
    assert 0.9 * once < sum(first_round) < 1.1 * once
    assert 0 < sum(sent) - sum(first_round) < 0.2 * once


def test_the_last_round_gets_its_own_jobs_where_they_differ(connection):
    noisy = winds().copy(deep=True)
    for name in WIND:
        noisy[name] += np.random.default_rng(0).normal(0, 3, noisy.sizes["obs"])
        noisy[f"{name}_error"][:] = 3
    planned = thinning.plan(noisy, thinning.Settings(values="raw"))
    assert planned.prepared.choosing_jobs[0] is not planned.prepared.fitting_jobs[0]
    xr.testing.assert_identical(thinning.fit(planned, executor=connection), thinning.fit(planned))


def test_a_failure_leaves_nothing_while_its_traceback_lives(connection):
    def interrupt():
        assert not is_empty(connection.wait())
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as here:
        thinning.thin(winds(), executor=connection, progress=after_round_one(interrupt))
    with pytest.raises(ZeroDivisionError) as there, connection.holding([1, 2]) as held:
        held.map(operator.truediv, [1, 0])
    wait_until(lambda: is_empty(connection.wait()))
    assert here.tb
    assert there.tb


def test_the_steps_around_the_fits_use_the_threads_here(connection):
    with sharing.shared_with(connection, rows=100_000):
        threads = sharing.for_each(lambda _: threading.current_thread(), range(4))
    assert (threading.current_thread() in threads) == (local_cores(ClusterSettings()) == 1)


def test_a_worker_that_dies_between_rounds_costs_only_time(cluster, connection):
    def kill_one():
        wait_until(lambda: all(holdings(connection.wait()).values()))
        cluster.kill(living(cluster)[0])

    kept = thinning.thin(winds(), executor=connection, progress=after_round_one(kill_one))
    xr.testing.assert_identical(kept, thinning.thin(winds()))


def add_or_die(item, marker):
    if item == 3 and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return item + 10


def test_held_items_outlast_a_call_that_is_blamed_for_a_death_and_the_scheduler(cluster, connection, tmp_path):
    with connection.holding(list(range(12))) as held:
        assert held.map(add_or_die, [tmp_path / "died"] * 12) == list(range(10, 22))
        assert held.map(operator.mul, [2] * 12) == list(range(0, 24, 2))
        for process in (cluster.scheduler, *cluster.workers):
            cluster.kill(process)
        cluster.start_scheduler()
        cluster.start_worker()
        assert held.map(operator.mul, [3] * 12) == list(range(0, 36, 3))


def test_a_plain_executor_is_sent_whole_calls():
    with ThreadPoolExecutor(2) as plain:
        xr.testing.assert_identical(thinning.thin(winds(), executor=plain), thinning.thin(winds()))


def test_a_parcel_gives_arrays_of_any_layout_back():
    grid = np.arange(12.0).reshape(3, 4)
    arrays = [grid, grid.T, grid[:, ::2], np.empty((3, 0)), np.array(["2020-01-01"], "M8[s]")]
    parcel = Parcel.of(arrays)
    assert len(parcel) > 2 * grid.nbytes
    for opened, array in zip(pickle.loads(pickle.dumps(parcel, 5)).open(), arrays, strict=True):
        np.testing.assert_array_equal(opened, array, strict=True)
