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
    ordered = np.sort(values)
    repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    if not len(repeated):
        return {}
    owners = np.repeat(np.arange(len(sets)), [len(each) for each in sets])
    columns = np.searchsorted(repeated, values).clip(max=len(repeated) - 1)
    held = repeated[columns] == values
    holdings = scipy.sparse.csr_array((np.ones(held.sum(), np.int32), (owners[held], columns[held])))
    shared = scipy.sparse.triu(holdings @ holdings.T, k=1).tocoo()
    return dict(zip(zip(shared.row.tolist(), shared.col.tolist(), strict=True), shared.data.tolist(), strict=True))
