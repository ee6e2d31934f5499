"""The first step of the support-vector methods: measure the data and screen out bad values."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from thinning.observations import instrument_names
from thinning.points.measurements import usual_errors
from thinning.points.neighbours import ANYWHERE, Index, build_index, nearest
from thinning.points.overlaps import count_near
from thinning.points.points import Points, pad, renumber
from thinning.settings import Settings
from thinning.tessellation.channels import fill_bad_channels
from thinning.tessellation.scale import Sample, Scale, draw_sample, measure_scale, stated_step, trusted
from thinning.tessellation.screening import screen
from thinning.tessellation.spreads import value_scales
from thinning.tessellation.steps import Roughness, measure_roughness

_OVERLAP_STEPS = 4  # the radius within which overlapping populations are counted; less is noisy, and more is slow


class Rejected(NamedTuple):
    """What the screens took out."""

    rows: dict[str, np.ndarray]  # of the observations, by reason
    points: np.ndarray  # as they were numbered before
    places: np.ndarray  # on the shared clock, of those that a kept point could stand for


class Survey(NamedTuple):
    """A granule's points, screened and indexed, and what has been measured of them."""

    points: Points  # without those that were rejected
    own_index: Index
    shared_index: Index  # of `points.shared_places`
    scale: Scale
    joint_scale: Scale  # as if all populations were one instrument's, which is what a budget goes by
    value_scales: np.ndarray
    sample: Sample
    roughness: Roughness
    rejected: Rejected
    large_departures: np.ndarray  # the points that passed the background check only with their neighbours' support

    @property
    def grid_step(self) -> float:
        """That of the observations. The `scale` is of the points, which may be pools of pixels."""
        return self.scale.step / self.points.mean_size**0.5


class Inspection(NamedTuple):
    """What has been measured of all the points, and the screens' verdict on them."""

    points: Points
    own_index: Index
    scale: Scale
    value_scales: np.ndarray
    sample: Sample
    roughness: Roughness
    rejected: dict[str, np.ndarray]  # points, by reason
    large_departures: np.ndarray


def inspect(points: Points, observations: xr.Dataset, settings: Settings) -> Inspection:
    """Index the points, measure their grid step and roughness, and find bad data."""
    index = build_index(points.places, len(points))
    sample = draw_sample(points, index)
    scale = measure_scale(sample, observations, settings)
    points = fill_bad_channels(points, index, scale.step)
    scales = value_scales(points, observations)
    sound = trusted(points, sample)
    errors = usual_errors(observations, points.rows[sample.points])
    roughness = measure_roughness(points.values, points.observed, sound, scales, errors)
    found, large = screen(points, index, sound, scale.step, roughness, observations, settings)
    return Inspection(points, index, scale, scales, sample, roughness, found, large)


def survey(points: Points, observations: xr.Dataset, settings: Settings) -> Survey:
    """Inspect the points, and take out the bad data."""
    points, index, scale, scales, sample, roughness, found, large = inspect(points, observations, settings)
    bad = np.sort(np.concatenate([np.empty(0, np.int64), *found.values()]))
    rows = {reason: points.rows_of(some) for reason, some in found.items()}
    bad_places = points.only(bad).shared_places
    if len(bad):
        points, large = points.without(bad), renumber(np.setdiff1d(large, bad), bad)
        index = build_index(points.places, len(points))
        scales = value_scales(points, observations)
        sample = Sample(renumber(sample.points, bad), renumber(sample.neighbours, bad), sample.distances)
    shared_index, joint_scale = index, scale
    if points.shared_clock is not None:
        shared_index = build_index(points.shared_places, len(points))
        if instrument_names(observations) or not stated_step(observations, settings):
            joint_scale = _joint_scale(points, index, shared_index, observations, settings, scale.dimensions)
    rejected = Rejected(rows, bad, _in_reach(bad_places, shared_index, points.max_lag))
    return Survey(points, index, shared_index, scale, joint_scale, scales, sample, roughness, rejected, large)


def _in_reach(places: np.ndarray, index: Index, max_lag: float) -> np.ndarray:
    """Those of some padded places that have an indexed point in their own pass, layer and category."""
    if not places.size:
        return places
    return places.take(pad(np.flatnonzero(nearest(index, places, places[3], max_lag, ANYWHERE)[0] >= 0)), axis=1)


def _joint_scale(
    points: Points, index: Index, shared_index: Index, observations: xr.Dataset, settings: Settings, dimensions: int
) -> Scale:
    """The step of an even grid with as many points on the same area. Where populations overlap, they share it."""
    area = 0.0
    for population in points.populations:
        run = points.run_of(population)
        if run.stop > run.start:
            sample = draw_sample(points, index, run=run)
            step = measure_scale(sample, observations, settings).step
            own, everyone = (
                count_near(each, sample.points, points.max_lag, _OVERLAP_STEPS * step) for each in (index, shared_index)
            )
            area += (run.stop - run.start) * step**dimensions * np.mean(own / everyone)
    return Scale(float(area / len(points)) ** (1 / dimensions), dimensions)
