"""Parquet, through pyarrow. A column's attributes are its field's metadata, and the file's are those of pandas."""

import contextlib
import dataclasses
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kernelcore.errors import DataError
from stream.formats.extras import importing_extra
from stream.readers.containers.container import UnpackedSize, Variable, fill_words, refuse_too_many
from stream.readers.containers.tables.frame import column_variable
from stream.readers.containers.tables.headed import HeadedContainer
from stream.settings.input import InputSettings

with importing_extra("parquet"):
    import pyarrow as pa
    import pyarrow.parquet as pq

_BYTES_IN_A_CELL = 8  # at the least, once it is read


@contextlib.contextmanager
def open_parquet(path: Path, settings: InputSettings) -> Iterator["ParquetContainer"]:
    with path.open("rb") as file:
        with _reporting():
            schema = pq.read_schema(file)
            text = [
                field.name for field in schema if pa.types.is_string(field.type) or pa.types.is_large_string(field.type)
            ]
            table = pq.ParquetFile(file, read_dictionary=text, page_checksum_verification=True)
        yield ParquetContainer(table, settings)


class ParquetContainer(HeadedContainer):
    """Only the columns that are needed are read. Those of lists or records hold no observations, and are left out."""

    kind = "parquet"

    def __init__(self, file: pq.ParquetFile, settings: InputSettings) -> None:
        self._file = file
        self._schema = file.schema_arrow
        self._rows = file.metadata.num_rows
        self._unpacked = UnpackedSize(settings.max_unpacked_mb)
        self._missing: frozenset[str] = frozenset()
        self._columns: dict[str, np.ndarray | pd.Series] = {}
        refuse_too_many(self._rows, settings.max_observations)
        with _reporting():
            self.attributes = dict(json.loads((self._schema.metadata or {}).get(b"PANDAS_ATTRS", b"{}")))
            self._index = (self._schema.pandas_metadata or {}).get("index_columns", [])
        super().__init__([field.name for field in self._schema if not pa.types.is_nested(field.type)])

    def declare_missing(self, fills: Iterable[float | str]) -> None:
        self._missing = fill_words(fills)

    def expect(self, names: Iterable[str]) -> None:
        headings = list({self.heading(name) for name in names if self.has(name)} - self._columns.keys())
        self._unpacked.add(max(self._rows * len(headings) * _BYTES_IN_A_CELL, self._stated_size(headings)))
        with _reporting():
            table = self._file.read(headings)
        for heading in headings:
            self._columns[heading] = _converted(table[heading])
            self._variables.pop(heading, None)

    def describe(self, heading: str) -> Variable:
        field = self._schema.field(heading)
        attributes = {key.decode(errors="replace"): _attribute(text) for key, text in (field.metadata or {}).items()}
        if heading in self._columns:
            variable = column_variable(heading, self._columns[heading], attributes, self._missing)
        else:
            # Its type is all that choosing a variable needs.
            blank = column_variable(heading, _converted(pa.chunked_array([], field.type)), attributes)
            variable = dataclasses.replace(blank, load=lambda _: self._load(heading), words=None)
        return dataclasses.replace(variable, sizes={"row": self._rows}, is_coordinate=heading in self._index)

    def locate(self, row: int, name: str) -> str:
        return f"row {row + 1}, column {self.heading(name)!r}"

    def _load(self, heading: str) -> np.ndarray:
        self.expect([heading])
        variable = self.describe(heading)
        return variable.load(()) if variable.words is None else variable.words[variable.load(())]

    def _stated_size(self, headings: list[str]) -> int:
        groups = map(self._file.metadata.row_group, range(self._file.num_row_groups))
        columns = (group.column(number) for group in groups for number in range(group.num_columns))
        return sum(column.total_uncompressed_size for column in columns if column.path_in_schema in headings)


@contextlib.contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, TypeError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise DataError(f"cut short or damaged Parquet ({' '.join(str(error).split())[:120]})") from None


def _attribute(text: bytes) -> Any:
    """Metadata is text, in which a list such as a valid range is spelt as JSON."""
    with contextlib.suppress(ValueError):
        if text.startswith(b"["):
            return np.array(json.loads(text))
    return text.decode(errors="replace")


def _converted(column: pa.ChunkedArray) -> np.ndarray | pd.Series:
    """Numbers and times as an array of our own; the types that NumPy lacks as a Series."""
    if pa.types.is_decimal(column.type) or pa.types.is_null(column.type):
        column = column.cast(pa.float64())
    if pa.types.is_integer(column.type) and column.null_count:  # which pandas would round to floats
        return column.to_pandas(types_mapper=pd.ArrowDtype)
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type) or pa.types.is_timestamp(column.type):
        return _writable(column)
    return column.to_pandas(date_as_object=False)


def _writable(column: pa.ChunkedArray) -> np.ndarray:
    """pyarrow lends a whole column as a read-only array. Nothing else uses its memory, which is taken over instead."""
    values = column.to_numpy()
    if not values.flags.writeable and column.num_chunks == 1 and not column.null_count and len(column):
        chunk = column.chunk(0)
        values = np.frombuffer(chunk.buffers()[1], values.dtype, len(chunk), chunk.offset * values.itemsize)
    return np.require(values, requirements="W")
