"""Which granules share their windows. Those that do are a series, whose name begins the names of its files."""

import hashlib
import itertools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, Self

from stream.settings.windows import WindowSettings

if TYPE_CHECKING:
    import xarray as xr

# The driver of a run imports this module and no numerical library, so the functions below import what they need.

_MAX_NAME_BYTES = 120
_LEVEL = "level of "  # before the name of a vertical coordinate, among those of the variables
_OF_ANY_CONTENT = ("generic", "ioda")  # products that are only a format, and are told apart by their columns


class Series(NamedTuple):
    """The series that a granule asks to join."""

    name: str
    product: str
    units: dict[str, str]  # of each variable, and "" for each vertical coordinate
    is_together: bool = False  # whether it is shared by several platforms or products
    takes_any: bool = False  # whether its format can hold unlike variables in one file

    @classmethod
    def of(cls, observations: "xr.Dataset", settings: WindowSettings, *, takes_any: bool = False) -> Self:
        """One series for each product, platform and sensor, or for each group in `settings.together`."""
        from thinning.observations import category_names, value_names

        product = product_of(observations)
        units = units_of(observations)
        group = settings.group_of(product)
        words = list(group or (observations.attrs.get(key) for key in ("product", "platform", "sensor")))
        if product in _OF_ANY_CONTENT and len(group) < 2:
            words += [word for name in sorted(value_names(observations)) for word in (name, units[name])]
            words += _vertical_names(observations)
            words += sorted(set(category_names(observations)) - {"pressure"})
        return cls(_file_name(words), product, units, bool(group), takes_any)

    def names(self) -> Iterator[str]:
        """Its name, and then others in case that is taken by granules that it does not agree with."""
        yield self.name
        columns = [word for name in sorted(self.units) for word in (name, self.units[name])]
        for number in itertools.count(1):
            yield _file_name([*self.name.split("_"), *columns, number if number > 1 else None])

    def agrees_with(self, units: dict[str, str]) -> bool:
        """Whether its rows can share columns with rows of these variables and units."""
        if self.takes_any or self.units == units or not units:
            return True
        from stream.formats.units import same_units

        shared = self.units.keys() & units.keys()
        if all(name.startswith(_LEVEL) for name in shared) or (self.is_together and self.units.keys() != units.keys()):
            return False
        return all(same_units(self.units[name], units[name]) for name in shared)


def product_of(rows: "xr.Dataset") -> str:
    """The product of a dataset, as the settings name it."""
    return str(rows.attrs.get("product", "generic")).lower()


def units_of(rows: "xr.Dataset") -> dict[str, str]:
    """The units of each variable, and "" for each vertical coordinate."""
    from thinning.observations import value_names

    units = {name: str(rows.variables[name].attrs.get("units", "")) for name in value_names(rows)}
    return units | {_LEVEL + name: "" for name in _vertical_names(rows)}


def _vertical_names(rows: "xr.Dataset") -> list[str]:
    from thinning.observations import level_names

    return ["pressure"] * ("pressure" in rows.variables) + sorted(level_names(rows))


def _file_name(words: list) -> str:
    name = "_".join(re.sub(r"[\W_]+", "-", str(word).lower()).strip("-") for word in words if word).encode()
    if len(name) > _MAX_NAME_BYTES:
        name = name[:_MAX_NAME_BYTES] + b"-" + hashlib.sha256(name).hexdigest()[:8].encode()
    return name.decode(errors="ignore") or "observations"
