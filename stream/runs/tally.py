"""What has happened in a run: counted, and told to the log."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from stream.feeds.sources import Source
from stream.ledger.books.granules import GranuleEntry, Loss
from stream.ledger.books.windows import Window
from stream.ledger.retention import Expired
from stream.ledger.tasks import DepartureSums, Thinned
from stream.windows.calendar import time_text

log = logging.getLogger(__name__)

MOST_NAMED = 20  # inputs that the log names, of any number with the same trouble
EVENTS = (
    "thinned",
    "reissued",
    "remade",
    "duplicate",
    "withdrawn",
    "late",
    "without_forecast",
    "background_ignored",
    "failed",
    "changed",
    "lost",
)


@dataclass
class ProductTally:
    """What has come of one product. The times outlast a restart, and the count does not."""

    granules: int = 0
    last_granule: float | None = None  # when it was published
    last_observation: float | None = None  # the median time of the observations in it
    departures: dict[tuple[str, str], DepartureSums] = field(default_factory=dict)  # the latest, by variable and stage


@dataclass
class Tally:
    """What a run has done so far. `events` counts attempts by what came of them.

    A granule that is late, or thinned without its forecast or its background, is also counted as thinned or reissued.
    """

    events: dict[str, int] = field(default_factory=lambda: dict.fromkeys(EVENTS, 0))
    read: int = 0
    kept: int = 0
    windows: int = 0
    window_failures: int = 0
    not_in_windows: int = 0  # granules from before the folder had windows
    backlog: int = 0
    waiting_for_forecast: int = 0
    paused: str | None = None  # the reason
    unlisted: str | None = None  # why the feed could not be listed
    last_granule: float | None = None  # of any product
    last_observation: float | None = None
    products: dict[str, ProductTally] = field(default_factory=dict)
    misfit: dict[tuple[str, str], float] = field(default_factory=dict)  # of the latest granule of each series
    started: float = field(default_factory=time.time)
    heartbeat: float = field(default_factory=time.monotonic)

    def carry_on(self, products: Iterable[tuple[str, float, float | None]], expected: Iterable[str]) -> None:
        """Begin with the name and the two times of each product in the ledger, and with those that are expected."""
        self.products |= {name: ProductTally() for name in expected}
        for name, published, observed in sorted(products, key=lambda product: product[1]):
            self.last_granule = published
            self.last_observation = observed
            if name:
                self.products[name] = ProductTally(0, published, observed)

    def granule(self, source: Source, thinned: Thinned, entry: GranuleEntry, seconds: float) -> None:
        """An input is done."""
        facts: dict[str, object] = {"source": source.path, "granule": entry.stem}
        is_news = entry.event in ("thinned", "reissued")
        if is_news:
            self._count(thinned)
            facts |= {"product": thinned.product, "read": thinned.read, "kept": thinned.kept}
            facts["seconds"] = round(seconds, 3)
        if thinned.forecast and entry.event != "duplicate":
            facts["forecast"] = [file.path for file in thinned.forecast]
        log.info(entry.event, extra=facts)
        for note in thinned.notes if is_news else ():
            log.warning("note", extra={"source": source.path, "reason": note})
        if is_news and thinned.forecast_fault:
            log.warning("without forecast", extra={"source": source.path, "reason": thinned.forecast_fault})
            self.events["without_forecast"] += 1
        if is_news and thinned.background_ignored:
            log.warning("background ignored", extra={"source": source.path, "reason": thinned.background_ignored})
            self.events["background_ignored"] += 1
        if entry.late:
            reason = "written as a granule, and too late for a window"
            log.warning("late", extra={"source": source.path, "reason": reason})
            self.events["late"] += 1
        self.events[entry.event] += 1

    def wait(self, source: Source, deadline: float, reason: str) -> None:
        """An input has begun to wait for its forecast."""
        log.info(
            "waiting for the forecast", extra={"source": source.path, "until": time_text(deadline), "reason": reason}
        )

    def withdrawal(self, path: str, stem: str) -> None:
        """A granule was taken out, because its producer deleted it."""
        self.events["withdrawn"] += 1
        log.info("withdrawn", extra={"source": path, "granule": stem})

    def loss(self, loss: Loss) -> None:
        """A lost file could not be made again."""
        self.events["lost"] += 1
        reason = f"{loss.file} is gone or damaged, and its rows are missing until this input is given again"
        log.error("lost", extra={"source": loss.source, "file": loss.file, "reason": reason})

    def windows_lack(self, paths: list[str]) -> None:
        """Inputs were thinned before the folder had windows, and have not been given again."""
        self.not_in_windows = len(paths)
        for path in paths[:MOST_NAMED]:
            reason = "it was thinned before the folder had windows, which lack its rows until it is given again"
            log.error("not in the windows", extra={"source": path, "reason": reason})

    def expiry(self, expired: Expired) -> None:
        """Retention has run."""
        if any(expired):
            log.info("expired", extra=expired._asdict())

    def failure(self, source: Source, error: BaseException, attempt: int) -> None:
        """An attempt at an input has failed."""
        self.events["failed"] += 1
        log.error("failed", extra={"source": source.path, "reason": str(error), "attempt": attempt})

    def change(self, source: Source) -> None:
        """An input was not the same when it was read as when it was listed."""
        self.events["changed"] += 1
        log.info("changed", extra={"source": source.path, "reason": "it changed or vanished after it was listed"})

    def window(self, file: str, rows: int) -> None:
        """A window was published."""
        self.windows += 1
        log.info("window", extra={"file": file, "rows": rows})

    def window_failure(self, window: Window, reason: str) -> None:
        """A window could not be made."""
        self.window_failures += 1
        log.error("failed", extra={"window": f"{window.series} to {time_text(window.end)}", "reason": reason})

    def pause(self, reason: str) -> None:
        """The output or the cluster cannot be used for now."""
        if not self.paused:
            log.error("paused", extra={"reason": reason})
        self.paused = reason

    def resume(self) -> None:
        """The pause is over."""
        log.warning("resumed")
        self.paused = None

    def _count(self, thinned: Thinned) -> None:
        self.read += thinned.read
        self.kept += thinned.kept
        product = self.products.setdefault(thinned.product, ProductTally())
        product.granules += 1
        self.last_granule = product.last_granule = time.time()
        if thinned.middle is not None:
            self.last_observation = product.last_observation = thinned.middle
        # A variable that has lost its background must not go on showing its last departures.
        variables = dict(thinned.misfit)
        others = {key: sums for key, sums in product.departures.items() if sums.variable not in variables}
        product.departures = others | {(sums.variable, sums.stage): sums for sums in thinned.departures}
        if thinned.series:
            self.misfit |= {(thinned.series.name, name): misfit for name, misfit in thinned.misfit}
