"""The channels of each scene, reduced to a few numbers that all have about the same noise."""

from typing import NamedTuple

import numpy as np

from thinning.methods.scenes.surroundings import Surroundings
from thinning.tessellation.scale import spread_evenly

_COMPONENTS = 8
_SAMPLED = 4096  # scenes, for statistics
_LEAST_FILLED = 0.5  # a channel has a say if it has values at this share of the scenes at which the best one has
_QUARTILE_OF_STEPS = 0.45  # the lower quartile of the distance between two standard normal numbers


class Spectra(NamedTuple):
    components: np.ndarray  # (scene, component)
    patterns: np.ndarray  # (component, channel): what one unit of each component adds to the channels
    lacking: np.ndarray  # (scene,): the share of the channels that have no value


def sample_of(scenes: int) -> np.ndarray:
    return spread_evenly(slice(0, scenes), min(scenes, _SAMPLED))


def reduce_channels(values: np.ndarray, around: Surroundings) -> Spectra:
    """The leading principal components of `values`, of shape (scene, channel), with each channel in its own noise.

    They are those of a scene's contrast with its area. So they hold cloud, and not the change from pole to equator.
    """
    counts = np.isfinite(values).sum(axis=0)
    values = values[:, counts >= max(_LEAST_FILLED * counts.max(), 1)]
    missing = np.isnan(values)
    some = sample_of(len(values))
    noise = _noise(values[some] - values[around.neighbours[some, 0]])
    values = (_filled(values, around) if missing.any() else values) / noise
    contrasts = values[some] - values[around.areas[around.area_of[some], some % around.areas.shape[1]]]
    axes = np.linalg.eigh(contrasts.T @ contrasts)[1][:, ::-1][:, :_COMPONENTS]
    return Spectra(values @ axes, axes.T * noise, missing.sum(axis=1) / max(values.shape[1], 1))


def _noise(steps: np.ndarray) -> np.ndarray:
    """Each channel's noise, from the smaller steps between neighbours, which are those under a clear sky."""
    steps = np.sort(np.where(np.abs(steps) > 0, np.abs(steps), np.inf), axis=0)  # values may be rounded or missing
    quartiles = steps[np.isfinite(steps).sum(axis=0) // 4, np.arange(steps.shape[1])]
    return np.where(np.isfinite(quartiles), quartiles / _QUARTILE_OF_STEPS, 1.0)


def _filled(values: np.ndarray, around: Surroundings) -> np.ndarray:
    """With a neighbour's value where a channel has none, or else the channel's median."""
    filled = values.copy()
    scenes, channels = np.nonzero(np.isnan(values))
    for neighbour in around.neighbours.T:
        filled[scenes, channels] = values[neighbour[scenes], channels]
        are_left = np.isnan(filled[scenes, channels])
        scenes, channels = scenes[are_left], channels[are_left]
    if len(scenes):
        filled[scenes, channels] = np.nanmedian(values, axis=0)[channels]
    return filled
