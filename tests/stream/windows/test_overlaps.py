import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stream.windows.coverage import Coverage
from stream.windows.overlaps import earlier_repeats

hashes = st.sets(st.sampled_from([0, 1, 2, 3, 2**63, 2**64 - 1]), max_size=4)
granules = st.tuples(st.integers(0, 3), hashes, hashes, st.sampled_from([50.0, 100.0]))


@given(st.lists(granules, min_size=1, max_size=6), st.booleans())
def test_repeats_are_those_that_comparing_every_pair_finds(granules, same_platform):
    def coverage(start, tiles, fingerprints, tile_km):
        tiles, fingerprints = (np.array(sorted(each), np.uint64) for each in (tiles, fingerprints))
        return Coverage(np.array([[start, start + 1]], "datetime64[s]"), tiles, tile_km, 100.0, fingerprints)

    def repeat(one, other):
        (start, tiles, fingerprints, km), (other_start, other_tiles, other_fingerprints, other_km) = one, other
        alike = km == other_km and 2 * len(tiles & other_tiles) > min(len(tiles), len(other_tiles))
        return abs(start - other_start) <= 1 and bool(fingerprints & other_fingerprints or (same_platform and alike))

    found = earlier_repeats([coverage(*granule) for granule in granules], same_platform=same_platform)
    pairs = itertools.combinations(range(len(granules)), 2)
    expected = {(earlier, later) for earlier, later in pairs if repeat(granules[earlier], granules[later])}
    assert {(each, later) for later, earlier in found.items() for each in earlier} == expected
