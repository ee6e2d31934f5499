from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from kernelcore import DataError
from stream.parallel.cluster.bundles import Bundler, deal


def call_together(send, items):
    bundler = Bundler(send)
    with ThreadPoolExecutor(len(items)) as threads:
        calls = [threads.submit(bundler.call, lambda x: 1 / x, item, 4) for item in items]
    return bundler, [type(call.exception()) if call.exception() else call.result() for call in calls]


def test_calls_share_tasks_and_each_gets_its_own_outcome():
    sent = []

    def send(function, item):
        sent.append(len(item))
        return function(item)

    bundler, outcomes = call_together(send, range(18))
    assert outcomes == [ZeroDivisionError, *(1 / x for x in range(1, 18))]
    assert sum(sent) == 18
    assert 1 < max(sent) <= 4
    assert bundler.worthwhile > 1


def test_a_call_that_kills_its_worker_fails_alone():
    def send(function, item):
        if 2 in ([x for _, x in item] if isinstance(item, list) else [item]):
            raise DataError("it killed every worker that ran it")
        return function(item)

    assert call_together(send, [1, 2, 4, 8])[1] == [1, DataError, 0.25, 0.125]


@given(st.lists(st.binary(min_size=1), max_size=200), st.integers(0, 8))
def test_dealing_keeps_every_call_in_order_in_a_few_tasks_for_each_thread(calls, threads):
    tasks = deal(calls, threads)
    assert [call for task in tasks for call in task] == calls
    assert all(tasks)
    assert len(tasks) <= 6 * max(threads, 1) + 1


def test_dealing_leaves_no_thread_without_a_task_and_makes_none_huge():
    assert len(deal([b"call"] * 4, 4)) == 4
    assert max(map(len, deal([bytes(10 << 20)] * 100, 1))) == 3
