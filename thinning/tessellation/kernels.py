"""The kernels of a cell's fit.

The default method's kernel has two scales, as forecast errors have: a Matern 3/2 kernel, and a share, the tail, of
the same kernel four times as long. For winds it can also have rotation: the share of the flow that has no divergence,
which makes a wind resemble its neighbours up and down stream more than those to either side.
"""

from typing import NamedTuple

import numpy as np

from kernelcore.jit.decorators import compiled, inlined, lean
from kernelcore.jit.exponential import decay
from kernelcore.jit.lanes import WIDTH, aligned_empty, load, padded, store
from kernelcore.kernels.basic import KernelSpec, fill_gram, matern32

Direction = tuple[float, float, float]
TAIL_LENGTH = 4.0  # in lengths of the kernel; with this ratio, one exponential and two squarings give both scales


class Shape(NamedTuple):
    """A kernel of the default method."""

    length: float  # km
    tail: float = 0.0
    rotation: float = 0.0

    def along(self, km: np.ndarray | float) -> np.ndarray:
        """The correlation at some distances; for winds, that of the components along the line between the places."""
        near, far = self._scaled(km)
        return (1 - self.tail) * (1 + near) * np.exp(-near) + self.tail * (1 + far) * np.exp(-far)

    def sideways_loss(self, km: np.ndarray) -> np.ndarray:
        """How much lower the correlation of the components across that line is, in a flow with no divergence."""
        near, far = self._scaled(km)
        return (1 - self.tail) * near**2 * np.exp(-near) + self.tail * far**2 * np.exp(-far)

    def _scaled(self, km: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        near = np.multiply(3**0.5 / self.length, km)
        return near, near / TAIL_LENGTH


@inlined
def _decays(square: float, rate: float, real: type) -> tuple[float, float, float]:
    """The distance in units of the tail's decay, and how far the short scale and the tail have decayed there."""
    far = np.sqrt(rate * square)
    slow = decay(far if far < real(10) else real(10))  # beyond, the fourth power would be a slow subnormal number
    return far, (slow * slow) * (slow * slow), slow


@lean
def apply_two_scales(shape: Shape, squares: np.ndarray) -> None:
    """Turn squared distances into values of the kernel with no rotation, in place."""
    real = squares.dtype.type
    if shape.tail == 0:
        rate = real(3) * real(1 / shape.length**2)
        for i in range(len(squares)):
            squares[i] = matern32(np.sqrt(rate * squares[i]))
        return
    rate, share, one = real(3 / (TAIL_LENGTH * shape.length) ** 2), real(shape.tail), real(1)
    for i in range(len(squares)):
        far, fast, slow = _decays(squares[i], rate, real)
        squares[i] = (one - share) * (one + real(TAIL_LENGTH) * far) * fast + share * (one + far) * slow


@compiled
def as_sites(offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Some rows of offsets (row, axis) as sites: of shape (axis, site), and padded with copies of the last."""
    sites = aligned_empty(3, padded(len(rows)), offsets)
    for site in range(sites.shape[1]):
        row = np.uint64(rows[min(site, len(rows) - 1)])
        for axis in range(3):
            sites[axis, site] = offsets[row, axis]
    return sites


@compiled
def shape_gram(shape: Shape, offsets: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """The default method's kernel, with no rotation, between some offsets and some sites."""
    gram = aligned_empty(len(offsets), sites.shape[1], sites)
    for first in range(0, gram.shape[1], WIDTH):
        x, y, z = load(sites[0], first), load(sites[1], first), load(sites[2], first)
        for i in range(len(gram)):
            dx, dy, dz = x - offsets[i, 0], y - offsets[i, 1], z - offsets[i, 2]
            store(gram[i], first, dx * dx + dy * dy + dz * dz)
    apply_two_scales(shape, gram.reshape(-1))
    return gram


@compiled
def kernel_gram(kernel: KernelSpec, offsets: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """One of the kernel core's kernels between some offsets and some sites."""
    gram = aligned_empty(len(offsets), sites.shape[1], sites)
    fill_gram(kernel, offsets, sites, gram)
    return gram


@inlined
def local_axes(x: float, y: float, z: float) -> tuple[Direction, Direction]:
    """The directions east and north on the plane that touches the Earth at a place."""
    from_axis = np.sqrt(x * x + y * y)
    cosine, sine = (x / from_axis, y / from_axis) if from_axis > 0 else (1.0, 0.0)
    radius = np.sqrt(from_axis * from_axis + z * z) + 1e-9
    return (-sine, cosine, 0.0), (-z / radius * cosine, -z / radius * sine, from_axis / radius)


@inlined
def component(direction: Direction, dx: float, dy: float, dz: float) -> float:
    """How far an offset goes in a direction."""
    return direction[0] * dx + direction[1] * dy + direction[2] * dz


@compiled
def on_plane(seed: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Offsets from a seed as km east and north of it, of shape (2, offset)."""
    plane = np.empty((2, len(offsets)), offsets.dtype)
    for axis, direction in enumerate(local_axes(seed[0], seed[1], seed[2])):
        for i in range(len(offsets)):
            plane[axis, i] = component(direction, offsets[i, 0], offsets[i, 1], offsets[i, 2])
    return plane


@compiled
def wind_gram(shape: Shape, plane: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """The kernel with rotation between places and sites, which are both given as `on_plane` gives them.

    Place i has row 2i for its eastward wind and row 2i + 1 for its northward one. The first half of the columns holds
    the sites' eastward winds and the second half their northward ones, each padded to whole vectors.
    """
    half, real = padded(sites.shape[1]), plane.dtype.type
    site_x, site_y = np.zeros(half, plane.dtype), np.zeros(half, plane.dtype)
    for c in range(sites.shape[1]):
        site_x[c], site_y[c] = sites[0, c], sites[1, c]
    gram = aligned_empty(2 * plane.shape[1], 2 * half, site_x)
    rate, share, one = real(3 / (TAIL_LENGTH * shape.length) ** 2), real(shape.tail), real(1)
    rotation = real(shape.rotation) * rate
    along, loss = np.empty(half, plane.dtype), np.empty(half, plane.dtype)
    for i in range(plane.shape[1]):
        x, y = plane[0, i], plane[1, i]
        for c in range(half):
            far, fast, slow = _decays((site_x[c] - x) ** 2 + (site_y[c] - y) ** 2, rate, real)
            along[c] = (one - share) * (one + real(TAIL_LENGTH) * far) * fast + share * (one + far) * slow
            loss[c] = rotation * ((one - share) * real(TAIL_LENGTH**2) * fast + share * slow)
        for first in range(0, half, WIDTH):
            dx, dy = load(site_x, first) - x, load(site_y, first) - y
            same, less = load(along, first), load(loss, first)
            store(gram[2 * i], first, same - less * dy * dy)
            store(gram[2 * i], half + first, less * dx * dy)
            store(gram[2 * i + 1], first, less * dx * dy)
            store(gram[2 * i + 1], half + first, same - less * dx * dx)
    return gram
