"""What a worker is sent: a batch of patches, and how to fit them."""

from typing import NamedTuple

import numpy as np

from kernelcore.jit.decorators import compiled
from kernelcore.kernels.two_scales import TwoScales
from thinning.tessellation.batches import Batch

# The weight of a halo's innermost point; it falls to zero at the outermost. More makes neighbouring fits agree better
# at their edges, but bends a fit towards data whose support vectors it lacks.
_INNER_HALO_WEIGHT = 0.5


class Tuning(NamedTuple):
    """How the cells of one population are fitted."""

    kernel: TwoScales
    penalty: float  # on large weights: the variance of the noise over that of the field
    has_bias: bool  # whether each cell has a constant term; without one, a fit falls back to the population's median
    too_similar: float  # the kernel's value at the least spacing: points that are more alike are not both kept
    tries_half: bool  # whether a round tries only one of each two neighbours as a support vector
    kept_weight: float  # in the last round, a kept point's own value counts this many times


class Job(NamedTuple):
    """A batch, with all else that a worker needs. An array has a number for each entry, or is empty if all are 1."""

    batch: Batch
    tuning: Tuning
    weights: np.ndarray  # how much the entry's value counts in the fit
    appeal: np.ndarray  # multiplies the gain of keeping it; 0 if it may not be kept
    anomalies: np.ndarray  # (entry, variable, member), as `ensemble` describes them; no members if there is no ensemble


@compiled
def patch_weights(job: Job, cell: int, halo: int) -> np.ndarray:
    """The weights of a cell's own entries, and of the first `halo` entries of its halo."""
    first, own = job.batch.starts[cell], job.batch.own[cell]
    weights = np.empty(own + halo)
    for i in range(own + halo):
        weights[i] = 1.0 if i < own else _INNER_HALO_WEIGHT * (1 - (i - own) / halo)
    for i in range(own + halo if len(job.weights) else 0):
        weights[i] *= job.weights[first + i]
    return weights
