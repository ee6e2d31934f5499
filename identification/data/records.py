"""From measured records to regression pairs.

An input that is missing, and was not filled in, is a gap, and no pair or run reaches across one. A run goes on through
a missing output.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from kernelcore.errors import DataError

_PIECES = 8
_RECORDS_SEEN = 100
_PAIRS_PER_REGRESSOR = 10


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
    """The outputs and then the inputs as columns, with a gap after each record but the last."""
    if not is_several(y):
        output = as_table(y, "y")
        inputs = np.empty((len(output), 0)) if u is None else as_table(u, "u")
        if not output.shape[1]:
            raise DataError("y has no column")
        if len(inputs) != len(output):
            raise DataError(f"u has {len(inputs)} samples but y has {len(output)}")
        if _are_misaligned(u, y):
            raise DataError("u and y have the same rows in different orders; sort both by time")
        return np.hstack([output, inputs])
    u = [None] * len(y) if u is None else u
    if not isinstance(u, list | tuple) or len(u) != len(y):
        raise DataError(f"y is a list of {len(y)} records, so u must be such a list too")
    records = [join(*record) for record in zip(u, y, strict=True)]
    if len({(record.shape[1], np.shape(own)[1:] or (1,)) for record, own in zip(records, y, strict=True)}) > 1:
        raise DataError("every record must have the same inputs and outputs")
    gap = np.full((1, records[0].shape[1]), np.nan)
    return np.vstack([part for record in records for part in (record, gap)][:-1])


def rows_between(y: Any) -> np.ndarray:
    """The rows that `join` puts between records."""
    return np.cumsum([len(record) + 1 for record in y])[:-1] - 1 if is_several(y) else np.empty(0, int)


def run_ages(outputs: np.ndarray) -> np.ndarray:
    """For each entry of a run that restarts after each NaN, how many steps it has made, from 1."""
    return np.maximum(unbroken_lengths(outputs[:, None]), 1)


def _are_misaligned(u: Any, y: Any) -> bool:
    """Rows are matched by position, which is wrong for pandas objects with the same labels in another order."""
    return hasattr(u, "iloc") and hasattr(y, "iloc") and not u.index.equals(y.index) and set(u.index) == set(y.index)


def complete(signals: np.ndarray) -> np.ndarray:
    """Which rows have every value."""
    return ~np.isnan(signals).any(axis=1)


def unbroken_lengths(signals: np.ndarray) -> np.ndarray:
    """For each row, how many complete rows end with it."""
    return _ages(np.append(True, ~complete(signals)))[1:]


class Signals(NamedTuple):
    """An output and its inputs as columns, in stretches that a run can follow, with NaN in the gaps between them."""

    values: np.ndarray
    measured: np.ndarray  # marks the rows whose output was measured, and not interpolated

    @classmethod
    def of(cls, table: np.ndarray) -> Self:
        """From a table that has one output first."""
        return cls(bridge_outputs(table, 1), complete(table))


def bridge_outputs(table: np.ndarray, outputs: int) -> np.ndarray:
    """Fill in missing values of the first columns, from the first measured one in each stretch of complete inputs.

    With no input to drive a run, a missing output stays a gap.
    """
    driven = complete(table[:, outputs:] if table.shape[1] > outputs else table)
    return np.column_stack([*(_bridged(column, driven) for column in table.T[:outputs]), table[:, outputs:]])


def _bridged(column: np.ndarray, driven: np.ndarray) -> np.ndarray:
    """Interpolate missing values within each stretch of `driven` rows, and hold its last. The others are NaN."""
    known = driven & ~np.isnan(column)
    if np.array_equal(known, driven) or not known.any():
        return np.where(known, column, np.nan)
    rows = np.arange(len(column))
    stops = known | ~driven
    before = rows - _ages(stops)
    after = rows + _ages(stops[::-1])[::-1]
    between = np.interp(rows, rows[known], column[known])
    return np.where(known[before], np.where(known[after], between, column[before]), np.nan)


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
    measured: np.ndarray  # marks the targets that were measured; only they count in an error
    horizon: int | None = None  # after so many steps, a run starts again from measured outputs

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Any) -> Self:
        return replace(self, x=self.x[chosen], y=self.y[chosen], rows=self.rows[chosen], measured=self.measured[chosen])

    @cached_property
    def ages(self) -> np.ndarray:
        """How many pairs precede each one without a break: the outputs that a free run has made by then."""
        return _ages(np.diff(self.rows, prepend=-2) != 1)

    @cached_property
    def fed(self) -> np.ndarray:
        """For each pair and output lag, whether a run takes that output from itself, and not from the record."""
        made = self.ages[:, None] >= self.y_lags
        if not self.horizon:
            return made
        missing = ~self.measured[np.maximum(np.arange(len(self))[:, None] - self.y_lags, 0)]
        return made & (missing | (self.ages[:, None] % self.horizon >= self.y_lags))

    @cached_property
    def feeds_back(self) -> bool:
        """Whether a run takes any output from itself."""
        return bool(self.fed.any())

    def in_runs_of(self, horizon: int | None) -> Self:
        """The same pairs, for runs of so many steps. None is the free run."""
        return replace(self, horizon=horizon)

    @cached_property
    def _whole(self) -> np.ndarray:
        """Marks the pairs in which no output is missing."""
        return self.measured if self.measured.all() else self.measured & ~self.in_runs_of(1).fed.any(axis=1)

    @property
    def is_sparse(self) -> bool:
        """Whether so many outputs are missing that too few pairs have all theirs, as with a slow analyser."""
        return not self.measured.all() and bool(self._whole.sum() < _PAIRS_PER_REGRESSOR * self.x.shape[1])

    def one_step(self) -> Self:
        """The pairs for a fit one step ahead: those with no missing output.

        Of sparse pairs, these are the ones with a measured target, and each past output is the last one that was
        measured before the target. A fit to them has the right gain, and is a stable start for a fit of runs.
        """
        if not self.is_sparse:
            return self if self.measured.all() else self[self._whole]
        since = np.append(0, _ages(self.measured | (self.ages == 0))[:-1] + 1) * (self.ages > 0)
        last = np.arange(len(self)) - since
        x = self.x.copy()
        if len(self.y_lags):
            x[:, : len(self.y_lags)] = np.where(since > 0, self.y[last], x[:, 0])[:, None]
        return replace(self, x=x)[self.measured]

    def residuals(self, outputs: np.ndarray) -> np.ndarray:
        """The targets less the outputs: 0 where nothing was measured, and NaN where a run has diverged."""
        return (self.y - outputs) * self.measured

    def error(self, outputs: np.ndarray) -> float:
        """The RMS of the residuals of the measured targets. Infinite if a run has diverged."""
        residuals = self.residuals(outputs)
        return float(np.nan_to_num(np.sqrt(residuals @ residuals / max(self.measured.sum(), 1)), nan=np.inf))

    def seen_by(self, outputs: np.ndarray) -> np.ndarray:
        """The regressors that a run with these outputs saw."""
        x = self.x.copy()
        rows, columns = np.nonzero(self.fed)
        x[rows, columns] = outputs[rows - self.y_lags[columns]]
        return x

    def thinned(self, most: int) -> Self:
        """At most so many of the pairs, in a few unbroken pieces."""
        return self[_spread_pieces(len(self), most)]


@dataclass(frozen=True)
class Lags:
    """The lags of the output, and those of each input."""

    y: tuple[int, ...]
    u: tuple[tuple[int, ...], ...]

    @cached_property
    def terms(self) -> list[tuple[int, int]]:
        """(signal, lag) of each regressor; the output is signal 0."""
        return [(signal, lag) for signal, lags in enumerate((self.y, *self.u)) for lag in lags]

    @property
    def depth(self) -> int:
        """The longest lag."""
        return max((lag for _, lag in self.terms), default=0)

    @classmethod
    def of(cls, terms: list[tuple[int, int]], inputs: int) -> Self:
        """From a list like `terms`."""
        y, *u = (tuple(sorted({lag for own, lag in terms if own == signal})) for signal in range(inputs + 1))
        return cls(y, tuple(u))

    @classmethod
    def union(cls, several: list[Self]) -> Self:
        """Every lag that any of several has."""
        return cls.of([term for lags in several for term in lags.terms], len(several[0].u))

    def names(self, signals: list[str]) -> list[str]:
        """Each regressor as it is written, given the names of the output and the inputs."""
        return [f"{signals[signal]}[n-{lag}]" if lag else f"{signals[signal]}[n]" for signal, lag in self.terms]

    def pairs(self, signals: Signals, depth: int = 0, most: int | None = None) -> Pairs:
        """The pairs that follow at least `depth` unbroken samples, or as many as the lags need."""
        rows = np.flatnonzero(unbroken_lengths(signals.values) > max(depth, self.depth))
        if most and len(rows) > most:  # a long tail with no measured output would crowd out the rest
            rows = rows[rows <= np.flatnonzero(signals.measured).max(initial=0)]
        rows = rows[_spread_pieces(len(rows), most)]
        x = np.empty((len(rows), len(self.terms)))
        for column, (signal, lag) in enumerate(self.terms):
            x[:, column] = signals.values[rows - lag, signal]
        return Pairs(x, signals.values[rows, 0], rows, np.array(self.y, np.int64), signals.measured[rows])
