"""An IODA file lists its own variables, so its profile is completed from its groups."""

import math

import numpy as np

from stream.formats.ioda_names import FROM_IODA, WORST_USABLE_MARK, with_channel
from stream.readers.columns.unpacking import Column
from stream.readers.containers.container import Container, refuse_too_many
from stream.settings.profile import Profile, Quantity


def complete(profile: Profile, container: Container, max_observations: int) -> Profile:
    if positions := container.get(str(profile.lat)):
        refuse_too_many(math.prod(positions.sizes.values()), max_observations)
    names = [name.removeprefix("ObsValue/") for name in container.names() if name.startswith("ObsValue/")]
    # The converters for soundings count the vertical coordinate among the values.
    pressures = (str(profile.pressure), "ObsValue/pressure") if len(names) > 1 else (str(profile.pressure),)
    pressure = next((name for name in pressures if _is_filled(container, profile, name)), "none")
    names = [name for name in names if f"ObsValue/{name}" != pressure]
    variables = {}
    if {"windSpeed", "windDirection"} <= set(names) and "windEastward" not in names:
        sources = {"source": None, "speed": "ObsValue/windSpeed", "direction": "ObsValue/windDirection"}
        wind = _quantity(container, profile, "windSpeed", "")
        variables["wind"] = wind.model_copy(update=sources | {"convention": "from", "background": ()})
    for name in names:
        variable, numbers = container.get(f"ObsValue/{name}"), container.get("Channel")
        assert variable is not None
        ours = "pressure_value" if name == "pressure" else FROM_IODA.get(name, name)
        if "Channel" in variable.sizes and numbers:
            for index, channel in enumerate(numbers.load(())):
                variables[with_channel(ours, int(channel))] = _quantity(container, profile, name, f"[{index}]")
        elif not variable.is_text:
            variables[ours] = _quantity(container, profile, name, "")
    radiances = any(name.startswith("brightness_temperature") for name in variables)
    found = {
        "variables": variables,
        "values": "raw" if radiances else "fitted",
        "pressure": pressure,
        "categories": (*profile.categories, *str(container.attributes.get("tsvr_categories", "")).split()),
        "carry": _descriptive_columns(container, profile),
    }
    return profile.model_copy(update=found)


def _descriptive_columns(container: Container, profile: Profile) -> tuple[str, ...]:
    """JEDI's operators and filters need these, so they pass through. Those of an earlier thinning do not."""
    used = (profile.lat, profile.lon, *profile.time, profile.pressure, profile.priority, "MetaData/sourceIndex")
    return tuple(
        name
        for name in container.names()
        if name.startswith(("MetaData/", "ObsType/")) and not name.startswith("MetaData/thinning") and name not in used
        if (variable := container.get(name)) and list(variable.sizes) == ["Location"]
    )


def _is_filled(container: Container, profile: Profile, name: str) -> bool:
    """Converters write a variable even when they have nothing to put in it. A file without rows keeps its shape."""
    if (variable := container.get(name)) is None:
        return False
    absent = Column(variable, np.ravel(variable.load(())), profile.packing).absent()
    return not len(absent) or not absent.all()


def _quantity(container: Container, profile: Profile, name: str, level: str) -> Quantity:
    def beside(group: str) -> str | None:
        return f"{group}/{name}{level}" if container.has(f"{group}/{name}") else None

    marked = beside("QualityMarker") and (level or _is_filled(container, profile, f"QualityMarker/{name}"))
    groups = ["PreQC"] * bool(beside("PreQC")) + ["QualityMarker"] * bool(marked)
    return Quantity(
        source=beside("ObsValue"),
        error=beside("ObsError"),
        background=tuple(filter(None, [beside("HofX")])),
        pre_qc=beside("PreQC"),
        reject=tuple(f"{beside(group)} > {WORST_USABLE_MARK}" for group in groups),
    )
