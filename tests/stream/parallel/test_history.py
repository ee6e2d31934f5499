"""These fail if Dask changes the private parts that `history` relies on."""

import gc

import dask
import distributed
import pytest
from distributed import Client

from stream.parallel.cluster import history
from stream.parallel.cluster.connection import Connection
from stream.settings.cluster import ClusterSettings
from tests.support.rig import DaskProcesses, wait_until


@pytest.fixture
def cluster(tmp_path):
    with DaskProcesses(tmp_path) as processes:
        yield processes


def test_our_annotation_is_the_one_that_dask_makes_but_for_its_id():
    with distributed.span("tsvr") as identifier:
        theirs = dask.get_annotations()
    with history.in_our_span():
        assert repr(dask.get_annotations()) == repr(theirs).replace(identifier, "tsvr")


def test_a_feed_leaves_no_growing_history_on_the_scheduler_and_other_users_keep_theirs(cluster):
    def spans_of(dask_scheduler):
        spans = dask_scheduler.extensions["spans"].spans.values()
        return sorted((span.name[0], len(span.groups), len(span.metadata["collections"])) for span in spans)

    def parcels():
        gc.collect()
        return sum(type(each).__name__ == "Parcel" for each in gc.get_objects())

    cluster.start_scheduler()
    cluster.start_worker()
    settings = ClusterSettings(scheduler=cluster.address)
    with Client(cluster.address, set_as_default=False) as other:
        other.submit(abs, -1).result()
        with Connection(settings) as connection:
            for number in range(20):
                assert connection.call(abs, -number) == number
                wait_until(lambda: not other.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
            assert not connection.wait().scheduler_comm.recent_message_log
        assert other.run_on_scheduler(parcels) >= 20
        theirs, (name, bursts, _) = other.run_on_scheduler(spans_of)
        assert (theirs, name) == (("default", 1, 1), "tsvr")
        assert bursts > 1
        with Connection(settings) as connection:
            wait_until(lambda: other.run_on_scheduler(spans_of) == [("default", 1, 1), ("tsvr", 1, 0)], 30)
            assert other.run_on_scheduler(parcels) <= 2  # Dask's loops still name the last that they handled
            assert connection.call(abs, -7) == 7
