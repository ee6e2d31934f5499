"""The departures of a window: its observations less their background, before and after thinning.

A granule's own figures cannot serve, since only a part of the granule may lie in the window.
"""

import collections
import math
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from stream.windows.calendar import Calendar
from thinning.companions import BACKGROUND
from thinning.observations import pool_sizes, value_names
from thinning.result.departures import STAGES, Departures, departure_sums, without_departures


class InputDepartures(NamedTuple):
    """Sums over the departures of a granule's input, for each *span*: a stretch of time that no window's edge cuts."""

    span_ends: np.ndarray  # (span,), in seconds since 1970
    variables: np.ndarray
    sums: np.ndarray  # (variable, span, 3): the count, the sum and the sum of squares

    @classmethod
    def of(cls, observations: xr.Dataset, calendar: Calendar) -> Self:
        """The sums of every variable that has a background."""
        if not (names := with_background(observations)):
            return cls(np.empty(0, np.int64), np.empty(0, str), np.empty((0, 0, 3)))
        span = math.gcd(calendar.length, calendar.step)
        since_offset = observations.variables["time"].values - np.datetime64(calendar.offset, "s")
        spans = -(-since_offset // np.timedelta64(span, "s"))
        groups = pd.Series(spans).groupby(spans).indices if len(spans) and np.ptp(spans) else None
        numbers, parts = (np.array([*groups]), groups.values()) if groups else (spans[:1], [slice(None)][: len(spans)])
        sums = [[_sums(observations, name, part) for part in parts] for name in names]
        return cls(numbers * span + calendar.offset, np.array(names), np.reshape(sums, (len(names), len(numbers), 3)))

    def during(self, begin: int, end: int) -> dict[str, np.ndarray]:
        """The three sums of each variable over a window."""
        is_inside = (self.span_ends > begin) & (self.span_ends <= end)
        return dict(zip(self.variables.tolist(), self.sums[:, is_inside].sum(axis=1), strict=True))


def with_background(rows: xr.Dataset) -> list[str]:
    """The variables that have a background."""
    return [name for name in value_names(rows) if BACKGROUND.of(name) in rows.variables]


def set_departures(window: xr.Dataset, inputs: Iterable[tuple[dict[str, np.ndarray], float]] | None) -> None:
    """Give a window's variables the window's own figures as attributes, in place of those of its first granule.

    `inputs` has each granule's sums over the window, with the share of them that the window takes. If it is None, the
    figures of the input are left out.
    """
    pooled: dict[str, np.ndarray] = collections.defaultdict(lambda: np.zeros(3))
    for sums, share in inputs or ():
        for name, own in sums.items():
            pooled[name] += share * own
    for name in value_names(window):
        window.variables[name].attrs = without_departures(window.variables[name].attrs)
    for name in with_background(window):
        for stage, total in zip(STAGES, (pooled[name], _sums(window, name)), strict=True):
            window.variables[name].attrs |= Departures.of(total).attributes(stage)


def _sums(rows: xr.Dataset, name: str, part: np.ndarray | slice = slice(None)) -> np.ndarray:
    values, background = (rows.variables[each].values[part] for each in (name, BACKGROUND.of(name)))
    return departure_sums(values, background, None if (sizes := pool_sizes(rows)) is None else sizes[part])
