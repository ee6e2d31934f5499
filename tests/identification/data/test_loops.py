import numpy as np
import pytest
from scipy.signal import lfilter

from identification.data.loops import Loop, find_loops
from identification.data.records import Signals
from tests.support import loops


def loop_of(u, y):
    table = np.column_stack([y, u])
    return find_loops(Signals.of((table - table.mean(axis=0)) / table.std(axis=0)), 1)[0]


@pytest.mark.parametrize(
    "kind", [{}, {"moves": 2}, {"sensor": 0.05}, {"reset": 0}, {"wait": 1}, {"plant": loops.LEVEL, "reset": 0.05}]
)
def test_feedback_is_found(kind):
    assert loop_of(*loops.closed_loop(2, **kind)) == Loop(is_closed=True, acts_at_once=True)


@pytest.mark.parametrize("kind", [{}, {"reset": 0}, {"wait": 1}])
def test_a_record_of_the_controller_alone_is_noticed(kind):
    loop = loop_of(*loops.closed_loop(0, moves=0, **kind))
    assert loop.is_doubtful or loop.is_controller_alone


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize("plant", [loops.saturating, lambda u: lfilter([0.3, 0.2], [1, -0.7], u)])
def test_open_loops_raise_no_alarm_even_if_the_input_repeats_or_the_plant_answers_at_once(plant, noise):
    random = np.random.default_rng(0)
    n = np.arange(1000)
    sines = sum(np.sin(n * rate + 9 * rate**2) for rate in np.linspace(0.02, 1, 25))
    for u in (random.normal(size=1000), loops.steps(random, 1000), 1.0 * (n % 80 < 40), sines):
        assert loop_of(u, plant(u) + noise * random.normal(size=1000)) == Loop()
