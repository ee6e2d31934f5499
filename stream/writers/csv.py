"""Comma-separated text, with times in ISO 8601 and numbers that read back exactly."""

import csv
import re
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import xarray as xr

from stream.settings.output import OutputSettings
from stream.writers.columns import table_columns

_FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")
_OTHER_SEPARATORS = re.compile(r"[;\t\r]")  # at which a spreadsheet may split a cell that is not in quotes


def write(dataset: xr.Dataset, path: Path, settings: OutputSettings) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        write_columns(table_columns(dataset, settings.constants), file)


def write_columns(columns: dict[str, Any], file: TextIO) -> None:
    """Write a header and a line for each row. A missing value is an empty cell."""
    table = pd.DataFrame({name: _cells(column) for name, column in columns.items()}, copy=False)
    header = [_as_text(name) for name in columns]
    words = [word for name in table.select_dtypes("category") for word in table[name].cat.categories]
    may_split = any(map(_OTHER_SEPARATORS.search, (*header, *words)))
    table.to_csv(
        file,
        header=header,
        index=False,
        lineterminator="\n",
        quoting=csv.QUOTE_NONNUMERIC if may_split else csv.QUOTE_MINIMAL,
    )


def _cells(column: Any) -> Any:
    """Times and text as they will be spelt, each distinct one worked out once."""
    if column.dtype.kind == "f":
        return column.astype(np.float64, copy=False)
    if column.dtype.kind in "iub":
        return column
    codes, distinct = pd.factorize(column)
    if column.dtype.kind == "M":
        words = np.datetime_as_string(_coarsest(distinct), timezone="UTC")
    else:
        words = np.array([_as_text(word) for word in distinct], object)
    return pd.Categorical(words).take(codes, allow_fill=True)


def _coarsest(times: np.ndarray) -> np.ndarray:
    """In the largest unit that loses nothing, so that a whole column is spelt alike."""
    for unit in ("s", "ms"):
        if np.array_equal(rounded := times.astype(f"M8[{unit}]"), times):
            return rounded
    return times.astype("M8[us]")


def _as_text(value: object) -> str:
    """With an apostrophe before what a spreadsheet would run as a formula."""
    text = str(value)
    return "'" + text if text.startswith(_FORMULA_SIGNS) else text
