"""What the formats of assimilation systems, IODA and DART, both need of a dataset."""

import numpy as np
import pandas as pd
import xarray as xr

from kernelcore.errors import DataError
from stream.formats import times
from stream.formats.ioda_names import PRE_QC, TO_IODA, WORST_USABLE_MARK, split_channel
from stream.formats.platforms import satellite_code
from stream.formats.units import same_units
from stream.writers.columns import storable
from thinning.companions import ERROR
from thinning.observations import DIMENSION, value_names

ZERO_IN_KELVIN = {"K": 0.0, "C": 273.15}


def require_time_and_errors(dataset: xr.Dataset, system: str) -> None:
    """Refuse what an assimilation would throw away. A file without rows, and a dead channel, need nothing."""
    if not dataset.sizes[DIMENSION]:
        return
    if "time" not in dataset.variables:
        raise DataError(f"{system} needs a time, and the input has none; give --time 2021-08-01T03:00 or such")
    is_kept = dataset.variables["kept"].values == 1 if "kept" in dataset.variables else True
    for name in value_names(dataset):
        has_none = np.isnan(numbers_in(dataset, ERROR.of(name))).all()
        if has_none and (is_kept & ~np.isnan(dataset.variables[name].values)).any():
            raise DataError(f"{system} needs an observation error, and none is known for {name}; give --error")


def numbers_in(dataset: xr.Dataset, name: str) -> np.ndarray:
    """A column as floats, all NaN if the dataset has no numbers of that name."""
    column = dataset.variables.get(name)
    values = np.array(np.nan) if column is None or column.dtype.kind not in "fiub" else column.values
    return values.astype(np.float64) if values.ndim else np.full(dataset.sizes[DIMENSION], values, np.float64)


def words_in(dataset: xr.Dataset, name: str) -> pd.Categorical:
    """For each row, text such as its `platform`: a column where the rows differ in it, and else an attribute."""
    rows = dataset.sizes[DIMENSION]
    if name in dataset.variables:
        return pd.Categorical(np.broadcast_to(storable(dataset.variables[name].values).astype(str), rows))
    return pd.Categorical.from_codes(np.zeros(rows, np.int8), pd.Index([str(dataset.attrs.get(name, ""))]))


def satellite_codes(dataset: xr.Dataset) -> np.ndarray:
    """The WMO code of each row's satellite, or NaN."""
    codes = numbers_in(dataset, "satellite_identifier")
    for name in ("sat", "platform"):
        words = words_in(dataset, name)
        named = np.array([satellite_code(word) for word in words.categories], np.float64)
        codes = np.where(codes >= 0, codes, named[words.codes])
    return codes


def usual_name(dataset: xr.Dataset, name: str) -> str:
    """What IODA calls a variable, told by its standard name or else its own."""
    base, channel = split_channel(name)
    standard_name = str(dataset.variables[name].attrs.get("standard_name"))
    if channel is not None:  # an imager's bands are toa_brightness_temperature
        standard_name = standard_name.removeprefix("toa_")
    return TO_IODA.get(standard_name) or TO_IODA.get(base, base)


def sea_temperature_units(value: xr.DataArray) -> str:
    """Whether a sea temperature is in "K" or "C"."""
    if not (stated := str(value.attrs.get("units", ""))):
        return "C" if (value.values < 100).any() else "K"  # no sea is at 100 K or 100 C
    for units in ZERO_IN_KELVIN:
        if same_units(stated, units):
            return units
    raise DataError(f"a sea temperature must be in kelvin or Celsius, and {value.name} is in {stated}")


def quality_marks(dataset: xr.Dataset, stated: np.ndarray | None = None) -> np.ndarray:
    """0 for a good row, or the input's own mark. A row that the thinning did not keep gets one that is unusable."""
    marks = np.nan_to_num(numbers_in(dataset, PRE_QC)) if stated is None else stated
    if "reason" not in dataset.variables:
        return marks
    reason = dataset.variables["reason"].values
    return np.where(reason, np.fmax(marks, WORST_USABLE_MARK + reason), marks)


def whole_seconds(instants: np.ndarray) -> np.ndarray:
    """Since 1970, or NaN. They are rounded up, so that a row stays inside a window that is (begin, end]."""
    return np.ceil(times.unix_seconds(instants))


def row_seconds(dataset: xr.Dataset) -> np.ndarray:
    """The time of each row in whole seconds. Only a dataset without rows may lack it."""
    instants = dataset.variables["time"].values if "time" in dataset.variables else np.empty(0, "M8[s]")
    return np.broadcast_to(whole_seconds(instants), dataset.sizes[DIMENSION])
