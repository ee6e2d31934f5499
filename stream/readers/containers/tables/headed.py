"""What the containers of tables share: finding a column by its heading."""

from abc import abstractmethod
from collections.abc import Sequence

from kernelcore.errors import DataError
from stream.formats.text.headings import name_and_units
from stream.readers.containers.container import Container, Variable


class HeadedContainer(Container):
    """A column headed `pressure (hPa)` is the variable `pressure`, with those units."""

    def __init__(self, headings: Sequence[str]) -> None:
        self._names = [name_and_units(heading)[0] for heading in headings]
        self._variables: dict[str, Variable] = {}
        self._exactly: dict[str, list[str]] = {}
        self._in_any_case: dict[str, list[str]] = {}
        for heading, bare in zip(headings, self._names, strict=True):
            for name in {heading, bare}:
                self._exactly.setdefault(name, []).append(heading)
                self._in_any_case.setdefault(name.lower(), []).append(heading)

    @abstractmethod
    def describe(self, heading: str) -> Variable:
        """The column with exactly this heading."""

    def names(self) -> list[str]:
        return self._names

    def has(self, name: str) -> bool:
        return bool(self._headings(name))

    def get(self, name: str) -> Variable | None:
        if not self.has(name):
            return None
        if (heading := self.heading(name)) not in self._variables:
            self._variables[heading] = self.describe(heading)
        return self._variables[heading]

    def heading(self, name: str) -> str:
        """The whole heading of a column that the table has."""
        first, *others = self._headings(name)
        if others:
            raise DataError(f"{len(others) + 1} columns are named {name!r}; rename all but one")
        return first

    def _headings(self, name: str) -> list[str]:
        return self._exactly.get(name) or self._in_any_case.get(name.lower(), [])
