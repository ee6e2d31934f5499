"""Thinning an archive."""

import collections
import logging
import math
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from kernelcore.errors import DataError
from stream.feeds.sources import Lister, Source, normalise
from stream.ledger.books.granules import GranuleEntry
from stream.ledger.status import windows_missing_late_data
from stream.ledger.tasks import Thinned
from stream.runs.driver import Driver
from stream.runs.inputs import list_archive, not_done, open_lister
from stream.runs.other_forecasts import with_another_forecast
from stream.runs.tally import MOST_NAMED, Tally
from stream.settings import Settings

log = logging.getLogger(__name__)

_LONGEST_LULL = 6 * 3600  # seconds of observation time; a paced replay jumps over a longer gap


@dataclass
class Replayed(Tally):
    """The outcome of a replay. `failed` gives the reason for each input that is still not done."""

    inputs: int = 0
    done_before: int = 0
    stopped: bool = False
    unfinished: int = 0  # granules left to the next run
    missing_late_data: int = 0  # windows that lack data which came after retention had taken their other data
    other_forecast: list[str] = field(default_factory=list)  # inputs that were done with another one, and left so
    failed: dict[str, str] = field(default_factory=dict)
    worth_retrying: set[str] = field(default_factory=set, repr=False)
    _recent: collections.deque[float] = field(default_factory=lambda: collections.deque([-math.inf], 2), repr=False)

    def granule(self, source: Source, thinned: Thinned, entry: GranuleEntry, seconds: float) -> None:
        super().granule(source, thinned, entry, seconds)
        self.failed.pop(source.path, None)
        if thinned.middle is not None:
            self._recent.append(thinned.middle)

    def failure(self, source: Source, error: BaseException, attempt: int) -> None:
        super().failure(source, error, attempt)
        self.failed[source.path] = str(error)
        if isinstance(error, OSError):  # the network or a crash, where bad data would only fail again
            self.worth_retrying.add(source.path)

    def change(self, source: Source) -> None:
        super().change(source)
        self.failed[source.path] = "it changed or vanished while it was being read"
        self.worth_retrying.add(source.path)

    @property
    def clock(self) -> float:
        """The observation time that has been reached. It takes two granules to move it, so a wild one cannot."""
        return min(self._recent)


def replay(
    inputs: str | Path | Iterable[str | Path],
    output: str | Path,
    settings: Settings | None = None,
    *,
    redo: bool = False,
    progress: Callable[[float], None] | None = None,
    stop: threading.Event | None = None,
) -> Replayed:
    """Thin files, folders, globs and fsspec URLs into `output/granules`, and `output/windows` if windows are set.

    What the folder's ledger has as done is skipped. A bad granule is listed in the result's `failed`, and does not
    stop the others. `progress` hears the fraction done; setting `stop` ends the run after the granules in flight.
    Granules that were done with another forecast are listed in `other_forecast`, or with `redo` thinned again.

    >>> import tempfile, stream
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     stream.write(stream.simulate(duration="1min"), f"{folder}/archive/granule.nc")
    ...     replay(f"{folder}/archive", f"{folder}/thinned").events["thinned"]
    1
    """
    settings = settings or Settings()
    stop = stop or threading.Event()
    lister = open_lister(output, settings)
    places = [normalise(place) for place in ([inputs] if isinstance(inputs, str | Path) else inputs)]
    sources = list_archive(places, lister)
    tally = Replayed(inputs=len(sources))
    with Driver.open(Path(output).resolve(), settings, tally, live=False) as driver:
        if settings.feed.speed:
            driver.before_publishing = _Pace(settings.feed.speed, stop).wait_for
        _compare_forecasts(driver, sources, tally, redo=redo)
        wanted = not_done(driver, sources)
        tally.done_before = len(sources) - len(wanted)
        for attempt in range(settings.feed.attempts, 0, -1):
            driver.offer(wanted)
            while driver.backlog and not stop.is_set():
                driver.advance(0.2, tally.clock)
                if progress:
                    progress(max(1 - driver.backlog / len(sources), 0))
            if stop.is_set() or attempt == 1 or not tally.worth_retrying:
                break
            hopeless = tally.failed.keys() - tally.worth_retrying
            listed = [source for place in places for source in _still_there(lister, place)]
            wanted = [source for source in not_done(driver, listed) if source.path not in hopeless]
            tally.worth_retrying = set()
        while not stop.is_set() and (not driver.is_idle or driver.due_windows(math.inf)):
            driver.advance(0.2, math.inf)
        tally.stopped = stop.is_set()
        tally.missing_late_data = windows_missing_late_data(driver.ledger)
        if not tally.stopped:
            driver.check_windows()
    tally.unfinished = driver.backlog
    return tally


def _compare_forecasts(driver: Driver, sources: list[Source], tally: Replayed, *, redo: bool) -> None:
    """Tell of the inputs that were done with another forecast, or have the ledger take them for not done."""
    if not driver.settings.forecast_places():
        return
    with driver.ledger.transaction():
        uses = driver.granules.forecast_uses(sources)
    try:
        others = [use.source for use in with_another_forecast(uses, driver.settings)]
    except (OSError, DataError) as error:
        if redo:
            raise DataError(f"cannot read the forecast: {error}") from None
        log.warning("cannot tell which granules had another forecast", extra={"reason": str(error)})
        return
    if redo:
        with driver.ledger.transaction():
            for source in others:
                driver.granules.redo(source)
        return
    tally.other_forecast = [source.path for source in others]
    for path in tally.other_forecast[:MOST_NAMED]:
        log.warning("done with another forecast", extra={"source": path, "reason": "--redo thins it again"})


def _still_there(lister: Lister, place: str) -> list[Source]:
    try:
        return sorted(lister.list(place))
    except OSError:
        return []


class _Pace:
    """Holds each output back until its time, on a clock that runs `speed` times as fast as the observations' did."""

    def __init__(self, speed: float, stop: threading.Event) -> None:
        self._speed = speed
        self._stop = stop
        self._reached = math.inf  # in observation time
        self._due = 0.0  # when that was to be published, on the monotonic clock

    def wait_for(self, observation_time: float) -> None:
        lull = observation_time - self._reached
        if abs(lull) > _LONGEST_LULL:
            self._reached = observation_time
            self._due = time.monotonic()
        elif lull > 0:
            self._reached = observation_time
            self._due += lull / self._speed
            self._stop.wait(min(self._due - time.monotonic(), threading.TIMEOUT_MAX))
