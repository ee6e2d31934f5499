"""Find spikes: wild values, alone or in small clumps and lines, to which a support-vector fit would be drawn.

A point is a suspect if it lies far from the median of the points around it. But so do the sides of a front and the
core of a storm. Those are joined to the rest of the field by small steps, whereas bad data are cut off from it by a
jump on every side. So a suspect is cleared by two witnesses: close neighbours that are like it. A suspect that is
gross, which is much farther out, is no witness until it has been cleared itself, and so a clump cannot clear itself.
"""

from typing import NamedTuple

import numpy as np

from kernelcore.jit.decorators import compiled, inlined
from thinning.points.neighbours import Index
from thinning.points.points import Points
from thinning.tessellation.scale import MOSTLY_FLAT, NEARBY, NEIGHBOURS, Sample, neighbourhoods
from thinning.tessellation.steps import VECTOR, Roughness, Ruler

# A jump is so many stated errors. It is held within multiples of the usual step; with no errors, at the larger.
_JUMP_IN_ERRORS = 2.5
_JUMP_IN_STEPS = (2.5, 6.0)
_GROSS_IN_STEPS = (2.5, 24.0)
_SUSPECT = 0.7  # of a jump, from the median
_SCATTERS = 1.5  # so many times the scatter of a point's neighbours is added to what it is allowed
_AROUND = 60  # neighbours, of which a clump must be less than half
_INNER = 24  # the nearest of them
_WITNESSES, _CLOSE = 2, 8  # so many of so many nearest neighbours
_CLEARING_ROUNDS = 2  # more would let one contact clear a whole bad scan line
_MOST_STEPS_INSIDE = 12
_FEWEST_SAMPLED = 30  # below this a percentile says nothing
_AT_ONCE = 1 << 20  # values


class _Limits(NamedTuple):
    """Sizes of step."""

    ruler: Ruler
    jump: float
    gross: float


class _Suspects(NamedTuple):
    points: np.ndarray
    are_gross: np.ndarray
    neighbours: np.ndarray  # (suspect, _CLOSE)
    are_alike: np.ndarray  # (suspect, _CLOSE): whether the step to that neighbour is no jump


def find_spikes(
    points: Points, index: Index, sample: Sample, step: float, roughness: Roughness, *, insist: bool
) -> np.ndarray:
    """The spikes, in ascending order. Unless we insist, a mostly flat field such as rain has none."""
    ruler, usual, stated_error = roughness.ruler, roughness.fitted, roughness.stated_error
    if (
        len(sample.points) < _FEWEST_SAMPLED
        or not usual
        or (not insist and sample.flat(points.full_values).mean() > MOSTLY_FLAT)
    ):
        return np.empty(0, np.int64)
    jump, gross = (
        min(max(_JUMP_IN_ERRORS * stated_error, least * usual), most * usual)
        for least, most in (_JUMP_IN_STEPS, _GROSS_IN_STEPS)
    )
    limits = _Limits(ruler, jump, gross)
    doubtful = _lacking_company(points.values, 1 / ruler.units, jump**2, max(jump, _SUSPECT * gross) ** 2)
    doubtful = _beside_a_jump(points, index, doubtful, limits)
    found = [_examine(points, index, doubtful, step, limits)]
    # The inside of a clump has company enough, and is found from its edge.
    for _ in range(_MOST_STEPS_INSIDE):
        inside = np.setdiff1d(found[-1].neighbours[found[-1].are_alike & found[-1].are_gross[:, None]], doubtful)
        if not len(inside):
            break
        doubtful = np.r_[doubtful, inside]
        found.append(_examine(points, index, inside, step, limits))
    suspects = _join(found)
    are_spikes = np.ones(len(suspects.points), bool)
    for _ in range(_CLEARING_ROUNDS):
        may_testify = ~np.isin(suspects.neighbours, suspects.points[are_spikes & suspects.are_gross])
        are_spikes &= (suspects.are_alike & may_testify).sum(axis=1) < _WITNESSES
    return np.sort(suspects.points[are_spikes])


def _beside_a_jump(points: Points, index: Index, some: np.ndarray, limits: _Limits) -> np.ndarray:
    """Those of some points that lack witnesses, or have a gross step to a close neighbour. A short search tells."""
    are_beside = []
    for lot in _in_lots(some, limits):
        steps = limits.ruler.steps(points.values, lot, neighbourhoods(points, index, lot, _CLOSE).neighbours)
        are_beside.append(
            ((steps <= limits.jump).sum(axis=1) < _WITNESSES) | (steps.max(axis=1) > _SUSPECT * limits.gross)
        )
    return some[np.concatenate(are_beside)]


def _in_lots(some: np.ndarray, limits: _Limits) -> list[np.ndarray]:
    return np.array_split(some, 1 + len(some) * _AROUND * len(limits.ruler.units) // _AT_ONCE)


def _join(parts: list[_Suspects]) -> _Suspects:
    return _Suspects(*map(np.concatenate, zip(*parts, strict=True)))


def _examine(points: Points, index: Index, doubtful: np.ndarray, step: float, limits: _Limits) -> _Suspects:
    """The suspects among some points, a lot at a time."""
    lots = _in_lots(doubtful, limits)
    return _join([_suspects_of(points, neighbourhoods(points, index, lot, _AROUND), step, limits) for lot in lots])


def _suspects_of(points: Points, sample: Sample, step: float, limits: _Limits) -> _Suspects:
    # A point that stands alone has nothing to be judged by.
    sample = sample.where((sample.neighbours[:, NEIGHBOURS - 1] >= 0) & (sample.distances[:, 1] <= NEARBY * step))
    # In a small sheet, the nearest neighbours stand in for those that are lacking.
    stand_ins = np.tile(sample.neighbours[:, :NEIGHBOURS], _AROUND // NEIGHBOURS)
    around = np.where(sample.neighbours >= 0, sample.neighbours, stand_ins)
    values = points.values.take(around, axis=0)
    medians = np.sort(values.transpose(0, 2, 1).copy())[..., _AROUND // 2]
    offsets = limits.ruler.size(values - medians[:, None])
    # The core of a small storm is narrower than the neighbourhood, and shows only in the scatter of the inner points.
    scatter = np.maximum(np.sort(offsets)[:, _AROUND // 2], np.sort(offsets[:, :_INNER])[:, _INNER // 3])
    strays = limits.ruler.size(points.values[sample.points] - medians) - _SCATTERS * scatter
    # A poor observation is expected to stray.
    leeway = np.ones(len(strays)) if points.weights is None else np.minimum(points.weights[sample.points], 1) ** -0.5
    are_suspects = strays > _SUSPECT * limits.jump * leeway
    are_gross = strays > _SUSPECT * limits.gross * leeway
    # Around a storm the scatter exceeds a jump, and excuses large steps. Ordinary scatter excuses little that is gross.
    excuse = np.where(are_gross, np.minimum(scatter / limits.jump, _SCATTERS), _SCATTERS) * scatter
    allowed = (limits.jump * leeway + excuse)[are_suspects, None]
    some, nearest = sample.points[are_suspects], around[are_suspects, :_CLOSE]
    are_alike = limits.ruler.steps(points.values, some, nearest) <= allowed
    if points.observed is not None:  # a jump in the departures alone is the background's
        are_alike |= limits.ruler.steps(points.observed, some, nearest) <= _SUSPECT * allowed
    return _Suspects(some, are_gross[are_suspects], nearest, are_alike)


@compiled
def _lacking_company(values: np.ndarray, gauges: np.ndarray, jump_squared: float, gross_squared: float) -> np.ndarray:
    """Spare most points the search. Along the curve, three like it and eight not grossly unlike it clear a point."""
    doubtful, count = np.empty(len(values), np.int64), 0
    for i in range(len(values)):
        alike = near = 0
        for j in range(max(i - 4, 0), min(i + 5, len(values))):
            square = _squared_step(values, gauges, i, j)
            alike += square <= jump_squared
            near += square <= gross_squared
        if near <= 8:
            for j in range(max(i - 8, 0), min(i + 9, len(values))):
                near += abs(j - i) > 4 and _squared_step(values, gauges, i, j) <= gross_squared
        doubtful[count] = i
        count += alike <= 3 or near <= 8
    return doubtful[:count]


@inlined
def _squared_step(values: np.ndarray, gauges: np.ndarray, one: int, other: int) -> float:
    """As `Ruler.size` measures it. The gauges are the inverses of the ruler's units."""
    square = 0.0
    for q in range(len(gauges)):
        part = ((values[one, q] - values[other, q]) * gauges[q]) ** 2
        square = max(square, part) if len(gauges) > VECTOR else square + part
    return square
