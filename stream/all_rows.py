"""Every row of an input, marked with what became of it."""

from typing import Any

import numpy as np
import xarray as xr

from kernelcore.errors import UsageError
from stream.readers.containers.opening import Readable
from stream.readers.dataset.screening import REASONS
from stream.readers.granule import read_rows
from stream.settings import Settings
from stream.settings.input import InputSettings
from thinning.companions import MEMBER, RAW
from thinning.observations import DIMENSION, SCREENS, value_names

KEPT_ROWS = "model_kept_row"
_KEPT = {
    "long_name": "whether the thinning kept this row",
    "flag_values": np.arange(2, dtype=np.int8),
    "flag_meanings": "no yes",
}
_REASON = {
    "long_name": "what became of this row",
    "flag_values": np.arange(len(REASONS), dtype=np.int8),
    "flag_meanings": " ".join(REASONS),
}


def read_all_rows(source: Readable, settings: InputSettings | Settings | None = None) -> xr.Dataset:
    """Read as `read` does, but with the rejected rows too. The coordinate `reason` is 0 for the rows that pass.

    >>> import pathlib, tempfile, stream
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "buoys.csv")
    ...     _ = path.write_text("lat,lon,sst\\n10,20,26.5\\n11,20,\\n")
    ...     rows = stream.read_all_rows(path)
    >>> [REASONS[reason] for reason in rows["reason"].values]
    ['kept', 'missing']
    """
    return read_rows(source, settings or InputSettings(), every_row=True)


def usable_rows(rows: xr.Dataset) -> xr.Dataset:
    """Select the rows that `read` gives from those that `read_all_rows` gave.

    >>> rows = xr.Dataset({"sst": ("obs", [26.5, -5.0])}, {"reason": ("obs", [0, 8])})
    >>> usable_rows(rows)["sst"].values
    array([26.5])
    """
    return rows.isel({DIMENSION: rows["reason"].values == 0}).drop_vars("reason")


def mark_rows(kept: xr.Dataset, rows: xr.Dataset) -> xr.Dataset:
    """Lay a thinned dataset over the rows of its input, from `read_all_rows`.

    A row that was not kept has its measured value, a count of 0 and the reason.

    >>> rows = xr.Dataset({"sst": ("obs", [26.5, 27.0])}, {"source_index": ("obs", [0, 1]), "reason": ("obs", [0, 0])})
    >>> mark_rows(usable_rows(rows).isel(obs=[1]), rows)["kept"].values.tolist()
    [0, 1]
    """
    index = rows["source_index"].values
    if "source_index" not in kept.variables or not np.isin(kept["source_index"].values, index).all():
        raise UsageError("the kept points are not rows of this input")
    places = np.searchsorted(index, kept["source_index"].values)
    reason = np.where(rows["reason"].values == 0, REASONS.index("thinned"), rows["reason"].values).astype(np.int8)
    for screen, listed in SCREENS.items():
        if listed in kept.variables:
            reason[np.isin(index, kept[listed].values)] = REASONS.index(screen)
    reason[places] = REASONS.index("kept")

    # CF allows no data in a row that lacks a coordinate.
    placed = np.logical_and.reduce(
        [rows[name].notnull().values for name in ("lat", "lon", "time") if name in rows.coords]
    )
    measured = {RAW.of(name): name for name in value_names(kept)}
    variables: dict[Any, Any] = {}
    for name in kept.data_vars:
        variable = kept.variables[name]  # `kept[name]` would look through all the others for its coordinates
        if variable.dims != (DIMENSION,):
            variables[name] = variable
            continue
        origin = measured.get(str(name), name)
        if origin in rows.data_vars:
            column = np.where(placed, rows.variables[origin].values, np.nan)
        else:
            column = np.full(len(index), np.nan if variable.dtype.kind == "f" else 0, variable.dtype)
        column[places] = variable.values
        variables[name] = (DIMENSION, column, variable.attrs)
    variables[KEPT_ROWS] = ("model_kept", places, {"long_name": "the kept rows, in the order of the model"})
    marks = {"kept": (DIMENSION, (reason == 0).astype(np.int8), _KEPT), "reason": (DIMENSION, reason, _REASON)}
    coordinates = rows.drop_dims(MEMBER, errors="ignore").coords
    return xr.Dataset(variables, coordinates, kept.attrs).assign_coords(marks)


def kept_rows(dataset: xr.Dataset) -> xr.Dataset:
    """Recover the thinned dataset that `mark_rows` was given."""
    if KEPT_ROWS not in dataset.variables:
        return dataset
    return dataset.isel({DIMENSION: dataset[KEPT_ROWS].values}).drop_vars([KEPT_ROWS, "kept", "reason"])
