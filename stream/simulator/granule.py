"""Measure the made-up weather from the made-up orbit."""

import math
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import xarray as xr

from kernelcore.errors import UsageError
from stream.simulator.orbit import EPOCH, PERIOD, cell_offsets, footprints, seconds_per_row
from stream.simulator.weather import FORECAST, TRUTH, Weather
from thinning.observations import DIMENSION, WIND
from thinning.points.geometry import wrap_longitude

MAX_OBSERVATIONS = 100_000_000
BLOCK = 2048  # observations whose waves fit in the processor's cache


def simulate(
    *,
    start: datetime | np.datetime64 | str = EPOCH,
    duration: timedelta | np.timedelta64 | str = PERIOD,
    orbit: int = 0,
    grid_step: float = 25.0,
    noise: float = 0.5,
    seed: int = 0,
) -> xr.Dataset:
    """Synthetic winds as a dataset of observations, with `_truth`, `_background` and `_error` companions.

    The track, the weather and the noise depend on the time alone, so granules that follow each other join up and
    granules that overlap repeat the same observations. An orbit at 25 km has about 67,000, and half the step gives
    four times as many.

    Parameters
    ----------
    start, duration
        The granule covers [start, start + duration), by default one orbit. A time without a zone is UTC.
    orbit
        Begin this many orbits after `start`.
    grid_step
        Kilometres between neighbouring observations.
    noise
        Standard deviation of the independent error of each wind component, in m/s.
    seed
        Chooses the weather and the noise.

    Examples
    --------
    >>> simulate(duration="1min").sizes["obs"]
    672
    """
    if not (0.1 <= grid_step <= 1000 and 0 <= noise < math.inf):
        raise UsageError("the grid step must be from 0.1 to 1000 km, and the noise not negative")
    begin = (checked_start(start, seed) - EPOCH + orbit * PERIOD).total_seconds()
    end = begin + pd.Timedelta(duration).total_seconds()
    offsets = cell_offsets(grid_step)
    row_seconds = seconds_per_row(grid_step)
    rows = range(math.ceil(begin / row_seconds), math.ceil(end / row_seconds))
    if end < begin or len(rows) * len(offsets) > MAX_OBSERVATIONS:
        raise UsageError(f"the duration must be positive, and give at most {MAX_OBSERVATIONS:,} observations a granule")

    seconds = np.arange(rows.start, rows.stop) * row_seconds
    lat, lon = (angles.ravel() for angles in footprints(seconds, offsets))
    seconds = np.repeat(seconds, len(offsets))
    weather = Weather(seed)
    # Philox can start anywhere in its stream, and takes one step for every four numbers.
    random = np.random.Generator(np.random.Philox(key=seed, counter=rows.start * len(offsets) % 2**256))
    measured, truth, background = np.empty((3, 2, len(lat)))
    for first in range(0, len(lat), BLOCK):
        block = slice(first, first + BLOCK)
        truth[:, block] = weather.wind(lat[block], lon[block], seconds[block], TRUTH)
        background[:, block] = weather.wind(lat[block], lon[block], seconds[block], FORECAST)
        measured[:, block] = truth[:, block] + noise * _normal_pairs(random, len(lat[block]))

    variables: dict[str, tuple] = {}
    units = {"units": "m s-1"}
    for row, name in enumerate(WIND):
        label = name.replace("_", " ")
        variables |= {
            name: (DIMENSION, measured[row], {"standard_name": name, "long_name": f"synthetic {label}", **units}),
            f"{name}_truth": (DIMENSION, truth[row], {"long_name": f"{label} without noise", **units}),
            f"{name}_background": (DIMENSION, background[row], {"long_name": f"forecast {label}", **units}),
            f"{name}_error": (DIMENSION, np.full(len(lat), noise), {"long_name": f"error of {label}", **units}),
        }
    time = (np.datetime64(EPOCH, "s") + np.floor(seconds).astype("timedelta64[s]")).astype("datetime64[ns]")
    coordinates = {
        "lat": (DIMENSION, np.degrees(lat), {"standard_name": "latitude", "units": "degrees_north"}),
        "lon": (
            DIMENSION,
            wrap_longitude(np.degrees(lon)),
            {"standard_name": "longitude", "units": "degrees_east"},
        ),
        "time": (DIMENSION, time, {"standard_name": "time"}),
        "source_index": (DIMENSION, np.arange(len(lat)), {"long_name": "flat index into the source arrays"}),
    }
    attributes = {
        "title": "Synthetic scatterometer winds",
        "comment": f"Simulated by tsvr with seed {seed}. These are not measurements.",
        "product": "synthetic",
        "platform": "synthetic",
        "orbit_number": math.floor(begin / PERIOD.total_seconds()),
        "grid_step_km": float(grid_step),
    }
    return xr.Dataset(variables, coordinates, attributes)


def checked_start(start: datetime | np.datetime64 | str, seed: int) -> pd.Timestamp:
    """The start in UTC. A start or a seed for which there is no weather is a `UsageError`."""
    if not 0 <= seed < 2**64:
        raise UsageError("the seed must not be negative, and must fit in 64 bits")
    first = pd.to_datetime(start, utc=True).tz_localize(None)
    if not 1900 <= first.year <= 2200:
        raise UsageError("the start must be in the years 1900 to 2200")
    return first


def _normal_pairs(random: np.random.Generator, count: int) -> np.ndarray:
    """Two standard normal numbers for each of `count` rows.

    By Box and Muller's method, because NumPy's own normal draws use a varying amount of the stream.
    """
    size, angle = random.random((count, 4)).T[:2]
    angle = (2 * np.pi * angle).astype(np.float32)
    return np.sqrt(-2 * np.log1p(-size)) * np.stack([np.cos(angle), np.sin(angle)])
