"""The nearest known sites that have a value, for variables that are missing at different sites.

Two channels with flags of their own differ somewhere, but around most sites they have the same neighbours.
"""

from typing import NamedTuple

import numpy as np

from thinning.evaluation.comparison.sites import Neighbours, Sites

NEIGHBOURS = 16
_CANDIDATES = 32  # the nearest sites with a value or without, each of which is one bit of a number


class Neighbourhoods(NamedTuple):
    """Sets of neighbours, each of one wanted site. A set that is short is filled up with infinite distances."""

    neighbours: Neighbours  # a row for each set
    used: np.ndarray  # (wanted site, variable): the number of the set


def find_neighbourhoods(known: Sites, present: np.ndarray, wanted: Sites, near: Neighbours | None) -> Neighbourhoods:
    """Find the neighbours of each wanted site for each variable. `present` has the shape (known site, variable).

    `near` is `wanted.nearest(known, NEIGHBOURS)`, if the caller has it.
    """
    if present.all():
        used = np.arange(len(wanted)).repeat(present.shape[1]).reshape(len(wanted), -1)
        return Neighbourhoods(near or wanted.nearest(known, NEIGHBOURS), used)
    patterns, pattern_of_variable = _distinct_columns(present)
    candidates = wanted.nearest(known, _CANDIDATES)
    choices, lacking = _choose(candidates.rows, patterns)
    site_numbers = np.arange(len(wanted))[:, None]
    keys, used = np.unique(site_numbers << _CANDIDATES | choices, return_inverse=True)
    sets = [_chosen(candidates, sites=keys >> _CANDIDATES, choices=keys)]
    count = len(keys)
    # Where a variable is missing far around, it needs a search of its own.
    for pattern in np.flatnonzero(lacking.any(axis=0)):
        sites, rows = np.flatnonzero(lacking[:, pattern]), np.flatnonzero(patterns[:, pattern])
        found = wanted[sites].nearest(known[rows], NEIGHBOURS)
        sets.append(_filled_up(Neighbours(rows[found.rows], found.km)))
        used[sites, pattern] = count + np.arange(len(sites))
        count += len(sites)
    neighbours = Neighbours(*map(np.concatenate, zip(*sets, strict=True)))
    return Neighbourhoods(neighbours, used.take(pattern_of_variable, axis=1))


def _distinct_columns(present: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """The columns that differ, and the place among these of every column."""
    places: dict[bytes, int] = {}
    place_of = [places.setdefault(column.tobytes(), len(places)) for column in present.T]
    return present.take(np.unique(place_of, return_index=True)[1], axis=1), place_of


def _choose(candidates: np.ndarray, patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each (site, pattern): a bit for each candidate that is taken, and whether more are needed."""
    choices = np.zeros((len(candidates), patterns.shape[1]), np.uint32)
    needed = np.minimum(patterns.sum(axis=0), NEIGHBOURS).astype(np.uint8)
    for bit, rows in enumerate(candidates.T):
        is_taken = patterns[rows] & (np.bitwise_count(choices) < needed)
        choices |= is_taken * np.uint32(1 << bit)
    return choices, np.bitwise_count(choices) < needed


def _chosen(candidates: Neighbours, sites: np.ndarray, choices: np.ndarray) -> Neighbours:
    """The candidates of some sites whose bits are set in the choice for each."""
    is_chosen = (choices[:, None] >> np.arange(candidates.rows.shape[1]) & 1).astype(bool)
    places = np.argsort(~is_chosen, axis=1, kind="stable")[:, :NEIGHBOURS]
    rows, km = (part[sites[:, None], places] for part in candidates)
    return Neighbours(rows, np.where(np.take_along_axis(is_chosen, places, axis=1), km, np.inf))


def _filled_up(found: Neighbours) -> Neighbours:
    if not (short := NEIGHBOURS - found.rows.shape[1]):
        return found
    widths = ((0, 0), (0, short))
    return Neighbours(np.pad(found.rows, widths), np.pad(found.km, widths, constant_values=np.inf))
