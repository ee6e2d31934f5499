"""Saying why a forecast covers no observation, by what each of them spans."""

import numpy as np

from stream.forecast.fields import HEIGHT, PRESSURE, SURFACE, Field, milliseconds
from stream.forecast.grids.stencil import Grid
from stream.forecast.interpolation import Positions, Request
from stream.forecast.wanted import Wanted
from thinning.points.geometry import wrap_longitude

_NONE = "the forecast covers none of the observations"


def in_time(requests: list[Request], found: dict[Wanted, list[Field]], times: np.ndarray | None) -> str:
    """For observations that lie outside the valid times."""
    assert times is not None
    uncovered = next(request.wanted for request in requests if np.isnan(request.moments).all())
    valid = milliseconds(np.concatenate([field.entry.valid_times for field in found[uncovered]]))
    is_in_a_gap = np.nanmin(valid) < np.fmin.reduce(times) < np.nanmax(valid)
    advice = (
        "across a longer gap, raise input.forecast_max_step"
        if is_in_a_gap
        else "beyond its ends, set input.forecast_margin"
    )
    return f"{_NONE}: it is valid {_period(valid)}, and they were made {_period(times)}. To use it {advice}"


def in_members(request: Request, first: int, second: int) -> str:
    """For two valid times that have not the same members."""
    timeline = request.timeline
    one, other = (f"{len(timeline.members[time])} {_period(timeline.times[[time]])}" for time in (first, second))
    return f"the forecast's ensemble has other members from one time to the next: {one}, and {other}"


def in_space(grid: Grid, fields: list[Field], rows: Positions) -> str:
    """For observations that lie outside the grid or the levels, or where it is masked."""
    ours, theirs = _area(*grid.outline()), _area(rows.lat, rows.lon)
    pressure = rows.vertical.get(PRESSURE)
    if pressure is not None and fields[0].entry.level_kind == PRESSURE:
        ours += _depth(np.array([field.level for field in fields if field.entry.level_kind == PRESSURE]))
        theirs += _depth(pressure)
    elif pressure is not None and fields[0].entry.level_kind not in (HEIGHT, SURFACE):
        ours += " between its first and last model level"
        theirs += _depth(pressure)
    return f"{_NONE}, or is masked where they are: it spans {ours}, and they span {theirs}"


def _period(times: np.ndarray) -> str:
    if np.isnan(times).all():
        return "at no stated time"
    first, last = np.datetime_as_string(np.array([np.nanmin(times), np.nanmax(times)], "datetime64[ms]"), "s")
    return f"at {first}" if first == last else f"from {first} to {last}"


def _area(lat: np.ndarray, lon: np.ndarray) -> str:
    turned = np.unique(lon[np.isfinite(lon)] % 360)
    gaps = np.diff(turned, append=turned[0] + 360)
    west, east = wrap_longitude(turned[[(gaps.argmax() + 1) % len(turned), gaps.argmax()]])
    longitudes = "all longitudes" if gaps.max() <= 10 else f"longitudes {west:.2f} to {east:.2f}"
    return f"latitudes {np.nanmin(lat):.2f} to {np.nanmax(lat):.2f} and {longitudes}"


def _depth(pressure: np.ndarray) -> str:
    return f" at {np.fmin.reduce(pressure) / 100:g} to {np.fmax.reduce(pressure) / 100:g} hPa"
