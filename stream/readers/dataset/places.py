"""Where each row was observed."""

import re

import numpy as np

from kernelcore.errors import DataError
from stream.readers.columns.columns import Columns
from stream.readers.columns.unpacking import Column
from stream.settings.profile import Profile
from thinning.observations import PASCALS_IN

_STEPS = 1e10  # in a degree of longitude
_WESTWARD, _SOUTHWARD = (re.compile(rf"(?i)(° ?|deg(rees?)?[_ .]+)?{way}") for way in ("w(est)?", "s(outh)?"))


def read_position(columns: Columns, recipe: Profile, rows: np.ndarray, checked: bool) -> tuple[np.ndarray, np.ndarray]:
    """Degrees, with longitude in [-180, 180); NaN for what is not on the globe."""
    lat, lon = (_degrees(columns[str(name)], rows, checked) for name in (recipe.lat, recipe.lon))
    if recipe.west_positive or _WESTWARD.fullmatch(columns[str(recipe.lon)].units):
        lon = 0.0 - lon
    if _SOUTHWARD.fullmatch(columns[str(recipe.lat)].units):
        lat = 0.0 - lat
    if not -90 <= lat.min(initial=0) <= lat.max(initial=0) <= 90:
        lat = np.where(np.abs(lat) < 90 + 1e-9, lat.clip(-90, 90), np.nan)
    # In whole steps, so that a longitude has the same bits whichever range it was written in.
    steps = lon * _STEPS
    np.rint(steps, out=steps)
    if not -180 * _STEPS <= steps.min(initial=0) <= steps.max(initial=0) < 180 * _STEPS:
        steps[np.abs(steps) > 360 * _STEPS] = np.nan
        steps[steps >= 180 * _STEPS] -= 360 * _STEPS
        steps[steps < -180 * _STEPS] += 360 * _STEPS
    return lat, np.divide(steps, _STEPS, out=steps)


def read_pressure(column: Column, units: str | None, rows: np.ndarray) -> np.ndarray:
    """Pascals; NaN where there is none."""
    pressure = column.numbers(rows)
    factor = PASCALS_IN.get((units or column.units).lower())
    # No air is at 2,000 hPa, while small numbers could be either.
    if not column.units and not units and not 0 < np.fmax.reduce(column.numbers(), initial=0) < 2000:
        factor = 1
    if factor is None:
        raise DataError(f"{column.name} may be in Pa or hPa; give --pressure-units, or --pressure none for no layers")
    return np.where(pressure > 0, pressure * factor, np.nan)


def _degrees(column: Column, rows: np.ndarray, checked: bool) -> np.ndarray:
    if re.fullmatch(r"k?m|(kilo)?met(er|re)s?", column.units):
        raise DataError(f"{column.name} is in {column.units}, not degrees; name the true position with --lat and --lon")
    angles = column.numbers(rows, checked=checked)
    return np.degrees(angles) if column.units.lower().startswith("rad") else angles
