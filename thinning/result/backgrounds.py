"""A background for positions that bring none, interpolated from that of the kept points."""

import numpy as np

from kernelcore.kernels.basic import Kernel
from kernelcore.kernels.two_scales import TwoScales
from thinning.observations import LARGEST_VALUE
from thinning.result.model import Model

_LENGTH = 3.0  # of the interpolating kernel, in radii of the cell: a forecast is smooth
_NUGGET = 1e-6
_AT_ONCE = 1 << 21  # elements of the systems that are solved together


def background_model(model: Model, kept: np.ndarray, background: np.ndarray) -> Model:
    """A model on the same cells and supports that passes through the background of the supports.

    `kept` are the places of the kept points, and `background` is theirs. A cell with no support reaches nowhere.
    """
    fits = model.fits
    lengths = _LENGTH * model.radius + 1e-9
    biases, weights = np.zeros(fits.bias.shape), np.zeros(fits.weight.shape)
    ends = np.cumsum(fits.terms)
    for size in np.unique(fits.terms[fits.terms > 0]):
        alike = np.flatnonzero(fits.terms == size)
        for cells in np.array_split(alike, 1 + len(alike) * size * (size + background.shape[1]) // _AT_ONCE):
            terms = ends[cells, None] - size + np.arange(size)
            supports = fits.support[terms]
            apart = np.sqrt(sum((line[supports, None] - line[supports][:, None]) ** 2 for line in kept[:3]))
            gram = TwoScales(1.0).correlation(apart / lengths[cells, None, None]) + _NUGGET * np.eye(size)
            values = background[supports]
            biases[cells] = values.mean(axis=1)
            weights[terms] = np.linalg.solve(gram, values - biases[cells, None])
    zeros = np.zeros(len(lengths))
    unbounded = np.zeros(fits.range.shape) + np.array([[-LARGEST_VALUE], [LARGEST_VALUE]])
    fits = fits._replace(length=lengths, tail=zeros, rotation=zeros, bias=biases, range=unbounded, weight=weights)
    radius = np.where(fits.terms > 0, model.radius, 0.0)
    return model._replace(kernel=Kernel("matern32"), fits=fits, radius=radius)
