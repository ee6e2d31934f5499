"""What has happened in a run: counted, and told to the log."""

import logging
import time
from dataclasses import dataclass, field

from stream.feeds.sources import Source
from stream.ledger.granule_book import Entry
from stream.ledger.tasks import Thinned
from stream.ledger.window_book import Window
from stream.windows.calendar import time_text

log = logging.getLogger(__name__)

EVENTS = ("thinned", "reissued", "duplicate", "late", "failed", "changed")


@dataclass
class Tally:
    """`events` counts attempts by what came of them. A late granule is also counted as thinned or reissued."""

    events: dict[str, int] = field(default_factory=lambda: dict.fromkeys(EVENTS, 0))
    read: int = 0
    kept: int = 0
    windows: int = 0
    window_failures: int = 0
    backlog: int = 0
    paused: str | None = None  # the reason
    unlisted: str | None = None  # why the feed could not be listed
    last_granule: float | None = None  # when it was published
    last_observation: float | None = None  # the median time of the observations in it
    misfit: dict[tuple[str, str], float] = field(default_factory=dict)  # of the latest granule of each series
    heartbeat: float = field(default_factory=time.monotonic)

    def granule(self, source: Source, thinned: Thinned, entry: Entry, seconds: float) -> None:
        self.events[entry.event] += 1
        facts: dict[str, object] = {"source": source.path, "granule": entry.stem}
        if entry.event != "duplicate":
            self.read += thinned.read
            self.kept += thinned.kept
            self.last_granule = time.time()
            self.last_observation = thinned.middle or self.last_observation
            self.misfit |= {(thinned.series, name): misfit for name, misfit in thinned.misfit}
            facts |= {"read": thinned.read, "kept": thinned.kept, "seconds": round(seconds, 3)}
        log.info(entry.event, extra=facts)
        if entry.late:
            self.events["late"] += 1
            reason = "written as a granule, and too late for a window"
            log.warning("late", extra={"source": source.path, "reason": reason})

    def failure(self, source: Source, error: BaseException, attempt: int) -> None:
        self.events["failed"] += 1
        log.error("failed", extra={"source": source.path, "reason": str(error), "attempt": attempt})

    def change(self, source: Source) -> None:
        self.events["changed"] += 1
        log.info("changed", extra={"source": source.path, "reason": "it changed or vanished after it was listed"})

    def window(self, file: str, rows: int) -> None:
        self.windows += 1
        log.info("window", extra={"file": file, "rows": rows})

    def window_failure(self, window: Window, reason: str) -> None:
        self.window_failures += 1
        log.error("failed", extra={"window": f"{window.series} to {time_text(window.end)}", "reason": reason})

    def pause(self, reason: str) -> None:
        if not self.paused:
            log.error("paused", extra={"reason": reason})
        self.paused = reason

    def resume(self) -> None:
        log.warning("resumed")
        self.paused = None
