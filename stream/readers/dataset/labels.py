"""The categories, and the columns that pass through."""

import functools
import re
from typing import Any

import numpy as np

from stream.formats.ioda_names import CHANNEL, PRE_QC, spell_place
from stream.readers.columns.columns import Columns
from stream.readers.columns.names import column_name
from stream.readers.columns.unpacking import Column
from stream.readers.dataset.ioda_extras import other_columns
from stream.readers.dataset.radiances import with_sounder_labels
from stream.readers.dataset.values import Variables
from stream.settings.profile import Profile
from thinning.points.categories import MISSING

_IODA_GROUPS = ("MetaData/", "ObsType/", "ObsBias/", "QualityMarker/")
_IODA_ATTRIBUTES = ("ioda_name", "ioda_place", "ioda_type")


def read_labels(columns: Columns, recipe: Profile, rows: np.ndarray, taken: list[str]) -> tuple[Variables, list[str]]:
    """Read the columns that ride along with the values, and give the names of those that are categories."""
    labels: Variables = {}
    categories, used = [], set(taken)
    for source in dict.fromkeys((*recipe.categories, *recipe.carry)):
        used.add(name := column_name(source, used, columns.container.kind))
        is_category = source in recipe.categories
        column = columns.label(source)
        labels[name] = (_values(column, rows, is_category), _attributes(column))
        categories += [name] * is_category
    if marks := [columns[each.pre_qc].stored_at(rows) for each in recipe.variables.values() if each.pre_qc]:
        labels[PRE_QC] = (functools.reduce(np.fmax, marks).astype(np.int64), {"long_name": "IODA PreQC"})
        categories.append(PRE_QC)
    if recipe.name == "ioda" and recipe.variables:
        labels |= _rest_of_ioda(columns, recipe, rows, {*taken, *labels})
    return with_sounder_labels(labels, columns, recipe, rows), categories


def _rest_of_ioda(columns: Columns, recipe: Profile, rows: np.ndarray, taken: set[str]) -> Variables:
    """The other columns of an IODA file. `MetaData/name` is `name`, and channel 5 of `HofX/name` is `HofX_name_ch5`."""
    labels: Variables = {}
    for column, place, kind in other_columns(columns, recipe):
        if column.name.startswith(("MetaData/", "ObsType/")) and not place:
            name = column_name(column.name, {*taken, "depth", "height"}, columns.container.kind)
        else:
            numbers = "".join(f"_{'ch' * (dimension == CHANNEL)}{number}" for dimension, number in place)
            name = re.sub(r"\W+", "_", column.name) + numbers
            while name in taken:
                name += "_value"
        taken.add(name)
        about = {"ioda_name": column.name, "ioda_place": spell_place(place), "ioda_type": kind}
        about = _attributes(column) | {key: text for key, text in about.items() if text}
        labels[name] = (_as_stored(column, rows), about)
    return labels


def _as_stored(column: Column, rows: np.ndarray) -> np.ndarray:
    """In the file's own type where that needs no unpacking, since an IODA file may carry hundreds of such columns."""
    if column.is_text or column.is_packed or column.absent().any():
        return _values(column, rows, is_category=False)
    return np.ascontiguousarray(column.stored_at(rows))


def _values(column: Column, rows: np.ndarray, is_category: bool) -> np.ndarray:
    """A column at some rows. Whole numbers stay whole unless one is missing."""
    if column.is_text:
        return column.text(rows)
    if column.is_whole:
        whole = column.stored_at(rows)
        if not column.absent().any() or not (absent := column.absent()[rows]).any():
            is_huge = whole.dtype == np.uint64 and whole.max(initial=0) >= 2**63
            return whole.astype(np.uint64 if is_huge else np.int64)
        if (np.abs(whole[~absent].astype(float)) >= 2**53).any():  # a float would lose digits
            return np.where(absent, "", whole.astype(str))
    numbers = column.numbers(rows)
    if is_category:
        numbers = np.where(np.isnan(numbers), MISSING, numbers)
    if (is_category or column.may_be_whole) and ((np.abs(numbers) < 2**53) & (numbers == np.rint(numbers))).all():
        return numbers.astype(np.int64)
    return numbers


def _attributes(column: Column) -> dict[str, Any]:
    about = {key: column.attributes.get(key) for key in ("long_name", *_IODA_ATTRIBUTES)} | {"units": column.units}
    if column.name.startswith(_IODA_GROUPS):
        about["ioda_name"] = column.name
    return {key: str(value) for key, value in about.items() if value}
