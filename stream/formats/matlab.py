"""MATLAB files, in which identification benchmarks are published, as tables."""

import collections
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kernelcore.errors import DataError
from stream.formats.files import naming, plain_file
from stream.formats.secret_urls import hide
from stream.formats.tables import listing
from stream.formats.urls import file_name

_MOST_COLUMNS = 1000  # of one matrix


def is_matlab(source: str | Path) -> bool:
    """Whether a file is named as MATLAB's are, gzipped or not."""
    return file_name(source).lower().removesuffix(".gz").endswith(".mat")


class MatlabTable:
    """Vectors of one length as columns, with the calls of a `TextTable`. Rows count from 1, as in MATLAB.

    The length is that of the first of the `wanted` variables that the file has, or else the commonest.
    """

    def __init__(self, vectors: dict[str, np.ndarray], source: str, wanted: Sequence[str]) -> None:
        self._vectors = vectors
        self._source = source
        lengths = [len(vectors[found[0]]) for name in wanted if (found := self._matches(name))]
        self._length = lengths[0] if lengths else collections.Counter(map(len, vectors.values())).most_common()[0][0]
        self.names = [name for name, vector in vectors.items() if len(vector) == self._length]

    def __len__(self) -> int:
        return self._length

    def _matches(self, name: str) -> list[str]:
        return (
            [name] if name in self._vectors else [own for own in self._vectors if own.lower() == name.strip().lower()]
        )

    def find(self, name: str) -> str:
        """The variable's name as the file spells it."""
        found = self._matches(name)
        if len(found) != 1:
            raise DataError(f"{self._source}: no column {name!r}; the columns are {listing(list(self._vectors))}")
        if found[0] not in self.names:
            length = len(self._vectors[found[0]])
            raise DataError(f"{self._source}: {found[0]!r} has {length:,} samples, but the others have {len(self):,}")
        return found[0]

    def line(self, row: int) -> int:
        """The number of a row in messages."""
        return int(row) + 1

    def locate(self, row: int, name: str) -> str:
        """Where a value is, to begin a message with."""
        return f"{self._source}: row {self.line(row)}, column {self.find(name)!r}"

    def is_numeric(self, name: str) -> bool:
        """Always, since other variables are passed over."""
        return True

    def is_switch(self, name: str) -> bool:
        """Never, since logical variables are numbers already."""
        return False

    def numbers(self, name: str) -> np.ndarray:
        """A column in float64."""
        return self._vectors[self.find(name)].astype(np.float64)

    def text(self, name: str) -> np.ndarray:
        """A column with every digit that the file has."""
        return self._vectors[self.find(name)].astype(str).astype(object)


def read_matlab(source: str | Path, wanted: Sequence[str] = ()) -> MatlabTable:
    """Read the real vectors of a file of version 4 to 7.

    A field of a structure is named `data.u`. The signals of a matrix run along its longer side, and are named `u1`,
    `u2` and so on, or `u1_1` if the name ends in a digit.
    """
    from scipy.io.matlab import MatReadError, loadmat

    with naming(source), plain_file(source) as path, path.open("rb") as file:
        try:
            variables = loadmat(file, simplify_cells=True)
        except NotImplementedError:
            raise DataError("a MATLAB file of version 7.3 is not read; save it with -v7") from None
        except (MatReadError, OSError, ValueError, TypeError, IndexError, zlib.error):
            raise DataError("cut short, damaged, or no MATLAB file") from None
        # The names of SciPy's own entries start with two underscores.
        vectors = dict(_vectors({name: value for name, value in variables.items() if not name.startswith("__")}))
        if not vectors:
            raise DataError("there are no vectors of real numbers; save those of an iddata, table or timeseries apart")
    return MatlabTable(vectors, str(hide(source)), wanted)


def _vectors(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in variables.items():
        if isinstance(value, dict):
            yield from _vectors(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and value.size > 1:
            if value.ndim == 1:
                yield prefix + name, value
            elif value.ndim == 2 and min(value.shape) <= _MOST_COLUMNS:
                for number, signal in enumerate(value.T if len(value) >= value.shape[1] else value, start=1):
                    yield f"{prefix}{name}{'_' * name[-1].isdigit()}{number}", signal
