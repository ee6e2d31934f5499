"""What identify, predict and select share: reading lags from an option and signals from a table."""

from __future__ import annotations

import contextlib
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from kernelcore.errors import DataError, UsageError
from tsvr.printing.notes import COMPILING, note
from tsvr.printing.progress import progress_bar

if TYPE_CHECKING:
    import numpy as np

    from stream.formats.matlab import MatlabTable
    from stream.formats.tables import TextTable

    Table = TextTable | MatlabTable

_QUIET_SECONDS = 5.0


def read_record(source: str, wanted: list[str]) -> Table:
    """Read a text table or a MATLAB file. Of that, the variables as long as the first of the `wanted` are used."""
    from stream.formats.matlab import is_matlab, read_matlab
    from stream.formats.tables import read_table

    names = [name for word in wanted for name in word.split(",")]
    return read_matlab(source, names) if is_matlab(source) else read_table(source)


def parse_lags(text: str, option: str) -> int | list[int]:
    """Read a count, a range or a list of lags. A lone number n stands for 1 to n, as it does in Python."""
    parts = [
        re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", part) for part in re.sub(r"[\s\[\]]", "", text).split(",") if part
    ]
    spans = [range(int(part[1]), int(part[2] or part[1]) + 1) if part else range(0) for part in parts]
    if not spans or not all(spans):
        raise UsageError(f"{option} is a count such as 3, a range such as 2-4, or a list such as 0,1,5, not {text!r}")
    return int(text) if text.strip().isdigit() else [lag for span in spans for lag in span]


def find_columns(table: Table, words: list[str]) -> list[str]:
    """The file's spelling of each name. A word that is no name may be several, with commas between."""
    known = {name.lower() for name in table.names}
    names = [name for word in words for name in ([word] if word.lower() in known else word.split(","))]
    return list(dict.fromkeys(map(table.find, names)))


def numbers(table: Table, names: list[str]) -> np.ndarray:
    """The columns side by side, with NaN for a missing value."""
    import numpy as np

    values = np.array([table.numbers(name) for name in names]).reshape(len(names), len(table)).T
    for row, column in np.argwhere(np.isinf(values))[:1]:
        raise DataError(f"{table.locate(row, names[column])}: the value is infinite; write NA if it is missing")
    return values


def note_spikes(table: Table, names: list[str], values: np.ndarray) -> None:
    """Name the first value of each column that lies so far out that it would rule a fit."""
    from identification.data.columns import find_spikes

    for name, column in zip(names, values.T, strict=True):
        if spikes := find_spikes(column):
            first = spikes.rows[0]
            note(
                f"{table.locate(first, name)}: {column[first]:g} is far from the usual {spikes.low:.4g} to "
                f"{spikes.high:.4g} ({len(spikes.rows):,} such in all); write NA if it is no measurement"
            )


@contextlib.contextmanager
def computing() -> Iterator[None]:
    """Say why the first run is slow, and afterwards give each distinct warning as a note."""
    from identification.narx.functions.expansion import is_compiled

    if not is_compiled():
        note(COMPILING)
    with warnings.catch_warnings(record=True) as caught:
        yield
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        note(message)


@contextlib.contextmanager
def fitting_progress() -> Iterator[Callable[[float], None]]:
    """Give a function that takes the fraction done, and shows it as a bar, or in a log as a note now and then."""
    last_note = time.monotonic()
    with progress_bar("fitting") as draw:

        def show(done: float) -> None:
            nonlocal last_note
            draw(done)
            if not sys.stderr.isatty() and time.monotonic() - last_note >= _QUIET_SECONDS:
                note(f"fitting, {done:.0%} done")
                last_note = time.monotonic()

        yield show
