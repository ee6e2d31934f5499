"""Reading a large image in strips, each of which is pooled at once, so that its pixels are never all in memory."""

import collections
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import xarray as xr

from stream.readers.columns.navigation import PATCH
from stream.readers.containers.arrays.strip import Strip
from stream.readers.containers.container import refuse_too_many
from stream.readers.dataset.departures import departure_rules
from stream.readers.granule import NOTES, Granule
from stream.settings import Settings
from stream.windows.coverage import coverage_attributes
from thinning.observations import DIMENSION, POOL_WIDTH, REJECTED, observation_count, rejections

LARGE = 1 << 21  # pixels; a smaller image is read whole
_STRIP = 1 << 20  # pixels, or a little more; in smaller strips more pools are cut by an edge, and Python's share grows
_LIMIT_FACTOR = 10  # a pooled image may hold so many times input.max_observations
_MOST_THREADS = 8  # one at a time inflates the file, so more would wait
_LEEWAY = 1.15  # by which pools may be wider than the whole image turns out to allow
_MAY_DIFFER = (REJECTED, "time_coverage_", "grid_step_km", POOL_WIDTH, NOTES)  # attributes, between strips


class Pooling(NamedTuple):
    """What the reading of a large image needs to know besides the settings."""

    threads: int
    forecast_grid: float = 0.0  # km, once the forecast that gives the background is known


class _NotPooledError(Exception):
    """The image has to be read whole after all."""


def read_pooled(image: Granule, settings: Settings, pooling: Pooling) -> xr.Dataset | None:
    """The pooled rows of a large image of which few are kept. None for any other granule, which is to be read whole."""
    columns = image.columns
    is_large_image = columns.container.kind == "netcdf" and len(columns.sizes) > 1 and columns.rows >= LARGE
    if not is_large_image or settings.output.all_rows or settings.feed.chunk:
        return None
    from thinning.tessellation.pixels import (  # it brings Numba, which a reader otherwise does without
        may_pool,
        pool_width,
    )

    if not may_pool(settings.thinning):
        return None
    refuse_too_many(columns.rows // _LIMIT_FACTOR, image.settings.max_observations)
    known = {"forecast_grid_km": pooling.forecast_grid}
    try:
        strips = _Strips(image, settings)
        width = pool_width(settings.thinning, strips.first.attrs | known, strips.first_step)
        pooled = strips.pooled(width, pooling.threads)
        allowed = pool_width(settings.thinning, pooled.attrs | known, pooled.attrs["grid_step_km"])
        return pooled if width <= _LEEWAY * allowed else strips.pooled(allowed, pooling.threads)
    except _NotPooledError:
        return None


def is_too_coarse(rows: xr.Dataset, settings: Settings) -> bool:
    """Whether some rows were pooled more widely than the forecast that they have been given since allows."""
    if POOL_WIDTH not in rows.attrs:
        return False
    from thinning.tessellation.pixels import pool_width

    return rows.attrs[POOL_WIDTH] > _LEEWAY * pool_width(settings.thinning, rows.attrs, rows.attrs["grid_step_km"])


class _Strips:
    """The strips of an image. The first that is read lies in the middle, where a disk's pixels are smallest."""

    def __init__(self, image: Granule, settings: Settings) -> None:
        from thinning.tessellation.pixels import grid_step_of

        self._image, self._settings, self._lock = image, settings, threading.Lock()
        self._dimension, height = next(iter(image.columns.sizes.items()))
        image.columns.container.expect_strips(self._dimension)
        self._width = image.columns.rows // height
        lines = PATCH * math.ceil(_STRIP / (PATCH * self._width))  # whole patches, so that positions are the image's
        # The last strip takes the rest, since one of a single line would be no image.
        edges = [*range(0, max(height - lines, 0) + 1, lines), height]
        self._lines = list(map(slice, edges, edges[1:]))
        self._middle = len(self._lines) // 2
        numbers = [*range(self._middle, len(self._lines)), *range(self._middle)]
        for self._first_number in numbers:
            self.first = self._read(self._first_number)
            if self.first.sizes[DIMENSION]:
                break
        # A rule on departures is for each pixel, and only pools get a background from a forecast.
        if not self.first.sizes[DIMENSION] or departure_rules(self.first, image.settings.reject):
            raise _NotPooledError
        self.first_step = grid_step_of(self.first, settings.thinning)

    def pooled(self, width: float, threads: int) -> xr.Dataset:
        """All the strips, pooled in boxes of `width` km and joined."""
        from thinning.tessellation.pixels import pool_pixels

        def pool(number: int) -> xr.Dataset:
            pixels = self.first if number == self._first_number else self._read(number)
            if pixels.sizes[DIMENSION] and _lasting(pixels) != _lasting(self.first):
                raise _NotPooledError
            return pool_pixels(pixels, width, self._settings.thinning)

        if not width:
            raise _NotPooledError
        # A spare thread keeps the cores busy while another waits for the file.
        with ThreadPoolExecutor(min(threads + (threads > 1), _MOST_THREADS)) as executor:
            parts = list(executor.map(pool, [*range(self._middle, len(self._lines)), *range(self._middle)]))
        return self._joined(parts[len(parts) - self._middle :] + parts[: len(parts) - self._middle])

    def _read(self, number: int) -> xr.Dataset:
        lines = self._lines[number]
        granule = self._image.of(Strip(self._image.columns.container, self._dimension, lines, self._lock))
        pixels = granule.dataset()
        if granule.has_marks:  # what stands for "missing" can be told only from all the values
            raise _NotPooledError
        pixels.variables["source_index"].values += lines.start * self._width
        return pixels

    def _joined(self, parts: list[xr.Dataset]) -> xr.Dataset:
        rejected = sum((collections.Counter(rejections(part)) for part in parts), collections.Counter())
        parts = [part for part in parts if part.sizes[DIMENSION]]
        pooled = xr.concat(parts, DIMENSION, "minimal", "minimal", "override", combine_attrs="override")
        steps = [self._settings.thinning.grid_step or part.attrs.get("grid_step_km", self.first_step) for part in parts]
        step = math.sqrt(np.average(np.square(steps), weights=[observation_count(part) for part in parts]))
        pooled.attrs |= {REJECTED + reason: count for reason, count in rejected.items()}
        pooled.attrs |= coverage_attributes(pooled.variables["time"].values) if "time" in pooled.variables else {}
        return pooled.assign_attrs(grid_step_km=round(step, 3))


def _lasting(pixels: xr.Dataset) -> str:
    """What must be the same in every strip: its variables, and all that the reader has concluded from their values."""
    attributes = {name: value for name, value in pixels.attrs.items() if not name.startswith(_MAY_DIFFER)}
    return repr([attributes, {name: each.attrs for name, each in pixels.variables.items()}])
