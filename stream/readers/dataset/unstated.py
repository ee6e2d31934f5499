"""Refusing numbers that a file does not say how to read: undeclared fill values, and packing of its own kind."""

import re

import numpy as np

from kernelcore.errors import DataError
from stream.readers.columns.columns import Columns
from stream.readers.columns.unpacking import Column
from stream.settings.profile import Packing, Profile, Quantity

_USUAL_FILL = re.compile(r"-99(\.9+)?|-?9{3,}(\.9+)?|-?3276[78]|6553[45]|.*e\+[23]\d")
_PACKING = re.compile(r"(?i)slope|intercept|scale|scal(e|ing)[_ ]?factor|offset|add[_ ]?offset")


def refuse_unstated(quantity: Quantity, columns: Columns, recipe: Profile, rows: np.ndarray) -> None:
    """For a file that no profile describes. `rows` are those that have passed the screen so far."""
    measured = quantity.speed or quantity.source
    for source in (measured, quantity.direction, quantity.bias, *quantity.background):
        if isinstance(source, str):
            _refuse_foreign_packing(columns[source], recipe.packing)
            is_bounded = source == quantity.direction or (source == measured and quantity.bounds)
            if not recipe.fill and not is_bounded:
                _refuse_fill(columns[source], rows)


def _refuse_foreign_packing(column: Column, packing: Packing) -> None:
    if column.is_whole and packing == Packing():
        for name, value in column.attributes.items():
            neutral = 0 if name.lower().endswith(("offset", "intercept")) else 1
            if _PACKING.fullmatch(name) and np.asarray(value).dtype.kind in "fiu" and np.any(value != neutral):
                raise DataError(f"{column.name} is packed by {name}, which is not CF; name it in a profile's [packing]")


def _refuse_fill(column: Column, rows: np.ndarray) -> None:
    """A fill value that was fitted as a measurement would ruin its surroundings."""
    if column.declares_fill:
        return
    numbers = column.stored[rows][~np.isnan(column.numbers(rows))].astype(np.float64)  # as `--fill` takes them
    for extreme in (np.fmin.reduce(numbers, initial=0), np.fmax.reduce(numbers, initial=0)):
        if _USUAL_FILL.fullmatch(spelt := f"{extreme:.7g}"):
            others = np.fmax.reduce(np.abs(numbers[numbers != extreme]), initial=0)
            # A short run of nines, or a huge number, may well be the largest measurement.
            if others < abs(extreme) * (1e-6 if "e" in spelt else 0.5 if -999 < extreme < 1000 else 0.9):
                raise DataError(
                    f"{column.name} holds {spelt}; give --fill {spelt} if it means missing, else --fill none"
                )
