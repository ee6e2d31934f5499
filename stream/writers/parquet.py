"""Parquet, with each column's attributes in its field, and the global ones where pandas looks for them."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xarray as xr

from stream.settings.output import OutputSettings
from stream.writers.columns import describe, describe_file, table_columns, valid_text
from thinning.observations import value_names


def write(dataset: xr.Dataset, path: Path, settings: OutputSettings) -> None:
    values = value_names(dataset)
    arrays = {name: _array(column) for name, column in table_columns(dataset, settings.constants).items()}
    fields = [pa.field(name, array.type, metadata=_metadata(dataset, name, values)) for name, array in arrays.items()]
    constants = [name for name in arrays if name not in dataset.variables]
    attributes = {key: _plain(value) for key, value in describe_file(dataset, constants).items()}
    schema = pa.schema(fields, {"PANDAS_ATTRS": json.dumps(attributes, default=valid_text)})
    with path.open("wb") as file:
        pq.write_table(pa.table(list(arrays.values()), schema=schema), file)


def _array(column: Any) -> pa.Array:
    """A missing value is a null, and times are in UTC."""
    if column.dtype.kind == "M":
        return pa.array(column.astype("M8[us]"), pa.timestamp("us", "UTC"), from_pandas=True)
    return pa.array(column, from_pandas=True)


def _metadata(dataset: xr.Dataset, name: str, values: list[str]) -> dict[str, str]:
    about = describe(dataset, name, values)
    if name == "reason":  # which is in words here
        about = {"long_name": about["long_name"]}
    return {valid_text(key): valid_text(_plain(value)) for key, value in about.items()}


def _plain(value: Any) -> Any:
    """In Python's own types. JSON has no NaN, so that is null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float) and not np.isfinite(value):
        return None
    return valid_text(value) if isinstance(value, str | bytes) else value
