"""The measured values, with their errors and backgrounds."""

import re
from typing import Any

import numpy as np

from kernelcore.errors import DataError
from stream.formats.ioda_names import WAVENUMBER
from stream.formats.units import can_convert, convert, convert_difference, is_known_unit, square_root
from stream.readers.columns.columns import Columns
from stream.readers.columns.flags import listed_numbers, missing_codes
from stream.readers.columns.unpacking import Column
from stream.readers.dataset.radiances import in_kelvins, read_wavenumber
from stream.settings.profile import Quantity
from thinning.companions import BACKGROUND, ERROR, MEMBERS, TRUTH
from thinning.observations import WIND
from thinning.points.as_measured import UNITLESS

Variables = dict[str, tuple[np.ndarray, dict[str, Any]]]  # the values and the attributes, by name
# An assimilation system adds its bias to the simulated value. Once that is taken off the observation, it must leave
# the simulated value too, or the departure would hold it twice.
_SYSTEMS_OWN_BIAS = re.compile(r"(?i)(Gsi)?ObsBias\d*/")
_BIAS_CORRECTED = re.compile(r"(?i)(hofx\w*|GsiHofXBc)/")
_PACKING = re.compile(r"(?i)slope|intercept|factor|scale|scal(e|ing)[_ ]?factor|offset|add[_ ]?offset")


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
            backgrounds = _components(_background(speed, column, rows, units), direction, rows, towards)
        described: list[dict[str, Any]] = [{"standard_name": component} for component in WIND]
    else:
        wavenumber = read_wavenumber(quantity, columns)
        if quantity.radiance:
            units = "K"
            measured, backgrounds = in_kelvins(quantity, columns, rows, wavenumber)
        else:
            backgrounds = tuple(_background(columns[source], column, rows, units) for source in quantity.background)
        if quantity.bias:
            bias = _difference(quantity.bias, columns, column, rows, units)
            measured = measured - bias
            if _SYSTEMS_OWN_BIAS.match(str(quantity.bias)) and any(map(_BIAS_CORRECTED.match, quantity.background)):
                backgrounds = tuple(background - bias for background in backgrounds)
        if quantity.plus:
            measured = measured + _difference(quantity.plus, columns, column, rows, units)
        names = (name,)
        fields = (measured,)
        outside = (measured < low) | (measured > high) if quantity.bounds else np.zeros(len(rows), bool)
        if quantity.radiance:
            outside |= np.isnan(measured)
        stated = {key: str(value) for key in ("standard_name", "long_name") if (value := column.attributes.get(key))}
        known = {"standard_name": quantity.standard_name, "dart_type": quantity.dart_type, WAVENUMBER: wavenumber}
        given = {key: value for key, value in known.items() if value}
        described = [given if quantity.plus or quantity.radiance else stated | _classes(column) | given]

    with_units = {"units": units} if units else {}
    variables = {n: (field, about | with_units) for n, field, about in zip(names, fields, described, strict=True)}
    if quantity.error is not None:
        error = _error(quantity.error, columns, column, rows, units)
        if inflation != 1 or (error <= 0).any():
            error = np.where(error > 0, error * inflation, np.nan)
        copies = (error, *(error.copy() for _ in names[1:]))
        variables |= {ERROR.of(n): (copy, with_units) for n, copy in zip(names, copies, strict=True)}
    if len(backgrounds) > len(names):  # an ensemble
        members = np.stack(backgrounds, axis=1)
        backgrounds = (members.mean(axis=1),)
        variables[MEMBERS.of(name)] = (np.where(np.isnan(backgrounds[0])[:, None], np.nan, members), with_units)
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


def _background(background: Column, value: Column, rows: np.ndarray, units: str) -> np.ndarray:
    return convert(background.numbers(rows), _units_beside(background.name, background.units, value, units), units)


def _difference(source: float | str, columns: Columns, value: Column, rows: np.ndarray, units: str) -> np.ndarray:
    """An error or a bias, given as a number or a column, in the units of its value."""
    if not isinstance(source, str):
        return np.full(len(rows), source)
    column = columns[source]
    return convert_difference(column.numbers(rows), _units_beside(column.name, column.units, value, units), units)


def _error(source: float | str, columns: Columns, value: Column, rows: np.ndarray, units: str) -> np.ndarray:
    """A standard deviation, though the file may give a variance."""
    if isinstance(source, str) and (root := _root_of_variance(columns[source], units)) is not None:
        deviation = np.sqrt(columns[source].numbers(rows).clip(0))
        return convert_difference(deviation, _units_beside(source, root, value, units), units)
    return _difference(source, columns, value, rows, units)


def _root_of_variance(error: Column, units: str) -> str | None:
    """The units of an error's square root, if its units, or for lack of them its name, show it to be a variance."""
    if not error.units:
        return "" if "variance" in error.name.lower() else None
    root = square_root(error.units)
    return root if root and (can_convert(root, units) if units else is_known_unit(root)) else None


def _units_beside(name: str, stated: str, value: Column, units: str) -> str:
    """The units from which to convert a companion of a value that is in `units`. `stated` are its own."""
    if can_convert(stated, units):
        return stated
    is_unstated = stated.lower() in UNITLESS or units.lower() in UNITLESS
    is_the_same = stated.lower() in (units.lower(), value.units.lower()) or stated == units[:2] == "dB"
    if is_unstated or is_the_same:
        return units
    raise DataError(f"{name} is in {stated}, which cannot be converted to the {units} of {value.name}")


def _components(speed: np.ndarray, direction: Column, rows: np.ndarray, towards: bool) -> tuple[np.ndarray, ...]:
    radians = direction.numbers(rows) * (1.0 if direction.units.lower().startswith("rad") else np.pi / 180)
    radians[np.abs(radians) > 2.001 * np.pi] = np.nan
    signed_speed = speed if towards else -speed
    return signed_speed * np.sin(radians), signed_speed * np.cos(radians)
