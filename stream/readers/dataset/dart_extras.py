"""What the dataset of a DART type has besides the columns of its table."""

import xarray as xr

from stream.formats.obs_seq import TIME_SHIFT
from stream.readers.containers.tables.dart import TypeTable
from stream.readers.recipe.dart import is_wind
from stream.settings.input import InputSettings
from thinning.companions import MEMBER, MEMBERS
from thinning.observations import DIMENSION, category_names, value_names


def with_extras(dataset: xr.Dataset, table: TypeTable, settings: InputSettings) -> xr.Dataset:
    """With the members of the ensemble, the name of the background, and the layers that suit the type."""
    rows = dataset.variables["source_index"].values
    if not settings.background_variables and "background_source" in dataset.attrs:
        dataset.attrs["background_source"] = "the input's prior ensemble"
        for component, name in enumerate(value_names(dataset)):
            if (members := table.members(component)).shape[1]:
                dataset[MEMBERS.of(name)] = ((DIMENSION, MEMBER), members[rows])
    # Only winds need thick layers. Other types on pressure are soundings, even if a balloon's drift hides that.
    if "pressure" in dataset.variables and not is_wind(table):
        dataset.attrs["categories"] = " ".join(dict.fromkeys([*category_names(dataset), "pressure"]))
    notes = dataset.attrs.get("input_notes", "").splitlines() + [f"the file {table.note}"] * bool(table.note)
    if table.time_shift:
        dataset.attrs[TIME_SHIFT] = table.time_shift
        notes.append("times that count from 1601 are read as 400 years later; DART output has them as they were")
    return dataset.assign_attrs(input_notes="\n".join(notes)) if notes else dataset
