import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from identification.data.memory import Memory
from identification.data.records import Signals, bridge_outputs

nan = np.nan


def test_missing_outputs_are_bridged_within_a_stretch_only():
    y = [nan, 1, nan, 3, nan, 7, nan, 9, nan]
    u = [0, 0, 0, 0, 0, nan, 0, 0, 0]
    np.testing.assert_array_equal(bridge_outputs(np.column_stack([y, u]), 1)[:, 0], [nan, 1, 2, 3, 3, nan, nan, 9, 9])
    np.testing.assert_array_equal(bridge_outputs(np.array(y)[:, None], 1)[:, 0], y)


@given(st.floats(0, 0.9), st.integers(1, 8))
def test_the_memory_is_a_chain_of_laguerre_filters(pole, filters):
    u = np.append(0, np.random.default_rng(0).normal(size=60))
    states = Memory(pole, filters, (1,), np.zeros((3, filters)), 1).states(np.column_stack([0 * u, u]))
    expected = lfilter([1 - pole], [1, -pole], u)
    for state in states.T:
        np.testing.assert_allclose(state, expected, atol=1e-10)
        expected = lfilter([-pole, 1], [1, -pole], expected)


def test_the_first_outputs_tell_the_memory_what_came_before_them():
    u = np.random.default_rng(0).normal(size=3000)
    values = np.column_stack([lfilter([0.45], [1, -0.9], u), u])
    memory = Memory.of(Signals.of(values), (1,), 0.9, 1, 3)
    np.testing.assert_allclose(memory.states(values[2000:])[2:], memory.states(values)[2002:], atol=0.01)
