import threading

import pytest

import stream
from stream.settings.cluster import ClusterSettings

ways = pytest.mark.parametrize("way", ["map", "share"])


@ways
@pytest.mark.parametrize("workers", [1, 3])
def test_results_come_in_order(way, workers):
    with stream.open_executor(ClusterSettings(workers=workers)) as threads:
        for count in (0, 1, 200):
            assert getattr(threads, way)(lambda item: item * 2, range(count)) == list(range(0, 2 * count, 2))


@ways
def test_every_worker_takes_part(way):
    meeting = threading.Barrier(3, timeout=30)
    with stream.open_executor(ClusterSettings(workers=3)) as threads:
        assert sorted(getattr(threads, way)(lambda _: meeting.wait(), range(3))) == [0, 1, 2]


@ways
@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_in_any_thread_is_raised_and_drops_the_rest(way, failing):
    meeting, is_raised, begun = threading.Barrier(2, timeout=30), threading.Event(), []

    def work(item):
        begun.append(item)
        if len(begun) <= 2:
            meeting.wait()
        if item == begun[failing]:
            raise ZeroDivisionError
        is_raised.wait(0.05)

    with stream.open_executor(ClusterSettings(workers=2)) as threads:
        with pytest.raises(ZeroDivisionError):
            getattr(threads, way)(work, range(200))
        is_raised.set()
    assert len(begun) < 200
