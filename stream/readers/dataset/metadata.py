"""What is known of a granule as a whole."""

import contextlib
import re
from typing import Any

import numpy as np

from stream.formats.ioda_names import HEADER
from stream.formats.platforms import platform_name
from stream.formats.tables import listing
from stream.readers.columns.columns import Columns, split_level
from stream.readers.dataset.ioda_extras import header_attributes
from stream.readers.recipe.recipe import Recipe
from stream.settings.input import InputSettings
from stream.settings.profile import Profile
from thinning.points.as_measured import REASON

# The producer's credit and terms go wherever the data go.
_CREDIT = ("title", "source", "institution", "license", "acknowledgment", "acknowledgement", "references")
_ADVICE = (
    "product",
    "platform",
    "sensor",
    "grid_step_km",
    "spike_screen",
    "default_values",
    "outliers",
    REASON,
    "height_m",
    "orbit_number",
    "background_source",
    HEADER,
)
_EARTH_RADIUS_KM = 6371.0
_PIXELS_MEASURED = 20_000


def describe_granule(columns: Columns, recipe: Recipe, usable: np.ndarray) -> dict[str, Any]:
    """The attributes of the dataset, given its usable rows. A file that we wrote keeps its own."""
    stated = columns.container.attributes
    attributes: dict[str, Any] = {key: stated[key] for key in _CREDIT if isinstance(stated.get(key), str)}
    known = {
        "product": recipe.name,
        "platform": _platform(columns, recipe.platform or "platform", literal=recipe.platform),
        "sensor": stated["sensor"] if isinstance(stated.get("sensor"), str) else None,
        "grid_step_km": _grid_step(columns, recipe.grid_step) or _projected_step(columns, recipe, usable),
        "background_source": _background_source(recipe),
        "height_m": recipe.height,
        "spike_screen": None if recipe.spike_screen else 0,
        "outliers": recipe.outliers,
        "default_values": "raw" if recipe.values == "raw" else None,
    }
    attributes |= {key: value for key, value in known.items() if value is not None}
    if recipe.name == "ioda":
        attributes |= header_attributes(columns.container)
    if "tsvr_variables" in stated:
        thinned = "thinning_settings" in stated  # and so no longer at the grid step
        attributes |= {key: stated[key] for key in _ADVICE if key in stated and not (thinned and key == "grid_step_km")}
    return attributes


def describe_reading(settings: InputSettings, profile: Profile) -> dict[str, str]:
    """The attribute from which `restore` reads other files alike. It names no path, and only the profile in use."""
    if any(profile is each for each in settings.profiles):
        settings = settings.model_copy(update={"product": profile})
    left_out = {"profiles", *(key for key in InputSettings.model_fields if key.startswith("forecast"))}
    return {"input_settings": settings.model_dump_json(exclude_defaults=True, exclude=left_out)}


def _background_source(recipe: Recipe) -> str | None:
    names = dict.fromkeys(split_level(source)[0] for each in recipe.variables.values() for source in each.background)
    return f"the input's {listing(list(names), 4)}" if names else None


def _projected_step(columns: Columns, recipe: Recipe, usable: np.ndarray) -> float | None:
    """The side of a square with the mean area of the usable pixels, which grow towards the limb of a disk."""
    grid = recipe.derived.get(str(recipe.lat))
    if grid is None or len(grid.sizes) != 2 or set(list(columns.sizes)[-2:]) != set(grid.sizes):
        return None
    height, width = list(columns.sizes.values())[-2:]
    pixels = usable[:: len(usable) // _PIXELS_MEASURED + 1]
    pixels = pixels[(pixels % width < width - 1) & (pixels // width % height < height - 1)]

    def on_the_unit_sphere(rows: np.ndarray) -> np.ndarray:
        lat, lon = (np.radians(columns[str(source)].numbers(rows)) for source in (recipe.lat, recipe.lon))
        return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=1)

    here, beside, below = (on_the_unit_sphere(pixels + step) for step in (0, 1, width))
    areas = np.linalg.norm(np.cross(beside - here, below - here), axis=1)
    areas = areas[areas > 0]  # and so not NaN, as next to the limb
    return round(_EARTH_RADIUS_KM * float(np.sqrt(areas.mean())), 3) or None if len(areas) else None


def _stated(columns: Columns, name: str) -> Any:
    """A global attribute, or the value of a variable that is the same in every row."""
    if name in columns.container.attributes:
        return columns.container.attributes[name]
    if not columns.has(name):
        return None
    column = columns[name]
    absent = column.absent()
    if absent.all() or not (absent | (column.stored == column.stored[first := absent.argmin()])).all():
        return None
    return (column.text if column.is_text else column.numbers)(np.array([first]))[0]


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
