"""What a file was recognised as, how it will be read, and what its flags reject."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xarray as xr

from stream.formats.files import naming
from stream.formats.tables import listing
from stream.readers.columns.unpacking import Column
from stream.readers.containers.opening import open_container
from stream.readers.dataset.departures import add_forecast, departure_rules
from stream.readers.dataset.quality import Quality
from stream.readers.granule import Granule, granules_in
from stream.readers.recipe.products import choose_product, product_name
from stream.settings import Settings
from stream.settings.profile import Profile, Quantity, Rule
from stream.thinned import open_thinned
from thinning.observations import DIMENSION, category_names, value_names
from tsvr.printing.summary import notes, rejected, summarise, with_units

Line = tuple[str, str]
_MOST_VARIABLES = 30


def inspect(source: str | Path, settings: Settings) -> Iterator[Line]:
    """Describe a file in labelled lines. Those on the product come before any error that stops the reading."""
    with naming(source), open_container(source, settings.input) as container:
        profile, _ = choose_product(container, settings)
        yield "container", container.kind
        if not (settings_text := container.attributes.get("thinning_settings")) or profile.name == "ioda":
            yield "product", ": ".join(filter(None, (product_name(container, profile), profile.description)))
            for granule in granules_in(container, settings, source):
                observations = granule.dataset()
                on_departures = departure_rules(observations, granule.settings.reject)
                if on_departures:
                    observations = add_forecast(observations, granule.settings)
                yield from _recipe(granule.recipe)
                yield from _screen(granule, on_departures)
                yield "rows", f"{granule.columns.rows:,}"
                yield from rejected(observations)
                yield from _contents(observations)
                yield from notes(observations)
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
    layers = tuple(filter(None, (recipe.pressure, *recipe.vertical)))
    for label, sources in {"layers": layers, "priority": recipe.priority, "carried": recipe.carry}.items():
        if sources:
            yield label, sources if isinstance(sources, str) else ", ".join(sources)
    for name, quantity in list(recipe.variables.items())[:_MOST_VARIABLES]:
        yield "variable", f"{name} = {_formula(quantity)}"
    if len(recipe.variables) > _MOST_VARIABLES:
        yield "variable", f"and {len(recipe.variables) - _MOST_VARIABLES} more"


def _formula(quantity: Quantity) -> str:
    parts = [
        f"{quantity.speed} blowing {quantity.convention} {quantity.direction}" if quantity.speed else quantity.source
    ]
    if quantity.plus:
        parts[0] = f"{parts[0]} + {quantity.plus}"
    if quantity.bias:
        parts[0] = f"{parts[0]} - {quantity.bias}"
    details = {"bounds": quantity.bounds, "error": quantity.error, "background": ", ".join(quantity.background)}
    return "; ".join([*map(str, parts), *(f"{label} {detail}" for label, detail in details.items() if detail)])


def _screen(granule: Granule, on_departures: list[str]) -> Iterator[Line]:
    valid = Quality(granule.columns, granule.recipe).screen.passing()
    channels = list(granule.recipe.variables.items())[:_MOST_VARIABLES]
    rules = [("", text) for text in granule.recipe.reject]
    rules += [(f"{name} in ", text) for name, channel in channels for text in channel.reject]
    for whose, text in rules:
        rule = Rule.parse(text)
        column = granule.columns[rule.source]
        yield "screen", f"{text} rejects {whose}{column.fails(rule)[valid].sum():,} of {len(valid):,} valid rows"
        for mask, meaning in _bits(column, int(rule.operand)) if rule.operator == "&" else ():
            yield "", f"  {meaning}: {column.fails(rule._replace(operand=mask))[valid].sum():,}"
    for text in on_departures:
        yield "screen", f"{text}, once the rows have their background"
    if not (rules or on_departures):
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
    places = [name for name in ("lat", "lon", "pressure", "depth", "height") if name in dataset.coords]
    for name in (*places, *value_names(dataset)[:_MOST_VARIABLES]):
        values = dataset[name].values[dataset[name].notnull().values]
        if len(values):
            mean = with_units(f"{values.mean():.7g}", dataset[name])
            yield "range", f"{name} {values.min():.5g} to {values.max():.5g}, mean {mean}"
