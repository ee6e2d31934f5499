import numpy as np
import pytest

from identification.data.records import Lags, Signals
from identification.narx.functions import learning
from identification.narx.functions.limits import Limits
from kernelcore.kernels.metric import PROFILES
from kernelcore.solvers.metric import Shape
from tests.support.systems import plant_record


@pytest.mark.parametrize("has_holes", [True, False])
@pytest.mark.parametrize("horizon", [None, 1, 7])
@pytest.mark.parametrize("profile", PROFILES)
def test_the_gradient_through_a_run_with_holes_and_saturation_is_the_numerical_one(profile, horizon, has_holes):
    u, y = plant_record("sine", 0, 120)
    if has_holes:
        y[5::9] = np.nan
    pairs = Lags((1, 3), ((0, 1, 2),)).pairs(Signals.of(np.column_stack([y, u]))).in_runs_of(horizon)
    lesson = learning.Lesson(pairs)
    coordinates = lesson.coordinates(Shape(profile, 2), np.ones(5, bool))
    runs = [pairs, lesson.one_step]
    cost = learning._Cost(coordinates, runs, [0.5, 1.0], coordinates.penalties(1), Limits(0, 100, (-0.8, 1.0)))
    start = coordinates.start()
    numerical = [(cost(start + nudge)[0] - cost(start - nudge)[0]) / 2e-6 for nudge in 1e-6 * np.eye(len(start))]
    np.testing.assert_allclose(-2 * cost.linearise(start, cost(start)[1]).descent, numerical, atol=1e-6)
    np.testing.assert_allclose(coordinates.parameters(coordinates.expansion(start)), start, atol=1e-9)
