import itertools
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stream
import thinning
from stream.settings.cluster import ClusterSettings
from thinning import sharing


@given(count=st.integers(0, 10**6), cost=st.integers(1, 200))
def test_parts_cover_everything_once_in_whole_vectors_of_bounded_size(count, cost):
    parts = sharing.parts(count, cost)
    assert [0, *(part.stop for part in parts)] == [*(part.start for part in parts), count]
    assert all(part.start % 16 == 0 and (part.stop - part.start - 16) * cost < sharing._LARGEST_PART for part in parts)


@given(st.lists(st.sampled_from([0, 1, 500, 70_000]), min_size=1, max_size=30))
def test_whole_runs_cover_every_run_once(sizes):
    runs = sharing.whole_runs(np.cumsum([0, *sizes]))
    assert list(itertools.chain.from_iterable(range(*run) for run in runs)) == list(range(len(sizes)))


def test_steps_run_at_the_same_time_only_while_threads_are_shared():
    meeting = threading.Barrier(2, timeout=30)
    with stream.open_executor(ClusterSettings(workers=2)) as executor:
        with sharing.shared_with(executor, rows=100_000):
            assert sorted(sharing.for_each(lambda _: meeting.wait(), range(2))) == [0, 1]
        assert set(sharing.for_each(lambda _: threading.get_ident(), range(9))) == {threading.get_ident()}


@pytest.fixture(scope="module")
def orbit():
    """Large enough for every step to be cut into parts, with spikes and a second instrument."""
    winds = stream.simulate()
    winds.eastward_wind.values[::997] += 40
    second = ("obs", (np.arange(winds.sizes["obs"]) % 84 < 20).astype(int))
    return winds.assign_coords(platform=second).assign_attrs(categories="platform", instrument_categories="platform")


@pytest.mark.parametrize(
    "options", [{}, {"keep": 0.01, "error_share": 0.5}, {"tolerance": 2.0}, {"method": "superob"}], ids=str
)
def test_threads_change_no_bit_of_a_large_granule(orbit, options):
    alone = thinning.thin(orbit, **options)
    for workers in (2, 5):
        with stream.open_executor(ClusterSettings(workers=workers)) as executor:
            assert thinning.thin(orbit, executor=executor, **options).identical(alone)
