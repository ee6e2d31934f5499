"""An IODA file lists its own variables, so its profile is completed from its groups."""

import dataclasses
import math
import re

import numpy as np

from stream.formats.cf.roles import leaf
from stream.formats.ioda_names import CHANNEL, FROM_IODA, LOCATION, SEA_TEMPERATURES, WORST_USABLE_MARK, with_channel
from stream.readers.columns.unpacking import Column
from stream.readers.containers.container import Container, Variable, refuse_too_many
from stream.settings.profile import Packing, Profile, Quantity

# A variational run numbers its outer loops from 0. JEDI's and the GSI's simulated values both include ObsBias.
_BACKGROUNDS = (
    "HofX",
    "hofx0",
    "hofx_y_mean_xb0",
    "GsiHofXBc",
    "ProductBackground",
)
_MEMBER = re.compile(r"(?i)hofx0?_(\d+)")  # an ensemble filter's prior; hofx1_7 would be member 7 after the analysis
_VERDICT = re.compile(r"EffectiveQC\d*")  # of JEDI's filters; 0 has passed
_SURFACE_WIND_HEIGHT = 10.0
_OLD_CHANNEL = "nchans"
_WINDS = ("windEastward", "windNorthward", "windSpeed")
# IODA holds every kind of observation. These are known to be smooth fields, as satellites measure them.
_FIELDS = (
    *SEA_TEMPERATURES,
    "seaSurfaceSalinity",
    "seaSurfaceHeightAnomaly",
    "absoluteDynamicTopography",
    "waveHeightSignificant",
    "seaIceFraction",
)


def complete(profile: Profile, container: Container, max_observations: int) -> Profile:
    """The profile with the variables of this file, and with what places them in the vertical."""
    if positions := container.get(str(profile.lat)):
        refuse_too_many(math.prod(positions.sizes.values()), max_observations)
    names = [name.removeprefix("ObsValue/") for name in container.names() if name.startswith("ObsValue/")]
    # The converters for soundings count the vertical coordinate among the values.
    pressures = [str(profile.pressure), "MetaData/air_pressure", *["ObsValue/pressure"] * (len(names) > 1)]
    pressure = next((name for name in pressures if _is_filled(container, name)), "none")
    variables = _quantities(container, [name for name in names if f"ObsValue/{name}" != pressure])
    radiances = any(name.startswith("brightness_temperature") for name in variables)
    found: dict[str, object] = {
        "variables": variables,
        # As for the same products in BUFR.
        "values": "raw" if container.has("MetaData/windComputationMethod") else "fitted",
        "pressure": pressure,
        "categories": (*profile.categories, *str(container.attributes.get("tsvr_categories", "")).split()),
    }
    if radiances:  # whose height, if any, is the satellite's or the ground's
        found["vertical"] = ()
    elif "windEastward" in names and _is_surface_wind(container, pressure):
        found |= {"pressure": "none", "vertical": (), "height": _SURFACE_WIND_HEIGHT}
    return profile.model_copy(update=found)


def unknown_variables(recipe: Profile) -> list[str]:
    """Those that are not known to be fields. Winds are known at the surface, and as motion vectors."""
    is_aloft = (recipe.pressure or recipe.vertical) and recipe.values != "raw"
    known = _FIELDS if is_aloft else (*_FIELDS, *_WINDS)
    return [name for name, each in recipe.variables.items() if leaf(str(each.speed or each.source)) not in known]


def get_variable(container: Container, name: str) -> Variable | None:
    """A variable, with today's names for its dimensions. Older files call them `nlocs` and `nchans`."""
    if (variable := container.get(name)) is None:
        return None
    positions = container.get("MetaData/latitude")
    renamed = {_OLD_CHANNEL: CHANNEL} | dict.fromkeys(list(positions.sizes if positions else ())[:1], LOCATION)
    sizes = {renamed.get(dimension, dimension): size for dimension, size in variable.sizes.items()}
    return dataclasses.replace(variable, name=renamed.get(name, variable.name), sizes=sizes)


def numbers_along(container: Container, dimension: str, size: int) -> list[int]:
    """The channels' own numbers, where the file gives each a different one. Any other places count from 1."""
    for name in (CHANNEL, _OLD_CHANNEL, "MetaData/sensorChannelNumber") if dimension == CHANNEL else ():
        numbers = _known_numbers(container, name)
        if len(numbers) == size == len(set(numbers.astype(int))) and (numbers >= 0).all():
            return numbers.astype(int).tolist()
    return list(range(1, size + 1))


def _quantities(container: Container, names: list[str]) -> dict[str, Quantity]:
    quantities = {}
    if {"windSpeed", "windDirection"} <= set(names) and "windEastward" not in names:
        sources = {"source": None, "speed": "ObsValue/windSpeed", "direction": "ObsValue/windDirection"}
        (wind,) = _at_levels(container, "windSpeed", [""])
        quantities["wind"] = wind.model_copy(update=sources | {"convention": "from", "background": ()})
    for name in names:
        variable = get_variable(container, f"ObsValue/{name}")
        assert variable is not None
        ours = "pressure_value" if name == "pressure" else FROM_IODA.get(name, name)
        if CHANNEL in variable.sizes:
            channels = numbers_along(container, CHANNEL, variable.sizes[CHANNEL])
            found = _at_levels(container, name, [f"[{index}]" for index in range(len(channels))])
            quantities |= {with_channel(ours, channel): each for channel, each in zip(channels, found, strict=True)}
        elif not variable.is_text:
            (quantities[ours],) = _at_levels(container, name, [""])
    return quantities


def _at_levels(container: Container, name: str, levels: list[str]) -> list[Quantity]:
    """A quantity for each of `levels`, which are the indices of the channels, or one that is empty."""
    limits = _worst_usable_marks(container, name)
    backgrounds = _background_groups(container, name)

    def source(group: str, level: str) -> str | None:
        if (variable := get_variable(container, f"{group}/{name}")) is None:
            return None
        return f"{group}/{name}{level if CHANNEL in variable.sizes else ''}"

    return [
        Quantity(
            source=source("ObsValue", level),
            error=source("ObsError", level),
            background=tuple(str(source(group, level)) for group in backgrounds),
            # The marks of channels pass through, and do not divide the rows.
            pre_qc=source("PreQC", level) if "PreQC" in limits and not level else None,
            reject=tuple(f"{source(group, level)} > {limit}" for group, limit in limits.items()),
        )
        for level in levels
    ]


def _background_groups(container: Container, name: str) -> list[str]:
    """The group of each member of an ensemble, in order, or else the one group that has the variable's background."""
    paths = (path.partition("/") for path in container.names())
    members = {int(found[1]): group for group, _, own in paths if own == name and (found := _MEMBER.fullmatch(group))}
    if len(members) > 1:
        return [members[number] for number in sorted(members)]
    return [group for group in (*_BACKGROUNDS, *members.values()) if container.has(f"{group}/{name}")][:1]


def _worst_usable_marks(container: Container, name: str) -> dict[str, int]:
    """For each group that judges a variable, the largest mark that passes."""
    is_in_situ = container.has(f"ObsType/{name}") or container.has("MetaData/stationIdentification")
    # For satellite SST, PreQC is 5 less GHRSST's quality level, and only the best level is fit to assimilate.
    limits = {"PreQC": 0 if name in SEA_TEMPERATURES and not is_in_situ else WORST_USABLE_MARK}
    limits["QualityMarker"] = WORST_USABLE_MARK
    groups = dict.fromkeys(path.partition("/")[0] for path in container.names())
    limits |= {group: 0 for group in groups if _VERDICT.fullmatch(group)}
    return {
        group: limit
        for group, limit in limits.items()
        if (container.has(f"PreQC/{name}") if group == "PreQC" else _is_filled(container, f"{group}/{name}"))
    }


def _is_surface_wind(container: Container, pressure: str) -> bool:
    """Scatterometer winds are all at 10 m, and their one pressure is nominal."""
    if not container.has("MetaData/height"):
        return False
    heights = _known_numbers(container, "MetaData/height")
    if not len(heights):  # an empty file of motion vectors has a height too, but says how they were tracked
        return _is_filled(container, "MetaData/height") and not container.has("MetaData/windComputationMethod")
    if (heights != _SURFACE_WIND_HEIGHT).any():
        return False
    pressures = _known_numbers(container, pressure)
    return bool((pressures == pressures[:1]).all())


def _is_filled(container: Container, name: str) -> bool:
    """Converters write a variable even when they have nothing to put in it. A file without rows keeps its shape."""
    if (variable := container.get(name)) is None:
        return False
    if 0 in variable.sizes.values():
        return True
    first = variable.load((0,) * len(variable.sizes))  # which nearly always settles it
    is_first_known = not variable.is_text and not Column(variable, np.ravel(first), Packing()).absent().any()
    return is_first_known or bool(len(_known_numbers(container, name)))


def _known_numbers(container: Container, name: str) -> np.ndarray:
    if (variable := container.get(name)) is None or variable.is_text:
        return np.empty(0)
    column = Column(variable, np.ravel(variable.load(())), Packing())
    known = column.stored[~column.absent()] if column.absent().any() else column.stored
    return column.unpack(known) if column.is_packed else known
