"""At which levels the fields of a netCDF variable lie."""

import math
import re
from typing import NamedTuple

import numpy as np

from stream.forecast.fields import COLUMN, DEPTH, HEIGHT, PRESSURE, SURFACE
from stream.forecast.files.arrays import Array, Header
from stream.formats.cf.vertical import is_vertical, metres_in, vertical_kind
from stream.formats.units import can_convert, convert
from stream.settings.forecast_model import ForecastModel

# Such a level's number is only nominal, even if it is given in hPa or metres.
_PARAMETRIC = re.compile(r"(?i)(atmosphere|ocean)_\w+_coordinate|hybrid|sigma|\bref(erence)? (full|half) pressure")
_FOLLOWS_THE_FLOOR = re.compile(r"ocean_(sigma|s)_coordinate\w*")


class Levels(NamedTuple):
    """As in `Entry`."""

    kind: str
    values: np.ndarray  # one for each place along the stacked dimensions
    hybrid: np.ndarray | None = None


def find_levels(
    variable: Array, stacked: dict[str, int], beside: list[Array], header: Header, model: ForecastModel
) -> Levels:
    """`stacked` are the dimensions that are neither horizontal nor of times or members."""
    long = [dimension for dimension, size in stacked.items() if size > 1]
    count = math.prod(stacked.values())
    listed = variable.text("coordinates").split()
    own = [
        array
        for array in beside
        if array.is_numeric and (list(array.sizes) == [array.name] or array.name in listed)
        if array.sizes.keys() <= stacked.keys() and [each for each in array.sizes if each in long] == long
    ]
    stated = next(filter(None, (_along(axis, header) for axis in own)), None)
    if len(long) == 1 and long[0] in model.surface_level and not (stated and stated.kind in (COLUMN, DEPTH)):
        shares = (np.arange(count) + 0.5) / count
        return Levels(COLUMN, shares if model.surface_level[long[0]] == "first" else shares[::-1])
    if stated:
        return stated
    for axis in own:
        if axis.name in long or is_vertical(axis.name, axis.attributes):
            return Levels(axis.name, np.ravel(axis.read({})).astype(float))
    return Levels(" and ".join(long) or SURFACE, np.arange(count, dtype=float))


def formula_terms(axis: Array) -> dict[str, str]:
    """The variable that CF's `formula_terms` names for each term."""
    return {term.lower(): name for term, name in re.findall(r"(\w+):\s*(\S+)", axis.text("formula_terms"))}


def _along(axis: Array, header: Header) -> Levels | None:
    """None for a coordinate that does not say what kind of level it is."""
    values = np.ravel(axis.read({})).astype(float)
    units = axis.text("units")
    is_a_share = units in ("", "1") and axis.text("positive") == "up" and ((values >= -1) & (values < 0)).all()
    if is_a_share or _FOLLOWS_THE_FLOOR.fullmatch(axis.text("standard_name")):
        return Levels(COLUMN, np.abs(values))
    if axis.text("formula_terms") or _PARAMETRIC.search(f"{axis.text('standard_name')} {axis.text('long_name')}"):
        hybrid = _hybrid_terms(axis, values, header)
        if hybrid is not None and not hybrid[:, 1].any():
            return Levels(PRESSURE, hybrid[:, 0])
        return Levels(f"model {axis.name}" if axis.name in (PRESSURE, HEIGHT, DEPTH) else axis.name, values, hybrid)
    kind = vertical_kind(axis.name, axis.attributes)
    if kind == PRESSURE:
        return Levels(kind, convert(values, units, "Pa"))
    if kind not in (DEPTH, HEIGHT) or not units:
        return None
    metres = values * metres_in(axis.name, units)
    is_below = kind == DEPTH or ((metres <= 0).all() and metres.any())
    return Levels(DEPTH, np.abs(metres)) if is_below else Levels(HEIGHT, metres)


def _hybrid_terms(axis: Array, values: np.ndarray, header: Header) -> np.ndarray | None:
    """Each level's pressure as a + b times that at the surface, by the formulas in appendix D of CF."""
    arrays = {term: header.arrays.get(name) for term, name in formula_terms(axis).items()}

    def term(name: str) -> np.ndarray:
        if (array := arrays[name]) is None or len(array.sizes) > 1:
            raise KeyError(name)
        numbers = np.ravel(array.read({})).astype(float)
        if len(numbers) not in (1, len(values)):  # CDO keeps the terms of every level, and numbers those that are left
            numbers = numbers[[{level + 1: level for level in range(len(numbers))}[value] for value in values]]
        units = array.text("units") or (surface.text("units") if (surface := arrays.get("ps")) else "")
        return convert(numbers, units, "Pa") if name in ("ap", "p0", "ptop") and can_convert(units, "Pa") else numbers

    try:
        if axis.text("standard_name") == "atmosphere_ln_pressure_coordinate":
            a, b = term("p0") * np.exp(-term("lev")), np.zeros(1)
        elif "ps" not in arrays:
            return None
        elif "sigma" in arrays:
            b = term("sigma")
            a = (1 - b) * (term("ptop") if "ptop" in arrays else 0)
        else:
            a, b = term("ap") if "ap" in arrays else term("a") * term("p0"), term("b")
    except KeyError:
        return None
    return np.stack(np.broadcast_arrays(a, b, values)[:2], axis=1)
