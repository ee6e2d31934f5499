import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from identification.data.cleaning import clean, fill_inputs
from identification.data.clock import Clock
from tests.support.loops import open_loop

NO_BREAKS = np.empty(0, int)
TABLE = np.column_stack(open_loop(0)[1::-1])


def spikes_of(table):
    return np.argwhere(clean(table, 1, NO_BREAKS, screen=True).spikes).tolist()


@pytest.mark.parametrize(
    ("rows", "column", "size"), [([504], 0, 10), ([100, 101, 700], 0, -2), (range(50, 56), 0, -9999), ([300], 1, 20)]
)
def test_spikes_are_found(rows, column, size):
    table = TABLE.copy()
    table[rows, column] += size
    assert spikes_of(table) == [[row, column] for row in rows]


def test_pulses_and_the_peaks_that_follow_them_are_no_spikes():
    noise = 0.01 * np.random.default_rng(0).normal(size=(2, 1000))
    u = (np.arange(1000) % 97 == 5) + noise[0]
    assert spikes_of(np.column_stack([lfilter([0, 0, 1], [1, -0.2], u) + noise[1], u])) == spikes_of(TABLE) == []


def test_only_short_gaps_in_slow_inputs_of_one_record_are_filled():
    table = np.column_stack([TABLE, np.random.default_rng(0).normal(size=1000)])
    table[[100, 200, *range(300, 320)], 1:] = np.nan
    missing = np.isnan(fill_inputs(table, 1, np.array([200])))
    assert np.flatnonzero(missing[:, 1]).tolist() == [200, *range(300, 320)]
    assert missing[:, 2].sum() == 22


@given(st.floats(0, 0.5), st.floats(0, 0.08), st.floats(1e-3, 1e3))
def test_lost_rows_are_found_whatever_the_share_and_the_jitter(share, jitter, step):
    random = np.random.default_rng(0)
    rows = np.flatnonzero(random.random(200) >= share)
    clock = Clock.of("t", step * (rows + jitter * random.uniform(-1, 1, len(rows))))
    np.testing.assert_array_equal(clock.places(len(rows)), rows - rows[0])
    assert clock.step == pytest.approx(step, rel=0.02)
