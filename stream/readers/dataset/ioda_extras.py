"""The rest of an IODA file, which is not thinned but must reach JEDI. `formats.ioda_names` says how it is held."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream.formats.ioda_names import CHANNEL, LOCATION, Header, Listed, Place, split_channel
from stream.readers.columns.columns import Columns, split_level
from stream.readers.columns.unpacking import Column
from stream.readers.containers.container import Container, Variable
from stream.readers.recipe.ioda import get_variable, numbers_along
from stream.settings.profile import Packing, Profile

# What an earlier thinning wrote, and this one will write anew.
_OF_A_THINNING = re.compile(r"(RawObsValue|ThinningMisfit|ProductBackground)/.*|MetaData/(thinning.*|sourceIndex)")
_OUTDATED_ATTRIBUTES = re.compile(r"_.*|tsvr_.*|nlocs|nvars|nrecs|datetimeRange|thinning_settings|background_used")


class Extra(NamedTuple):
    """One column of a variable on Location."""

    column: Column
    place: Place
    kind: str | None  # the type to store; None for text


def other_columns(columns: Columns, recipe: Profile) -> Iterator[Extra]:
    """Every column on Location that the recipe does not read. Of the channels, only those that are thinned."""
    container = columns.container
    channels = {split_channel(name)[1] for name in recipe.variables} - {None}
    read = {name.lower() for name in _written_anyway(recipe)}
    for variable in _variables(container):
        if variable.sizes.get(LOCATION) != columns.rows or variable.name == LOCATION:
            continue
        if variable.name.lower() in read or _OF_A_THINNING.fullmatch(variable.name):
            continue
        stored = np.moveaxis(variable.load(()), list(variable.sizes).index(LOCATION), 0)
        if not variable.is_text and stored.dtype.kind not in "fiu":
            continue
        axes = [
            [(dimension, number) for number in numbers_along(container, dimension, size)]
            for dimension, size in _further_sizes(variable).items()
        ]
        places = list(itertools.product(*axes))
        for place, values in zip(places, stored.reshape(columns.rows, len(places)).T, strict=True):
            if not channels or all(number in channels for dimension, number in place if dimension == CHANNEL):
                column = Column(variable, values, recipe.packing)
                yield Extra(column, place, _stored_kind(column))


def header_attributes(container: Container) -> dict[str, str]:
    """The global attributes and the variables on Channel, or on another dimension that goes with Location."""
    variables = list(_variables(container))
    dimensions = {name for each in variables if LOCATION in each.sizes for name in _further_sizes(each)}
    listed = {
        variable.name: _listed(container, variable)
        for variable in variables
        if len(variable.sizes) == 1 and variable.sizes.keys() <= dimensions and variable.name != CHANNEL
    }
    attributes = {
        name: np.asarray(value).tolist()
        for name, value in container.attributes.items()
        if not _OUTDATED_ATTRIBUTES.fullmatch(name) and np.asarray(value).dtype.kind in "fiuU"
    }
    return Header(attributes, listed).as_attributes()


def _variables(container: Container) -> Iterator[Variable]:
    return filter(None, (get_variable(container, name) for name in container.names()))


def _further_sizes(variable: Variable) -> dict[str, int]:
    """Its dimensions besides Location. One of a single place is dropped, as it is for the values."""
    return {name: size for name, size in variable.sizes.items() if name != LOCATION and (size != 1 or name == CHANNEL)}


def _written_anyway(recipe: Profile) -> set[str]:
    """The variables that reach the output by the recipe."""
    names = [recipe.lat, recipe.lon, *recipe.time, *recipe.vertical, *recipe.categories, *recipe.carry]
    if recipe.pressure:
        names += ["MetaData/pressure", "MetaData/air_pressure"]
    if recipe.priority:
        names.append("MetaData/priority")
    for quantity in recipe.variables.values():
        if quantity.source:
            path = split_level(quantity.source)[0]
            names += [path, f"ObsError/{path.rpartition('/')[2]}"]
    return set(filter(None, names))


def _stored_kind(column: Column) -> str | None:
    if column.is_text:
        return None
    if not column.is_whole:
        return "f4"
    return {1: "i1", 8: "i8"}.get(column.stored.itemsize, "i4")


def _listed(container: Container, variable: Variable) -> Listed:
    ((dimension, size),) = variable.sizes.items()
    column = Column(variable, variable.load(()), Packing())
    values = column.text(slice(None)) if column.is_text else column.numbers()
    numbers = numbers_along(container, dimension, size)
    return Listed(dimension, numbers, values.tolist(), column.units, _stored_kind(column))
