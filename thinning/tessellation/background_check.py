"""The background check: reject what neither the forecast nor the neighbours support.

A point is a suspect if its departure is far larger than is usual. So is a cyclone or a front that the forecast has
misplaced, and those are the most valuable observations of all. What tells them apart is the rim. A real feature rises
from its surroundings step by step, or continues the observed values on one side, whereas bad data jump on every side.
So suspects that touch form a group, and a group is judged by its rim.
"""

from typing import NamedTuple

import numpy as np
import scipy

from thinning.points.neighbours import Index
from thinning.points.points import Points
from thinning.tessellation.scale import NEARBY, neighbourhoods, robust_deviations, spread_evenly
from thinning.tessellation.steps import Ruler

USUAL_SIGMAS = 5.0  # the default limit; a lower one catches milder faults, and more real detail with them
_NEIGHBOURS = 8  # the ring around a point of a grid
# A neighbour agrees if it differs, as a departure or as observed, by less than this share of the suspect's departure.
_AGREEING = 0.5  # more lets bad data pass, and less rejects steep weather
_RIM_SUPPORT = 0.25  # the share of its rim that must agree with a group; a front has half, and bad data have none
_THIN_RIM = 0.2  # a group with a smaller share of its links on the rim, some 60 points across an area, supports itself
_SAMPLE_SIZE = 2048  # departures from which the usual size is taken; more cost time, and change it by under 3%
_FEWEST_POINTS = 30  # below this, the usual size is chance


class Verdict(NamedTuple):
    """The suspects, in ascending order."""

    unsupported: np.ndarray
    supported: np.ndarray


def check_background(points: Points, index: Index, step: float, sigmas: float) -> Verdict:
    """Judge the points whose departure is over `sigmas` standard deviations; for a wind, the length of its vector."""
    verdicts = [Verdict(*np.empty((2, 0), np.int64))]
    for population in points.populations:
        run = points.run_of(population)
        if population.has_background and run.stop - run.start >= _FEWEST_POINTS:
            ruler, sizes = _departure_sizes(points, run)
            # A poor observation is expected to stray.
            leeway = 1.0 if points.weights is None else np.minimum(points.weights[run], 1) ** -0.5
            if len(far := np.flatnonzero(sizes > sigmas * leeway)):
                fail = _lack_support(points, index, step, ruler, run.start + far, sizes[far])
                verdicts.append(Verdict(run.start + far[fail], run.start + far[~fail]))
    return Verdict(*map(np.concatenate, zip(*verdicts, strict=True)))


def _departure_sizes(points: Points, run: slice) -> tuple[Ruler, np.ndarray]:
    """A ruler in standard deviations, and how far each point of a run lies from the median departure on it."""
    sampled = spread_evenly(run, min(run.stop - run.start, _SAMPLE_SIZE))
    centre, deviations = robust_deviations(points.values.take(sampled, axis=0))
    # A variable that has no background, or that is mostly the same everywhere, is not judged.
    ruler = Ruler(np.where(np.isin(points.names, points.departing) & (deviations > 0), deviations, np.inf))
    return ruler, ruler.distances(points.values, centre[None], np.arange(run.start, run.stop)[None])[0]


def _lack_support(
    points: Points, index: Index, step: float, ruler: Ruler, suspects: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Which suspects belong to a group that its rim contradicts."""
    _, neighbours, distances = neighbourhoods(points, index, suspects, _NEIGHBOURS)
    # An instrument may be sparser than the grid step says, so the nearest neighbour has a say in what is near.
    are_near = (neighbours >= 0) & (distances <= NEARBY * np.maximum(step, distances[:, :1]))
    allowed = _AGREEING * sizes[:, None]
    agree = (ruler.steps(points.values, suspects, neighbours) <= allowed) | (
        ruler.steps(points.full_values, suspects, neighbours) <= allowed
    )
    places = np.minimum(np.searchsorted(suspects, neighbours), len(suspects) - 1)
    inside = are_near & (suspects[places] == neighbours)
    links = scipy.sparse.coo_array(
        (np.ones(inside.sum()), (inside.nonzero()[0], places[inside])), shape=(len(suspects),) * 2
    )
    groups = scipy.sparse.csgraph.connected_components(links, directed=False)[1]

    rim = are_near & ~inside
    total, on_rim, supporting = (np.bincount(groups, marked.sum(axis=1)) for marked in (are_near, rim, rim & agree))
    fails = (supporting <= _RIM_SUPPORT * on_rim) & (on_rim > _THIN_RIM * total)
    return fails[groups]
