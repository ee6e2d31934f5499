"""The fitted field, which is a sum of kernels in each cell, and how it is evaluated."""

from typing import NamedTuple

import numpy as np

from kernelcore.jit.decorators import compiled
from kernelcore.jit.lanes import add_scaled, aligned_empty, padded
from kernelcore.kernels.basic import Kernel, KernelSpec
from kernelcore.kernels.two_scales import TwoScales, two_scale_gram, wind_gram
from thinning.tessellation.cells import Cells
from thinning.tessellation.offsets import kernel_gram, on_plane

_CHUNK = 256  # points evaluated at once


class Fits(NamedTuple):
    """Cell by cell: bias + sum of weight * k(support - seed, x - seed), clipped to a range."""

    seed: np.ndarray  # (cell, 3), km
    length: np.ndarray  # (cell,): the kernel's, in km
    tail: np.ndarray  # (cell,): see `kernelcore.kernels.two_scales`
    rotation: np.ndarray  # (cell,): likewise
    departs: np.ndarray  # (cell,): 1 if the fit is of departures, so that a background must be added
    bias: np.ndarray  # (cell, variable)
    range: np.ndarray  # (cell, lowest and highest, variable)
    limits: np.ndarray  # the same, for the value once the background has been added
    terms: np.ndarray  # (cell,): how many of the following belong to each cell
    support: np.ndarray  # (term,): rows of the thinned dataset
    weight: np.ndarray  # (term, variable)

    def part(self, cells: slice | np.ndarray, terms: slice | np.ndarray) -> "Fits":
        """Some of the cells, with their terms."""
        per_term = ("support", "weight")
        return Fits._make(array[terms if name in per_term else cells] for name, array in self._asdict().items())


class Estimates(NamedTuple):
    """The fits at some places."""

    places: np.ndarray  # their numbers
    cells: np.ndarray
    values: np.ndarray  # (place, variable)


def evaluate(
    kernel: Kernel, fits: Fits, kept: np.ndarray, places: np.ndarray, cells: Cells, run: tuple[int, int]
) -> Estimates:
    """The fits of a run of cells, at their members. `cells` sorts the places, and `kept` are those of the supports."""
    first, end = run
    some = fits.part(slice(first, end), slice(fits.terms[:first].sum(), fits.terms[:end].sum()))
    members = cells.members[cells.starts[first] : cells.starts[end]]
    starts = cells.starts[first : end + 1] - cells.starts[first]
    values = evaluate_cells(kernel.spec, some, kept, places, starts, members)
    if some.rotation.any():
        _evaluate_winds(some, kept, places, starts, members, values)
    return Estimates(members, cells.cell_of.take(members), values)


@compiled
def evaluate_cells(
    kernel: KernelSpec, fits: Fits, kept: np.ndarray, places: np.ndarray, starts: np.ndarray, members: np.ndarray
) -> np.ndarray:
    """The fits of the cells whose kernel has no rotation, at their members."""
    variables, end_term = fits.bias.shape[1], 0
    field = np.empty((len(members), variables))
    for cell in range(len(fits.seed)):
        terms, seed, first_term = fits.terms[cell], fits.seed[cell], end_term
        end_term += terms
        if starts[cell] == starts[cell + 1] or fits.rotation[cell]:
            continue
        supports = np.empty((terms, 3))
        for term in range(terms):
            for axis in range(3):
                supports[term, axis] = kept[axis, fits.support[first_term + term]] - seed[axis]
        for first in range(starts[cell], starts[cell + 1], _CHUNK):
            chunk = members[first : min(first + _CHUNK, starts[cell + 1])]
            room = aligned_empty(4, padded(len(chunk)), places)
            sites, totals = room[:3], room[3]
            for axis in range(3):
                for i in range(len(totals)):
                    sites[axis, i] = places[axis, chunk[min(i, len(chunk) - 1)]] - seed[axis]
            if fits.tail[cell]:
                gram = two_scale_gram(TwoScales(fits.length[cell], fits.tail[cell], 0.0), supports, sites)
            else:
                gram = kernel_gram((kernel[0], fits.length[cell], kernel[2], kernel[3]), supports, sites)
            for q in range(variables):
                totals[:] = 0
                for term in range(terms):
                    add_scaled(totals, fits.weight[first_term + term, q], gram[term])
                bias, low, high = fits.bias[cell, q], fits.range[cell, 0, q], fits.range[cell, 1, q]
                for i in range(len(chunk)):
                    field[first + i, q] = min(max(bias + totals[i], low), high)
    return field


@compiled
def _evaluate_winds(
    fits: Fits, kept: np.ndarray, places: np.ndarray, starts: np.ndarray, members: np.ndarray, field: np.ndarray
) -> None:
    """Fill in the cells whose kernel has rotation."""
    end_term = 0
    for cell in range(len(fits.seed)):
        terms, seed, first_term = fits.terms[cell], fits.seed[cell], end_term
        end_term += terms
        shape = TwoScales(fits.length[cell], fits.tail[cell], fits.rotation[cell])
        for first in range(starts[cell], starts[cell + 1] if shape.rotation else 0, _CHUNK):
            chunk = members[first : min(first + _CHUNK, starts[cell + 1])]
            offsets = np.empty((terms + len(chunk), 3))
            for axis in range(3):
                for term in range(terms):
                    offsets[term, axis] = kept[axis, fits.support[first_term + term]] - seed[axis]
                for i, point in enumerate(chunk):
                    offsets[terms + i, axis] = places[axis, point] - seed[axis]
            plane = on_plane(seed, offsets)
            gram = wind_gram(shape, plane[:, :terms], plane[:, terms:])
            totals = np.zeros(gram.shape[1])
            for row in range(2 * terms):
                add_scaled(totals, fits.weight[first_term + row // 2, row % 2], gram[row])
            for q in range(2):
                bias, low, high = fits.bias[cell, q], fits.range[cell, 0, q], fits.range[cell, 1, q]
                for i in range(len(chunk)):
                    field[first + i, q] = min(max(bias + totals[q * (len(totals) // 2) + i], low), high)


@compiled
def add_background(fits: Fits, cells: np.ndarray, values: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Full values from what some cells have fitted, held within the range of the observations around each."""
    full = np.empty(values.shape)
    for i, cell in enumerate(cells):
        for q in range(values.shape[1]):
            value = values[i, q] + background[i, q] if fits.departs[cell] else values[i, q]
            low, high = fits.limits[cell, 0, q], fits.limits[cell, 1, q]
            full[i, q] = low if value < low else high if value > high else value
    return full
