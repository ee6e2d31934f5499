"""How a user lists channels, and which of very many stand for them all."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator

_HIGHEST = 100_000  # IASI-NG has 16,921
MOST_DECIDING = 256  # neighbouring channels of a spectrum see the same cloud, so more would only cost time

Channel = TypeVar("Channel")


def some_of(channels: Sequence[Channel]) -> list[Channel]:
    """All the channels, or of more than `MOST_DECIDING` so many from all over the spectrum."""
    count = min(len(channels), MOST_DECIDING)
    return [channels[place * len(channels) // count] for place in range(count)]


def _spelt_out(given: Any) -> Any:
    if not isinstance(given, str | int | list | tuple | range):
        return given
    numbers: list[int] = []
    for word in ",".join(map(str, [given] if isinstance(given, str | int) else given)).split(","):
        if parts := re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", word):
            first, last = int(parts[1]), int(parts[2] or parts[1])
            if not first <= last <= _HIGHEST:
                raise ValueError(f"{word.strip()} must run upward, and not beyond channel {_HIGHEST:,}")
            numbers += range(first, last + 1)
        elif word.strip():
            raise ValueError(f"{word.strip()!r} is neither a channel's number nor a range such as 5-14")
    return numbers


# Numbers and ranges, as a list or with commas between them: "1,5-14".
ChannelNumbers = Annotated[tuple[int, ...], BeforeValidator(_spelt_out)]
