"""The measured values, with their errors and backgrounds."""

import re
from typing import Any

import numpy as np

from kernelcore.errors import DataError
from stream.formats.units import can_convert, convert, convert_difference
from stream.readers.columns.columns import Columns
from stream.readers.columns.flags import listed_numbers, missing_codes
from stream.readers.columns.unpacking import Column
from stream.settings.profile import Quantity
from thinning.companions import BACKGROUND, ERROR, TRUTH
from thinning.observations import WIND

Variables = dict[str, tuple[np.ndarray, dict[str, Any]]]  # the values and the attributes, by name
_PACKING = re.compile(r"(?i)slope|intercept|scale|scal(e|ing)[_ ]?factor|offset|add[_ ]?offset")


def read_quantity(
    name: str, quantity: Quantity, columns: Columns, rows: np.ndarray, checked: bool, inflation: float
) -> tuple[Variables, np.ndarray]:
    """Read the variables that a quantity becomes, and say which rows are out of its bounds."""
    column = columns[quantity.speed or str(quantity.source)]
    measured = column.numbers(rows, checked=checked)
    units = quantity.units or column.units
    low, high = quantity.bounds or (-np.inf, np.inf)
    if quantity.direction:
        names: tuple[str, ...] = WIND
        towards = quantity.convention == "towards"
        direction = columns[quantity.direction]
        fields = _components(measured, direction, rows, towards)
        outside = (measured < max(low, 0)) | (measured > high) | np.isnan(fields[0])
        backgrounds: tuple[np.ndarray, ...] = ()
        if quantity.background:
            speed, direction = (columns[source] for source in quantity.background)
            backgrounds = _components(_in_units(speed, rows, units), direction, rows, towards)
        described = [{"standard_name": component} for component in WIND]
    else:
        if quantity.bias:
            measured = measured - _difference(quantity.bias, columns, rows, units)
        names = (name,)
        fields = (measured,)
        outside = (measured < low) | (measured > high) if quantity.bounds else np.zeros(len(rows), bool)
        backgrounds = tuple(_in_units(columns[source], rows, units) for source in quantity.background)
        stated = {key: str(value) for key in ("standard_name", "long_name") if (value := column.attributes.get(key))}
        given = quantity.model_dump(include={"standard_name", "dart_type"}, exclude_none=True)
        described = [stated | _classes(column) | given]

    with_units = {"units": units} if units else {}
    variables = {n: (field, about | with_units) for n, field, about in zip(names, fields, described, strict=True)}
    if quantity.error is not None:
        error = _difference(quantity.error, columns, rows, units)
        if inflation != 1 or (error <= 0).any():
            error = np.where(error > 0, error * inflation, np.nan)
        copies = (error, *(error.copy() for _ in names[1:]))
        variables |= {ERROR.of(n): (copy, with_units) for n, copy in zip(names, copies, strict=True)}
    variables |= {BACKGROUND.of(n): (field, with_units) for n, field in zip(names, backgrounds, strict=False)}
    if quantity.source and columns.container.family == "netcdf" and columns.has(truth := TRUTH.of(quantity.source)):
        variables[TRUTH.of(name)] = (columns[truth].numbers(rows), with_units)
    return variables, outside


def refuse_foreign_packing(quantity: Quantity, columns: Columns) -> None:
    """Refuse integers whose attributes speak of a packing that is not CF's, in a file that no profile describes."""
    sources = (quantity.source, quantity.speed, quantity.direction, quantity.bias, *quantity.background)
    for column in (columns[source] for source in sources if isinstance(source, str)):
        for name, value in column.attributes.items() if column.is_whole else ():
            neutral = 0 if name.lower().endswith(("offset", "intercept")) else 1
            if _PACKING.fullmatch(name) and np.asarray(value).dtype.kind in "fiu" and np.any(value != neutral):
                raise DataError(f"{column.name} is packed by {name}, which is not CF; name it in a profile's [packing]")


def _classes(column: Column) -> dict[str, Any]:
    """The attributes that list a variable's classes. The codes of a measurement are missing values instead."""
    listed = {key: listed_numbers(column.attributes.get(key, ())) for key in ("flag_values", "flag_masks")}
    if not any(listed.values()) or missing_codes(column.name, column.attributes, column.stored):
        return {}
    about: dict[str, Any] = {key: list(map(float, numbers)) for key, numbers in listed.items() if numbers}
    return about | {key: str(column.attributes[key]) for key in ("flag_meanings",) if key in column.attributes}


def _in_units(background: Column, rows: np.ndarray, units: str) -> np.ndarray:
    """A background in the units of its value, where both state theirs and the two can be converted."""
    numbers = background.numbers(rows)
    return convert(numbers, background.units, units) if can_convert(background.units, units) else numbers


def _difference(source: float | str, columns: Columns, rows: np.ndarray, units: str) -> np.ndarray:
    """An error or a bias, given as a number or a column, in the units of its value."""
    if not isinstance(source, str):
        return np.full(len(rows), source)
    column = columns[source]
    numbers = column.numbers(rows)
    return convert_difference(numbers, column.units, units) if can_convert(column.units, units) else numbers


def _components(speed: np.ndarray, direction: Column, rows: np.ndarray, towards: bool) -> tuple[np.ndarray, ...]:
    def unit_vector(angles: np.ndarray) -> tuple[np.ndarray, ...]:
        radians = angles * (1.0 if direction.units.lower().startswith("rad") else np.pi / 180)
        radians[np.abs(radians) > 2.001 * np.pi] = np.nan
        sign = 1.0 if towards else -1.0
        return sign * np.sin(radians), sign * np.cos(radians)

    return tuple(speed * component for component in direction.apply(unit_vector, rows))
