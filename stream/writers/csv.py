"""Comma-separated text, with times in ISO 8601 and numbers that read back exactly."""

import re
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import xarray as xr

from stream.readers.dataset.screening import REASONS
from stream.settings.output import OutputSettings
from stream.writers.columns import constant_columns, is_whole_with_gaps, row_columns
from thinning.observations import DIMENSION, PLACE_COLUMNS

_ROWS_AT_ONCE = 20_000


def write_csv(dataset: xr.Dataset, path: Path, settings: OutputSettings) -> None:
    columns = row_columns(dataset)
    for name, column in columns.items():
        if name in dataset.coords and name not in PLACE_COLUMNS and is_whole_with_gaps(column):
            columns[name] = pd.array(column, "Int64")
    columns |= constant_columns(settings.constants, dataset.sizes[DIMENSION], columns)
    if "reason" in columns:
        columns["reason"] = np.array(REASONS)[columns["reason"]]
    with path.open("w", encoding="utf-8", newline="") as file:
        write_columns(columns, file)


def write_columns(columns: dict[str, np.ndarray], file: TextIO) -> None:
    """A header and a line for each row. A missing value is an empty cell."""
    arrays = [_coarsest(column) if column.dtype.kind == "M" else column for column in columns.values()]
    file.write(",".join(map(_quote, columns)) + "\n")
    for start in range(0, len(arrays[0]), _ROWS_AT_ONCE):
        cells = [_cells(column[start : start + _ROWS_AT_ONCE]) for column in arrays]
        file.write("\n".join(map(",".join, zip(*cells, strict=True))) + "\n")


def _coarsest(times: np.ndarray) -> np.ndarray:
    """In the largest unit that loses nothing, so that a whole column is spelt alike."""
    for unit in ("s", "ms"):
        if np.array_equal(rounded := times.astype(f"M8[{unit}]"), times, equal_nan=True):
            return rounded
    return times.astype("M8[us]")


def _cells(column: np.ndarray) -> list[str]:
    """Each distinct value is spelt once: times, errors and categories repeat."""
    codes, distinct = pd.factorize(column)
    if column.dtype.kind == "M":
        words = np.datetime_as_string(distinct, timezone="UTC").tolist()
    else:
        words = list(map(repr if column.dtype.kind in "fiu" else _quote, distinct.tolist()))
    return np.array([*words, ""], object)[codes].tolist()


def _quote(value: object) -> str:
    text = str(value)
    if text.startswith(("=", "+", "-", "@", "\t", "\r")):  # a spreadsheet would run it as a formula
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text
