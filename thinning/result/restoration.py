"""Rebuild the field from a thinned dataset."""

import json
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from thinning.companions import BACKGROUND
from thinning.intake import standardise
from thinning.observations import DIMENSION, PLACE_COLUMNS, SCENES, has_column, instrument_names, listed_in, value_names
from thinning.points import clock as clocks
from thinning.points.as_measured import class_names
from thinning.points.curve import curve_order
from thinning.points.geometry import places, to_xyz, wrap_longitude
from thinning.points.measurements import Measurements, is_known
from thinning.points.neighbours import build_index
from thinning.points.points import INDEX, numbers, on_earth
from thinning.result.backgrounds import background_model
from thinning.result.departures import without_departures
from thinning.result.field import add_background
from thinning.result.lookup import Found, Lookup, Sheets
from thinning.result.model import Model, read_model
from thinning.settings import Settings
from thinning.tessellation.scale import NEARBY

_HAS_BACKGROUND = "whether there is a background"  # a column of groups, beside the categories
_LEAST_LOT, _MOST_LOTS = 1 << 18, 32  # of positions; each lot pays for a pass over the cells


def settings_of(thinned: xr.Dataset) -> Settings:
    """The settings that a dataset was thinned with."""
    try:
        return Settings.model_validate_json(thinned.attrs["thinning_settings"])
    except (KeyError, ValueError):
        raise DataError("this was not thinned by tsvr: it has no valid thinning_settings attribute") from None


def restore(kept: xr.Dataset, at: xr.Dataset) -> xr.Dataset:
    """The field that `kept` carries, at the positions of `at`: one row for each of its rows, in its order.

    Values are missing away from the data, in space or in time. `at` needs the pressure, depth or height and the
    category columns that the thinned observations had. Without a time, each position takes the pass of the nearest
    kept point. If departures were fitted, they are added to the background that `at` brings, and where it brings none,
    to one that is interpolated between the kept points.

    >>> import stream, thinning
    >>> observations = stream.simulate(duration="3min")
    >>> field = thinning.restore(thinning.thin(observations), at=observations)
    >>> float(abs(field["eastward_wind"] - observations["eastward_wind"]).mean()) < 1
    True
    """
    settings = settings_of(kept)
    at = standardise(at)
    names, model = value_names(kept), None
    if settings.traits.has_model and SCENES not in kept.attrs and kept.sizes[DIMENSION]:
        model, names = read_model(kept, bool(settings.background))
    field = np.full((len(numbers(at, "lat")), len(names)), np.nan)
    if kept.sizes[DIMENSION] and len(field):
        _Restoration(kept, at, settings, model, names).fill(field)
    coordinates = {name: column for name, column in at.variables.items() if name in at.coords or name in PLACE_COLUMNS}
    coordinates["lon"] = at.variables["lon"].copy(data=wrap_longitude(at["lon"]))
    values = {
        name: (DIMENSION, line, without_departures(kept.variables[name].attrs) if name in kept.variables else {})
        for name, line in zip(names, field.T, strict=True)
    }
    return xr.Dataset(values, coordinates)


class _Lot(NamedTuple):
    """Some positions that were looked up together."""

    rows: np.ndarray
    found: Found
    interpolate_background: Callable[[], Found]


class _Restoration:
    """One call of `restore`. Positions are known by their rows in `at`."""

    def __init__(self, kept: xr.Dataset, at: xr.Dataset, settings: Settings, model: Model | None, names: list[str]):
        self._kept, self._at, self._settings, self._model, self._names = kept, at, settings, model, names
        self._size = kept.sizes[DIMENSION]
        self._max_lag = clocks.max_lag_ms(settings)
        self._is_timed = "time" in kept.variables and "time" in at.variables
        self._kept_times = clocks.milliseconds(kept)
        self._departing = _departing_names(kept, names) if settings.background else []
        self._measured = Measurements(
            {name: numbers(kept, name) for name in names},
            {name: numbers(kept, BACKGROUND.of(name)) for name in self._departing},
            set(listed_in(kept, "channel_variables")),
        )
        self._emitted = self._measured.full_at(np.arange(self._size))
        self._classes = [names.index(name) for name in class_names(kept) if name in names]
        self._kept_departures = self._measured.fitted_at(np.arange(self._size))

    def fill(self, field: np.ndarray) -> None:
        """A position is served by its own population if that is known and in reach, and else by the nearest."""
        rows = self._rows_near_in_time()
        ours, theirs = self._group_columns()
        dividing = [name for name in (*instrument_names(self._kept), _HAS_BACKGROUND) if name in ours]
        if absent := ours.keys() - theirs.keys() - set(dividing):
            raise DataError(f"the data were thinned by {absent.pop()}, so the positions to restore at need it too")
        if ours.keys() <= theirs.keys():
            for lot in self._look_up(rows, ours, {name: theirs[name][rows] for name in ours}, self._model):
                field[lot.rows] = self._full_values(lot)
            rows = rows[np.isnan(field[rows]).all(axis=1)] if dividing else rows[:0]
        if len(rows):
            shared = {name: theirs[name][rows] for name in ours if name not in dividing}
            owners = np.full(len(field), -1)
            for lot in self._look_up(rows, ours, shared, None):
                owners[lot.rows] = lot.found.owners
            adopted = {name: ours[name][owners[rows]] for name in dividing}
            for lot in self._look_up(rows, ours, shared | adopted, self._model):
                field[lot.rows] = self._full_values(lot)

    def _rows_near_in_time(self) -> np.ndarray:
        """A time far from all the data has no value, and must not stretch the clock."""
        are_near = on_earth(numbers(self._at, "lat"), numbers(self._at, "lon"))
        if self._is_timed:
            times, margin = clocks.milliseconds(self._at), 3 * self._max_lag
            are_near &= (times >= self._kept_times.min() - margin) & (times <= self._kept_times.max() + margin)
        return np.flatnonzero(are_near)

    def _group_columns(self) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """Those of the kept points, and those of the positions."""
        ours = clocks.group_columns(self._kept, self._settings)
        optional = instrument_names(self._kept)
        categories = [n for n in listed_in(self._kept, "categories") if n in self._at.variables or n not in optional]
        theirs = clocks.group_columns(standardise(self._at.assign_attrs(categories=categories)), self._settings)
        if self._departing and not (have_one := self._measured.have_background).all():
            ours[_HAS_BACKGROUND] = have_one
            if self._their_backgrounds:
                known = [is_known(column) for column in self._their_backgrounds.values()]
                theirs[_HAS_BACKGROUND] = np.logical_or.reduce(known)
        return ours, theirs

    @cached_property
    def _their_backgrounds(self) -> dict[str, np.ndarray]:
        """Departures from one forecast mean nothing beside another, so that one is passed over."""
        sources = {dataset.attrs.get("background_source") for dataset in (self._kept, self._at)} - {None}
        names = [name for name in self._departing if has_column(self._at, BACKGROUND.of(name))]
        return {name: numbers(self._at, BACKGROUND.of(name)) for name in names if len(sources) < 2}

    def _look_up(
        self, rows: np.ndarray, ours: dict[str, np.ndarray], theirs: dict[str, np.ndarray], model: Model | None
    ) -> Iterator[_Lot]:
        """Look up some positions, a lot at a time, among the kept points that agree with them in `theirs`."""
        if not len(rows):
            return
        kept, size, max_lag = self._kept, self._size, self._max_lag
        groups = clocks.number_groups([np.r_[ours[name], theirs[name]] for name in theirs], size + len(rows))
        spans = model.time_span.ravel() if model else np.empty(0)
        span_groups = groups[model.layer_row].repeat(2) if model else groups[:0]
        times = clocks.milliseconds(self._at, rows) if self._is_timed else np.full(len(rows), self._kept_times[0])
        all_clocks = clocks.read_clock(np.r_[self._kept_times, times, spans], np.r_[groups, span_groups], max_lag)
        kept_clock, clock, spans = np.split(all_clocks, [size, size + len(rows)])
        kept_axis, axis = (kept_clock, clock) if self._is_timed else np.split(groups.astype(np.float64), [size])
        stated_lag = np.inf if self._model else np.rint(6e4 * float(kept.attrs.get("max_gap_minutes", 0)))
        lookup = Lookup(
            build_index(places(numbers(kept, "lat"), numbers(kept, "lon"), kept_axis, np.arange(size)), size),
            self._kept_departures,
            Sheets(model, *_distinct(spans.reshape(-1, 2))) if model else None,
            km=float(kept.attrs["max_gap_km"]) + NEARBY * float(kept.attrs["grid_step_km"]),
            max_lag=max_lag,
            longest_lag=min(2 * max_lag, stated_lag),
        )

        def find(where: np.ndarray, count: int, *, background: bool) -> Found:
            chosen = lookup
            if background:
                sheets = lookup.sheets and lookup.sheets._replace(model=self._background_model)
                chosen = lookup._replace(values=self._kept_background, sheets=sheets)
            return chosen.at(where, count) if self._is_timed else chosen.at_any_time(where, count, kept_clock)

        lat, lon = numbers(self._at, "lat")[rows], numbers(self._at, "lon")[rows]
        order = curve_order(lat, lon, ((clock - clock.min()) // max_lag).astype(np.int64))[0]
        for some in np.array_split(order, min(1 + len(order) // _LEAST_LOT, _MOST_LOTS)):
            at_lot = partial(find, places(lat, lon, axis, some), len(some))
            yield _Lot(rows[some], at_lot(background=False), partial(at_lot, background=True))

    @cached_property
    def _kept_background(self) -> np.ndarray:
        """Where a kept point has a bad channel, the channel's mean stands in."""
        background = self._emitted - self._kept_departures
        known = ~np.isnan(background)
        return np.where(known, background, np.nansum(background, axis=0) / np.maximum(known.sum(axis=0), 1))

    @cached_property
    def _background_model(self) -> Model:
        assert self._model
        xyz = to_xyz(numbers(self._kept, "lat"), numbers(self._kept, "lon"))
        return background_model(self._model, xyz.T, self._kept_background)

    def _full_values(self, lot: _Lot) -> np.ndarray:
        rows, found, interpolate = lot
        values = found.values
        if self._departing:
            background = np.zeros(values.shape)
            for q, name in enumerate(self._names):
                if name in self._departing:
                    theirs = self._their_backgrounds.get(name)
                    background[:, q] = np.nan if theirs is None else theirs[rows]
            if (lacking := ~is_known(background) & ~np.isnan(values)).any():
                background[lacking] = interpolate().values[lacking]
            background[~self._measured.have_background[found.owners]] = 0
            fitted = found.cells >= 0
            values[~fitted] += background[~fitted]
            if self._model:
                values[fitted] = add_background(
                    self._model.fits, found.cells[fitted].astype(INDEX), values[fitted], background[fitted]
                )
        for q in self._classes:  # between which no value means anything
            values[:, q] = np.where(np.isnan(values[:, q]), np.nan, self._emitted[found.owners, q])
        if self._measured.channels:
            # A channel is missing where the nearest kept point lacks it; but a tolerance holds at every good value.
            are_bad = np.isnan(self._emitted)
            np.copyto(values, np.nan, where=are_bad.all(axis=0) if self._settings.tolerance else are_bad[found.owners])
        if self._settings.is_forecast_aware and not self._settings.emits_raw(self._kept.attrs):
            # This differs from the fit only where the fit was pulled back towards its own observation.
            values[found.is_kept] = self._emitted[found.owners[found.is_kept]]
        return values


def _departing_names(kept: xr.Dataset, names: list[str]) -> list[str]:
    """The variables whose departures were fitted. In a file of format 1, which does not say, those are all."""
    try:
        return [name for name in names if name in json.loads(kept.attrs.get("background_variables", json.dumps(names)))]
    except (TypeError, ValueError):
        raise DataError("the thinned data's attribute background_variables is damaged") from None


def _distinct(spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sheets' spans, and the sheet of each cell. Sheets do not overlap, so their starts tell them apart."""
    _, firsts, of_cell = np.unique(spans[:, 0], return_index=True, return_inverse=True)
    return spans[firsts], of_cell
