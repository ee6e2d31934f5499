"""Where and when each row was observed."""

import re

import numpy as np
import pandas as pd

from kernelcore.errors import DataError
from stream.formats.cf.vertical import is_water_pressure, metres_in, vertical_kind
from stream.formats.units import can_convert
from stream.readers.columns.columns import Columns
from stream.readers.columns.conventions import leaf
from stream.readers.columns.unpacking import Column
from stream.readers.dataset.row_times import read_time
from stream.readers.dataset.screening import Screen
from stream.readers.dataset.values import Variables
from stream.readers.recipe.recipe import Recipe, sources_of
from stream.settings.profile import Profile
from thinning.observations import PASCALS_IN, WIND

_IN_ORBIT = 200_000  # metres; a greater height is the satellite's own
_LEVELS_OF_A_PROFILE = 3  # at least so many pressures at each position, on average
_SHORT_PRESSURE = re.compile(r"(?i)p|prs|press?(_(adjusted|h?pa|mb))?")
_STEPS = 1e10  # in a degree of longitude
_WESTWARD, _SOUTHWARD = (re.compile(rf"(?i)(° ?|deg(rees?)?[_ .]+)?{way}") for way in ("w(est)?", "s(outh)?"))


def choose_vertical(columns: Columns, recipe: Recipe) -> Recipe:
    """Keep the first vertical coordinate that has values. A level that is no length becomes a category."""
    # A file of ours marks soundings by listing the pressure among its categories.
    if recipe.pressure in recipe.categories and "tsvr_categories" in columns.container.attributes:
        categories = tuple(name for name in recipe.categories if name != recipe.pressure)
        recipe = recipe.model_copy(update={"categories": categories, "holds_profiles": True})
    if recipe.pressure and not recipe.needs_pressure and not _has_levels(columns[recipe.pressure]):
        recipe = recipe.model_copy(update={"pressure": None})
    source = next((source for source in recipe.vertical if _has_levels(columns[source])), None)
    if source is None:
        return recipe.model_copy(update={"vertical": ()})
    about = columns[source].attributes
    if columns[source].is_text or vertical_kind(leaf(source), about) == "level":
        return recipe.model_copy(
            update={"vertical": (), "categories": tuple(dict.fromkeys([*recipe.categories, source]))}
        )
    carry = [name for name in recipe.carry if name != source]
    if is_water_pressure(about):  # which gives the depth only roughly
        carry.append(source)
    categories = tuple(name for name in recipe.categories if name != source)
    found = {"vertical": (source,), "carry": tuple(carry), "categories": categories}
    return recipe.model_copy(update=found | {"has_exact_levels": source in recipe.categories})


def read_places(columns: Columns, recipe: Recipe, screen: Screen, rows: np.ndarray, checked: bool) -> Variables:
    """Read the coordinates of some rows, and reject those that lack one. `checked` promises that none is a fill."""
    lat, lon = read_position(columns, recipe, rows, checked)
    screen.reject("position", "no position", np.isnan(lat) | np.isnan(lon), rows)
    places = {"lat": lat, "lon": lon}
    if recipe.time:
        places["time"] = _times(columns, recipe, screen, rows)
        screen.reject("time", "no time", np.isnat(places["time"]), rows)
    if recipe.pressure:
        places["pressure"] = read_pressure(columns[recipe.pressure], recipe.pressure_units, rows)
        screen.reject("pressure", f"no {recipe.pressure}", np.isnan(places["pressure"]), rows)
    if recipe.priority:
        priority = columns[recipe.priority].numbers()
        places["priority"] = np.where(np.isnan(priority), np.fmin.reduce(priority, initial=0), priority)[rows]
    coordinates: Variables = {name: (values, {}) for name, values in (places | {"source_index": rows}).items()}
    for source in recipe.vertical:
        column = columns[source]
        metres = column.numbers(rows) * (metres_in(leaf(source), column.units) or 1)
        screen.reject("vertical", f"no {source}", np.isnan(metres), rows)
        is_renamed = source.startswith("MetaData/") and not is_water_pressure(column.attributes)
        ioda_name = column.name if is_renamed else column.attributes.get("ioda_name")
        about = {"units": "m"} | ({"ioda_name": ioda_name} if ioda_name else {})
        coordinates[vertical_kind(leaf(source), column.attributes)] = (metres, about)
    return coordinates


def are_profiles(columns: Columns, recipe: Recipe, places: Variables) -> bool:
    """Whether the rows are soundings on pressure, whose levels a thick layer would average.

    Single levels, such as motion vectors, have one pressure at a position, and need thick layers to have neighbours.
    """
    if not recipe.pressure or recipe.holds_profiles:
        return recipe.holds_profiles
    if recipe.name.startswith("amv"):
        return False
    if recipe.name == "ioda" and not recipe.variables.keys() & {"wind", *WIND}:
        return True  # a balloon drifts and an occultation slants, so their positions do not repeat
    if columns.dimensions(recipe.pressure) - columns.dimensions(str(recipe.lat)) - columns.dimensions(str(recipe.lon)):
        return True
    return _is_stacked(places["pressure"][0], places["lat"][0], places["lon"][0])


def find_short_pressure(columns: Columns, recipe: Recipe) -> Recipe:
    """Take a table's column such as `p` or `PRES` for the vertical, if it tells apart rows of one place and time.

    Its name alone does not say so, since a buoy's or a station's pressure is called the same.
    """
    if columns.container.family != "text" or recipe.pressure or recipe.vertical:
        return recipe
    used = {name.lower() for name in sources_of(recipe)}
    for name in columns.container.names():
        if name.lower() in used or not _SHORT_PRESSURE.fullmatch(name):
            continue
        sources = [str(recipe.lat), str(recipe.lon), *filter(columns.has, recipe.time)]
        column = columns.label(name)  # as text, if a word stands among its numbers
        if not _is_stacked(column.stored, *(columns[source].stored for source in sources)):
            continue
        if recipe.pressure_units or can_convert(column.units, "Pa"):
            return recipe.model_copy(update={"pressure": name})
        if not column.units and name.lower() != "p":
            raise DataError(
                f"has several values of {name} at one place and time; give --pressure {name} with --pressure-units "
                f"for air, --vertical {name} for water, or --pressure none"
            )
    return recipe


def _is_stacked(levels: np.ndarray, *place: np.ndarray) -> bool:
    """Whether a usual place has several levels."""
    rows = pd.DataFrame(dict(enumerate(place)), copy=False)
    least = _LEVELS_OF_A_PROFILE * len(rows.drop_duplicates())
    return 0 < least <= len(rows) and len(rows.assign(level=levels).drop_duplicates()) >= least


def read_position(columns: Columns, recipe: Profile, rows: np.ndarray, checked: bool) -> tuple[np.ndarray, np.ndarray]:
    """Read latitude and longitude in degrees, with longitude in [-180, 180); NaN off the globe."""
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
    """Read a pressure in pascals; NaN where there is none."""
    pressure = column.numbers(rows)
    factor = PASCALS_IN.get((units or column.units).lower())
    # No air is at 2,000 hPa, while small numbers could be either.
    if not column.units and not units and not 0 < np.fmax.reduce(column.numbers(), initial=0) < 2000:
        factor = 1
    if factor is None:
        raise DataError(f"{column.name} may be in Pa or hPa; give --pressure-units, or --pressure none for no layers")
    return np.where(pressure > 0, pressure * factor, np.nan)


def _has_levels(column: Column) -> bool:
    """Converters write a variable even when they have nothing to put in it. A file without rows keeps its shape."""
    if column.is_text or not len(column.stored):
        return True
    stored = column.stored[~column.absent()]
    stored = stored[~np.isin(stored, column.find_marks(stored, only_codes=True))]
    metres = metres_in(leaf(column.name), column.units) or 0
    return bool(len(stored)) and column.unpack(stored).min() * metres < _IN_ORBIT


def _times(columns: Columns, recipe: Profile, screen: Screen, rows: np.ndarray) -> np.ndarray:
    usable = screen.reason.take(rows) == 0
    if len(rows) and all(map(columns.is_scalar, recipe.time)):  # as in an image of millions of pixels
        return read_time(columns, recipe, rows[:1], usable.any(keepdims=True)).repeat(len(rows))
    return read_time(columns, recipe, rows, usable)


def _degrees(column: Column, rows: np.ndarray, checked: bool) -> np.ndarray:
    if re.fullmatch(r"k?m|(kilo)?met(er|re)s?", column.units):
        raise DataError(f"{column.name} is in {column.units}, not degrees; name the true position with --lat and --lon")
    angles = column.numbers(rows, checked=checked)
    return np.degrees(angles) if column.units.lower().startswith("rad") else angles
