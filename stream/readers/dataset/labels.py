"""The categories, and the columns that pass through."""

import functools
from typing import Any

import numpy as np

from stream.formats.ioda_names import PRE_QC
from stream.readers.columns.columns import Columns
from stream.readers.columns.names import column_name
from stream.readers.columns.unpacking import Column
from stream.readers.dataset.values import Variables
from stream.settings.profile import Profile
from thinning.points.categories import MISSING

_IODA_GROUPS = ("MetaData/", "ObsType/", "ObsBias/", "QualityMarker/")


def read_labels(columns: Columns, recipe: Profile, rows: np.ndarray, taken: list[str]) -> tuple[Variables, list[str]]:
    """The columns, and the names of those that are categories."""
    labels: Variables = {}
    categories = []
    for source in dict.fromkeys((*recipe.categories, *recipe.carry)):
        name = column_name(source, [*taken, *labels], columns.container.kind)
        is_category = source in recipe.categories
        column = columns.label(source)
        labels[name] = (_values(column, rows, is_category), _attributes(column))
        categories += [name] * is_category
    if marks := [columns[each.pre_qc].stored for each in recipe.variables.values() if each.pre_qc]:
        labels[PRE_QC] = (functools.reduce(np.fmax, marks).take(rows).astype(np.int64), {"long_name": "IODA PreQC"})
        categories.append(PRE_QC)
    return labels, categories


def _values(column: Column, rows: np.ndarray, is_category: bool) -> np.ndarray:
    """Whole numbers stay whole unless one is missing."""
    if column.is_text:
        return column.text(rows)
    if column.is_whole:
        whole, absent = column.stored[rows], column.absent()[rows]
        if not absent.any():
            return whole.astype(np.int64 if whole.max(initial=0) < 2**63 else np.uint64)
        if (np.abs(whole[~absent].astype(float)) >= 2**53).any():  # a float would lose digits
            return np.where(absent, "", whole.astype(str))
    numbers = column.numbers(rows)
    if is_category:
        numbers = np.where(np.isnan(numbers), MISSING, numbers)
    if (is_category or column.may_be_whole) and ((np.abs(numbers) < 2**53) & (numbers == np.rint(numbers))).all():
        return numbers.astype(np.int64)
    return numbers


def _attributes(column: Column) -> dict[str, Any]:
    about = {
        "long_name": column.attributes.get("long_name"),
        "units": column.units,
        "ioda_name": column.name if column.name.startswith(_IODA_GROUPS) else column.attributes.get("ioda_name"),
    }
    return {key: str(value) for key, value in about.items() if value}
