"""Reading a granule: open it, settle the recipe, screen the rows and unpack those that pass."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from stream.formats.files import naming
from stream.readers.columns.columns import Columns
from stream.readers.containers.container import Container
from stream.readers.containers.opening import open_container
from stream.readers.dataset.labels import read_labels
from stream.readers.dataset.metadata import describe_granule
from stream.readers.dataset.places import read_position, read_pressure
from stream.readers.dataset.row_times import read_time
from stream.readers.dataset.screening import Screen
from stream.readers.dataset.unstated import refuse_unstated
from stream.readers.dataset.values import Variables, read_quantity
from stream.readers.recipe.products import choose_profile
from stream.readers.recipe.recipe import make_recipe, sources_of
from stream.settings.input import InputSettings
from stream.settings.profile import Profile, Rule
from stream.windows.coverage import coverage_attributes
from thinning.observations import DIMENSION, REJECTED


def read(source: str | Path, settings: InputSettings | None = None, **overrides: Any) -> xr.Dataset:
    """The observations of a file: its valid rows that pass the product's flags, in the file's order.

    Parameters
    ----------
    source
        A path or fsspec URL of netCDF, HDF5, BUFR or a text table, plain or gzipped.
    settings, **overrides
        The [input] table, and changes to it such as `variables=["swh_ku"]` or `group="C_band"`.

    Returns
    -------
    A dataset in memory, laid out as `thinning.observations` describes. Its attributes count the rows left out.
    """
    if overrides:
        settings = InputSettings.checked(dict(settings or ()) | overrides)
    with open_granule(source, settings or InputSettings()) as granule:
        return granule.dataset()


@contextlib.contextmanager
def open_granule(source: str | Path, settings: InputSettings, *, values: bool = True) -> Iterator["Granule"]:
    with naming(source), open_container(source, settings) as container:
        yield Granule(container, choose_profile(container, settings), settings, Path(source).name, values=values)


class Granule:
    """An open file, and the recipe for it."""

    def __init__(
        self, container: Container, profile: Profile, settings: InputSettings, name: str, *, values: bool = True
    ) -> None:
        self._settings, self._name = settings, name
        is_described = profile.variables or "tsvr_variables" in container.attributes
        self._may_leave_unstated = container.kind == "text" or (container.kind == "netcdf" and not is_described)
        self.recipe = make_recipe(container, profile, settings, values=values)
        container.expect(sources_of(self.recipe))
        first = next((each.speed or each.source for each in self.recipe.variables.values()), None)
        self.columns = Columns(container, self.recipe, first, settings.max_observations)

    def dataset(self, *, every_row: bool = False) -> xr.Dataset:
        """With `every_row`, the rejected rows are there too, and the coordinate `reason` says why."""
        screen = self.screen_unflagged()
        for rule in map(Rule.parse, self.recipe.reject):
            screen.reject("flagged", self.columns[rule.source].fails(rule))
        rows = np.arange(self.columns.rows) if every_row else screen.passing()
        coordinates = self._places(screen, rows, checked=not every_row)
        variables = self._values(screen, rows, checked=not every_row)
        labels, categories = read_labels(self.columns, self.recipe, rows, [*coordinates, *variables])
        coordinates |= labels
        if every_row:
            coordinates["reason"] = (screen.reason, {})
        elif len(rows) + sum(screen.counts.values()) > self.columns.rows:
            passed = np.flatnonzero(screen.reason[rows] == 0)
            coordinates, variables = (
                {name: (values[passed], about) for name, (values, about) in part.items()}
                for part in (coordinates, variables)
            )
        attributes = describe_granule(self.columns, self.recipe)
        attributes |= {
            "source_file": self._name,
            "input_settings": self._settings.model_dump_json(exclude_defaults=True),
        }
        attributes |= {REJECTED + reason: count for reason, count in screen.counts.items()}
        if "time" in coordinates:
            time = coordinates["time"][0][screen.reason == 0 if every_row else slice(None)]
            changes = np.flatnonzero(time[1:].view(np.int64) != time[:-1].view(np.int64))  # a scan shares one time
            attributes |= coverage_attributes(np.concatenate([time.take(changes), time[-1:]]))
        if categories:
            attributes["categories"] = " ".join(categories)
        return xr.Dataset(_on_rows(variables), xr.Coordinates(_on_rows(coordinates), indexes={}), attributes)

    def screen_unflagged(self) -> Screen:
        """Reject the rows that lack a value or a position."""
        screen = Screen(self.columns.rows)
        for quantity in self.recipe.variables.values():
            for source in (quantity.source, quantity.speed, quantity.direction, quantity.bias):
                if isinstance(source, str):
                    screen.reject("missing", self.columns[source].absent())
        for source in (self.recipe.lat, self.recipe.lon):
            screen.reject("position", self.columns[str(source)].absent())
        return screen

    def _places(self, screen: Screen, rows: np.ndarray, checked: bool) -> Variables:
        lat, lon = read_position(self.columns, self.recipe, rows, checked)
        screen.reject("position", np.isnan(lat) | np.isnan(lon), rows)
        places = {"lat": lat, "lon": lon}
        if self.recipe.time:
            places["time"] = read_time(self.columns, self.recipe, rows)
            screen.reject("time", np.isnat(places["time"]), rows)
        if self.recipe.pressure:
            places["pressure"] = read_pressure(self.columns[self.recipe.pressure], self.recipe.pressure_units, rows)
            screen.reject("pressure", np.isnan(places["pressure"]), rows)
        if self.recipe.priority:
            priority = self.columns[self.recipe.priority].numbers()
            places["priority"] = np.where(np.isnan(priority), np.fmin.reduce(priority, initial=0), priority)[rows]
        return {name: (values, {}) for name, values in (places | {"source_index": rows}).items()}

    def _values(self, screen: Screen, rows: np.ndarray, checked: bool) -> Variables:
        variables: Variables = {}
        for name, quantity in self.recipe.variables.items():
            if self._may_leave_unstated:
                refuse_unstated(quantity, self.columns, self.recipe, screen.passing())
            found, outside = read_quantity(name, quantity, self.columns, rows, checked, self._settings.inflate_error)
            screen.reject("bounds", outside, rows)
            variables |= found
        for name, (values, _) in variables.items():
            if self._settings.require_background and name.endswith("_background"):
                screen.reject("background", np.isnan(values), rows)
        return variables


def _on_rows(variables: Variables) -> dict[str, xr.Variable]:
    return {
        name: xr.Variable((DIMENSION,), values, about, fastpath=True) for name, (values, about) in variables.items()
    }
