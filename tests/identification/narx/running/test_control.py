import copy

import control
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.signal import lfilter, tf2ss

from identification import NARX
from identification.narx.running.reduction import System, reduced
from tests.support import loops


def test_python_control_finds_the_plants_phase_margin():
    system = NARX().fit(*loops.open_loop(4)[:2]).linearise(0.0)
    controller = control.tf([0.66, -0.6], [1, -1], 1)
    plant = control.tf([0.09, 0.06], [1, -1.4, 0.5], 1)
    model = control.ss(system.A, system.B, system.C, system.D, system.dt)
    assert model.nstates <= 6
    found, true = (control.stability_margins(controller * own, method="frd")[1] for own in (model, plant))
    assert found == pytest.approx(true, abs=7)


@settings(max_examples=15)
@given(st.sampled_from([0.5, 0.99, 1.0, 1.02]), st.floats(-0.8, 0.3), st.integers(1, 5))
def test_copies_of_a_system_reduce_to_one_even_if_it_is_not_stable(slow, fast, copies):
    A, B, C, D = tf2ss([1.0], np.poly([slow, fast]))
    small = reduced(System(block_diag(*[A] * copies), np.tile(B, (copies, 1)), np.tile(C, copies) / copies, D), 1e-4)
    np.testing.assert_allclose(np.sort(np.linalg.eigvals(small.A)), [fast, slow], atol=1e-6)


@pytest.fixture(scope="module")
def model():
    random = np.random.default_rng(0)
    u = loops.steps(random, 500)
    return NARX(1, 1, n_support=0).fit(u, lfilter(*loops.FIRST_ORDER, u) + 0.003 * random.normal(size=500))


@pytest.mark.parametrize(("adaptation", "has_offset"), [(None, False), (0, True)])
def test_a_predictive_controller_has_no_offset_under_a_load(model, adaptation, has_offset):
    def outcome(level):
        trial = copy.deepcopy(stepper)
        return [trial.step(level) for _ in range(6)][-1]

    stepper = model.stepper(0.0, adaptation=adaptation)
    u = y = 0.0
    for _ in range(70):
        measured, y = y, 0.9 * y + 0.1 * (u + 0.4)
        idle = outcome(0.0)
        u = (0.5 - idle) / (outcome(1.0) - idle)
        stepper.step(u, measured=measured)
    assert (abs(y - 0.5) > 0.005) == has_offset


def test_a_steppers_interval_widens_with_its_recent_errors(model):
    stepper = model.stepper(0.0)
    stepper.step(0.0)
    calm = np.ptp(stepper.interval())
    held = []
    for measured in 0.1 * np.random.default_rng(0).normal(size=200):
        lower, upper = stepper.interval()
        held.append(lower <= measured <= upper)
        stepper.step(0.0, measured=measured)
    assert upper - lower > 10 * calm
    assert np.mean(held[20:]) > 0.88
