"""What every kind of file looks like to the rest of the reader."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kernelcore.errors import DataError
from stream.formats.files import TOO_LARGE
from stream.originals import Original

# The attribute of a variable whose times came decoded, so that no setting says how to read them.
IS_DATETIME = "_is_datetime"
# The attribute of a variable whose scale may be meant as a divisor.
MAY_DIVIDE = "_may_divide"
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
    attributes: Mapping[str, Any]
    path: Path | None = None  # of the local, unpacked file, while it is open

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

    def expect_strips(self, dimension: str) -> None:  # noqa: B027
        """Hear that the variables will be read in parts along a dimension."""

    def declare_missing(self, fills: Iterable[float | str]) -> None:  # noqa: B027
        """Hear the `fill` setting, for a container in which a word may stand among numbers."""

    def original(self, read: Sequence["Container"]) -> Original:
        """The file, for a writer that copies its records. `read` are the parts of it that are being thinned."""
        assert self.path
        return Original(self.path.read_bytes())

    def records(self, rows: np.ndarray) -> list[np.ndarray]:
        """The number, in the file, of the record or the records that each of some rows is made of."""
        return [rows]

    def locate(self, row: int, name: str) -> str:
        return f"{name}[{row}]"


class UnpackedSize:
    """Adds up what a container is about to unpack, and refuses to pass the limit."""

    def __init__(self, max_mb: int) -> None:
        self._max_mb = max_mb
        self._bytes = 0

    def add(self, size: int) -> None:
        self._bytes += size
        if self._bytes > self._max_mb << 20:
            raise DataError(TOO_LARGE.format(self._max_mb))


def refuse_too_many(count: int, limit: int) -> None:
    if count > limit:
        raise DataError(f"holds more than {limit:,} observations; the limit is input.max_observations")


def fill_words(fills: Iterable[float | str]) -> frozenset[str]:
    """The words of the `fill` setting. "none" is no word for missing: it turns the search for fill values off."""
    return frozenset(fill for fill in fills if isinstance(fill, str) and fill != "none")
