"""Finding the granules of a window that hold some of the same data, in time that follows their number."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse

from stream.windows.coverage import Coverage


def earlier_repeats(coverages: Sequence[Coverage], *, same_platform: bool) -> dict[int, list[int]]:
    """For each granule that repeats data of earlier ones in the list, their places in the list.

    Two granules repeat each other if they share an observation. Reprocessing can move every one, so for a platform
    that is known it is enough that they have one grid step, times that meet, and mostly the same tiles.
    """
    pairs = set(_shared_counts([coverage.fingerprints for coverage in coverages]))
    if same_platform:
        for pair, shared in _shared_counts([coverage.tiles for coverage in coverages]).items():
            one, other = (coverages[place] for place in pair)
            if one.tile_km == other.tile_km and 2 * shared > min(len(one.tiles), len(other.tiles)):
                pairs.add(pair)
    repeats: dict[int, list[int]] = {}
    for earlier, later in sorted(pairs):
        if coverages[earlier].meets(coverages[later]):
            repeats.setdefault(later, []).append(earlier)
    return repeats


def _shared_counts(sets: list[np.ndarray]) -> dict[tuple[int, int], int]:
    """How many values each pair of sets has in common, for the pairs that have any. The lower place comes first."""
    values = np.concatenate(sets)
    if not len(values):
        return {}
    order = np.argsort(values)
    repeats_last = np.r_[False, np.diff(values[order]) == 0]
    if not repeats_last.any():
        return {}
    # A matrix with a row for each set, and a column for each value that is in several.
    is_shared = repeats_last | np.roll(repeats_last, -1)
    rows = np.repeat(np.arange(len(sets)), [len(each) for each in sets])[order[is_shared]]
    columns = np.cumsum(~repeats_last[is_shared]) - 1
    holdings = scipy.sparse.csr_array((np.ones(len(rows), np.int32), (rows, columns)))
    shared = scipy.sparse.triu(holdings @ holdings.T, k=1).tocoo()
    return dict(zip(zip(shared.row.tolist(), shared.col.tolist(), strict=True), shared.data.tolist(), strict=True))
