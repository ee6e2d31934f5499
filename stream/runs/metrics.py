"""A daemon's Prometheus metrics at /metrics, and its health at /health."""

import contextlib
import json
import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import CollectorRegistry, ProcessCollector, make_wsgi_app
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import ThreadingWSGIServer
from prometheus_client.registry import Collector

from kernelcore.errors import UsageError
from stream.runs.tally import Tally
from stream.settings.feed import FeedSettings

log = logging.getLogger(__name__)

_STUCK_AFTER = 300.0  # seconds without a turn of the main loop, as on a mount that hangs
_LAG = "Age of the observations in the latest granule."
_IDLE = "Time since a granule was published, or before the first, since the daemon started."


def trouble(tally: Tally) -> str | None:
    """Why the daemon cannot work. A silent feed or a bad file is not its fault, and shows in the metrics."""
    stuck = time.monotonic() - tally.heartbeat > _STUCK_AFTER
    return tally.paused or tally.unlisted or ("the main loop is stuck" if stuck else None)


@contextlib.contextmanager
def serving(tally: Tally, settings: FeedSettings) -> Iterator[None]:
    """Answer for the metrics and the health of a run, in a thread, until the block ends."""
    registry = CollectorRegistry()
    registry.register(_TallyCollector(tally))
    ProcessCollector(registry=registry)
    metrics = make_wsgi_app(registry)

    def answer(request: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        if request["PATH_INFO"] not in ("/health", "/healthz"):
            return metrics(request, start_response)
        reason = trouble(tally)
        start_response("503 Service Unavailable" if reason else "200 OK", [("Content-Type", "application/json")])
        return [json.dumps({"healthy": not reason, "reason": reason, "backlog": tally.backlog}).encode()]

    address = settings.metrics_host, settings.metrics_port or 0
    try:
        server = make_server(*address, answer, ThreadingWSGIServer, _Handler)
    except OSError as error:
        raise UsageError(f"cannot serve metrics on {address[0]}:{address[1]}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), name="metrics", daemon=True).start()
        log.info("serving metrics", extra={"host": address[0], "port": server.server_port})
        try:
            yield
        finally:
            server.shutdown()


class _Handler(WSGIRequestHandler):
    timeout = 10  # or a client that connects and says nothing would keep its thread

    def log_message(self, *_: Any) -> None:
        pass


class _TallyCollector(Collector):
    def __init__(self, tally: Tally) -> None:
        self._tally = tally

    def collect(self) -> Iterator[Metric]:
        tally = self._tally
        granules = CounterMetricFamily("tsvr_granules", "Attempts at granules, by outcome.", labels=["outcome"])
        for event, count in tally.events.items():
            granules.add_metric([event], count)
        misfit = GaugeMetricFamily("tsvr_misfit", "RMS misfit of the latest granule.", labels=["series", "variable"])
        for labels, value in tally.misfit.copy().items():
            misfit.add_metric(labels, value)
        yield from (granules, misfit)
        yield CounterMetricFamily("tsvr_observations_read", "Observations read.", tally.read)
        yield CounterMetricFamily("tsvr_observations_kept", "Observations kept.", tally.kept)
        yield CounterMetricFamily("tsvr_windows_published", "Window files written, or written again.", tally.windows)
        yield CounterMetricFamily("tsvr_window_failures", "Windows that could not be made.", tally.window_failures)
        yield GaugeMetricFamily("tsvr_backlog", "Granules that are settling, waiting or in flight.", tally.backlog)
        yield GaugeMetricFamily("tsvr_healthy", "1 unless paused, stuck or cut off from the feed.", not trouble(tally))
        yield GaugeMetricFamily(
            "tsvr_waiting_for_forecast", "Granules that wait for a late forecast.", tally.waiting_for_forecast
        )
        yield GaugeMetricFamily("tsvr_lag_seconds", _LAG, _age(tally.last_observation))
        yield GaugeMetricFamily("tsvr_idle_seconds", _IDLE, _age(tally.last_granule or tally.started))
        yield from self._by_product()
        yield from self._departures()

    def _by_product(self) -> Iterator[Metric]:
        granules = CounterMetricFamily("tsvr_product_granules", "Granules published.", labels=["product"])
        lag = GaugeMetricFamily("tsvr_product_lag_seconds", _LAG, labels=["product"])
        idle = GaugeMetricFamily("tsvr_product_idle_seconds", _IDLE, labels=["product"])
        for name, product in self._tally.products.copy().items():
            granules.add_metric([name], product.granules)
            lag.add_metric([name], _age(product.last_observation))
            idle.add_metric([name], _age(product.last_granule or self._tally.started))
        yield from (granules, lag, idle)

    def _departures(self) -> Iterator[Metric]:
        labels = ["product", "variable", "stage"]
        mean = GaugeMetricFamily("tsvr_departure_mean", "Mean departure in the latest granule.", labels=labels)
        rms = GaugeMetricFamily("tsvr_departure_rms", "RMS departure in the latest granule.", labels=labels)
        for name, product in self._tally.products.copy().items():
            for sums in product.departures.values():
                mean.add_metric([name, sums.variable, sums.stage], sums.mean)
                rms.add_metric([name, sums.variable, sums.stage], sums.rms)
        yield from (mean, rms)


def _age(moment: float | None) -> float:
    return math.nan if moment is None else time.time() - moment
