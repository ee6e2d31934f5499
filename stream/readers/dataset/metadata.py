"""What is known of a granule as a whole."""

import contextlib
import re
from typing import Any

import numpy as np

from stream.formats.platforms import platform_name
from stream.readers.columns.columns import Columns
from stream.settings.profile import Profile

# The producer's credit and terms go wherever the data go.
_CREDIT = ("title", "source", "institution", "license", "acknowledgment", "acknowledgement", "references")
_ADVICE = (
    "product",
    "platform",
    "sensor",
    "grid_step_km",
    "spike_screen",
    "default_values",
    "height_m",
    "orbit_number",
)


def describe_granule(columns: Columns, recipe: Profile) -> dict[str, Any]:
    """The attributes of the dataset. A file that we wrote keeps its own."""
    stated = columns.container.attributes
    attributes: dict[str, Any] = {key: stated[key] for key in _CREDIT if isinstance(stated.get(key), str)}
    known = {
        "product": recipe.name,
        "platform": _platform(columns, recipe.platform or "platform", literal=recipe.platform),
        "sensor": stated["sensor"] if isinstance(stated.get("sensor"), str) else None,
        "grid_step_km": _grid_step(columns, recipe.grid_step),
        "height_m": recipe.height,
        "spike_screen": None if recipe.spike_screen else 0,
        "default_values": "raw" if recipe.values == "raw" else None,
    }
    attributes |= {key: value for key, value in known.items() if value is not None}
    if "tsvr_variables" in stated:
        thinned = "thinning_settings" in stated  # and so no longer at the grid step
        attributes |= {key: stated[key] for key in _ADVICE if key in stated and not (thinned and key == "grid_step_km")}
    return attributes


def _stated(columns: Columns, name: str) -> Any:
    """A global attribute, or the value of a variable that is the same in every row."""
    if name in columns.container.attributes:
        return columns.container.attributes[name]
    if not columns.has(name):
        return None
    column = columns[name]
    present = np.flatnonzero(~column.absent())
    if not len(present) or (column.stored[present] != column.stored[present[0]]).any():
        return None
    return (column.text if column.is_text else column.numbers)(present[:1])[0]


def _platform(columns: Columns, name: str, literal: str | None) -> str | None:
    if literal and literal.startswith("="):
        return platform_name(literal[1:])
    stated = _stated(columns, name) if literal or name in columns.container.attributes else None
    return None if stated is None or np.ndim(stated) else platform_name(stated) or None


def _grid_step(columns: Columns, source: float | str | None) -> float | None:
    if not isinstance(source, str):
        return source
    stated = _stated(columns, source)
    units = columns[source].units if source not in columns.container.attributes and columns.has(source) else ""
    with contextlib.suppress(ValueError):
        if parts := re.match(r"\s*([\d.]+)\s*(m\b)?", f"{stated} {units}"):
            return float(parts[1]) / (1000 if parts[2] else 1) or None
    return None
