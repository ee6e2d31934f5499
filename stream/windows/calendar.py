"""Where the windows lie. A window is known by its end, in seconds since 1970."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from stream.settings.windows import WindowSettings


class Calendar(NamedTuple):
    """The length of the windows, the step between their ends, and the offset of the ends from 00 UTC, in seconds."""

    length: int
    step: int
    offset: int = 0

    @classmethod
    def of(cls, settings: WindowSettings) -> Self | None:
        """The calendar of these settings, or None if they ask for no windows."""
        if settings.length is None:
            return None
        step = int(settings.step or settings.length)
        return cls(int(settings.length), step, int(settings.offset) % step)

    def last_end(self, moment: float) -> int:
        """The last end that is not after the moment."""
        return math.floor((moment - self.offset) / self.step) * self.step + self.offset

    def ends_holding(self, seconds: Iterable[int]) -> list[int]:
        """The windows that hold any of these times, which have been rounded up to whole seconds."""
        spans = {(self.last_end(second - 1), self.last_end(second + self.length - 1)) for second in seconds}
        return sorted({end for before, last in spans for end in range(before + self.step, last + 1, self.step)})

    def label(self, end: int) -> str:
        """The beginning and the end of a window, as they stand in the name of its file."""
        return f"{time_label(end - self.length)}_{time_label(end)}"


def time_label(seconds: float) -> str:
    """A time as it stands in the name of a file."""
    return f"{_to_datetime(seconds):%Y%m%dT%H%M%SZ}"


def time_text(seconds: float) -> str:
    """A time in ISO 8601."""
    return f"{_to_datetime(seconds):%Y-%m-%dT%H:%M:%SZ}"


def _to_datetime(seconds: float) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
