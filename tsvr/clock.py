"""Finding the time column of a table, for identify, predict and select."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Annotated

import typer

from kernelcore.errors import DataError
from tsvr.printing.notes import note

if TYPE_CHECKING:
    import numpy as np

    from identification.data.clock import Clock
    from tsvr.records import Table

TimeOption = Annotated[
    str | None,
    typer.Option(
        "--time",
        metavar="NAME",
        help="A column of times; rows that it skips are missing. By default one named time or such.",
    ),
]
TimeFormatOption = Annotated[str | None, typer.Option(metavar="FORMAT", help="Of the times, as '%d/%m/%Y %H:%M'.")]

_TIME_NAME = re.compile(r"(?i)(t|time|timestamp|datetime|date)(\s*[(\[].*|[_ ](s|ms|sec|min|h|utc))?")


def find_clock(table: Table, signals: list[str], time: str | None, time_format: str | None) -> Clock:
    """The column that `time` names, or else one beside the `signals` that has a time's name and rises."""
    from identification.data.clock import NO_CLOCK, Clock

    if len(table) and (empty := table.line(len(table) - 1) - table.line(0) + 1 - len(table)):
        note(f"passed over {empty} empty row(s) among the data; write NA in them if samples are missing there")
    guesses = [name for name in table.names if _TIME_NAME.fullmatch(name) and name not in signals]
    for name in [table.find(time)] if time else guesses:
        if not time and _is_temperature(table, name):
            continue
        try:
            times = _times(table, name, time_format)
        except DataError as error:
            if time or not str(error).startswith(table.locate(0, name)):  # a bad cell among good times
                raise
            note(f"{error}; no gaps were looked for")
            continue
        if clock := Clock.of(name, times):
            if clock.uneven:
                raise DataError(
                    f"the times in {name!r} are uneven, and lags count samples; resample the rows to one interval, "
                    "or delete that column if they were sampled evenly"
                )
            if len(clock.lost):
                note(f"the times in {name!r} skip {len(clock.lost):,} row(s), which count as missing samples")
            return clock
        if time:
            raise DataError(f"the times in {name!r} do not rise from row to row")
    return NO_CLOCK


def is_counter(table: Table, name: str) -> bool:
    """Whether a column only numbers or times the rows."""
    from identification.data.clock import counts_rows

    return table.is_numeric(name) and counts_rows(table.numbers(name))


def _is_temperature(table: Table, name: str) -> bool:
    """Whether a column named with a capital T rises too unevenly to be the time."""
    from identification.data.clock import ticks_evenly

    return bool(re.match(r"T(?![A-Za-z])", name)) and table.is_numeric(name) and not ticks_evenly(table.numbers(name))


def _times(table: Table, name: str, time_format: str | None) -> np.ndarray:
    if table.is_numeric(name) and not time_format:
        return table.numbers(name)
    from stream.formats.times import from_text

    return from_text(table.text(name), time_format, lambda row: table.locate(row, name)) / 1e6
