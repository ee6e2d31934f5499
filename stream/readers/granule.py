"""Reading a granule: open it, settle the recipe, screen the rows and unpack those that pass."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from stream.formats.files import naming
from stream.formats.tables import listing
from stream.formats.urls import file_name
from stream.readers.columns.columns import Columns
from stream.readers.containers.container import Container
from stream.readers.containers.opening import Readable, open_container, source_label
from stream.readers.containers.tables.dart import SequenceContainer, TypeTable
from stream.readers.dataset.dart_extras import with_extras
from stream.readers.dataset.departures import STORED_DEPARTURES, add_forecast
from stream.readers.dataset.labels import read_labels
from stream.readers.dataset.metadata import describe_granule, describe_reading
from stream.readers.dataset.places import are_profiles, choose_vertical, find_short_pressure, read_places
from stream.readers.dataset.quality import Quality
from stream.readers.dataset.screening import Screen
from stream.readers.dataset.values import Variables, read_quantity, refuse_foreign_packing
from stream.readers.recipe.dart import unknown_types
from stream.readers.recipe.ioda import unknown_variables
from stream.readers.recipe.products import built_in_profiles, choose_product, product_name
from stream.readers.recipe.recipe import make_recipe, sources_of
from stream.settings import Settings
from stream.settings.input import InputSettings
from stream.settings.profile import Packing
from stream.windows.coverage import coverage_attributes
from thinning.companions import BACKGROUND, MEMBER
from thinning.observations import DIMENSION, REJECTED
from thinning.points.as_measured import with_advice

NOTES = "input_notes"  # the attribute that holds what a user should hear of the reading, one note a line
_VERTICAL = ("depth", "height")


def read(source: Readable, settings: InputSettings | Settings | None = None, **overrides: Any) -> xr.Dataset:
    """Read the observations of a file: its valid rows that pass the product's flags, in the file's order.

    Parameters
    ----------
    source
        A path or fsspec URL of netCDF, HDF5, HDF4, Zarr, Parquet, BUFR or a text table; or an xarray Dataset, DataArray
        or DataTree, or a pandas DataFrame, which is read by the same rules.
    settings
        The [input] table, or all the settings of a run, whose table for the product then applies too.
    **overrides
        Changes to the [input] table, such as `variables=["swh_ku"]` or `forecast="gfs.grib2"`.

    Returns
    -------
    A dataset in memory, laid out as `thinning.observations` describes. Its attributes count the rows left out.

    Examples
    --------
    >>> import pathlib, tempfile, stream
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "buoys.csv")
    ...     _ = path.write_text("lat,lon,sst,qc\\n10,20,26.5,0\\n11,20,31.0,4\\n")
    ...     observations = stream.read(path, variables="sst", reject="qc > 0")
    >>> observations["sst"].values.tolist(), observations.attrs["rejected_flagged"]
    ([26.5], 1)
    """
    settings = settings or InputSettings()
    if isinstance(settings, Settings):
        settings = settings.model_copy(update={"input": settings.input.replacing(**overrides)})
    else:
        settings = settings.replacing(**overrides)
    return read_rows(source, settings, every_row=False)


def read_rows(source: Readable, settings: InputSettings | Settings, *, every_row: bool) -> xr.Dataset:
    """Read a granule, close it, give it the forecast that the settings name, and apply their rules on departures."""
    with open_granule(source, settings) as granule:
        dataset = granule.dataset(every_row=every_row)
    return add_forecast(dataset, granule.settings)


@contextlib.contextmanager
def open_granule(source: Readable, settings: InputSettings | Settings, *, values: bool = True) -> Iterator["Granule"]:
    """Open a source and settle how to read it. With `values` false, only its places are read."""
    with open_input(source, settings) as container:
        yield only_one(granules_in(container, settings, source, values=values))


@contextlib.contextmanager
def open_input(source: Readable, settings: InputSettings | Settings) -> Iterator[Container]:
    """Open a source. The message of any error in the block begins with its name."""
    general = settings.input if isinstance(settings, Settings) else settings
    with naming(source_label(source)), open_container(source, general) as container:
        yield container


def granules_in(
    container: Container,
    settings: InputSettings | Settings,
    source: Readable,
    *,
    values: bool = True,
    strict: bool = True,
) -> list["Granule"]:
    """A granule for each kind of observation that is to be read. Only a DART sequence holds several.

    `strict` refuses a sequence that lacks a type which the settings name.
    """
    name = file_name(source_label(source))
    if not isinstance(container, SequenceContainer):
        return [Granule(container, settings, name, values=values)]
    own = choose_product(container, settings)[1]
    tables = container.tables(own, strict=strict)
    return [Granule(table, own.replacing(variables=table.subset.types), name, values=values) for table in tables]


def only_one(granules: list["Granule"]) -> "Granule":
    """For a caller that can take only one kind of observation."""
    tables = [table for each in granules if isinstance(table := each.columns.container, TypeTable)]
    if len(tables) > 1:
        names = listing([table.subset.name for table in tables], 30)
        raise DataError(f"has several types, which only DART output holds together; choose one with --var from {names}")
    return granules[0]


class Granule:
    """An open file, with its product, the [input] table that applies to it, and the recipe for it."""

    def __init__(
        self, container: Container, settings: InputSettings | Settings, name: str, *, values: bool = True
    ) -> None:
        self._name = name
        self._given = settings
        self.has_marks = False  # whether `dataset` took any values for undeclared fill values
        self._profile, self.settings = choose_product(container, settings)
        self.product = product_name(container, self._profile)
        recipe = make_recipe(container, self._profile, self.settings, values=values)
        self.columns = Columns(container, recipe, sources_of(recipe), recipe.derived, self.settings.max_observations)
        self.recipe = choose_vertical(self.columns, recipe)
        if not (self._profile.variables or self._profile.pressure or self.settings.pressure or self.settings.vertical):
            self.recipe = find_short_pressure(self.columns, self.recipe)

    def of(self, part: Container) -> "Granule":
        """A part of the same file, to be read by the same settings."""
        return Granule(part, self._given, self._name)

    def dataset(self, *, every_row: bool = False) -> xr.Dataset:
        """Read the rows that pass. With `every_row` the others are there too, and the coordinate `reason` says why."""
        self.columns.refuse_too_many()
        quality = Quality(self.columns, self.recipe)
        quality.apply_rules()
        if "none" not in self.recipe.fill and "tsvr_variables" not in self.columns.container.attributes:
            self.has_marks = quality.drop_marks()
        screen = quality.screen
        rows = np.arange(self.columns.rows) if every_row else screen.passing()
        coordinates = read_places(self.columns, self.recipe, screen, rows, checked=not every_row)
        variables = self._values(quality, rows, checked=not every_row)
        labels, categories = read_labels(self.columns, self.recipe, rows, [*coordinates, *variables, *_VERTICAL])
        coordinates |= labels
        if every_row:
            coordinates["reason"] = (screen.reason, {})
        elif len(screen.passing()) < len(rows):
            passed = np.flatnonzero(screen.reason[rows] == 0)
            coordinates = _selected(coordinates, passed)
            variables = _selected(variables, passed)

        attributes = describe_granule(self.columns, self.recipe, screen.passing())
        attributes |= {"source_file": self._name} | describe_reading(self.settings, self._profile)
        attributes |= _counts_and_coverage(screen, coordinates, every_row)
        sources = zip(self.recipe.categories, categories, strict=False)
        instruments = [name for source, name in sources if source in self.recipe.instruments]
        levels = [name for name in _VERTICAL if name in coordinates and self.recipe.has_exact_levels]
        levels += ["pressure"] * are_profiles(self.columns, self.recipe, coordinates)
        lists = {
            "categories": " ".join([*categories, *levels]),
            "instrument_categories": " ".join(instruments),
            "channel_variables": " ".join(self.recipe.channel_variables),
            STORED_DEPARTURES: " ".join(self.recipe.stored_departures),
            NOTES: "\n".join(quality.notes()),
        }
        attributes |= {key: text for key, text in lists.items() if text}
        dataset = xr.Dataset(_on_rows(variables), xr.Coordinates(_on_rows(coordinates), indexes={}), attributes)
        if isinstance(self.columns.container, TypeTable):
            dataset = with_extras(dataset, self.columns.container, self.settings)
        in_the_file = {name: each.source for name, each in self.recipe.variables.items() if each.source}
        return with_advice(dataset, sources=in_the_file, **self._kind_of_rows())

    def _kind_of_rows(self) -> dict[str, Any]:
        """What the file shows of the kind of its observations, and the dataset would not."""
        container = self.columns.container
        if isinstance(container, TypeTable):
            return {"unknown": unknown_types(container)}
        if self.product == "ioda":  # whose every column is read
            return {"unknown": unknown_variables(self.recipe)}
        lat, lon = (self.columns.dimensions(str(source)) for source in (self.recipe.lat, self.recipe.lon))
        if self.product in built_in_profiles() or len(lat | lon) > 1:  # a swath or a grid has no stations
            return {}
        read = {source.lower() for source in sources_of(self.recipe)}
        unread = [name for name in container.names() if name.lower() not in read]
        return {"unread": unread, "feature_type": str(container.attributes.get("featureType", ""))}

    def _values(self, quality: Quality, rows: np.ndarray, checked: bool) -> Variables:
        variables: Variables = {}
        outside = {}
        for name, quantity in self.recipe.variables.items():
            if not self._profile.variables and self._profile.packing == Packing():
                refuse_foreign_packing(quantity, self.columns)
            found, outside[name] = read_quantity(
                name, quantity, self.columns, rows, checked, self.settings.inflate_error
            )
            variables |= found
        quality.apply_bounds(outside, rows)
        if self.settings.require_background:
            for name in (name for name in variables if name.endswith(BACKGROUND.suffix)):
                quality.screen.reject("background", "no background", np.isnan(variables[name][0]), rows)
        for name, bad in quality.bad_at(rows):
            values, about = variables[name]
            if not (values.flags.owndata and values.flags.writeable):  # so it may be the caller's array
                values = values.copy()
            values[bad] = np.nan
            variables[name] = (values, about)
        return variables


def _counts_and_coverage(screen: Screen, coordinates: Variables, every_row: bool) -> dict[str, Any]:
    attributes: dict[str, Any] = {REJECTED + reason: count for reason, count in screen.counts.items()}
    if "time" in coordinates:
        attributes |= coverage_attributes(coordinates["time"][0][screen.reason == 0 if every_row else slice(None)])
    return attributes


def _selected(variables: Variables, rows: np.ndarray) -> Variables:
    return {name: (values[rows], about) for name, (values, about) in variables.items()}


def _on_rows(variables: Variables) -> dict[str, xr.Variable]:
    """An ensemble's members have a second dimension."""
    dimensions = (DIMENSION, MEMBER)
    return {
        name: xr.Variable(dimensions[: values.ndim], values, about, fastpath=values.dtype.kind == "f")
        for name, (values, about) in variables.items()
    }
