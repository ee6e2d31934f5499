"""Offsets from a cell's seed, in the layouts that the kernels take."""

import numpy as np

from kernelcore.jit.decorators import compiled, inlined
from kernelcore.jit.lanes import aligned_empty, padded
from kernelcore.kernels.basic import KernelSpec, fill_gram

Direction = tuple[float, float, float]


@compiled
def as_sites(offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Some rows of a table (row, column) as sites: of shape (column, site), and padded with copies of the last."""
    sites = aligned_empty(offsets.shape[1], padded(len(rows)), offsets)
    for site in range(sites.shape[1]):
        row = np.uint64(rows[min(site, len(rows) - 1)])
        for column in range(len(sites)):
            sites[column, site] = offsets[row, column]
    return sites


@compiled
def kernel_gram(kernel: KernelSpec, offsets: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """One of the kernel core's basic kernels between some offsets and some sites."""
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
