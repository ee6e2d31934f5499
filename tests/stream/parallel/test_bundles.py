from concurrent.futures import ThreadPoolExecutor

from kernelcore import DataError
from stream.parallel.cluster.bundles import Bundler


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
