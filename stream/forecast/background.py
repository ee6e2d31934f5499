"""Giving observations the forecast as their background."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from stream.feeds.sources import Source, normalise
from stream.forecast import spans
from stream.forecast.catalogue import NotAForecastError, entry_reader, list_forecast, refuse_changed
from stream.forecast.choice import describe_entries, find_fields
from stream.forecast.domains import Domain, split_domains
from stream.forecast.fields import DEPTH, PRESSURE, Entry, Field, milliseconds
from stream.forecast.files.opening import keeping_files_open
from stream.forecast.grids.stencil import Grid
from stream.forecast.interpolation import Positions, Request, Samples, interpolate, place_in_time, weights_of_nodes
from stream.forecast.magnitude import refuse_absurd
from stream.forecast.rivals import refuse_rivals
from stream.forecast.timeline import LackingFieldError, make_timeline
from stream.forecast.wanted import Wanted, wanted_of
from stream.settings.input import InputSettings
from thinning.companions import BACKGROUND, MEMBER, MEMBERS, forecast_names
from thinning.observations import DIMENSION, pool_sizes

_FILES_NAMED = 4
_ROWS_MEASURED = 500
_SCRAMBLER = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio
_ZERO_CELSIUS = 273.15


class Sampled(NamedTuple):
    """Observations with their background, and what a run must know to repeat or to put off their thinning."""

    observations: xr.Dataset
    files: tuple[Source, ...] = ()  # those that decided the background
    is_late: bool = False  # a forecast that has yet to arrive would give more rows a background
    miss: str | None = None  # why no row has a background, where the forecast's area or levels are the cause


class _UncoveredError(DataError):
    """The forecast lacks the fields or the times of the observations."""

    def __init__(self, message: str, *, is_late: bool = False) -> None:
        super().__init__(message)
        self.is_late = is_late


class _Rows(NamedTuple):
    """The places of the rows that can have a background."""

    chosen: np.ndarray | slice
    among: int  # all the rows
    positions: Positions
    times: np.ndarray | None  # in milliseconds since 1970


class _Part(NamedTuple):
    """What one domain of the forecast gives."""

    requests: list[Request]
    backgrounds: dict[Wanted, np.ndarray]  # as (member, row)
    is_covered: np.ndarray  # as (variable, row)
    grid: Grid
    step_km: float | None
    samples: Samples


def with_forecast(observations: xr.Dataset, settings: InputSettings, *, like: xr.Dataset | None = None) -> xr.Dataset:
    """As `stream.add_forecast`, but no row is rejected."""
    sampled = _sample(observations, settings, None, False, observations if like is None else like)
    if sampled.miss:
        raise DataError(sampled.miss)
    return sampled.observations


def sample_forecast(
    observations: xr.Dataset, settings: InputSettings, files: Sequence[Source] | None = None, live: bool = False
) -> Sampled:
    """As `with_forecast`, for a granule of a run, which may well lie outside a regional forecast.

    Given the `files` of an earlier answer, it gives the same bits whatever has arrived since. With `live`, a forecast
    that is absent, half written or valid at other times is no error: the observations come back as they are.
    """
    try:
        return _sample(observations, settings, files, live, observations)
    except _UncoveredError as error:
        if not live:
            raise
        return Sampled(observations, is_late=error.is_late)


@keeping_files_open()
def _sample(
    observations: xr.Dataset, settings: InputSettings, files: Sequence[Source] | None, live: bool, like: xr.Dataset
) -> Sampled:
    if not (settings.forecast if files is None else files):
        return Sampled(observations)
    rows = _usable_rows(observations)
    variables = [wanted for wanted in wanted_of(like, settings.forecast_variables) if not wanted.is_radiance]
    if not len(rows.positions.lat) or not variables:
        return Sampled(observations)
    entries = _read_entries(settings, files, live)
    found = _fields_by_variable(variables, entries, like)
    parts: list[_Part] = []
    is_late = False
    for domains in split_domains(found, entries):
        used, is_group_late = _interpolate_domains(domains, rows, settings)
        parts += used
        is_late |= is_group_late
    requests = [request for part in parts for request in part.requests]
    fields_used = _fields_used(requests)
    sources = tuple(sorted({field.entry.source for field in fields_used}))
    width = max(len(request.members) for request in requests)

    sampled = observations.drop_vars(forecast_names([wanted.name for wanted in variables]), errors="ignore")
    for wanted, fields in found.items():
        measured = like.variables[wanted.name].values
        measured = measured[like["reason"].values == 0] if "reason" in like.coords else measured
        backgrounds = [_on_scale(wanted, fields, measured, part) for part in parts if wanted in part.backgrounds]
        sampled.update(_companions(wanted, backgrounds, rows, width))
    is_missing = np.isnan([sampled.variables[BACKGROUND.of(wanted.name)].values[rows.chosen] for wanted in found])
    miss = spans.in_space(parts[0].grid, fields_used, rows.positions) if is_missing.all() else None
    sizes = pool_sizes(observations)
    missing = is_missing.any(axis=0) * (1 if sizes is None else sizes[rows.chosen])
    attributes = {"background_source": _name_of(sources), "background_missing": int(missing.sum())}
    if steps := [part.step_km for part in parts if part.step_km]:
        attributes["forecast_grid_km"] = min(steps)
    if notes := [*observations.attrs.get("input_notes", "").splitlines(), *_notes(variables, requests, settings)]:
        attributes["input_notes"] = "\n".join(notes)
    return Sampled(sampled.assign_attrs(attributes), sources, is_late, miss)


def _interpolate_domains(domains: list[Domain], rows: _Rows, settings: InputSettings) -> tuple[list[_Part], bool]:
    """The domains that give some row its background, from the best on, and whether the forecast is late.

    The best has the most members; among those the finest grid; and among those the latest run.
    """
    asked = [[_request(*each, domain.entries, rows, settings) for each in domain.found.items()] for domain in domains]
    in_time = [requests for requests in asked if not any(np.isnan(request.moments).all() for request in requests)]
    if not in_time:
        raise _UncoveredError(spans.in_time(asked[0], domains[0].found, rows.times), is_late=True)
    parts = [_interpolate_domain(requests, rows) for requests in in_time]
    parts.sort(key=lambda part: (-len(part.requests[0].members), part.step_km or np.inf, -_latest_run(part)))
    used, is_served = [], np.zeros_like(parts[0].is_covered)
    for part in parts:
        if (part.is_covered & ~is_served).any():
            used.append(part)
            is_served |= part.is_covered
    # A nest may end before its parent, so an incomplete domain is waited for only while some row lacks a background.
    whole = sum(not any(_is_incomplete(request, rows) for request in requests) for requests in in_time)
    return used or parts[:1], not whole or (whole < len(domains) and not is_served.all())


def _interpolate_domain(requests: list[Request], rows: _Rows) -> _Part:
    for request in requests:
        _refuse_uneven_ensemble(request)
        refuse_rivals(_fields_used([request]), request.timeline.rivals)
    backgrounds, grid, samples = interpolate(requests, rows.positions)
    is_covered = np.array([~np.isnan(members).any(axis=0) for members in backgrounds])
    by_variable = {request.wanted: members for request, members in zip(requests, backgrounds, strict=True)}
    step_km = _grid_step_km(grid, rows.positions, np.logical_or.reduce(is_covered))
    return _Part(requests, by_variable, is_covered, grid, step_km, samples)


def _latest_run(part: _Part) -> int:
    return max(int(field.entry.run_times[field.time_index].view(np.int64)) for field in _fields_used(part.requests))


def _companions(wanted: Wanted, backgrounds: list[np.ndarray], rows: _Rows, width: int) -> dict[str, tuple]:
    """A variable's background and, of an ensemble, its members. `width` is the size of the largest ensemble.

    A row takes the first of `backgrounds` that covers it.
    """
    units = {"units": wanted.units} if wanted.units else {}
    column = np.full(rows.among, np.nan)
    table = np.full((rows.among, width), np.nan) if max(map(len, backgrounds)) > 1 else None
    for members in backgrounds:
        mean = sum(members) / len(members)
        is_taken = np.isnan(column[rows.chosen]) & ~np.isnan(mean)
        column[rows.chosen] = np.where(is_taken, mean, column[rows.chosen])
        if table is not None:
            table[np.arange(rows.among)[rows.chosen][is_taken], : len(members)] = members.T[is_taken]
    companions: dict[str, tuple] = {BACKGROUND.of(wanted.name): (DIMENSION, column, units)}
    if table is not None:
        companions[MEMBERS.of(wanted.name)] = ((DIMENSION, MEMBER), table, units)
    return companions


def _usable_rows(observations: xr.Dataset) -> _Rows:
    def column(name: str) -> np.ndarray:
        return observations.variables[name].set_dims({DIMENSION: observations.sizes[DIMENSION]}).values

    lat, lon = (np.asarray(column(name), float) for name in ("lat", "lon"))
    is_usable = (np.abs(lat) <= 90) & np.isfinite(lon)
    if "reason" in observations.coords:  # with the rejected rows
        is_usable &= column("reason") == 0
    chosen = slice(None) if is_usable.all() else np.flatnonzero(is_usable)
    times = milliseconds(column("time")[chosen]) if "time" in observations.variables else None
    kinds = (kind for kind in (PRESSURE, DEPTH) if kind in observations.variables)
    vertical = {kind: np.asarray(column(kind), float)[chosen] for kind in kinds}
    return _Rows(chosen, len(lat), Positions(lat[chosen], lon[chosen], vertical), times)


def _read_entries(settings: InputSettings, files: Sequence[Source] | None, live: bool) -> list[Entry]:
    """What the files hold. A folder may have other files too, and while a feed is live, ones that are not yet whole."""
    entries_in = entry_reader(settings)
    if files is not None:
        for source in files:
            refuse_changed(source)
        return [entry for source in sorted(files) for entry in entries_in(source)]
    named = set(map(normalise, settings.forecast))
    entries: list[Entry] = []
    try:
        sources = list_forecast(settings.forecast, missing_ok=live)
    except OSError as error:
        if not live:
            raise
        raise _UncoveredError(str(error), is_late=True) from None
    for source in sources:
        try:
            entries += entries_in(source)
        except (DataError, OSError) as error:
            if not live and (source.path in named or not isinstance(error, NotAForecastError)):
                raise
    return entries


def _fields_by_variable(variables: list[Wanted], entries: list[Entry], like: xr.Dataset) -> dict[Wanted, list[Field]]:
    """The variables that the forecast has. It must have one at least, both parts of a wind, and all that were named."""
    found = {wanted: fields for wanted in variables if (fields := find_fields(wanted, entries))}
    has_wind = any(wanted.is_wind for wanted in found)
    for wanted in variables:
        if wanted not in found and (not found or wanted.field or (wanted.is_wind and has_wind)):
            what = f"{wanted.field} for {wanted.name}" if wanted.field else f"field for {wanted.name}"
            raise _UncoveredError(
                f"the forecast has no {what}{f' on {wanted.vertical} levels' * bool(wanted.vertical)}; it holds "
                f"{describe_entries(entries)}. Name one with --forecast-var {wanted.name}=FIELD, or set forecast = [] "
                f"in [products.{like.attrs.get('product', 'generic')}.input]",
                is_late=any(each.is_expected for each in variables) or not entries,
            )
    return found


def _request(
    wanted: Wanted, fields: list[Field], entries: list[Entry], rows: _Rows, settings: InputSettings
) -> Request:
    span = (-np.inf, np.inf) if rows.times is None else (np.fmin.reduce(rows.times), np.fmax.reduce(rows.times))
    try:
        timeline = make_timeline(wanted, fields, entries, span, settings.forecast_axes)
    except LackingFieldError as error:
        raise _UncoveredError(str(error), is_late=True) from None
    if rows.times is None:
        if len(timeline.times) != 1:
            raise DataError("has no times by which to choose among the forecast's; name them with --time")
        return Request(wanted, timeline, np.zeros(len(rows.positions.lat)), [0])
    # A mean serves the whole of its interval.
    margin = max(1000 * settings.forecast_margin, *(field.entry.interval / 2 for field in fields))
    moments = place_in_time(timeline.times, rows.times, margin, 1000 * settings.forecast_max_step)
    return Request(wanted, timeline, moments, [time for time, _, _ in weights_of_nodes(moments)])


def _refuse_uneven_ensemble(request: Request) -> None:
    """A member cannot be followed between two times unless both have it."""
    first, *others = request.used
    for other in others:
        if request.timeline.members[first].keys() != request.timeline.members[other].keys():
            raise _UncoveredError(spans.in_members(request, first, other), is_late=True)


def _is_incomplete(request: Request, rows: _Rows) -> bool:
    """Whether some rows need a valid time, or a level or a member at one, that has yet to arrive."""
    timeline = request.timeline
    if np.isnan(request.moments).any() or len(request.members) < max(map(len, timeline.members[: request.used[0] + 1])):
        return True
    if not timeline.vertical:
        return False
    coordinate = rows.positions.vertical[timeline.vertical]
    return any(timeline.lacks_levels(time, coordinate[np.abs(request.moments - time) < 1]) for time in request.used)


def _fields_used(requests: list[Request]) -> list[Field]:
    """Every field of the valid times that some row lies next to."""
    members = (request.timeline.members[time] for request in requests for time in request.used)
    return [field for stacks in members for stack in stacks.values() for layer in stack for field in layer.fields]


def _grid_step_km(grid: Grid, rows: Positions, is_covered: np.ndarray) -> float | None:
    """The grid's median step at the rows that it covers, to three digits. A sample of them stands for all."""
    # The sample goes by a hash of the position, so that the order of the rows has no say.
    lots = (rows.lat + 1e-6 * rows.lon).view(np.uint64) * np.uint64(_SCRAMBLER)
    share = min(_ROWS_MEASURED / max(int(is_covered.sum()), 1), 1)
    highest = max(int(share * 2**64) - 1, int(lots.min(where=is_covered, initial=2**64 - 1)))
    some = np.flatnonzero(is_covered & (lots <= highest))
    stencil = grid.stencil(rows.lat[some], rows.lon[some])
    steps = grid.steps_km(stencil)[~np.isnan(stencil.weights).any(axis=0)]
    return float(f"{np.median(steps[steps > 0]):.3g}") if (steps > 0).any() else None


def _on_scale(wanted: Wanted, fields: list[Field], measured: np.ndarray, part: _Part) -> np.ndarray:
    """A domain's backgrounds on the scale of the measured values. A field that is far off that scale is refused."""
    members, samples = part.backgrounds[wanted], part.samples[wanted]
    if wanted.is_sea_temperature and not (wanted.units and all(field.entry.units for field in fields)):
        change = _change_of_scale(measured, members[0])
        members += change
        samples = {field: values + change for field, values in samples.items()}
    refuse_absurd(wanted, measured, samples)
    return members


def _change_of_scale(measured: np.ndarray, background: np.ndarray) -> float:
    """What to add to a sea temperature whose units are not stated. The numbers tell kelvins from degrees Celsius."""
    measured, background = (values[np.isfinite(values)] for values in (measured, background))
    if not len(measured) or not len(background):
        return 0.0
    return _ZERO_CELSIUS * np.clip(np.rint((np.median(measured) - np.median(background)) / _ZERO_CELSIUS), -1, 1)


def _name_of(sources: Sequence[Source]) -> str:
    """The attribute `background_source`. Its first word tells `restore` that the background is not the product's."""
    names = list(dict.fromkeys(source.name for source in sources))[:_FILES_NAMED]  # members' files may share a name
    more = f" and {len(sources) - len(names)} more" if len(sources) > len(names) else ""
    return f"forecast {', '.join(names)}{more}"


def _notes(variables: list[Wanted], requests: list[Request], settings: InputSettings) -> list[str]:
    notes = []
    served = {request.wanted.name for request in requests}
    if lacking := [wanted.name for wanted in variables if wanted.name not in served]:
        notes.append(f"the forecast has no field for {', '.join(lacking)}")
    if (size := max(len(request.members) for request in requests)) > 1:
        notes.append(f"the background is the mean of {size} members")
    if settings.forecast_variables and not any(wanted.field for wanted in variables):
        notes.append(
            f"--forecast-var names none of the variables, which are {', '.join(each.name for each in variables)}"
        )
    return notes
