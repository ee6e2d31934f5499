"""From measured records to regression pairs. A missing value is a gap, and no pair or free run reaches across one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from kernelcore.errors import DataError

_PIECES = 8
_RECORDS_SEEN = 100


def is_several(y: Any) -> bool:
    """Whether `y` is a list of records, and not one record written as a list."""
    return isinstance(y, list | tuple) and any(np.size(record) != 1 for record in y[:_RECORDS_SEEN])


def as_table(values: Any, what: str) -> np.ndarray:
    """A signal or several as columns of numbers, with NaN for the gaps."""
    try:
        if hasattr(values, "isna") and values.isna().to_numpy().any():  # pandas may mark a gap with its own NA
            values = values.astype(np.float64)
        table = np.ma.filled(np.ma.asarray(values, dtype=np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise DataError(f"{what} must hold numbers: {error}") from None
    if table.ndim not in (1, 2):
        raise DataError(f"{what} must have one row a sample, not the shape {table.shape}")
    table = table[:, None] if table.ndim == 1 else table
    if np.isinf(table).any():
        raise DataError(f"{what} is infinite at sample {np.argwhere(np.isinf(table))[0, 0]}")
    return table


def join(u: Any, y: Any) -> np.ndarray:
    """The output and then the inputs as columns, with a gap after each record but the last."""
    if not is_several(y):
        output = as_table(y, "y")
        inputs = np.empty((len(output), 0)) if u is None else as_table(u, "u")
        if output.shape[1] != 1:
            raise DataError(f"y must be one signal, not {output.shape[1]}; fit a model for each output")
        if len(inputs) != len(output):
            raise DataError(f"u has {len(inputs)} samples but y has {len(output)}")
        if _are_misaligned(u, y):
            raise DataError("u and y have the same rows in different orders; sort both by time")
        return np.hstack([output, inputs])
    u = [None] * len(y) if u is None else u
    if not isinstance(u, list | tuple) or len(u) != len(y):
        raise DataError(f"y is a list of {len(y)} records, so u must be such a list too")
    records = [join(*record) for record in zip(u, y, strict=True)]
    if len({record.shape[1] for record in records}) > 1:
        raise DataError("every record must have the same inputs")
    gap = np.full((1, records[0].shape[1]), np.nan)
    return np.vstack([part for record in records for part in (record, gap)][:-1])


def _are_misaligned(u: Any, y: Any) -> bool:
    """Rows are matched by position, which is wrong for pandas objects with the same labels in another order."""
    return hasattr(u, "iloc") and hasattr(y, "iloc") and not u.index.equals(y.index) and set(u.index) == set(y.index)


def complete(signals: np.ndarray) -> np.ndarray:
    """Which rows have every value."""
    return ~np.isnan(signals).any(axis=1)


def unbroken_lengths(signals: np.ndarray) -> np.ndarray:
    """For each row, how many complete rows end with it."""
    return _ages(np.append(True, ~complete(signals)))[1:]


def _spread_pieces(count: int, most: int | None) -> np.ndarray | slice:
    """At most so many places, in unbroken pieces spread evenly from the first to the last."""
    if most is None or count <= most:
        return slice(None)
    starts = np.linspace(0, count - most // _PIECES, _PIECES).astype(int)
    return np.unique(starts[:, None] + np.arange(most // _PIECES))


def _ages(fresh: np.ndarray) -> np.ndarray:
    """How many places each entry lies after the last true one."""
    places = np.arange(len(fresh))
    return places - np.maximum.accumulate(np.where(fresh, places, 0))


@dataclass(frozen=True)
class Pairs:
    """Regressors `x` (the output lags first) and targets `y`, with the `rows` of the signals that they predict."""

    x: np.ndarray
    y: np.ndarray
    rows: np.ndarray
    y_lags: np.ndarray
    horizon: int | None = None  # after so many steps, a free run starts again from measured outputs

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Any) -> Self:
        return replace(self, x=self.x[chosen], y=self.y[chosen], rows=self.rows[chosen])

    @cached_property
    def ages(self) -> np.ndarray:
        """How many pairs precede each one without a break: the outputs that a free run has made by then."""
        ages = _ages(np.diff(self.rows, prepend=-2) != 1)
        return ages % self.horizon if self.horizon else ages

    def thinned(self, most: int) -> Self:
        return self[_spread_pieces(len(self), most)]


@dataclass(frozen=True)
class Lags:
    """The lags of the output, and those of each input."""

    y: tuple[int, ...]
    u: tuple[tuple[int, ...], ...]

    @property
    def terms(self) -> list[tuple[int, int]]:
        """(signal, lag) of each regressor; the output is signal 0."""
        return [(signal, lag) for signal, lags in enumerate((self.y, *self.u)) for lag in lags]

    @property
    def depth(self) -> int:
        return max((lag for _, lag in self.terms), default=0)

    @classmethod
    def of(cls, terms: list[tuple[int, int]], inputs: int) -> Self:
        y, *u = (tuple(sorted({lag for own, lag in terms if own == signal})) for signal in range(inputs + 1))
        return cls(y, tuple(u))

    def names(self, signals: list[str]) -> list[str]:
        return [f"{signals[signal]}[n-{lag}]" if lag else f"{signals[signal]}[n]" for signal, lag in self.terms]

    def pairs(self, signals: np.ndarray, depth: int = 0, most: int | None = None) -> Pairs:
        """The pairs that follow at least `depth` unbroken samples, or as many as the lags need."""
        rows = np.flatnonzero(unbroken_lengths(signals) > max(depth, self.depth))
        rows = rows[_spread_pieces(len(rows), most)]
        x = np.empty((len(rows), len(self.terms)))
        for column, (signal, lag) in enumerate(self.terms):
            x[:, column] = signals[rows - lag, signal]
        return Pairs(x, signals[rows, 0], rows, np.array(self.y, np.int64))
