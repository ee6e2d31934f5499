"""What a file was recognised as, how it will be read, and what its flags reject."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xarray as xr

from stream.formats.files import naming
from stream.formats.tables import listing
from stream.readers.columns.unpacking import Column
from stream.readers.containers.opening import open_container
from stream.readers.granule import Granule
from stream.readers.recipe.products import choose_profile
from stream.settings.input import InputSettings
from stream.settings.profile import Profile, Quantity, Rule
from stream.thinned import open_thinned
from thinning.observations import DIMENSION, category_names, value_names
from tsvr.printing.summary import rejected, summarise, with_units

Line = tuple[str, str]


def inspect(source: str | Path, settings: InputSettings) -> Iterator[Line]:
    """Labelled lines. Those on the product come before any error that stops the reading."""
    with naming(source), open_container(source, settings) as container:
        profile = choose_profile(container, settings)
        yield "container", container.kind
        if not (settings_text := container.attributes.get("thinning_settings")) or profile.name == "ioda":
            yield "product", ": ".join(filter(None, (profile.name, profile.description)))
            granule = Granule(container, profile, settings, Path(source).name)
            observations = granule.dataset()
            yield from _recipe(granule.recipe)
            yield from _screen(granule)
            yield "rows", f"{granule.columns.rows:,}"
            yield from rejected(observations)
            yield from _contents(observations)
            return
    kept = open_thinned(source)
    yield "thinned", str(settings_text)
    yield from summarise(kept)
    yield from _contents(kept)


def _recipe(recipe: Profile) -> Iterator[Line]:
    yield "position", f"{recipe.lat}, {recipe.lon}" + " (positive west)" * bool(recipe.west_positive)
    spelling = recipe.time_format or recipe.time_units
    yield (
        "time",
        " + ".join(recipe.time) + (f" ({spelling})" if spelling else "") if recipe.time else "none: a snapshot",
    )
    for label, sources in {"layers": recipe.pressure, "priority": recipe.priority, "carried": recipe.carry}.items():
        if sources:
            yield label, sources if isinstance(sources, str) else ", ".join(sources)
    for name, quantity in recipe.variables.items():
        yield "variable", f"{name} = {_formula(quantity)}"


def _formula(quantity: Quantity) -> str:
    parts = [
        f"{quantity.speed} blowing {quantity.convention} {quantity.direction}" if quantity.speed else quantity.source
    ]
    if quantity.bias:
        parts[0] = f"{parts[0]} - {quantity.bias}"
    details = {"bounds": quantity.bounds, "error": quantity.error, "background": ", ".join(quantity.background)}
    return "; ".join([*map(str, parts), *(f"{label} {detail}" for label, detail in details.items() if detail)])


def _screen(granule: Granule) -> Iterator[Line]:
    valid = granule.screen_unflagged().passing()
    for text in granule.recipe.reject:
        rule = Rule.parse(text)
        column = granule.columns[rule.source]
        yield "screen", f"{text} rejects {column.fails(rule)[valid].sum():,} of {len(valid):,} valid rows"
        for mask, meaning in _bits(column, int(rule.operand)) if rule.operator == "&" else ():
            yield "", f"  {meaning}: {column.fails(rule._replace(operand=mask))[valid].sum():,}"
    if not granule.recipe.reject:
        yield "screen", "none"


def _bits(column: Column, mask: int) -> list[tuple[int, str]]:
    """Each bit of a mask, with its meaning where the file pairs masks and meanings properly."""
    masks = np.ravel(column.attributes.get("flag_masks", [])).tolist()
    words = str(column.attributes.get("flag_meanings", "")).split()
    meanings = dict(zip(masks, words, strict=True)) if len(masks) == len(words) else {}
    return [(1 << bit, f"bit {bit} {meanings.get(1 << bit, '')}".strip()) for bit in range(64) if mask >> bit & 1]


def _contents(dataset: xr.Dataset) -> Iterator[Line]:
    yield "usable", f"{dataset.sizes[DIMENSION]:,}"
    if "platform" in dataset.attrs:
        yield "platform", str(dataset.attrs["platform"])
    step = dataset.attrs.get("grid_step_km")
    yield "grid step", f"{step:.3g} km" if step else "taken from the data"
    if not dataset.sizes[DIMENSION]:
        return
    if "time" in dataset.variables:
        span = np.array([dataset["time"].values.min(), dataset["time"].values.max()])
        yield "period", " to ".join(np.datetime_as_string(span, "s", timezone="UTC"))
    for name in category_names(dataset):
        found = zip(*np.unique(dataset[name].values, return_counts=True), strict=True)
        yield "category", f"{name}: " + listing([f"{label} ({rows:,})" for label, rows in found])
    for name in (*(name for name in ("lat", "lon", "pressure") if name in dataset.variables), *value_names(dataset)):
        values = dataset[name].values
        yield (
            "range",
            f"{name} {values.min():.5g} to {values.max():.5g}, mean "
            + with_units(f"{values.mean():.7g}", dataset[name]),
        )
