"""What the driver sends to a worker and what comes back: names and counts, never arrays."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

from stream.feeds.sources import Source
from stream.ledger.identity import Extent
from stream.settings import Settings
from stream.settings.products import ErrorUse
from stream.windows.series import Series

LARGE = 200_000  # observations from which a granule is worth spreading over a cluster


class GranuleTask(NamedTuple):
    """An input to thin."""

    source: Source
    settings: Settings
    folder: Path
    known: frozenset[str]  # the digests, or their starts, of thinned granules that this one is likely to repeat
    backlog: int  # granules that wait or are in flight, this one included
    name_used_until: float = -math.inf  # the last time of observation of any granule that has been at its path
    cores: int = 1  # how many it has to itself
    place: str = "local"  # or "worker" on a cluster, or "driver", which decodes and sends arrays to the cluster
    forecasts: Mapping[str, tuple[Source, ...]] = {}  # by digest, the files to use for a granule that is made again
    live: bool = False  # whether a forecast may be yet to come
    may_wait: bool = False  # for that forecast
    settled: frozenset[Source] = frozenset()  # the forecast's files that are whole; it waits for any other that it uses
    forecast_fault: str | None = None  # why it must not be read with the forecast, if that is known already
    copy: Path | None = None  # to be read in place of an input that has waited
    is_behind: bool = False  # an earlier version of its path waits, so it is only to be copied

    @property
    def local_cores(self) -> int:
        """How many threads it may use in the child that reads it."""
        return self.cores if self.place == "local" else 1

    def knows(self, digest: str) -> bool:
        """Whether this content needs no thinning."""
        return digest.startswith(tuple(self.known))

    def sharing(self, cores: int, place: str) -> Self:
        """The task for a place whose cores it shares with the rest of the backlog."""
        return self._replace(cores=max(cores // self.backlog, 1), place=place)


class WindowTask(NamedTuple):
    """A window to put together."""

    end: int
    product: str
    pieces: list[str]  # named from the folder, in order of precedence
    template: str  # the piece that gives the window its columns if it has no pieces
    settings: Settings
    folder: Path

    def sharing(self, cores: int, place: str) -> Self:
        """The same task, since a window is made on one core anywhere."""
        return self


class Part(NamedTuple):
    """One output file of a granule: all of it, or one chunk."""

    label: str
    temporary: Path
    kept: int
    middle: float | None  # the median time of its observations, which one wild time does not move
    piece: Path | None = None
    ends: tuple[int, ...] = ()  # of the windows that it reaches into


class DepartureSums(NamedTuple):
    """Sums over the departures of one variable. Unlike a mean and an RMS, those of several granules can be added."""

    variable: str
    units: str
    stage: str  # "input" or "kept"
    size: int
    total: float
    squares: float

    @property
    def mean(self) -> float:
        return self.total / self.size

    @property
    def rms(self) -> float:
        return math.sqrt(self.squares / self.size)


class Thinned(NamedTuple):
    """The result of a `GranuleTask`. If its content was known, it holds the digests alone."""

    digests: tuple[str, ...]  # of the content and, if the file is gzipped, of its packed bytes, which format 1 stored
    parts: tuple[Part, ...] = ()
    suffix: str = ""
    product: str = ""
    series: Series | None = None
    extent: Extent | None = None
    reach: Extent | None = None  # in detail and with the rejected rows, if it may replace an earlier granule
    read: int = 0
    misfit: tuple[tuple[str, float], ...] = ()
    departures: tuple[DepartureSums, ...] = ()
    background_ignored: str | None = None  # why the thinning did not use the background that it had
    middle: float | None = None
    forecast: tuple[Source, ...] | None = None  # the files that were used; None if no forecast is set
    forecast_fault: str | None = None  # why it was thinned without its forecast, wholly or in part
    error_use: ErrorUse | None = None
    notes: tuple[str, ...] = ()  # what the reader has to say of the input

    @property
    def kept(self) -> int:
        return sum(part.kept for part in self.parts)

    @property
    def temporaries(self) -> list[Path]:
        return [path for part in self.parts for path in (part.temporary, part.piece) if path]


class Assembled(NamedTuple):
    """The result of a `WindowTask`."""

    temporary: Path
    suffix: str
    rows: int

    @property
    def temporaries(self) -> list[Path]:
        return [self.temporary]


class ChangedError(Exception):
    """The file is no longer the one that was listed."""


class ForecastLateError(Exception):
    """A granule is to wait for its forecast. The arguments are the reason and, if one was made, the input's copy."""

    @property
    def reason(self) -> str:
        return self.args[0]

    @property
    def copy(self) -> Path | None:
        return self.args[1] if len(self.args) > 1 else None


class LostPiecesError(OSError):
    """Pieces of a window are gone or damaged. The one argument is a tuple of their names."""

    @property
    def pieces(self) -> tuple[str, ...]:
        return self.args[0]


class LargeError(Exception):
    """The granule should be spread over the cluster, which only the driver can do."""


class UnseenError(Exception):
    """This worker cannot get at the input, the forecast or the output folder."""


class OutputError(OSError):
    """The output cannot be written, through no fault of the granule."""
