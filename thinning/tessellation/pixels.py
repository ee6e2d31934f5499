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
    value_names,
)
from thinning.points import clock as clocks
from thinning.points.boxes import BoxGrid
from thinning.points.gathering import gather
from thinning.points.geometry import EARTH_KM
from thinning.points.measurements import error_weights
from thinning.points.neighbours import build_index
from thinning.points.points import INDEX, numbers
from thinning.settings import DEFAULT_KEEP, Settings
from thinning.tessellation.scale import draw_sample, measure_scale, stated_step
from thinning.tessellation.survey import inspect

WIDTH_IN_GRID_STEPS = 0.7  # of a forecast model; wider pools would alias unresolved waves onto resolved ones
_WIDTH_IN_SPACINGS = 0.5  # of the kept points; this costs 1% in error, and 0.35 nothing, for twice the rows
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
    lat, lon, names = numbers(pixels, "lat"), numbers(pixels, "lon"), value_names(pixels)
    values = np.stack([numbers(pixels, name) for name in names])
    weights = error_weights(pixels, np.ones(len(lat), bool))
    rejected = _screen(pixels, settings)
    starts, members = _sort_by_box(*_number_boxes(pixels, BoxGrid.of(width), settings), rejected)
    sizes, offsets = np.ones(len(lat), INDEX), np.zeros(values.shape)
    weights = np.ones(len(lat), np.float32) if weights is None else weights
    reach = math.degrees(POOL_REACH * width / EARTH_KM)
    _pool_boxes(starts, members, lat, lon, values, weights, reach, sizes, offsets)
    rows = np.flatnonzero(sizes)
    columns = {POOL_SIZE: sizes, POOL_REJECTED: rejected}
    columns |= {POOL_OFFSET + name: line for name, line in zip(names, offsets, strict=True)}
    pooled = pixels.isel({DIMENSION: rows}).assign_attrs({POOL_WIDTH: width})
    return pooled.assign_coords({name: (DIMENSION, column[rows]) for name, column in columns.items()})


def _screen(pixels: xr.Dataset, settings: Settings) -> np.ndarray:
    """For each pixel, which of the `SCREENS` rejects it, counted from 1; 0 if none does."""
    rejected, settings = np.zeros(pixels.sizes[DIMENSION], np.int8), _without_background(settings)
    if len(points := gather(pixels, settings)):
        for reason, some in inspect(points, pixels, settings).rejected.items():
            rejected[points.rows_of(some)] = 1 + list(SCREENS).index(reason)
    return rejected


def _without_background(settings: Settings) -> Settings:
    """A forecast gives its background only to the pools, so pixels are judged as they were observed."""
    return settings.model_copy(update={"background": False})


def _number_boxes(pixels: xr.Dataset, grid: BoxGrid, settings: Settings) -> tuple[np.ndarray, int]:
    """The box of each pixel, counted from 0, and their number. Each moment, layer and category has its own."""
    rows = pixels.sizes[DIMENSION]
    boxes = grid.numbers(numbers(pixels, "lat"), numbers(pixels, "lon"), np.arange(rows))
    dividing = list(clocks.group_columns(pixels, settings).values())
    moment = np.timedelta64(math.ceil(clocks.max_lag_ms(settings) / _MOMENTS_IN_LIMIT), "ms")
    if rows and "time" in pixels.variables and np.ptp(times := pixels.variables["time"].values) > moment:
        dividing.append((times - times.min()) // moment)
    if dividing:
        boxes += grid.size * clocks.number_groups(dividing, rows)
    boxes, distinct = pd.factorize(boxes, size_hint=rows // 16 + 1)
    return boxes, len(distinct)


@compiled
def _sort_by_box(boxes: np.ndarray, count: int, rejected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each box starts, and the pixels that were not rejected, box by box."""
    starts, members = np.zeros(count + 2, np.int64), np.empty(len(boxes), INDEX)
    for pixel, box in enumerate(boxes):
        starts[box + 2] += rejected[pixel] == 0
    for box in range(count):
        starts[box + 2] += starts[box + 1]
    for pixel, box in enumerate(boxes):
        if not rejected[pixel]:
            members[starts[box + 1]] = pixel
            starts[box + 1] += 1
    return starts[:-1], members


@compiled
def _pool_boxes(
    starts: np.ndarray,
    members: np.ndarray,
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
    room = np.empty((2, len(members)))
    for box in range(len(starts) - 1):
        everyone = members[starts[box] : starts[box + 1]]
        if len(everyone) < 2:
            continue
        site, count = _around_site(everyone, lat, lon, weights, reach, room[0], room[1])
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
