"""What the types of a DART sequence mean, as far as their names and their records say."""

import re
from typing import Any

from stream.formats import obs_seq
from stream.readers.containers.tables.dart import TypeTable
from stream.settings.profile import Profile, Quantity
from thinning.companions import ERROR
from thinning.observations import WIND

# Satellites' retrievals. Motion vectors (SAT_U_WIND_COMPONENT) are left out, as they are of mixed quality.
_SMOOTH_FIELD = re.compile(r"(QKSWND|AIRS)_.*|SATELLITE_.*_SST|.*_SEA_SURFACE_ANOMALY")
_AIR_TEMPERATURE = re.compile(r"(?!.*(POTENTIAL|VIRTUAL|DEW|BRIGHTNESS)).*_TEMPERATURE")


def is_wind(table: TypeTable) -> bool:
    """Whether the table holds the two components of a wind."""
    return len(table.subset.types) == 2 and "WIND" in table.subset.types[0].split("_")


def complete(profile: Profile, table: TypeTable) -> Profile:
    """The profile, with the variables of one table."""
    types, vertical = table.subset.types, table.subset.vertical
    variables = {}
    for name, dart_type in zip(WIND if is_wind(table) else types, types, strict=True):
        meaning = _meaning(name, vertical)
        variables[name] = Quantity(source=dart_type, error=ERROR.of(dart_type), dart_type=dart_type, **meaning)
    levels = (obs_seq.LEVEL,) if vertical in (obs_seq.MODEL_LEVEL, obs_seq.SCALE_HEIGHT) else ()
    return profile.model_copy(update={"variables": variables, "categories": (*profile.categories, *levels)})


def unknown_types(table: TypeTable) -> list[str]:
    """Those of a table's types that are not known to be a smooth field, and so are written as measured.

    Extra lines, such as a radar's beam or a precomputed forward operator, describe one measurement alone.
    """
    types = table.subset.types if len(table.subset.records) else ()
    return [name for name in types if table.has(obs_seq.INSTRUMENT) or not _SMOOTH_FIELD.fullmatch(name)]


def _meaning(name: str, vertical: int) -> dict[str, Any]:
    """The standard name by which a forecast's field is found, and the units where DART has only one choice."""
    if name in WIND:
        return {"standard_name": name, "units": "m s-1"}
    if name.endswith("_SST"):
        return {"standard_name": "sea_surface_temperature"}
    if vertical == obs_seq.PRESSURE and _AIR_TEMPERATURE.fullmatch(name):
        return {"standard_name": "air_temperature", "units": "K"}
    return {}
