"""From fields to rows: linear in time, in depth and in the logarithm of pressure, and bilinear in space."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from kernelcore.errors import DataError
from stream.forecast import meaning
from stream.forecast.choice import component_of
from stream.forecast.decoding import Decode, decoded, new_decoder
from stream.forecast.fields import PRESSURE, Field
from stream.forecast.files.arrays import forget_slabs
from stream.forecast.grids.stencil import Grid, Stencil
from stream.forecast.timeline import Layer, Stack, Timeline
from stream.forecast.wanted import NEAR_SURFACE, Wanted
from stream.formats.units import can_convert, convert, same_units

Rows = np.ndarray | slice
Samples = dict[Wanted, dict[Field, np.ndarray]]  # some of what each member and valid time gave the rows
_SAMPLED = 32
_BLOCK = 1 << 14  # rows whose stencils fit in the processor's cache
_LEAST_PRESSURE = 1e-6  # Pa; a model's top may be at none, which has no logarithm
_POLAR = 80  # degrees of latitude, beyond which east turns noticeably from one corner of a cell to the next


class Request(NamedTuple):
    """One variable, with the place of each row among its valid times."""

    wanted: Wanted
    timeline: Timeline
    moments: np.ndarray  # 1.25 is a quarter of the way from the second valid time to the third; NaN is outside
    used: list[int]  # the valid times that some row lies next to

    @property
    def members(self) -> list[Hashable]:
        return list(self.timeline.members[self.used[0]])


class Positions(NamedTuple):
    """Where the rows are."""

    lat: np.ndarray
    lon: np.ndarray
    vertical: dict[str, np.ndarray]  # their pressure and their depth, if they have them


class Interpolated(NamedTuple):
    backgrounds: list[np.ndarray]  # for each request, as (member, row), with NaN where there is none
    grid: Grid  # that of the first variable
    samples: Samples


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


def interpolate(requests: list[Request], rows: Positions) -> Interpolated:
    """A row's value depends on no other row.

    A single forecast stays in memory for the next granule. An ensemble is read a member at a time, and forgotten.
    """
    count = len(rows.lat)
    order = _order_of_work(requests[0], rows) if count > _BLOCK else None
    parts = [slice(start, start + _BLOCK) for start in range(0, count, _BLOCK)]
    blocks = [_Block(rows, part if order is None else order[part]) for part in parts]
    backgrounds = [np.empty((len(request.members), count)) for request in requests]
    samples: Samples = {request.wanted: {} for request in requests}
    size = max(map(len, backgrounds))
    for rank in range(size):
        decode = decoded if size == 1 else new_decoder()
        for block in blocks:
            sampler = _Sampler(block, decode, samples)
            for background, request in zip(backgrounds, requests, strict=True):
                if rank < len(background):
                    background[rank, block.rows] = sampler.background(request, request.members[rank])
            if size == 1:
                block.forget()
        if size > 1 and _has_own_files(requests[0], rank):
            forget_slabs()
    first = requests[0].timeline.members[requests[0].used[0]][requests[0].members[-1]][0]
    return Interpolated(backgrounds, decode(first.field).grid, samples)


def _has_own_files(request: Request, rank: int) -> bool:
    """Whether the next member is in another file. Members along a dimension may share their slabs."""
    stacks = list(request.timeline.members[request.used[0]].values())[rank : rank + 2]
    return len({stack[0].field.entry.source for stack in stacks}) == len(stacks)


def _order_of_work(request: Request, rows: Positions) -> np.ndarray | None:
    """An order in which a block needs few fields, or None if the rows' own order is as good."""
    steps = np.floor(request.moments)
    if request.timeline.vertical:
        return np.lexsort([rows.vertical[request.timeline.vertical], steps])
    return np.argsort(steps, kind="stable") if len(request.used) > 16 else None


def weights_of_nodes(places: np.ndarray) -> Iterator[tuple[int, Rows, np.ndarray]]:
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

    def __init__(self, positions: Positions, rows: Rows) -> None:
        self.rows = rows
        self.lat, self.lon = positions.lat[rows], positions.lon[rows]
        self.vertical = {kind: _linear(kind, values[rows]) for kind, values in positions.vertical.items()}
        self._stencils: dict[Grid, Stencil] = {}
        self._turnings: dict[Grid, tuple[np.ndarray, np.ndarray]] = {}

    def forget(self) -> None:
        """Free its memory for the next block, which is quicker than taking more."""
        self._stencils.clear()
        self._turnings.clear()

    def stencil(self, grid: Grid) -> Stencil:
        if grid not in self._stencils:
            self._stencils[grid] = grid.stencil(self.lat, self.lon)
        return self._stencils[grid]

    def turning(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """The cosine and the sine of the angle from east to the grid's x axis."""
        if grid not in self._turnings:
            angle = grid.turning(self.lat, self.lon, self.stencil(grid))
            self._turnings[grid] = np.cos(angle), np.sin(angle)
        return self._turnings[grid]


class _Sampler:
    """Works out one member's backgrounds for a block."""

    def __init__(self, block: _Block, decode: Decode, samples: Samples) -> None:
        self._block = block
        self._decode = decode
        self._samples = samples
        self._means: dict[Hashable, np.ndarray] = {}  # the two components of a vector need the same ones

    def background(self, request: Request, member: Hashable) -> np.ndarray:
        moments = request.moments[self._block.rows]
        total = moments * 0
        for time, rows, weights in weights_of_nodes(moments):
            stack = request.timeline.members[time][member]
            if kind := request.timeline.vertical:
                values = self._between_levels(request.wanted, stack, kind, np.arange(len(total))[rows])
            else:
                values = self._in_layer(request.wanted, stack[0], rows)
            total[rows] += weights * values
            samples, field = self._samples[request.wanted], stack[0].field
            if len(samples.get(field, ())) < _SAMPLED // 2:
                known = values[~np.isnan(values)]
                samples[field] = np.append(samples.get(field, ()), known[:: 1 + len(known) // _SAMPLED])
        return total

    def _between_levels(self, wanted: Wanted, stack: Stack, kind: str, rows: np.ndarray) -> np.ndarray:
        targets = self._block.vertical[kind][rows]
        if stack[0].pressure:
            places = self._among_model_levels(stack, targets, rows)
        else:
            levels = _linear(kind, np.array([layer.field.level for layer in stack]))
            # An ocean's first level stands for the water above it too.
            above = 0 if kind != PRESSURE and levels[0] <= NEAR_SURFACE else np.nan
            places = np.interp(targets, levels, np.arange(len(levels)), left=above, right=np.nan)
        total = (places + targets) * 0
        for level, near, weights in weights_of_nodes(places):
            total[near] += weights * self._in_layer(wanted, stack[level], rows[near])
        return total

    def _among_model_levels(self, stack: Stack, targets: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The place of each row among levels whose pressure varies. Halving the stack reads only a few of them."""
        places = np.full(len(rows), np.nan)

        def narrow(some: np.ndarray, first: int, last: int, at_first: np.ndarray, at_last: np.ndarray) -> None:
            """`at_first` and `at_last` are how far beyond the rows two levels lie, in the logarithm of pressure."""
            is_between = at_first * at_last <= 0
            some, at_first, at_last = some[is_between], at_first[is_between], at_last[is_between]
            if last - first <= 1:
                places[some] = first + at_first / np.where(at_first == at_last, 1, at_first - at_last)
            elif len(some):
                middle = (first + last) // 2
                at_middle = self._log_pressure(stack[middle], rows[some]) - targets[some]
                narrow(some, first, middle, at_first, at_middle)
                narrow(some, middle, last, at_middle, at_last)

        ends = (self._log_pressure(layer, rows) - targets for layer in (stack[0], stack[-1]))
        narrow(np.arange(len(rows)), 0, len(stack) - 1, *ends)
        return places

    def _log_pressure(self, layer: Layer, rows: np.ndarray) -> np.ndarray:
        assert layer.pressure is not None
        entry, hybrid = layer.pressure.entry, layer.field.entry.hybrid
        pressure = self._mean(layer.pressure, rows)
        if entry.standard_name == meaning.LOG_SURFACE_PRESSURE:
            pressure = np.exp(pressure)
        elif entry.units and not can_convert(entry.units, "Pa"):
            raise DataError(f"the forecast's {entry.name} is in {entry.units}, which is no unit of pressure")
        else:
            pressure = convert(pressure, entry.units or "Pa", "Pa")
        if hybrid is not None:
            constant, share = hybrid[layer.field.level_index]
            pressure = constant + share * pressure
        return _linear(PRESSURE, np.maximum(pressure, _LEAST_PRESSURE))

    def _in_layer(self, wanted: Wanted, layer: Layer, rows: Rows) -> np.ndarray:
        entry = layer.field.entry
        component = component_of(entry, wanted)

        def in_units(field: Field, values: np.ndarray) -> np.ndarray:
            return convert(values, field.entry.units, wanted.units) if field.entry.units and wanted.units else values

        is_vector = bool(component)
        own = in_units(layer.field, self._mean(layer.field, rows, layer.masks, is_vector))
        grid = self._decode(layer.field).grid
        if not is_vector or grid.has_rows_of_latitude:
            return own
        if layer.axes is None and grid.is_turned:
            raise DataError(
                f"the forecast does not say whether {entry.name} lies along its grid or points east and north; give "
                "--forecast-axes grid, as most models write it, or --forecast-axes earth"
            )
        if layer.other is None:
            return own
        sign = -1 if meaning.is_eastward(component) else 1
        if layer.axes == "grid":
            cosine, sine = self._block.turning(grid)
            other = in_units(layer.other, self._mean(layer.other, rows, layer.masks, is_vector))
            return own * cosine[rows] + sign * other * sine[rows]
        is_polar = np.abs(self._block.lat[rows]) > _POLAR
        if is_polar.any() and self._decode(layer.other).grid is grid:
            # Each corner's vector is first turned to the east and north of the row itself.
            polar = np.arange(len(self._block.lat))[rows][is_polar]
            stencil = self._block.stencil(grid).at(polar)
            apart = (grid.positions(stencil.points)[1] - self._block.lon[polar] + 180) % 360 - 180
            angle = np.radians(apart) * np.sin(np.radians(self._block.lat[polar]))
            first, second = (
                in_units(each, self._corners(each, stencil, layer.masks)) for each in (layer.field, layer.other)
            )
            own = own.copy()
            own[is_polar] = stencil.mean(first * np.cos(angle) + sign * second * np.sin(angle))
        return own

    def _mean(self, field: Field, rows: Rows, masks: tuple[Field, ...] = (), is_vector: bool = False) -> np.ndarray:
        """A field at some rows, in its own units."""
        key = field, masks, (rows.start, rows.stop) if isinstance(rows, slice) else rows.tobytes()
        if key not in self._means:
            stencil = self._block.stencil(self._decode(field).grid).at(rows)
            corners = self._corners(field, stencil, masks)
            if is_vector and stencil.across_pole is not None:
                corners[stencil.across_pole] *= -1
            self._means[key] = stencil.mean(corners)
        return self._means[key]

    def _corners(self, field: Field, stencil: Stencil, masks: tuple[Field, ...]) -> np.ndarray:
        """A field's values at the points of a stencil, with NaN on land."""
        grid, values = self._decode(field)
        corners = values.take(stencil.points)
        for mask in masks:
            if (land := self._decode(mask)).grid is grid:
                share = land.values.take(stencil.points) / (100 if same_units(mask.entry.units, "%") else 1)
                corners[~(share >= 0.5) if mask.entry.standard_name in meaning.SEA_MASKS else share > 0.5] = np.nan
        return corners


def _linear(kind: str, levels: np.ndarray) -> np.ndarray:
    """The vertical coordinate in which a field is taken to be linear."""
    return np.log(np.where(levels > 0, levels, np.nan)) if kind == PRESSURE else levels
