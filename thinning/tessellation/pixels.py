"""Pool the pixels of a dense image before it is thinned.

Where a hundred pixels make one kept point, the fit needs only means of a few dozen. So the pixels in each small box
become one row: that of the pixel nearest their middle, which also says how many it stands for and what their mean is.
The screens judge every pixel first. One that they reject stays a row of its own, marked with the reason.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from kernelcore.jit.decorators import compiled, lean
from thinning.observations import (
    DIMENSION,
    POOL_OFFSET,
    POOL_REACH,
    POOL_REJECTED,
    POOL_SIZE,
    POOL_WIDTH,
    SCREENS,
)
from thinning.points import clock as clocks
from thinning.points.boxes import BoxGrid
from thinning.points.gathering import gather
from thinning.points.geometry import EARTH_KM, places
from thinning.points.measurements import Measurements, error_weights
from thinning.points.neighbours import build_index
from thinning.points.points import INDEX, Points, Population, Repeats, numbers
from thinning.settings import DEFAULT_KEEP, Settings
from thinning.tessellation.scale import draw_sample, measure_scale, stated_step
from thinning.tessellation.survey import inspect

WIDTH_IN_GRID_STEPS = 0.7  # of a forecast model; wider pools would alias unresolved waves onto resolved ones
_WIDTH_IN_SPACINGS = 0.55  # of the kept points; this adds 1.5% to the error, and 0.35 nothing for twice the rows
_WIDTH_IN_GAPS = 0.3
_NARROWEST = 2.5  # pixels; narrower pools save too little
_MOMENTS_IN_LIMIT = 30  # pixels share a box only within this part of the time limit


def pool_width(settings: Settings, attributes: Mapping[Any, Any], step: float) -> float:
    """In km, for an image with these attributes whose pixels lie `step` km apart. 0 if it is not to be pooled."""
    if not may_pool(settings) or settings.emits_raw(attributes) or attributes.get("channel_variables"):
        return 0.0
    limits = [_WIDTH_IN_SPACINGS * (settings.resolution or step / math.sqrt(settings.keep or DEFAULT_KEEP))]
    if settings.max_gap:
        limits += [_WIDTH_IN_GAPS * settings.max_gap, (settings.max_gap - (settings.min_spacing or 0)) / POOL_REACH]
    # A pool has the background of one pixel, so the forecast must be smooth across it even without a model grid.
    if grid := settings.model_grid or attributes.get("forecast_grid_km"):
        limits.append(WIDTH_IN_GRID_STEPS * grid)
    return min(limits) if min(limits) >= _NARROWEST * step else 0.0


def may_pool(settings: Settings) -> bool:
    """Whether any image could be pooled under these settings."""
    keeps_few = settings.resolution or (settings.keep or DEFAULT_KEEP) <= (_WIDTH_IN_SPACINGS / _NARROWEST) ** 2
    needs_every_pixel = settings.seeding == "every-kth" or settings.background_check
    return bool(settings.is_forecast_aware and keeps_few and not needs_every_pixel)


def grid_step_of(pixels: xr.Dataset, settings: Settings) -> float:
    """The grid step of some pixels, stated or measured."""
    if step := stated_step(pixels, settings):
        return step
    points = gather(pixels, _without_background(settings))
    return measure_scale(draw_sample(points, build_index(points.places, len(points))), pixels, settings).step


def pool_pixels(pixels: xr.Dataset, width: float, settings: Settings) -> xr.Dataset:
    """The pooled rows of some pixels, as `thinning.observations` describes them, in boxes of `width` km."""
    lat, lon = numbers(pixels, "lat"), numbers(pixels, "lon")
    points, starts = _box_by_box(pixels, BoxGrid.of(width), settings)
    rejected = np.zeros(len(lat), np.int8)  # which of the `SCREENS`, counted from 1
    for reason, some in inspect(points, pixels, _without_background(settings)).rejected.items() if len(points) else ():
        rejected[points.rows[some]] = 1 + list(SCREENS).index(reason)

    values = np.stack([numbers(pixels, name) for name in points.names])
    weights = np.ones(len(lat), np.float32)
    if points.weights is not None:
        weights[points.rows] = points.weights
    sizes, offsets = np.ones(len(lat), INDEX), np.zeros(values.shape)
    reach = math.degrees(POOL_REACH * width / EARTH_KM)
    _pool_boxes(starts, points.rows, rejected, lat, lon, values, weights, reach, sizes, offsets)
    rows = np.flatnonzero(sizes)
    columns: dict[str, np.ndarray] = {POOL_SIZE: sizes, POOL_REJECTED: rejected}
    columns |= {POOL_OFFSET + name: line for name, line in zip(points.names, offsets, strict=True)}
    pooled = pixels.isel({DIMENSION: rows}).assign_attrs({POOL_WIDTH: width})
    return pooled.assign_coords({name: (DIMENSION, column[rows]) for name, column in columns.items()})


def _box_by_box(pixels: xr.Dataset, grid: BoxGrid, settings: Settings) -> tuple[Points, np.ndarray]:
    """The usable pixels as points, and where each box starts among them.

    Neighbours are close in this order too, so it serves the screens in place of the curve, and saves a sort.
    """
    lat, lon = numbers(pixels, "lat"), numbers(pixels, "lon")
    measurements = Measurements.of(pixels, [])
    usable = measurements.usable()
    boxes, numbered = _number_boxes(pixels, grid, settings)
    starts, rows = _sort_by_box(boxes, len(numbered), usable)
    groups, first_boxes = np.unique(numbered // grid.size, return_index=True)
    clock = (numbered // grid.size).astype(float).take(boxes)  # each group is a sheet, at a time of its own
    weights = error_weights(pixels, usable)
    points = Points(
        names=list(measurements.values),
        places=places(lat, lon, clock, rows),
        values=measurements.full_at(rows),
        rows=rows,
        repeats=Repeats(rows[:0], rows[:0]),
        sheet_starts=starts[np.r_[first_boxes, -1]],
        sheet_spans=np.column_stack([groups, groups]).astype(float),
        max_lag=0.0,
        populations=[Population(0, len(groups), has_background=False)],
        departing=[],
        weights=None if weights is None else weights[rows],
    )
    return points, starts


def _without_background(settings: Settings) -> Settings:
    """A forecast gives its background only to the pools, so pixels are judged as they were observed."""
    return settings.model_copy(update={"background": False})


def _number_boxes(pixels: xr.Dataset, grid: BoxGrid, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """The box of each pixel, as a place in the sorted list of their numbers, and that list.

    Each group, which is a moment, layer and category, has a grid of its own.
    """
    rows = pixels.sizes[DIMENSION]
    boxes = grid.numbers(numbers(pixels, "lat"), numbers(pixels, "lon"), np.arange(rows))
    dividing = list(clocks.group_columns(pixels, settings).values())
    moment = np.timedelta64(math.ceil(clocks.max_lag_ms(settings) / _MOMENTS_IN_LIMIT), "ms")
    if rows and "time" in pixels.variables and np.ptp(times := pixels.variables["time"].values) > moment:
        dividing.append((times - times.min()) // moment)
    if dividing:
        boxes += grid.size * clocks.number_groups(dividing, rows)
    return pd.factorize(boxes, sort=True, size_hint=rows // 16 + 1)


@compiled
def _sort_by_box(boxes: np.ndarray, count: int, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each box starts, and the usable pixels, box by box."""
    starts, members = np.zeros(count + 2, np.int64), np.empty(len(boxes), np.int64)
    for pixel, box in enumerate(boxes):
        starts[box + 2] += usable[pixel]
    for box in range(count):
        starts[box + 2] += starts[box + 1]
    for pixel, box in enumerate(boxes):
        if usable[pixel]:
            members[starts[box + 1]] = pixel
            starts[box + 1] += 1
    return starts[:-1], members[: starts[-1]]


@compiled
def _pool_boxes(
    starts: np.ndarray,
    members: np.ndarray,
    rejected: np.ndarray,
    lat: np.ndarray,
    lon: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    reach: float,
    sizes: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Change `sizes`, which is 1 for each pixel, to a pool's size at its site and to 0 at its other pixels.

    The site's `offsets` become the pool's mean less its own value. `reach` is in degrees.
    """
    everyone, room = np.empty(len(members), np.int64), np.empty((2, len(members)))
    for box in range(len(starts) - 1):
        count = 0
        for pixel in members[starts[box] : starts[box + 1]]:
            everyone[count] = pixel
            count += rejected[pixel] == 0
        if count < 2:
            continue
        site, count = _around_site(everyone[:count], lat, lon, weights, reach, room[0], room[1])
        for q in range(len(values)):
            weighted = total = 0.0
            for pixel in everyone[:count]:
                weighted += weights[pixel] * (values[q, pixel] - values[q, site])
                total += weights[pixel]
            offsets[q, site] = weighted / total
        for pixel in everyone[:count]:
            sizes[pixel] = 0
        sizes[site] = count


@lean
def _around_site(
    pixels: np.ndarray,
    lat: np.ndarray,
    lon: np.ndarray,
    weights: np.ndarray,
    reach: float,
    north: np.ndarray,
    east: np.ndarray,
) -> tuple[int, int]:
    """The good pixel nearest the middle, and how many lie within reach of it. Those are moved to the front."""
    first = pixels[0]
    # A degree of longitude is taken at its longest, so that no distance is too short.
    shrinking = math.cos(math.radians(max(abs(lat[first]) - reach / POOL_REACH, 0.0)))
    middle_north = middle_east = total = 0.0
    for i, pixel in enumerate(pixels):
        turn = lon[pixel] - lon[first]
        north[i], east[i] = lat[pixel] - lat[first], shrinking * (turn - 360 * np.rint(turn / 360))
        middle_north += weights[pixel] * north[i]
        middle_east += weights[pixel] * east[i]
        total += weights[pixel]
    middle_north, middle_east = middle_north / total, middle_east / total
    site, least, near_enough = 0, np.inf, reach * reach / len(pixels)
    for i, pixel in enumerate(pixels):
        cost = ((north[i] - middle_north) ** 2 + (east[i] - middle_east) ** 2 + near_enough) / weights[pixel]
        if cost < least:
            site, least = i, cost
    chosen, count = pixels[site], 0
    for i, pixel in enumerate(pixels):
        if (north[i] - north[site]) ** 2 + (east[i] - east[site]) ** 2 <= reach * reach:
            pixels[count] = pixel
            count += 1
    return chosen, count
