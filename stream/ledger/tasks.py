"""What the driver sends to a worker and what comes back: names and counts, never arrays."""

from pathlib import Path
from typing import NamedTuple, Self

from stream.feeds.sources import Source
from stream.settings import Settings

LARGE = 200_000  # observations from which a granule is worth spreading over a cluster


class GranuleTask(NamedTuple):
    source: Source
    settings: Settings
    folder: Path
    known: frozenset[str]  # digests of thinned granules that this one is likely to repeat
    backlog: int  # granules that wait or are in flight, this one included
    cores: int = 1  # how many it has to itself
    place: str = "local"  # or "worker" on a cluster, or "driver", which decodes and sends arrays to the cluster

    def sharing(self, cores: int, place: str) -> Self:
        """The task for a place whose cores it shares with the rest of the backlog."""
        return self._replace(cores=max(cores // self.backlog, 1), place=place)


class WindowTask(NamedTuple):
    series: str
    end: int
    pieces: list[Path]  # in order of precedence
    settings: Settings
    folder: Path

    def sharing(self, cores: int, place: str) -> Self:
        return self


class Part(NamedTuple):
    """One output file of a granule: all of it, or one chunk."""

    label: str
    temporary: Path
    kept: int
    middle: float | None  # the median time of its observations, which one wild time does not move
    piece: Path | None = None
    ends: tuple[int, ...] = ()  # of the windows that it reaches into


class Thinned(NamedTuple):
    digest: str
    parts: tuple[Part, ...] = ()  # none if the digest was known
    series: str = ""
    read: int = 0
    misfit: tuple[tuple[str, float], ...] = ()
    middle: float | None = None

    @property
    def kept(self) -> int:
        return sum(part.kept for part in self.parts)

    @property
    def temporaries(self) -> list[Path]:
        return [path for part in self.parts for path in (part.temporary, part.piece) if path]


class Assembled(NamedTuple):
    temporary: Path
    rows: int

    @property
    def temporaries(self) -> list[Path]:
        return [self.temporary]


class ChangedError(Exception):
    """The file is no longer the one that was listed."""


class LargeError(Exception):
    """The granule should be spread over the cluster, which only the driver can do."""


class UnseenError(Exception):
    """This worker cannot get at the input or the output folder."""


class OutputError(OSError):
    """The output cannot be written, through no fault of the granule."""
