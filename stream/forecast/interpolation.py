"""From fields to rows: linear in time, linear in the logarithm of pressure, and bilinear in space."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream.forecast.catalogue import decoded
from stream.forecast.choice import Layer, Timeline, Wanted
from stream.forecast.fields import Field
from stream.forecast.grids import Grid, Stencil
from stream.formats.units import convert
from thinning.observations import WIND

Rows = np.ndarray | slice
_BLOCK = 1 << 14  # rows whose stencils fit in the processor's cache


class Request(NamedTuple):
    """One variable, with the place of each row among its valid times."""

    wanted: Wanted
    timeline: Timeline
    moments: np.ndarray  # 1.25 is a quarter of the way from the second valid time to the third; NaN is outside


def place_in_time(valid: np.ndarray, times: np.ndarray, margin: float, max_step: float) -> np.ndarray:
    """The `moments` of a request. All the arguments are in milliseconds.

    A time that is not between two valid times at most `max_step` apart takes the nearest, if that is within `margin`.
    """
    if not len(valid) or np.isnan(valid[0]):
        return np.full(len(times), 0.0 if len(valid) else np.nan)
    before = np.maximum(np.searchsorted(valid, times, "right") - 1, 0)
    fraction = np.maximum((times - valid[before]) / np.diff(valid, append=np.inf)[before], 0)
    # A whole number adds to a multiple of 2**-32 without rounding, so earlier valid times change no bit of a weight.
    moments = before + np.rint(fraction * 2**32) / 2**32
    is_loose = ~((times >= valid[0]) & (times <= valid[-1]))
    for gap in np.flatnonzero(np.diff(valid) > max_step):
        is_loose |= (times > valid[gap]) & (times < valid[gap + 1])
    loose = np.flatnonzero(is_loose)
    nearest = np.floor(np.nan_to_num(moments[loose]) + 0.5).astype(np.intp)
    moments[loose] = np.where(np.abs(times[loose] - valid[nearest]) <= margin, nearest, np.nan)
    return moments


def interpolate(requests: list[Request], lat: np.ndarray, lon: np.ndarray, pressure: np.ndarray | None) -> np.ndarray:
    """The backgrounds, as (request, row), with NaN where there is none. A row's value depends on no other row."""
    backgrounds = np.empty((len(requests), len(lat)))
    order = _order_of_work(requests[0], pressure) if len(lat) > _BLOCK else None
    for start in range(0, len(lat), _BLOCK):
        rows = slice(start, start + _BLOCK) if order is None else order[start : start + _BLOCK]
        block = _Block(lat[rows], lon[rows], None if pressure is None else pressure[rows])
        for background, request in zip(backgrounds, requests, strict=True):
            background[rows] = block.background(request.wanted, request.timeline, request.moments[rows])
    return backgrounds


def _order_of_work(request: Request, pressure: np.ndarray | None) -> np.ndarray | None:
    """An order in which a block needs few fields, or None if the rows' own order is as good."""
    steps = np.floor(request.moments)
    if request.timeline.is_on_pressure and pressure is not None:
        return np.lexsort([pressure, steps])
    return np.argsort(steps, kind="stable") if len(request.timeline.times) > 16 else None


def _weights_of_nodes(places: np.ndarray) -> Iterator[tuple[int, Rows, np.ndarray]]:
    """For places such as `moments`: each node that some lie next to, which those are, and the node's weight in each."""
    if np.isnan(first := np.fmin.reduce(places, initial=np.nan)):
        return
    for node in range(int(first), int(np.ceil(np.fmax.reduce(places))) + 1):
        weights = 1 - np.abs(places - node)
        if len(near := np.flatnonzero(weights > 0)):
            # Rows in order of time give an unbroken run, which as a slice copies nothing.
            rows = slice(near[0], near[-1] + 1) if near[-1] - near[0] < len(near) else near
            yield node, rows, weights[rows]


class _Block:
    """Some rows, which are located once in each grid."""

    def __init__(self, lat: np.ndarray, lon: np.ndarray, pressure: np.ndarray | None) -> None:
        self._lat = lat
        self._lon = lon
        self._log_pressure = np.empty(0) if pressure is None else np.log(np.where(pressure > 0, pressure, np.nan))
        self._stencils: dict[Grid, Stencil] = {}
        self._turnings: dict[Grid, np.ndarray] = {}

    def background(self, wanted: Wanted, timeline: Timeline, moments: np.ndarray) -> np.ndarray:
        total = moments * 0
        for time, rows, weights in _weights_of_nodes(moments):
            layers = timeline.layers[time]
            if timeline.is_on_pressure:
                total[rows] += weights * self._between_levels(wanted, layers, np.arange(len(moments))[rows])
            else:
                total[rows] += weights * self._in_layer(wanted, layers[0], rows)
        return total

    def _between_levels(self, wanted: Wanted, layers: list[Layer], rows: np.ndarray) -> np.ndarray:
        levels = np.log([layer.field.level for layer in layers])
        places = np.interp(self._log_pressure[rows], levels, np.arange(len(levels)), left=np.nan, right=np.nan)
        total = (places + self._log_pressure[rows]) * 0
        for level, near, weights in _weights_of_nodes(places):
            total[near] += weights * self._in_layer(wanted, layers[level], rows[near])
        return total

    def _in_layer(self, wanted: Wanted, layer: Layer, rows: Rows) -> np.ndarray:
        own = self._in_field(wanted, layer.field, rows)
        if layer.partner is None:
            return own
        grid = decoded(layer.field).grid
        if grid not in self._turnings:
            self._turnings[grid] = grid.turning(self._lat, self._lon)
        angle = self._turnings[grid][rows] * (-1 if layer.field.entry.standard_name == WIND[0] else 1)
        return own * np.cos(angle) + self._in_field(wanted, layer.partner, rows) * np.sin(angle)

    def _in_field(self, wanted: Wanted, field: Field, rows: Rows) -> np.ndarray:
        grid, values = decoded(field)
        if grid not in self._stencils:
            self._stencils[grid] = grid.stencil(self._lat, self._lon)
        is_wind = wanted.is_wind or field.entry.standard_name in WIND
        found = self._stencils[grid].at(rows).interpolate(values, is_wind=is_wind)
        return convert(found, field.entry.units, wanted.units) if field.entry.units and wanted.units else found
