"""The first step of the support-vector methods: measure the data and screen out spikes."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from thinning.points.neighbours import Index, build_index
from thinning.points.points import Points, pad, renumber
from thinning.settings import Settings
from thinning.tessellation.scale import Sample, Scale, draw_sample, measure_scale, value_scales
from thinning.tessellation.spikes import find_spikes


class Survey(NamedTuple):
    points: Points  # without the spikes
    tree: Index
    scale: Scale
    value_scales: np.ndarray
    sample: Sample
    spike_rows: np.ndarray
    spikes: int  # points
    spike_places: np.ndarray


def survey(points: Points, observations: xr.Dataset, settings: Settings) -> Survey:
    index = build_index(points.places, len(points))
    sample, scales = draw_sample(points, index), value_scales(points, observations)
    scale = measure_scale(sample, observations, settings)
    usual = settings.traits.forecast_aware and not settings.tolerance and observations.attrs.get("spike_screen", True)
    spikes = np.empty(0, np.int64)
    if settings.spikes or (settings.spikes is None and usual):
        spikes = find_spikes(points, index, sample, scale.step, scales, insist=bool(settings.spikes))
    spike_rows, spike_places = spikes, points.places.take(pad(spikes), axis=1)
    if len(spikes):
        spike_rows, points = points.rows_of(spikes), points.without(spikes)
        index, scales = build_index(points.places, len(points)), value_scales(points, observations)
        sample = Sample(renumber(sample.points, spikes), renumber(sample.neighbours, spikes), sample.distances)
    return Survey(points, index, scale, scales, sample, spike_rows, len(spikes), spike_places)
