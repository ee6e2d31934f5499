"""The first step of the support-vector methods: measure the data and screen out spikes."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from thinning.neighbours import Index, build_index
from thinning.points import Points, pad
from thinning.scale import Sample, Scale, draw_sample, measure_scale, value_scales
from thinning.settings import Settings
from thinning.spikes import find_spikes


class Survey(NamedTuple):
    points: Points  # without the spikes
    tree: Index
    scale: Scale
    value_scales: np.ndarray
    sample: Sample
    spikes: np.ndarray  # among the points as they were
    spike_places: np.ndarray


def survey(points: Points, observations: xr.Dataset, settings: Settings) -> Survey:
    index = build_index(points.places, len(points))
    sample, scales = draw_sample(points, index), value_scales(points, observations)
    scale = measure_scale(sample, observations, settings)
    usual = settings.method == "lssvr" and not settings.tolerance and observations.attrs.get("spike_screen", True)
    spikes = np.empty(0, np.int64)
    if settings.spikes or (settings.spikes is None and usual):
        spikes = find_spikes(points, index, sample, scale.step, scales, insist=bool(settings.spikes))
    spike_places = points.places.take(pad(spikes), axis=1)
    if len(spikes):
        renumbered = renumber_without(spikes, len(points))
        points = points.take(np.flatnonzero(renumbered >= 0))
        index, scales = build_index(points.places, len(points)), value_scales(points, observations)
        sample = Sample(renumbered[sample.points], renumbered[sample.neighbours], sample.distances)
    return Survey(points, index, scale, scales, sample, spikes, spike_places)


def renumber_without(dropped: np.ndarray, count: int) -> np.ndarray:
    """New numbers for `count` points, -1 for the dropped ones. A further -1 at the end maps -1 to itself."""
    stays = np.ones(count + 1, bool)
    stays[dropped], stays[-1] = False, False
    return np.where(stays, np.cumsum(stays) - 1, -1)
