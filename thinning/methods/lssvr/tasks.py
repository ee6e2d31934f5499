"""What a worker does with a batch in each round."""

from typing import NamedTuple

import numpy as np

from kernelcore.jit.decorators import any_int, compiled, inlined, lean
from kernelcore.kernels.basic import MATERN32
from kernelcore.solvers.sparse import best_candidate, exchange, grow, open_rules
from kernelcore.solvers.sweep import Tableau, bias, enter, leverage, loss, start
from thinning.tessellation.batches import Batch
from thinning.tessellation.kernels import Shape, patch_gram

_EDGE_WEIGHT = 0.5  # of the nearest halo point; the weight falls to zero at the farthest, where supports are missing
_EXCHANGE_HALO = 0.5  # the share of the halo that exchange steps see
LEAST_PENALTY = 1e-4
_VARIANCE_SEEN = 0.5  # the share of the kernel's variance that shows within one patch
_EXCHANGE_PASSES = 2
_INCUMBENCY = 1.4  # a kept point's loss and an outsider's gain are each measured with all others fixed


class Recipe(NamedTuple):
    """How the cells of one population are fitted."""

    shape: Shape
    penalty: float
    noise: float  # variance, in scaled values
    has_bias: bool  # without one, the fit falls back to the population's mean between its supports
    too_similar: float  # the kernel's value at the least spacing
    stride: int  # the first round tries one of every so many points
    loyalty: float  # how many times its weight a kept point has in the last round


class Job(NamedTuple):
    """A batch, with all else that a worker needs. An array has a number for each entry, or is empty if all are 1."""

    batch: Batch
    recipe: Recipe
    weights: np.ndarray  # how much the entry's value counts in the fit
    appeal: np.ndarray  # multiplies the gain of keeping it; 0 if it may not be kept


class Offers(NamedTuple):
    """Points that cells would keep, and how much each would lower the cost."""

    points: np.ndarray
    gains: np.ndarray


class Refit(NamedTuple):
    weights: np.ndarray  # (term, variable)
    biases: np.ndarray  # (cell, variable)
    leverages: np.ndarray  # (term,): the variance of the cell's fit at that support; empty unless asked for


@compiled
def patch_weights(job: Job, cell: int, halo: int) -> np.ndarray:
    """The weights of a cell's own points and of the first `halo` of its halo."""
    first, own = job.batch.starts[cell], job.batch.own[cell]
    weights = np.ones(own + halo)
    for i in range(halo):
        weights[own + i] = _EDGE_WEIGHT * (1 - i / halo)
    if len(job.weights):
        for i in range(own + halo):
            weights[i] *= job.weights[first + i]
    return weights


@lean
def patch_penalty(job: Job, cell: int) -> float:
    """A penalty is a ratio of noise to signal. The sample sees little signal, so a patch with more gets less."""
    values, recipe, variance = job.batch.values, job.recipe, 0.0
    for q in range(values.shape[1]):
        count = mass = total = squares = 0.0
        for entry in range(job.batch.starts[cell], job.batch.starts[cell + 1]):
            weight, value = job.weights[entry] if len(job.weights) else 1.0, values[entry, q]
            count, mass, total, squares = count + 1, mass + weight, total + weight * value, squares + weight * value**2
        variance += ((squares - total * total / mass) - recipe.noise * count) / (mass * values.shape[1])
    signal = max(variance, 1e-30) / _VARIANCE_SEEN
    return max(min(recipe.penalty, recipe.noise / signal), LEAST_PENALTY)


@compiled
def _open_patch(job: Job, cell: int, halo: int, offsets: np.ndarray, candidates: np.ndarray, room: int) -> Tableau:
    """The problem of a cell and the first points of its halo. `offsets` are theirs, and then any further sites."""
    first, shape = job.batch.starts[cell], job.recipe.shape
    weights = patch_weights(job, cell, halo)
    gram = patch_gram((any_int(MATERN32), shape.length, any_int(1), 0.0), shape.tail, offsets, candidates)
    values = job.batch.values[first : first + len(weights)]
    return start(gram, candidates, values, weights, patch_penalty(job, cell), room, job.recipe.has_bias)


@compiled
def _first_candidates(job: Job, cell: int) -> np.ndarray:
    """Of every `stride` of a cell's own points, the one of most appeal."""
    first, own, stride = job.batch.starts[cell], job.batch.own[cell], job.recipe.stride
    candidates = np.arange(0, own, stride)
    for row in range(own if len(job.appeal) else 0):
        if job.appeal[first + row] > job.appeal[first + candidates[row // stride]]:
            candidates[row // stride] = row
    return candidates


@compiled
def _exchange_candidates(job: Job, cell: int, halo: int, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a patch that are the cell's own or are kept, and which of those candidates are kept."""
    first, own = job.batch.starts[cell], job.batch.own[cell]
    candidates, held = np.empty(own + halo, np.int64), np.empty(own + halo, np.int64)
    size = count = 0
    for row in range(own + halo):
        is_kept = kept[job.batch.homes[first + row]]
        candidates[size], held[count] = row, size
        size += is_kept or row < own
        count += is_kept
    return candidates[:size], held[:count]


@compiled
def _flatten_rises(gains: np.ndarray) -> None:
    """A point that unlocks a better one shares its gain, so that a cell's offers come in falling order."""
    for last in range(1, len(gains)):
        first, total = last, gains[last]
        while first and gains[first - 1] < total / (last - first + 1):
            first -= 1
            total += gains[first]
        gains[first : last + 1] = total / (last - first + 1)


@inlined
def _raised_floor(gains: np.ndarray, floor: float, wanted: int) -> float:
    """Double a floor for as long as more than `wanted` gains lie well above it."""
    floor = max(floor, 1e-12)
    while True:
        better = 0
        for gain in gains:
            better += gain > 2 * floor
        if better <= wanted:
            return floor
        floor *= 2


@compiled
def offer(job: Job, cells: np.ndarray, floor: float, share: float, wanted: int) -> Offers:
    """Round one: the points that each cell would add alone, and their gains, down to a floor or a share of the cell.

    The floor rises once the batch alone has `wanted` better offers, which spares a small granule half the work.
    """
    batch, count = job.batch, 0
    points, gains = np.empty(len(batch.points), np.int64), np.empty(len(batch.points))
    for cell in cells:
        first, own, begin = batch.starts[cell], batch.own[cell], count
        candidates = _first_candidates(job, cell)
        room = min(len(candidates), int(share * own) + 2)
        tableau = _open_patch(job, cell, any_int(0), batch.offsets[first : first + own], candidates, room)
        rules, poor = open_rules(tableau, job.recipe.too_similar), 0
        if len(job.appeal):
            for c, row in enumerate(candidates):
                rules.appeal[c] = job.appeal[first + row]
        while tableau.size[0] < room and poor < 2:
            gain = grow(tableau, rules)
            if gain <= 0:
                break
            points[count] = batch.points[first + candidates[tableau.active[count - begin]]]
            gains[count] = gain
            count += 1
            poor = poor + 1 if gain < floor else 0
        _flatten_rises(gains[begin:count])
        if count > wanted:
            floor = _raised_floor(gains[:count], floor, wanted)
    return Offers(points[:count].copy(), gains[:count].copy())


@compiled
def improve(job: Job, kept: np.ndarray, least_gain: float) -> Offers:
    """Round two: exchange each cell's points, given its neighbours'. It offers them, and one spare for each cell."""
    batch, kept, count = job.batch, kept.copy(), 0
    points, gains = np.empty(len(batch.points), np.int64), np.empty(len(batch.points))
    for cell in range(len(batch.own)):
        first, own = batch.starts[cell], batch.own[cell]
        halo = int(_EXCHANGE_HALO * (batch.starts[cell + 1] - first - own))
        candidates, held = _exchange_candidates(job, cell, halo, kept)
        tableau = _open_patch(job, cell, halo, batch.offsets[first : first + own + halo], candidates, len(held) + 1)
        for slot, candidate in enumerate(held):
            tableau.active[slot] = candidate
        enter(tableau, any_int(0), len(held))
        rules = open_rules(tableau, job.recipe.too_similar)
        rules.appeal[own:] = 0
        if len(job.appeal):
            for row in range(own):
                rules.appeal[row] = job.appeal[first + row]
        exchange(tableau, rules, any_int(_EXCHANGE_PASSES), least_gain)
        kept[first : first + own] = False
        for row in tableau.active[: tableau.size[0]]:
            if row < own:
                kept[first + row] = True
                points[count] = batch.points[first + row]
                gains[count] = rules.appeal[row] * loss(tableau, row)
                count += 1
        spare, gain = best_candidate(tableau, rules, any_int(-1))
        if gain > 0:
            points[count] = batch.points[first + spare]
            gains[count] = gain / _INCUMBENCY
            count += 1
    return Offers(points[:count].copy(), gains[:count].copy())


@compiled
def refit(job: Job, counts: np.ndarray, sites: np.ndarray, with_leverages: bool) -> Refit:
    """Round three: fit each patch on the kept points in it. `sites` are their offsets, `counts` for each cell."""
    batch, variables, done = job.batch, job.batch.values.shape[1], 0
    fits = Refit(
        np.zeros((len(sites), variables)), np.empty((len(counts), variables)), np.empty(len(sites) * with_leverages)
    )
    for cell, count in enumerate(counts):
        first, rows = batch.starts[cell], batch.starts[cell + 1] - batch.starts[cell]
        offsets = np.concatenate((batch.offsets[first : first + rows], sites[done : done + count]))
        tableau = _open_patch(job, cell, rows - batch.own[cell], offsets, np.arange(rows, rows + count), count)
        for slot in range(count):
            tableau.active[slot] = slot
        enter(tableau, any_int(0), count)
        for q in range(variables):
            fits.biases[cell, q] = bias(tableau, q)
            for term in tableau.active[: tableau.size[0]]:
                fits.weights[done + term, q] = tableau.swept[q, term]
        for term in range(count * with_leverages):
            fits.leverages[done + term] = leverage(tableau, rows + term)
        done += count
    return fits
