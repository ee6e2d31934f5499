"""What identify, predict and select share: their options, and reading signals in time order from a table."""

from __future__ import annotations

import contextlib
import re
import sys
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from kernelcore.errors import DataError, UsageError

if TYPE_CHECKING:
    import numpy as np

    from stream.tables import TextTable

TimeOption = Annotated[
    str | None,
    typer.Option(
        "--time", metavar="NAME", help="A column of times; a jump in it is a gap. By default one named time or such."
    ),
]
TimeFormatOption = Annotated[str | None, typer.Option(metavar="FORMAT", help="Of the times, as '%d/%m/%Y %H:%M'.")]

_TIME_NAME = re.compile(r"(?i)(t|time|timestamp|datetime|date)(\s*[(\[].*|[_ ](s|ms|sec|min|h|utc))?")


def printable(text: str) -> str:
    """What a file says cannot steer the terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)


def note(text: str) -> None:
    print(printable(f"tsvr: {text}"), file=sys.stderr)


@contextlib.contextmanager
def warnings_as_notes() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        yield
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        note(message)


def announce_compiling() -> None:
    from identification.expansion import is_compiled

    if not is_compiled():
        note("compiling the solvers, which takes up to a minute the first time")


def parse_lags(text: str, option: str) -> int | list[int]:
    """A lone number n stands for 1 to n, as it does in Python."""
    parts = [
        re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", part) for part in re.sub(r"[\s\[\]]", "", text).split(",") if part
    ]
    spans = [range(int(part[1]), int(part[2] or part[1]) + 1) if part else range(0) for part in parts]
    if not spans or not all(spans):
        raise UsageError(f"{option} is a count such as 3, a range such as 2-4, or a list such as 0,1,5, not {text!r}")
    return int(text) if text.strip().isdigit() else [lag for span in spans for lag in span]


def find_columns(table: TextTable, words: list[str]) -> list[str]:
    """The file's spelling of each name. A word that is no name may be several, with commas between."""
    known = {name.lower() for name in table.names}
    names = [name for word in words for name in ([word] if word.lower() in known else word.split(","))]
    return list(dict.fromkeys(map(table.find, names)))


def numbers(table: TextTable, names: list[str]) -> np.ndarray:
    """The columns side by side, with NaN for a missing value."""
    import numpy as np

    values = np.array([table.numbers(name) for name in names]).reshape(len(names), len(table)).T
    for row, column in np.argwhere(np.isinf(values))[:1]:
        raise DataError(f"{table.locate(row, names[column])}: the value is infinite; write NA if it is missing")
    return values


def is_counter(table: TextTable, name: str) -> bool:
    """Whether a column only numbers the rows."""
    import numpy as np

    return table.is_numeric(name) and bool(np.all(np.diff(table.numbers(name)) == 1))


def find_breaks(
    table: TextTable, signals: list[str], time: str | None, time_format: str | None
) -> tuple[str | None, np.ndarray]:
    """The time column, if there is one beside the `signals`, and the rows before which it jumps or starts again."""
    import numpy as np

    if len(table) and (empty := table.line(len(table) - 1) - table.line(0) + 1 - len(table)):
        note(f"passed over {empty} empty row(s) among the data; write NA in them if samples are missing there")
    for name in [table.find(time)] if time else filter(_TIME_NAME.fullmatch, table.names):
        if name in signals and not time:
            continue
        try:
            steps = np.diff(_times(table, name, time_format))
        except DataError as error:
            if time or not str(error).startswith(table.locate(0, name)):  # a bad cell among good times
                raise
            note(f"{error}; no gaps were looked for")
            continue
        if np.count_nonzero(steps < 0) > 0.9 * len(steps):
            raise DataError(f"the times in {name!r} run backwards; sort the rows with the oldest first")
        if np.count_nonzero(steps > 0) > 0.8 * len(steps):
            middle, long = np.quantile(steps[steps > 0], [0.5, 0.9])
            if long > 1.5 * middle:
                note(f"the times in {name!r} are uneven, but the rows are taken to be evenly spaced")
            return name, np.flatnonzero((steps < 0) | (steps > 1.5 * long)) + 1
        if time:
            raise DataError(f"the times in {name!r} do not rise from row to row")
    return None, np.empty(0, int)


def _times(table: TextTable, name: str, time_format: str | None) -> np.ndarray:
    if table.is_numeric(name) and not time_format:
        return table.numbers(name)
    from stream.times import from_text

    return from_text(table.text(name), time_format, lambda row: table.locate(row, name))
