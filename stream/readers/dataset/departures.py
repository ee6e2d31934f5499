"""Rules on departures, such as `abs(sst_departure) > 3`. A departure is an observed value less its background.

A forecast gives its background only after the file is read, so these rules are applied last, and to a dataset.
"""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from kernelcore.errors import DataError, UsageError
from stream.formats.tables import listing
from stream.readers.columns.unpacking import COMPARISONS
from stream.readers.dataset.screening import REASONS
from stream.settings.input import InputSettings
from stream.settings.profile import DEPARTURE, Rule
from stream.windows.coverage import coverage_attributes
from thinning.companions import BACKGROUND
from thinning.observations import DIMENSION, REJECTED, WIND, listed_in, value_names

STORED_DEPARTURES = "stored_departures"  # an attribute: the file's own columns of such names, which rules have tested
_WHOLE_WIND = "wind"


def add_forecast(observations: xr.Dataset, settings: InputSettings, *, like: xr.Dataset | None = None) -> xr.Dataset:
    """The observations with `settings.forecast` as each `<name>_background`, in place of the product's own.

    An ensemble gives its mean, and `<name>_members` on (obs, member). The rules on departures in `settings.reject` are
    then applied.
    Rows outside the forecast's area, times or levels get NaN, and the attribute `background_missing` counts them. A
    forecast that covers no row is a `DataError`. To get backgrounds at bare positions, give the variables by `like`.

    >>> import pathlib, tempfile, stream
    >>> path = pathlib.Path(tempfile.mkdtemp(), "forecast.nc")
    >>> stream.simulate_forecast(duration="1min", grid_step=5).to_netcdf(path)
    >>> winds = add_forecast(stream.simulate(duration="1min"), InputSettings(forecast=path))
    >>> winds.attrs["background_source"], winds.attrs["background_missing"]
    ('forecast forecast.nc', 0)
    """
    if settings.forecast:
        from stream.forecast import with_forecast  # imported late, since most reading needs none

        observations = with_forecast(observations, settings, like=like)
    return reject_departures(observations, settings.reject) if like is None else observations


def departure_rules(rows: xr.Dataset, rules: Sequence[str]) -> list[str]:
    """Those of some rules that the reader has left to be applied here."""
    stored = listed_in(rows, STORED_DEPARTURES)
    return [text for text in rules if (rule := Rule.parse(text)).is_on_departure and rule.source not in stored]


def variables_tested(rows: xr.Dataset, rule: str) -> list[str]:
    """The variable that a rule names, or both components of the wind, or every channel of a variable; or none."""
    asked = _name_in(Rule.parse(rule))
    names = value_names(rows)
    if named := [name for name in names if name.lower() == asked]:
        return named[:1]
    if asked == _WHOLE_WIND and set(WIND) <= set(names):
        return list(WIND)
    return [name for name in listed_in(rows, "channel_variables") if name.lower().rpartition("_ch")[0] == asked]


def reject_departures(rows: xr.Dataset, rules: Sequence[str], *, needs_background: bool = True) -> xr.Dataset:
    """Apply those of some rules that test a departure. Rows that have a `reason` are marked, and others removed.

    A rule on a variable that has no background is an error, unless `needs_background` is false.
    """
    rules = departure_rules(rows, rules)
    if not rules:
        return rows
    is_usable = rows["reason"].values == 0 if "reason" in rows.coords else np.ones(rows.sizes[DIMENSION], bool)
    if not is_usable.any():
        return rows
    is_rejected = np.zeros_like(is_usable)
    bad_channels: dict[str, np.ndarray] = {}
    for text in rules:
        rule, names = Rule.parse(text), variables_tested(rows, text)
        _refuse_unusable(rows, text, names, needs_background)
        if names == list(WIND):
            is_rejected |= _holds(rule, np.hypot(*(_departure(rows, name) for name in WIND)))
        elif names[0].lower() == _name_in(rule):
            is_rejected |= _holds(rule, _departure(rows, names[0]))
        else:
            for name in names:
                bad_channels[name] = _holds(rule, _departure(rows, name)) | bad_channels.get(name, False)
    if bad_channels:
        channels = listed_in(rows, "channel_variables")
        is_rejected |= np.all([np.isnan(rows[name].values) | bad_channels.get(name, False) for name in channels], 0)
        # A rejected row shows what was measured.
        stays = is_usable & ~is_rejected
        rows = rows.assign({name: rows.variables[name].where(~(bad & stays)) for name, bad in bad_channels.items()})
    is_rejected &= is_usable
    return _without(rows, is_rejected, is_usable & ~is_rejected, rules) if is_rejected.any() else rows


def _name_in(rule: Rule) -> str:
    return rule.source.lower().removesuffix(DEPARTURE)


def _refuse_unusable(rows: xr.Dataset, text: str, names: list[str], needs_background: bool) -> None:
    rule = Rule.parse(text)
    if rule.operator not in COMPARISONS or isinstance(rule.operand, str):
        raise UsageError(f"the rule {text!r} must compare the departure with a number")
    if not names:
        known = listing([name + DEPARTURE for name in value_names(rows)])
        raise DataError(f"has no variable {rule.source!r} (--reject); its departures are {known}")
    if needs_background and not any(BACKGROUND.of(name) in rows for name in names):
        raise DataError(
            f"the rule {text!r} needs a background, and {listing(names, 3)} has none; give a --forecast that has a "
            "field for it, or name the input's own with --background-var"
        )


def _departure(rows: xr.Dataset, name: str) -> np.ndarray:
    """NaN where there is no background."""
    background = rows.variables.get(BACKGROUND.of(name))
    return rows.variables[name].values - (np.nan if background is None else background.values)


def _holds(rule: Rule, departure: np.ndarray) -> np.ndarray:
    tested = np.abs(departure) if rule.is_absolute else departure
    return COMPARISONS[rule.operator](tested, rule.operand) & ~np.isnan(departure)


def _without(rows: xr.Dataset, is_rejected: np.ndarray, stays: np.ndarray, rules: list[str]) -> xr.Dataset:
    """Reject some rows, and bring up to date the attributes that count and span the others."""
    attributes = {key: value for key, value in rows.attrs.items() if not key.startswith("time_coverage_")}
    count = int(is_rejected.sum())
    attributes[f"{REJECTED}flagged"] = attributes.get(f"{REJECTED}flagged", 0) + count
    if "time" in rows.variables:
        attributes |= coverage_attributes(rows["time"].values[stays])
    if attributes.get("background_missing"):
        backgrounds = [rows[name].values for name in map(BACKGROUND.of, value_names(rows)) if name in rows]
        attributes["background_missing"] = int((np.isnan(backgrounds).any(axis=0) & stays).sum())
    if not stays.any():
        note = f"every row was rejected: the last {count:,} with {' or '.join(rules)}"
        attributes["input_notes"] = "\n".join([*attributes.get("input_notes", "").splitlines(), note])
    if "reason" in rows.coords:
        reason = np.where(is_rejected, np.int8(REASONS.index("flagged")), rows["reason"].values)
        rows = rows.assign_coords(reason=(DIMENSION, reason))
    else:
        rows = rows.isel({DIMENSION: stays})
    rows.attrs = attributes
    return rows
