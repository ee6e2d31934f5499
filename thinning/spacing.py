"""Settle which points are kept, so that the spacing and the gap hold across every cell edge."""

import math

import numpy as np
import xarray as xr

from kernelcore.jit import compiled
from thinning import clock as clocks
from thinning.geometry import ROUNDING_KM, curve_keys, places
from thinning.neighbours import Index, build_index, leaf_list, nearest, place_of, stamp, within
from thinning.observations import DIMENSION
from thinning.points import numbers, pad
from thinning.settings import Settings


def settle(
    index: Index, window: float, ranked: np.ndarray, count: int | None, spacing: float, gap: float
) -> np.ndarray:
    """Keep `count` points, or any number, the earliest of `ranked` first, and return them in ascending order.

    No two are within `spacing` km, and every point is within `gap` km of one. Both win over the count.
    """
    spacing = spacing + ROUNDING_KM if spacing else 0.0
    most, stride = count or index.size, max(1, round(index.size * 0.618))
    while math.gcd(stride, index.size) > 1:
        stride += 1
    taken, added = np.zeros(index.size, bool), np.empty(index.size, np.int64)
    added = added[: _take_spaced(index, window, ranked, stride if count else 0, most, spacing, taken, added)]
    if gap < np.inf:
        _cover(index, window, most, spacing, max(gap - ROUNDING_KM, spacing), taken, added)
    return np.flatnonzero(taken)


@compiled
def _take_spaced(
    index: Index,
    window: float,
    ranked: np.ndarray,
    stride: int,
    count: int,
    spacing: float,
    taken: np.ndarray,
    added: np.ndarray,
) -> int:
    """Go through the ranked points and then, if they run out, through all by a stride, unless that is 0."""
    crowding, leaves, size = np.zeros(index.places.shape[1]), leaf_list(index), 0
    for turn in range(len(ranked) + (index.size if stride else 0)):
        if size == count:
            break
        point = ranked[turn] if turn < len(ranked) else turn * stride % index.size
        if not taken[point] and crowding[point] == 0:
            taken[point], added[size], size = True, point, size + 1
            if spacing:
                stamp(index, point, window, spacing, 1.0, crowding, leaves)
    return size


@compiled
def _cover(
    index: Index, window: float, count: int, spacing: float, gap: float, taken: np.ndarray, added: np.ndarray
) -> None:
    """Fill the gaps, then pay for that with the last-added points that leave no gap behind."""
    width, leaves, size = index.places.shape[1], leaf_list(index), len(added)
    # Where kept points are much denser than the gap, a few of them do the covering, or time would be quadratic.
    is_dense = gap > 4 * spacing
    cover, shadow, guards = np.zeros(width), np.zeros(width if is_dense else 0), np.zeros(index.size, np.bool_)
    for point in range(index.size):
        if taken[point] and not (is_dense and shadow[point]):
            guards[point] = True
            stamp(index, point, window, gap, 1.0, cover, leaves)
            if is_dense:
                stamp(index, point, window, gap / 4, 1.0, shadow, leaves)
    found, squares, places = np.empty(width, np.int64), np.empty(width), index.places
    for point in range(index.size):
        if cover[point] > 0:
            continue
        hits = found[: within(index, place_of(places, point), window, gap * (1 - 1e-9), leaves, found, squares)]
        x = y = z = bare = 0.0
        for hit in hits:
            if cover[hit] == 0:
                x, y, z, bare = x + places[0, hit], y + places[1, hit], z + places[2, hit], bare + 1
        central, least = point, np.inf
        for hit in hits:
            square = (places[0, hit] - x / bare) ** 2 + (places[1, hit] - y / bare) ** 2
            square += (places[2, hit] - z / bare) ** 2
            if cover[hit] == 0 and square < least:
                central, least = hit, square
        taken[central], size = True, size + 1
        stamp(index, central, window, gap, 1.0, cover, leaves)
    for point in added[::-1]:
        if size <= count:
            break
        if guards[point] and stamp(index, point, window, gap, -1.0, cover, leaves):
            stamp(index, point, window, gap, 1.0, cover, leaves)
        else:
            taken[point], size = False, size - 1


def nearest_kept(
    all_places: np.ndarray, kept: np.ndarray, window: float, where: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each padded place of `where`, which of `kept` is the nearest that it may meet, and the squared distance."""
    return nearest(build_index(all_places.take(pad(kept), axis=1), len(kept)), where, where[3], window)


def enforce_spacing(thinned: xr.Dataset, km: float, settings: Settings) -> xr.Dataset:
    """Drop rows that lie within `km` of an earlier one. The nearest row that stays takes over their `count`."""
    rows = thinned.sizes[DIMENSION]
    if not rows or not km:
        return thinned
    lat, lon, window = numbers(thinned, "lat"), numbers(thinned, "lon"), clocks.window_ms(settings)
    groups = clocks.number_groups(list(clocks.group_columns(thinned, settings).values()), rows)
    clock = clocks.read_clock(clocks.milliseconds(thinned), groups, window)
    order = np.lexsort([curve_keys(lat, lon), clock // window])
    index = build_index(places(lat, lon, clock, order), rows)
    kept = settle(index, window, np.argsort(order), None, km, np.inf)
    owners = nearest_kept(index.places, kept, window, index.places)[0][:rows]
    counts = np.bincount(owners, thinned["count"].values[order], len(kept)).astype(thinned["count"].dtype)
    back = np.argsort(order[kept])
    result = thinned.isel({DIMENSION: order[kept][back]})
    return result.assign(count=result["count"].copy(data=counts[back]))
