"""The time column of a record: which it is, how fast it ticks, and where it jumps."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from kernelcore.errors import DataError
from tsvr.printing.notes import note

if TYPE_CHECKING:
    import numpy as np

    from stream.formats.tables import TextTable

TimeOption = Annotated[
    str | None,
    typer.Option(
        "--time", metavar="NAME", help="A column of times; a jump in it is a gap. By default one named time or such."
    ),
]
TimeFormatOption = Annotated[str | None, typer.Option(metavar="FORMAT", help="Of the times, as '%d/%m/%Y %H:%M'.")]

_TIME_NAME = re.compile(r"(?i)(t|time|timestamp|datetime|date)(\s*[(\[].*|[_ ](s|ms|sec|min|h|utc))?")
_JUMP = 1.5  # steps
_SAME_STEP = 0.1


class Clock(NamedTuple):
    name: str | None
    breaks: np.ndarray  # the rows before which it jumps or starts again
    step: float | None  # in seconds, or in the unit of a column of numbers; None if unknown or uneven

    def check_step(self, source: str, step: float | None, whose: str) -> None:
        """Lags count samples, so a model holds for one sampling interval."""
        if self.step and step and abs(self.step / step - 1) > _SAME_STEP:
            raise DataError(
                f"{source}: {self.name!r} advances by {self.step:.4g} a row, but by {step:.4g} in {whose}; "
                "resample the rows, or convert the times if only their unit differs"
            )


def find_clock(table: TextTable, signals: list[str], time: str | None, time_format: str | None) -> Clock:
    """The column that `time` names, or else one beside the `signals` that has a time's name and rises."""
    import numpy as np

    if len(table) and (empty := table.line(len(table) - 1) - table.line(0) + 1 - len(table)):
        note(f"passed over {empty} empty row(s) among the data; write NA in them if samples are missing there")
    guesses = [name for name in table.names if _TIME_NAME.fullmatch(name) and name not in signals]
    for name in [table.find(time)] if time else guesses:
        if not time and _is_temperature(table, name):
            continue
        try:
            steps = np.diff(_times(table, name, time_format))
        except DataError as error:
            if time or not str(error).startswith(table.locate(0, name)):  # a bad cell among good times
                raise
            note(f"{error}; no gaps were looked for")
            continue
        if not len(steps):
            return Clock(name, np.empty(0, int), None)
        if np.count_nonzero(steps < 0) > 0.9 * len(steps):
            raise DataError(f"the times in {name!r} run backwards; sort the rows with the oldest first")
        if np.count_nonzero(steps > 0) > 0.8 * len(steps):
            middle, long = np.quantile(steps[steps > 0], [0.5, 0.9])
            if uneven := long > _JUMP * middle:
                note(f"the times in {name!r} are uneven, but the rows are taken to be evenly spaced")
            jumps = (steps < 0) | (steps > _JUMP * long)
            return Clock(name, np.flatnonzero(jumps) + 1, None if uneven else float(np.nanmean(steps[~jumps])))
        if time:
            raise DataError(f"the times in {name!r} do not rise from row to row")
    return Clock(None, np.empty(0, int), None)


def is_counter(table: TextTable, name: str) -> bool:
    """Whether a column only numbers or times the rows, by rising in equal steps."""
    import numpy as np

    steps = np.diff(table.numbers(name)) if table.is_numeric(name) else np.empty(0)
    return bool(len(steps) and steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-3, atol=0))


def _is_temperature(table: TextTable, name: str) -> bool:
    """A capital T is the time only if most of its steps are alike."""
    import numpy as np

    if not re.match(r"T(?![A-Za-z])", name) or not table.is_numeric(name) or len(table) < 3:
        return False
    steps = np.diff(table.numbers(name))
    return bool(np.isclose(steps, np.sort(steps)[len(steps) // 2], rtol=0.02, atol=0).mean() <= 0.5)


def _times(table: TextTable, name: str, time_format: str | None) -> np.ndarray:
    if table.is_numeric(name) and not time_format:
        return table.numbers(name)
    from stream.formats.times import from_text

    return from_text(table.text(name), time_format, lambda row: table.locate(row, name)) / 1e6
