"""The radial basis function (RBF) that thinning fits by default.

It is a Matern 3/2 kernel plus a share, the tail, of the same kernel four times as long, because forecasts err on
small and large scales at once. For winds it can also have rotation: the share of the flow that has no divergence.
Such a flow makes a wind resemble its neighbours up and down stream more than those to either side.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kernelcore.jit.decorators import compiled, inlined, lean
from kernelcore.jit.exponential import decay
from kernelcore.jit.lanes import WIDTH, aligned_empty, load, padded, store

TAIL_LENGTH = 4.0  # in lengths of the kernel; with this ratio, one exponential and two squarings give both scales
_FARTHEST = 10.0  # decays of the tail; beyond them the short scale would be a subnormal number, which is slow


class TwoScales(NamedTuple):
    """The parameters of the kernel.

    >>> TwoScales(length=100.0, tail=0.5).correlation([0, 100]).round(3).tolist()
    [1.0, 0.706]
    """

    length: float
    tail: float = 0.0
    rotation: float = 0.0

    def correlation(self, distances: ArrayLike) -> np.ndarray:
        """At some distances. For winds, it is that of the components along the line between the two places."""
        return self._profiles(distances)[0]

    def sideways_loss(self, distances: ArrayLike) -> np.ndarray:
        """How much lower the correlation of the components across that line is, in a flow with no divergence."""
        return self._profiles(distances)[1]

    def spectrum(self, wavenumbers: np.ndarray) -> np.ndarray:
        """The power on a plane at some wavenumbers, in radians for each unit of length, up to a constant factor."""
        short, long = (
            length**2 * (1 + (wavenumbers * length) ** 2 / 3) ** -2.5
            for length in (self.length, TAIL_LENGTH * self.length)
        )
        return (1 - self.tail) * short + self.tail * long

    def _profiles(self, distances: ArrayLike) -> np.ndarray:
        squares = np.square(distances, dtype=np.float64)
        return _tabulate(TwoScales(*map(float, self)), np.ravel(squares)).reshape(2, *squares.shape)


@inlined
def _profile(kernel: TwoScales, square: float, real: type) -> tuple[float, float]:
    """The kernel's formula: the correlation at a squared distance, and the sideways loss divided by that square."""
    rate, tail, ratio, one = real(3 / (TAIL_LENGTH * kernel.length) ** 2), real(kernel.tail), real(TAIL_LENGTH), real(1)
    far = np.sqrt(rate * square)
    far = far if far < real(_FARTHEST) else real(_FARTHEST)
    slow = decay(far)
    short, long = (one - tail) * ((slow * slow) * (slow * slow)), tail * slow
    return (one + ratio * far) * short + (one + far) * long, rate * (ratio * ratio * short + long)


@compiled
def _tabulate(kernel: TwoScales, squares: np.ndarray) -> np.ndarray:
    table = np.empty((2, len(squares)))
    for i, square in enumerate(squares):
        table[0, i], loss = _profile(kernel, square, np.float64)
        table[1, i] = loss * square
    return table


@lean
def apply_two_scales(kernel: TwoScales, squares: np.ndarray) -> None:
    """Turn squared distances into correlations, in place."""
    for i in range(len(squares)):
        squares[i] = _profile(kernel, squares[i], squares.dtype.type)[0]


@compiled
def two_scale_gram(kernel: TwoScales, places: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """The correlations between places (place, 3) and sites (3, site), which are padded to whole vectors."""
    gram = aligned_empty(len(places), sites.shape[1], sites)
    for first in range(0, gram.shape[1], WIDTH):
        x, y, z = load(sites[0], first), load(sites[1], first), load(sites[2], first)
        for i in range(len(gram)):
            dx, dy, dz = x - places[i, 0], y - places[i, 1], z - places[i, 2]
            store(gram[i], first, dx * dx + dy * dy + dz * dz)
    apply_two_scales(kernel, gram.reshape(-1))
    return gram


@compiled
def wind_gram(kernel: TwoScales, places: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """The kernel with rotation between places and sites on a plane, which are both (east and north, place).

    Place i has row 2i for its eastward wind and row 2i + 1 for its northward one. The first half of the columns holds
    the sites' eastward winds and the second half their northward ones, each padded to whole vectors.
    """
    half, real = padded(sites.shape[1]), places.dtype.type
    site_x, site_y = np.zeros(half, places.dtype), np.zeros(half, places.dtype)
    for site in range(sites.shape[1]):
        site_x[site], site_y[site] = sites[0, site], sites[1, site]
    gram = aligned_empty(2 * places.shape[1], 2 * half, site_x)
    along, loss = np.empty(half, places.dtype), np.empty(half, places.dtype)
    for i in range(places.shape[1]):
        x, y = places[0, i], places[1, i]
        for site in range(half):
            along[site], loss[site] = _profile(kernel, (site_x[site] - x) ** 2 + (site_y[site] - y) ** 2, real)
        for first in range(0, half, WIDTH):
            dx, dy = load(site_x, first) - x, load(site_y, first) - y
            same, less = load(along, first), load(loss, first) * kernel.rotation
            store(gram[2 * i], first, same - less * dy * dy)
            store(gram[2 * i], half + first, less * dx * dy)
            store(gram[2 * i + 1], first, less * dx * dy)
            store(gram[2 * i + 1], half + first, same - less * dx * dx)
    return gram
