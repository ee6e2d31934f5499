"""A pandas DataFrame."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from kernelcore.errors import DataError
from stream.formats.text.headings import name_and_units
from stream.formats.text.numbers import MISSING, mostly_numbers, to_numbers
from stream.readers.containers.container import Variable, fill_words
from stream.readers.containers.tables.headed import HeadedContainer
from stream.readers.containers.typed import spell, typed_variable

_NUMBER_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal")  # as `infer_dtype` names them
_SAMPLE = 200


class FrameContainer(HeadedContainer):
    """The named levels of the index are columns too, and so is an index of times."""

    kind = "pandas"

    def __init__(self, frame: pd.DataFrame) -> None:
        self.attributes = {str(key): value for key, value in frame.attrs.items()}
        self._missing = MISSING
        columns = [(_heading(label), column) for label, column in frame.items()]
        self._index = {}
        for number, label in enumerate(frame.index.names):
            level = frame.index.get_level_values(number)
            heading = _heading(label) if label is not None else "time" if level.dtype.kind == "M" else None
            if heading and heading not in dict(columns):
                self._index[heading] = pd.Series(level)
        self._columns = self._index | dict(columns)
        super().__init__([*self._index, *(heading for heading, _ in columns)])

    def declare_missing(self, fills: Iterable[float | str]) -> None:
        self._missing = MISSING | fill_words(fills)
        self._variables.clear()

    def describe(self, heading: str) -> Variable:
        variable = self._as_it_is(heading)
        if variable.words is not None and self._is_numbers_as_text(variable):
            variable = dataclasses.replace(variable, load=lambda _: self._numbers(heading), is_text=False, words=None)
        return dataclasses.replace(variable, is_coordinate=heading in self._index)

    def get_label(self, name: str) -> Variable | None:
        return self._as_it_is(self.heading(name)) if self.has(name) else None

    def locate(self, row: int, name: str) -> str:
        return f"position {row}, column {self.heading(name)!r}"

    def _as_it_is(self, heading: str) -> Variable:
        return column_variable(heading, self._columns[heading], {}, self._missing)

    def _is_numbers_as_text(self, variable: Variable) -> bool:
        """pandas reads a whole column as text for one word among its numbers."""
        assert variable.words is not None
        return mostly_numbers(variable.words[variable.load(())[:_SAMPLE]], self._missing)

    def _numbers(self, heading: str) -> np.ndarray:
        text = self._as_it_is(heading)
        assert text.words is not None
        codes = text.load(())
        numbers = to_numbers(pd.Series(text.words, dtype="string"), None)
        if (bad := (np.isnan(numbers) & (text.words != ""))[codes]).any():
            word = text.words[codes[bad.argmax()]][:40]
            where = self.locate(int(bad.argmax()), heading)
            raise DataError(f"{where}: {word!r} is not a number; give fill={word!r} if it means missing")
        return numbers[codes]


def column_variable(
    heading: str, column: pd.Series | np.ndarray, attributes: dict[str, Any], missing: frozenset[str] = frozenset()
) -> Variable:
    """Describe a column of any of pandas' types. Among text, the words `missing` mean no value.

    A Series is copied when it is loaded, and an array is not.
    """
    name, units = name_and_units(heading)
    about = attributes | ({"units": units} if units else {})
    sizes = {"row": len(column)}
    if isinstance(column, np.ndarray):
        array = column
        return dataclasses.replace(typed_variable(name, sizes, about, array.dtype, lambda _: array), may_be_whole=True)
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype.kind in "fiuM":
        column = pd.Series(np.asarray(column))
    if column.dtype == object and pd.api.types.infer_dtype(column) in _NUMBER_OBJECTS:
        column = pd.to_numeric(column, dtype_backend="numpy_nullable")
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True, cache=False).dt.tz_localize(None)
    kind = column.dtype.kind
    is_plain = isinstance(column.dtype, np.dtype)
    if kind in "Mm" or (kind in "fiu" and is_plain):
        values = column.to_numpy()
        described = typed_variable(name, sizes, about, values.dtype, lambda _: values.copy())
        return dataclasses.replace(described, may_be_whole=True)
    if kind in "iu" and not column.hasnans:
        return Variable(name, sizes, about, lambda _: column.to_numpy(f"{kind}8", copy=True))
    if kind == "f" or (kind in "iu" and not (column.abs() >= 2**53).any()):  # longer codes would lose digits
        return Variable(
            name, sizes, about, lambda _: column.to_numpy(np.float64, copy=True, na_value=np.nan), may_be_whole=True
        )
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:  # cells such as lists
        codes, distinct = pd.factorize(column.map(str))
    words = spell(distinct)
    words[pd.Index(words, dtype=object).isin(missing)] = ""
    return Variable(name, sizes, about, lambda _: codes, is_text=True, words=words)


def _heading(label: Any) -> str:
    """The rows of a header that has several are joined."""
    if not isinstance(label, tuple):
        return str(label).strip()
    return " ".join(str(part).strip() for part in label if part and not str(part).startswith("Unnamed:"))
