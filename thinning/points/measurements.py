"""What is fitted at each row, and how much it counts: values, backgrounds and stated errors."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from thinning.companions import BACKGROUND, ERROR, MEMBER, MEMBERS
from thinning.observations import DIMENSION, LARGEST_VALUE, has_column, instrument_names, listed_in, value_names
from thinning.points.categories import identities
from thinning.points.clock import number_groups
from thinning.points.points import is_within, numbers
from thinning.settings import Settings

_LARGEST_KNOWN = math.nextafter(LARGEST_VALUE, 0)
_WEIGHTS = (1e-6, 1000.0)  # the upper limit keeps a few rows that claim a tiny error from ruling a fit
_BLOCK = 32  # columns of a spectrum that are turned at once, so that they stay in the processor's cache
_FEWEST_MEMBERS = 8  # with fewer, their covariance is mostly sampling noise
_UNSTATED_ERROR = 2.0  # usual errors, for a row that lacks one: assimilation systems drop such rows


def is_known(column: np.ndarray) -> np.ndarray:
    return is_within(column, _LARGEST_KNOWN)


def background_names(observations: xr.Dataset, settings: Settings) -> list[str]:
    """The variables whose departures are fitted. If the settings demand a background, there must be one."""
    if not settings.wants_background:
        return []
    names = value_names(observations)
    having = [name for name in names if has_column(observations, BACKGROUND.of(name))]
    if settings.background and names and not having:
        raise DataError(f"the observations have no {BACKGROUND.of(names[0])}")
    return [name for name in having if _has_any(numbers(observations, BACKGROUND.of(name)))]


def _has_any(column: np.ndarray) -> bool:
    return bool(is_known(column[:1]).any() or is_known(column).any())


@dataclass(frozen=True)
class Measurements:
    """The columns of the fitted variables."""

    values: dict[str, np.ndarray]
    backgrounds: dict[str, np.ndarray]  # of the variables whose departures are fitted
    channels: set[str]

    @classmethod
    def of(cls, dataset: xr.Dataset, departing: list[str]) -> Self:
        values = {name: numbers(dataset, name) for name in value_names(dataset)}
        backgrounds = {name: numbers(dataset, BACKGROUND.of(name)) for name in departing}
        return cls(values, backgrounds, values.keys() & listed_in(dataset, "channel_variables"))

    def usable(self) -> np.ndarray:
        """Which rows have a value in some channel, and in every variable that is no channel."""
        needed = [is_known(column) for name, column in self.values.items() if name not in self.channels]
        if self.channels:
            needed.append(np.logical_or.reduce([is_known(self.values[name]) for name in self.channels]))
        return np.logical_and.reduce(needed)

    @cached_property
    def have_background(self) -> np.ndarray:
        """Which rows have a background for each of their values. The others are fitted as a full field."""
        lacking = [is_known(self.values[name]) & ~is_known(column) for name, column in self.backgrounds.items()]
        return ~np.logical_or.reduce(lacking)

    def background_at(self, rows: np.ndarray) -> np.ndarray:
        """What is taken off the values of some rows, as (row, variable): 0 where the full field is fitted."""
        nothing = np.zeros(len(self.have_background))
        background = _take_table([self.backgrounds.get(name, nothing) for name in self.values], rows)
        if self.channels or not self.have_background.all():
            background[~(is_known(background) & self.have_background.take(rows)[:, None])] = 0
        return background

    def full_at(self, rows: np.ndarray) -> np.ndarray:
        """The values of some rows, as (row, variable), with NaN in a bad channel."""
        values = _take_table(list(self.values.values()), rows)
        if self.channels:
            values[~is_known(values)] = np.nan
        return values

    def fitted_at(self, rows: np.ndarray) -> np.ndarray:
        """The values of some rows, less their background."""
        return self.full_at(rows) - self.background_at(rows) if self.backgrounds else self.full_at(rows)


def _take_table(columns: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Some rows of some columns, as (row, column). Stacking first costs one cache miss a row, not one a value."""
    if len(columns) <= _BLOCK:
        return np.stack(columns, axis=1).take(rows, axis=0)
    table = np.empty((len(rows), len(columns)))
    for first in range(0, len(columns), _BLOCK):
        table[:, first : first + _BLOCK] = _take_table(columns[first : first + _BLOCK], rows)
    return table


def ensemble_anomalies(observations: xr.Dataset, measurements: Measurements, rows: np.ndarray) -> np.ndarray | None:
    """Each member less the mean of all at some rows, as (row, variable, member); 0 where it is missing.

    None unless one variable or a pair is fitted, and each has a background and members.
    """
    names = list(measurements.values)
    have_members = all(name in measurements.backgrounds and MEMBERS.of(name) in observations for name in names)
    if len(names) > 2 or not have_members or observations.sizes.get(MEMBER, 0) < _FEWEST_MEMBERS:
        return None
    anomalies = np.empty((len(rows), len(names), observations.sizes[MEMBER]), np.float32)
    for q, name in enumerate(names):
        members = observations.variables[MEMBERS.of(name)].transpose(DIMENSION, MEMBER).values.take(rows, axis=0)
        are_known = np.abs(members) < LARGEST_VALUE
        members = np.where(are_known, members, 0)
        means = members.sum(axis=1, keepdims=True) / np.maximum(are_known.sum(axis=1, keepdims=True), 1)
        anomalies[:, q] = (members - means) * are_known
    return anomalies


def error_weights(observations: xr.Dataset, usable: np.ndarray) -> np.ndarray | None:
    """For each row, the usual error variance over its own, from the stated errors. None if all rows are alike.

    A variable's usual error is its lower quartile, so that it describes the good rows even if most are poor.
    """
    ratios = []
    for name in value_names(observations):
        if has_column(observations, ERROR.of(name)):
            errors = numbers(observations, ERROR.of(name))
            if len(errors) and errors[0] == errors[-1] and (errors == errors[0]).all():
                continue
            is_stated = usable & (errors > 0) & (errors < LARGEST_VALUE)
            stated = errors[is_stated]
            if not len(stated):
                continue
            is_poor = usable & ~is_stated
            if is_poor.any():
                is_poor &= is_known(numbers(observations, name)) & _by_instrument(observations, is_stated)
            if stated.min() < stated.max() or is_poor.any():
                usual = np.partition(stated, len(stated) // 4)[len(stated) // 4]
                ratio = np.where(is_stated, np.minimum(errors / usual, 1e6), 1.0).astype(np.float32)
                ratio[is_poor] = _UNSTATED_ERROR
                ratios.append(ratio**2)
    return np.clip(len(ratios) / sum(ratios), *_WEIGHTS) if ratios else None


def _by_instrument(observations: xr.Dataset, marked: np.ndarray) -> np.ndarray:
    """Which rows are from an instrument that has some marked row."""
    labels = [identities(observations.variables[name].values) for name in instrument_names(observations)]
    instruments = number_groups(labels, len(marked))
    return (np.bincount(instruments, marked) > 0)[instruments]


def usual_errors(observations: xr.Dataset, rows: np.ndarray) -> np.ndarray:
    """Each variable's usual error over some rows; infinite where none is stated."""
    names = value_names(observations)
    errors = np.full((len(names), max(len(rows), 1)), np.inf)
    for line, name in zip(errors, names, strict=True):
        if len(rows) and has_column(observations, ERROR.of(name)):
            stated = numbers(observations, ERROR.of(name)).take(rows)
            np.copyto(line, stated, where=stated > 0)
    return np.sort(errors)[:, len(rows) // 4]
