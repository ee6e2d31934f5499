"""Comma-separated text, with times in ISO 8601 and numbers that read back exactly."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from stream.readers.screening import REASONS
from stream.settings.output import OutputSettings
from stream.writers.columns import constant_columns, row_columns
from thinning.observations import DIMENSION

_ROWS_AT_ONCE = 20_000


def write_csv(dataset: xr.Dataset, path: Path, settings: OutputSettings) -> None:
    columns = row_columns(dataset)
    columns |= constant_columns(settings.constants, dataset.sizes[DIMENSION], columns)
    if "reason" in columns:
        columns["reason"] = np.array(REASONS)[columns["reason"]]
    for name, column in columns.items():
        if column.dtype.kind == "M":  # with one precision for the whole column
            known = column[~np.isnat(column)]
            columns[name] = column.astype(
                next((f"M8[{u}]" for u in ("s", "ms") if (known.astype(f"M8[{u}]") == known).all()), "M8[us]")
            )
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(map(_quote, columns)) + "\n")
        for start in range(0, dataset.sizes[DIMENSION], _ROWS_AT_ONCE):
            cells = [_cells(column[start : start + _ROWS_AT_ONCE]) for column in columns.values()]
            file.write("\n".join(map(",".join, zip(*cells, strict=True))) + "\n")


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
