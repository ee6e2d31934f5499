import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kernelcore.neighbours import NeighbourMeans


def by_sorting(squares, y, count):
    radius = np.sort(squares)[count]
    weights = np.maximum(radius - squares, 0)
    return np.average(y, weights=weights if weights.sum() > 1e-4 * radius else squares <= 1.0001 * radius)


@given(st.integers(0, 1000), st.integers(45, 700), st.sampled_from([2, 5, 1000]), st.integers(0, 5), st.booleans())
def test_means_match_a_full_sort(seed, samples, levels, leave_out, periodic):
    random = np.random.default_rng(seed)
    table, y = random.integers(0, levels, (samples, 3)).astype(float), random.normal(size=samples)
    if periodic:  # puts every near neighbour into a few of the groups whose minima bound the search
        table[:, 0] += 100 * (np.arange(samples) % 32)
    rows, counts, columns = np.arange(0, samples, 7), np.array([1, 3, 20, 32]), [0, 2][: 1 + seed % 2]
    left_out = np.clip(rows[:, None] + [-leave_out, leave_out + 1], 0, samples)
    means = NeighbourMeans(table, y)(table[rows], columns, counts, left_out)
    for row, ignored, found in zip(rows, left_out, means, strict=True):
        squares = np.sum((table - table[row])[:, columns] ** 2, axis=1)
        squares[slice(*ignored)] = np.inf
        np.testing.assert_allclose(found, [by_sorting(squares, y, count) for count in counts], atol=1e-4)
