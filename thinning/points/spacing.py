"""Settle which points are kept, so that the spacing and the gap hold across every cell edge."""

import math
from typing import NamedTuple

import numpy as np
import xarray as xr

from kernelcore.jit.decorators import compiled
from thinning.observations import DIMENSION, instrument_names
from thinning.points import clock as clocks
from thinning.points.curve import curve_order
from thinning.points.geometry import ROUNDING_KM, places
from thinning.points.measurements import error_weights
from thinning.points.neighbours import (
    ANYWHERE,
    Index,
    build_index,
    count_within,
    index_of,
    leaf_list,
    nearest,
    place_of,
    stamp,
    within,
)
from thinning.points.points import INDEX, Points, numbers
from thinning.settings import Settings
from thinning.sharing import for_each, parts

_CACHED = 4096  # points; an index of fewer stays in the processor's cache


def settle(
    index: Index,
    max_lag: float,
    ranked: np.ndarray,
    count: int | None,
    spacing: float,
    gap: float,
    appeal: np.ndarray | None = None,
) -> np.ndarray:
    """Keep `count` points, or any number, the earliest of `ranked` first, and return them in ascending order.

    No two are within `spacing` km, and every point is within `gap` km of one. Both win over the count. Where points
    must be added to those ranked, those of more `appeal`, from 0 to 1, are preferred.
    """
    spacing = spacing + ROUNDING_KM if spacing else 0.0
    most = count or index.size
    added = _take_spaced(index, max_lag, ranked.astype(np.int64, copy=False), most, spacing)
    if count and len(added) < count:
        stride = max(1, round(index.size * 0.618))
        while math.gcd(stride, index.size) > 1:
            stride += 1
        scattered = np.arange(index.size) * stride % index.size
        if appeal is not None:
            scattered = scattered[np.argsort(-appeal[scattered], kind="stable")]
        added = _take_spaced(index, max_lag, np.r_[added, scattered], most, spacing)
    taken = np.zeros(index.size, bool)
    taken[added] = True
    if gap < np.inf:
        gap = max(gap - ROUNDING_KM, spacing)
        guards = np.sort(added)
        if gap > 4 * spacing:  # points far denser than the gap: a few do the covering, or time would be quadratic
            guards = _take_in_turn(index, max_lag, guards, most, gap / 4, np.ones(index.size, bool))
        is_guard = np.zeros(index.size, bool)
        is_guard[guards] = True
        cover = count_within(index_of(index.places, guards), index.places, max_lag, gap)
        appeal = np.empty(0, np.float32) if appeal is None else appeal
        _cover(index, max_lag, most, gap, taken, added, is_guard, cover, appeal)
    return np.flatnonzero(taken)


def _take_spaced(index: Index, max_lag: float, ranked: np.ndarray, count: int, spacing: float) -> np.ndarray:
    """Up to `count` of the ranked points, in their order, passing over any that is too near one already taken."""
    if not spacing or index.size < _CACHED or len(ranked) > index.size / 2:
        return _take_in_turn(index, max_lag, ranked, count, spacing, np.ones(index.size, bool))
    # The ranks jump all over the globe, and a search there waits for memory. So the candidates get a small index of
    # their own, and one pass along the curve clears those that have no rival.
    candidates, ranked = np.unique(ranked, return_inverse=True)
    index = index_of(index.places, candidates)
    rivalled = np.zeros(index.size, bool)
    for_each(lambda part: _mark_rivals(index, max_lag, spacing, part.start, part.stop, rivalled), parts(index.size, 4))
    return candidates[_take_in_turn(index, max_lag, ranked, count, spacing, rivalled)]


@compiled
def _mark_rivals(index: Index, max_lag: float, spacing: float, begin: int, end: int, rivalled: np.ndarray) -> None:
    """Mark each of a run of places that has another within the spacing, and those others, which bounds the work."""
    places, leaves = index.places, leaf_list(index)
    found, squares = np.empty(places.shape[1], np.int64), np.empty(places.shape[1])
    for point in range(begin, end):
        if not rivalled[point]:
            hits = within(index, place_of(places, point), max_lag, spacing, leaves, found, squares)
            for hit in found[: hits if hits > 1 else 0]:
                rivalled[hit] = True


@compiled
def _take_in_turn(
    index: Index, max_lag: float, ranked: np.ndarray, count: int, spacing: float, rivalled: np.ndarray
) -> np.ndarray:
    crowding, leaves = np.zeros(index.places.shape[1] if spacing else 0), leaf_list(index)
    taken, added, size = np.zeros(index.size, np.bool_), np.empty(min(count, len(ranked)), np.int64), 0
    for point in ranked:
        if size == count:
            break
        contested = spacing > 0 and rivalled[point]
        if not (taken[point] or (contested and crowding[point])):
            taken[point], added[size], size = True, point, size + 1
            if contested:
                stamp(index, point, max_lag, spacing, 1.0, crowding, leaves)
    return added[:size]


@compiled
def _cover(
    index: Index,
    max_lag: float,
    count: int,
    gap: float,
    taken: np.ndarray,
    added: np.ndarray,
    guards: np.ndarray,
    cover: np.ndarray,
    appeal: np.ndarray,
) -> None:
    """Fill the gaps, then pay for that with the last-added points that leave no gap behind.

    `cover` says how many of the taken points that `guards` marks lie within the gap of each point.
    """
    width, leaves, size = index.places.shape[1], leaf_list(index), len(added)
    found, squares, places = np.empty(width, np.int64), np.empty(width), index.places
    for point in range(index.size):
        if cover[point] > 0:
            continue
        hits = found[: within(index, place_of(places, point), max_lag, gap * (1 - 1e-9), leaves, found, squares)]
        x = y = z = bare = 0.0
        for hit in hits:
            if cover[hit] == 0:
                x, y, z, bare = x + places[0, hit], y + places[1, hit], z + places[2, hit], bare + 1
        central, least = point, np.inf
        for hit in hits:
            square = (places[0, hit] - x / bare) ** 2 + (places[1, hit] - y / bare) ** 2
            square += (places[2, hit] - z / bare) ** 2
            square += gap * gap * (1 - appeal[hit]) if len(appeal) else 0.0
            if cover[hit] == 0 and square < least:
                central, least = hit, square
        taken[central], size = True, size + 1
        stamp(index, central, max_lag, gap, 1.0, cover, leaves)
    for point in added[::-1]:
        if size <= count:
            break
        if guards[point] and stamp(index, point, max_lag, gap, -1.0, cover, leaves):
            stamp(index, point, max_lag, gap, 1.0, cover, leaves)
        else:
            taken[point], size = False, size - 1


def nearest_kept(
    all_places: np.ndarray, kept: np.ndarray, max_lag: float, where: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each padded place of `where`, which of `kept` is the nearest that it may meet, and the squared distance."""
    return nearest(index_of(all_places, kept), where, where[3], max_lag, ANYWHERE)


class Shares(NamedTuple):
    """Which points each kept one stands for."""

    owners: np.ndarray  # (point,): which of the kept is nearest
    gap: float  # the largest such distance: infinite if a point can meet none


def share_out(points: Points, kept: np.ndarray) -> Shares:
    """Give each point to the nearest kept one."""
    shared = points.shared_places
    index = index_of(shared, kept)
    owners = np.empty(shared.shape[1], INDEX)

    def find_owners(part: slice) -> float:
        owners[part], squares = nearest(index, shared, shared[3], points.max_lag, ANYWHERE, part)
        return squares.max()

    farthest = max(for_each(find_owners, parts(len(owners))))
    owners[kept] = np.arange(len(kept))  # even where another sheet has one in the same spot
    return Shares(owners[: len(points)], math.sqrt(farthest))


def enforce_spacing(thinned: xr.Dataset, km: float, settings: Settings) -> xr.Dataset:
    """Drop rows that lie within `km` of one that goes before them. The nearest row that stays takes their `count`.

    Earlier rows go first. Where there are several instruments, the higher priority does, and then the smaller error.
    """
    rows = thinned.sizes[DIMENSION]
    if not rows or not km:
        return thinned
    lat, lon, max_lag = numbers(thinned, "lat"), numbers(thinned, "lon"), clocks.max_lag_ms(settings)
    columns = clocks.group_columns(thinned, settings)
    instruments = clocks.number_groups([columns.pop(name) for name in instrument_names(thinned)], rows)
    groups = clocks.number_groups(list(columns.values()), rows)
    clock = clocks.read_clock(clocks.milliseconds(thinned), groups, max_lag)
    order = curve_order(lat, lon, (clock // max_lag).astype(np.int64))[0]
    index = build_index(places(lat, lon, clock, order), rows)
    ranked = np.argsort(order)[_best_first(thinned)] if instruments.any() else np.argsort(order)
    kept = settle(index, max_lag, ranked, None, km, np.inf)
    if len(kept) == rows:
        return thinned
    owners = nearest_kept(index.places, kept, max_lag, index.places)[0][:rows]
    counts = np.bincount(owners, thinned["count"].values[order], len(kept)).astype(thinned["count"].dtype)
    back = np.argsort(order[kept])
    result = thinned.isel({DIMENSION: order[kept][back]})
    return result.assign(count=result["count"].copy(data=counts[back]))


def _best_first(thinned: xr.Dataset) -> np.ndarray:
    """The rows by falling priority, then by rising error, and otherwise as they come."""
    everywhere = np.ones(thinned.sizes[DIMENSION], bool)
    weights = error_weights(thinned, everywhere)
    keys = [everywhere if weights is None else -weights]
    if "priority" in thinned.variables:
        keys.append(-np.nan_to_num(numbers(thinned, "priority"), nan=-np.inf))
    return np.lexsort(keys)
