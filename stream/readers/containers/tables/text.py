"""Delimited text."""

import functools
from collections.abc import Iterable
from pathlib import Path

from stream.formats.tables import parse_table
from stream.formats.text.headings import name_and_units
from stream.readers.containers.container import Variable, fill_words
from stream.readers.containers.tables.headed import HeadedContainer


class TextContainer(HeadedContainer):
    kind = "text"

    def __init__(self, path: Path, fills: Iterable[float | str] = ()) -> None:
        self.attributes = {}
        self._path = path
        self._parse(fill_words(fills))

    def declare_missing(self, fills: Iterable[float | str]) -> None:
        if not fill_words(fills) <= self._missing:
            self._parse(self._missing | fill_words(fills))

    def describe(self, heading: str) -> Variable:
        if not self._table.is_numeric(heading):
            return self._as_text(heading)
        numbers = functools.partial(self._table.numbers, heading, advice="; give --fill {} if it means missing")
        name = name_and_units(heading)[0]
        about = {"units": self._table.units(heading)}
        # pandas and R write their row numbers first, in the one column that has no name.
        is_index = heading == "column1" and "column2" not in self._table.names
        return Variable(name, self._sizes, about, lambda _: numbers(), may_be_whole=True, is_coordinate=is_index)

    def get_label(self, name: str) -> Variable | None:
        variable = self.get(name)
        if variable and not variable.is_text and self._table.is_code(self.heading(name)):
            return self._as_text(self.heading(name))
        return variable

    def locate(self, row: int, name: str) -> str:
        return self._table.locate(row, self.heading(name))

    def _parse(self, missing: frozenset[str]) -> None:
        self._missing = missing
        self._table = parse_table(self._path.read_bytes(), missing=missing)
        self._sizes = {"row": len(self._table)}
        super().__init__(self._table.names)

    def _as_text(self, heading: str) -> Variable:
        codes, words = self._table.coded_text(heading)
        about = {"units": self._table.units(heading)}
        return Variable(name_and_units(heading)[0], self._sizes, about, lambda _: codes, is_text=True, words=words)
