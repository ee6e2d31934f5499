"""The times of a record's rows: how fast they advance, where rows were lost, and where they jump."""

from typing import NamedTuple, Self

import numpy as np

from identification.data.cleaning import LONGEST_FILLED
from kernelcore.errors import DataError

_JUMP = 1.5  # steps
_SAME_STEP = 0.1
_JITTER = 0.25  # steps
_LEAST_SINGLE = 0.2  # the share of the steps that must have lost no row


class Clock(NamedTuple):
    """What a column of times says of the rows. `NO_CLOCK` stands for a table without one."""

    name: str | None
    breaks: np.ndarray  # the rows before which it jumps or starts again
    step: float | None  # in seconds, or in the unit of a column of numbers; None if unknown or uneven
    uneven: bool = False
    lost: np.ndarray = np.empty(0, int)  # for each row that the logger lost, the row that follows it

    @classmethod
    def of(cls, name: str, times: np.ndarray) -> Self | None:
        """Read the column `name`, or return None if its values do not mostly rise."""
        steps = np.diff(times)
        if not len(steps):
            return cls(name, np.empty(0, int), None)
        if np.count_nonzero(steps < 0) > 0.9 * len(steps):
            raise DataError(f"the times in {name!r} run backwards; sort the rows with the oldest first")
        if np.count_nonzero(steps > 0) <= 0.8 * len(steps):
            return None
        if step := _grid_step(steps[steps > 0]):
            lost = np.rint(np.nan_to_num(steps) / step).clip(1) - 1
            jumps = (steps < 0) | (lost > LONGEST_FILLED)
            after = np.repeat(np.arange(1, len(times)), np.where(jumps, 0, lost).astype(int))
            return cls(name, np.flatnonzero(jumps) + 1, step, lost=after)
        middle, long = np.quantile(steps[steps > 0], [0.5, 0.9])
        uneven = bool(long > _JUMP * middle)
        jumps = (steps < 0) | (steps > _JUMP * long)
        return cls(name, np.flatnonzero(jumps) + 1, None if uneven else float(np.nanmean(steps[~jumps])), uneven)

    def places(self, rows: int) -> np.ndarray:
        """Where each of a table's rows lies once the lost ones are put back."""
        return np.arange(rows) + np.searchsorted(self.lost, np.arange(rows), side="right")

    def on_grid(self, values: np.ndarray) -> np.ndarray:
        """A table with a row of NaN for each lost one."""
        return np.insert(values, self.lost, np.nan, axis=0)

    def check_step(self, source: str, step: float | None, whose: str) -> None:
        """Refuse a sampling interval other than `step`: lags count samples, so a model holds for one interval."""
        if self.step and step and abs(self.step / step - 1) > _SAME_STEP:
            raise DataError(
                f"{source}: {self.name!r} advances by {self.step:.4g} a row, but by {step:.4g} in {whose}; "
                "resample the rows, or convert the times if only their unit differs"
            )


NO_CLOCK = Clock(None, np.empty(0, int), None)


def _grid_step(steps: np.ndarray) -> float | None:
    """The interval of which nearly all the steps are whole multiples, if it is one of the common steps."""
    rough = np.quantile(steps, _LEAST_SINGLE, method="lower")
    step = steps[(steps > rough / _JUMP) & (steps < rough * _JUMP)].mean()
    multiples = steps[steps <= (LONGEST_FILLED + 1) * step] / step
    return float(step) if np.mean(np.abs(multiples - np.rint(multiples)) <= _JITTER) >= 0.9 else None


def counts_rows(values: np.ndarray) -> bool:
    """Whether a column only numbers or times the rows, by rising in equal steps."""
    steps = np.diff(values)
    return bool(len(steps) and steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-3, atol=0))


def ticks_evenly(values: np.ndarray) -> bool:
    """Whether most steps from row to row are alike."""
    steps = np.diff(values)
    return len(steps) < 2 or bool(np.isclose(steps, np.sort(steps)[len(steps) // 2], rtol=0.02, atol=0).mean() > 0.5)
