"""Find the box width, the spacing or the tube's width that keeps a wanted number of points."""

import math
from collections.abc import Callable
from typing import NamedTuple

CLOSE_ENOUGH = 0.003  # of the count
KILOMETRES = (0.001, 20_000.0)
_NEARBY_TRIES = 40


class Search(NamedTuple):
    """A search for the length, such as a box's width, at which a method keeps the wanted count."""

    count_at: Callable[[float], int]
    wanted: int
    guess: float
    bounds: tuple[float, float] = KILOMETRES
    slack: float = CLOSE_ENOUGH
    slope: float = -2.0  # the count falls roughly as this power of the length

    def try_lengths(self) -> dict[float, int]:
        """The count at each length that was tried on the way to `wanted`.

        This takes secant steps on the logarithms, and bisects when they leave the bracket or stall.
        """
        count_at, wanted, guess, bounds, slack, slope = self
        short, long = map(math.log, bounds)
        at = min(max(math.log(guess), short), long)
        counts: dict[float, int] = {}
        before = None
        while long - short > 1e-4:
            count = counts[math.exp(at)] = count_at(math.exp(at))
            if abs(count - wanted) <= slack * wanted:
                break
            excess = math.log(count / wanted)
            if before:
                slope = min(max((excess - before[1]) / (at - before[0]), -3.0), -0.02)
            short, long = (at, long) if count > wanted else (short, at)
            before, at = (at, excess), at - excess / slope
            if not short < at < long or (len(counts) > 6 and len(counts) % 2):
                at = (short + long) / 2
        return counts

    def best_length(self) -> float:
        """The length whose count is nearest. Where the count jumps over `wanted`, it may come back to it close by."""
        counts, wanted = self.try_lengths(), self.wanted

        def miss(length: float) -> int:
            return abs(counts[length] - wanted)

        jump = min(counts, key=miss)
        if min(counts.values()) < wanted < max(counts.values()):
            for turn in range(1, _NEARBY_TRIES):
                if miss(min(counts, key=miss)) <= max(1, max(self.slack, 0.01) * wanted):
                    break
                length = jump * 1.003 ** (turn * (-1) ** turn)
                counts[length] = self.count_at(length)
        return min(counts, key=miss)
