"""An IODA file lists its own variables, so its profile is completed from its groups."""

import math

import numpy as np

from stream.ioda_names import FROM_IODA, WORST_USABLE_MARK, with_channel
from stream.readers.columns import Column
from stream.readers.container import Container, refuse_too_many
from stream.settings.profile import Profile, Quantity


def complete(profile: Profile, container: Container, max_observations: int) -> Profile:
    if positions := container.get(str(profile.lat)):
        refuse_too_many(math.prod(positions.sizes.values()), max_observations)
    names = [name.removeprefix("ObsValue/") for name in container.names() if name.startswith("ObsValue/")]
    variables = {}
    if {"windSpeed", "windDirection"} <= set(names) and "windEastward" not in names:
        sources = {"source": None, "speed": "ObsValue/windSpeed", "direction": "ObsValue/windDirection"}
        wind = _quantity(container, profile, "windSpeed", "")
        variables["wind"] = wind.model_copy(update=sources | {"convention": "from", "background": ()})
    for name in names:
        variable, numbers = container.get(f"ObsValue/{name}"), container.get("Channel")
        assert variable is not None
        ours = FROM_IODA.get(name, name)
        if "Channel" in variable.sizes and numbers:
            for index, channel in enumerate(numbers.load(())):
                variables[with_channel(ours, int(channel))] = _quantity(container, profile, name, f"[{index}]")
        elif not variable.is_text:
            variables[ours] = _quantity(container, profile, name, "")
    radiances = any(name.startswith("brightness_temperature") for name in variables)
    return profile.model_copy(update={"variables": variables, "values": "raw" if radiances else "fitted"})


def _quantity(container: Container, profile: Profile, name: str, level: str) -> Quantity:
    def beside(group: str) -> str | None:
        return f"{group}/{name}{level}" if container.has(f"{group}/{name}") else None

    def is_filled(group: str) -> bool:
        """Converters write this group even when they have nothing to put in it."""
        marks = container.get(f"{group}/{name}")
        if marks is None or level:
            return marks is not None
        return not Column(marks, np.ravel(marks.load(())), profile.packing).absent().all()

    groups = ["PreQC"] * bool(beside("PreQC")) + ["QualityMarker"] * is_filled("QualityMarker")
    return Quantity(
        source=beside("ObsValue"),
        error=beside("ObsError"),
        background=tuple(filter(None, [beside("HofX")])),
        pre_qc=beside("PreQC"),
        reject=tuple(f"{beside(group)} > {WORST_USABLE_MARK}" for group in groups),
    )
