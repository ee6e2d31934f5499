"""What every kind of file looks like to the rest of the reader."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelcore.errors import DataError

_FAMILIES = {"hdf4": "netcdf", "zarr": "netcdf", "xarray": "netcdf", "parquet": "text", "pandas": "text"}


@dataclass(frozen=True)
class Variable:
    """A variable that has not been read yet. `load` takes an index and gives the numbers as they are stored."""

    name: str
    sizes: dict[str, int]
    attributes: dict[str, Any]
    load: Callable[[Any], np.ndarray]
    is_text: bool = False
    may_be_whole: bool = False  # integers that are loaded as floats
    words: np.ndarray | None = None  # where text is stored as indices into these
    is_coordinate: bool = False  # it labels other variables, and is thinned only if asked for by name


class Container(ABC):
    """Named variables and global attributes.

    `kind` names the format. `family` names the format whose rules it is read by: `netcdf` for arrays on dimensions,
    `text` for the columns of a table, or `bufr`.
    """

    kind: str
    attributes: dict[str, Any]

    @property
    def family(self) -> str:
        return _FAMILIES.get(self.kind, self.kind)

    @abstractmethod
    def names(self) -> list[str]:
        """Every variable, with its group."""

    @abstractmethod
    def get(self, name: str) -> Variable | None:
        """The variable of that name, in any letter case."""

    def get_label(self, name: str) -> Variable | None:
        """As `get`, for a variable that is passed through and not computed with."""
        return self.get(name)

    def has(self, name: str) -> bool:
        return self.get(name) is not None

    def has_group(self, name: str) -> bool:
        return False

    def expect(self, names: Iterable[str]) -> None:  # noqa: B027
        """Hear which variables will be read, for a container that is best decoded in one pass."""

    def declare_missing(self, fills: Iterable[float | str]) -> None:  # noqa: B027
        """Hear the `fill` setting, for a container in which a word may stand among numbers."""

    def locate(self, row: int, name: str) -> str:
        return f"{name}[{row}]"


def refuse_too_many(count: int, limit: int) -> None:
    if count > limit:
        raise DataError(f"holds more than {limit:,} observations; the limit is input.max_observations")
