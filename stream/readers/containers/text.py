"""Delimited text."""

import re
from pathlib import Path

from kernelcore.errors import DataError
from stream.formats.tables import parse_table
from stream.readers.containers.container import Container, Variable

_WITH_UNITS = re.compile(r"(.+?)\s*[(\[\uff08](.+)[)\]\uff09]")


class TextContainer(Container):
    """A column headed `pressure (hPa)` is the variable `pressure`, with those units."""

    kind = "text"

    def __init__(self, path: Path) -> None:
        self._table = parse_table(path.read_bytes())
        self._variables: dict[str, Variable] = {}
        self.attributes = {}
        self._exactly: dict[str, list[str]] = {}
        self._in_any_case: dict[str, list[str]] = {}
        for header in self._table.names:
            for name in {header, _name_and_units(header)[0]}:
                self._exactly.setdefault(name, []).append(header)
                self._in_any_case.setdefault(name.lower(), []).append(header)

    def names(self) -> list[str]:
        return [_name_and_units(header)[0] for header in self._table.names]

    def has(self, name: str) -> bool:
        return bool(self._headers(name))

    def get(self, name: str) -> Variable | None:
        headers = self._headers(name)
        if len(headers) > 1:
            raise DataError(f"{len(headers)} columns are named {name!r}; rename all but one")
        if headers and headers[0] not in self._variables:
            self._variables[headers[0]] = self._describe(headers[0])
        return self._variables[headers[0]] if headers else None

    def get_label(self, name: str) -> Variable | None:
        variable = self.get(name)
        if variable and not variable.is_text and self._table.is_code(header := self._headers(name)[0]):
            return self._describe(header, as_text=True)
        return variable

    def locate(self, row: int, name: str) -> str:
        return self._table.locate(row, self._headers(name)[0])

    def _describe(self, header: str, *, as_text: bool = False) -> Variable:
        name, units = _name_and_units(header)
        about = (name, {"row": len(self._table)}, {"units": units or self._table.units(header)})
        if not as_text and self._table.is_numeric(header):
            return Variable(*about, lambda _: self._table.numbers(header), may_be_whole=True)
        codes, words = self._table.coded_text(header)
        return Variable(*about, lambda _: codes, is_text=True, words=words)

    def _headers(self, name: str) -> list[str]:
        return self._exactly.get(name) or self._in_any_case.get(name.lower(), [])


def _name_and_units(header: str) -> tuple[str, str]:
    parts = _WITH_UNITS.fullmatch(header)
    return (parts[1], parts[2]) if parts else (header, "")
