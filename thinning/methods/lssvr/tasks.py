"""What a worker does with a batch in each round."""

from typing import NamedTuple

import numpy as np

from kernelcore.jit.decorators import any_int, compiled, inlined
from kernelcore.kernels.basic import KernelSpec
from kernelcore.solvers.sparse import best_candidate, exchange, grow, open_rules
from kernelcore.solvers.sweep import Tableau, bias, enter, loss, start
from thinning.tessellation.batches import Batch, patch_gram

_EDGE_WEIGHT = 0.5  # of the nearest halo point; the weight falls to zero at the farthest, where supports are missing
_EXCHANGE_HALO = 0.5  # the share of the halo that exchange steps see
LEAST_PENALTY = 1e-4
_VARIANCE_SEEN = 0.5  # the share of the kernel's variance that shows within one patch
_EXCHANGE_PASSES = 2
_INCUMBENCY = 1.4  # a kept point's loss and an outsider's gain are each measured with all others fixed


class Recipe(NamedTuple):
    kernel: KernelSpec
    penalty: float
    noise: float  # variance, in scaled values
    too_similar: float  # the kernel's value at the least spacing
    stride: int  # the first round tries every so-manyth point


class Traits(NamedTuple):
    """Per entry of a batch; empty where all are 1."""

    masses: np.ndarray
    appeal: np.ndarray


@inlined
def _penalty(recipe: Recipe, values: np.ndarray) -> float:
    """A penalty is a ratio of noise to signal. The sample sees little signal; a patch with more gets less."""
    variance = 0.0
    for q in range(values.shape[1]):
        total = squares = 0.0
        for value in values[:, q]:
            total, squares = total + value, squares + value * value
        variance += (squares / len(values) - (total / len(values)) ** 2) / values.shape[1]
    signal = max(variance - recipe.noise, 1e-30) / _VARIANCE_SEEN
    return max(min(recipe.penalty, recipe.noise / signal), LEAST_PENALTY)


@compiled
def _open_patch(
    batch: Batch,
    traits: Traits,
    recipe: Recipe,
    cell: int,
    halo: int,
    offsets: np.ndarray,
    candidates: np.ndarray,
    room: int,
) -> Tableau:
    """The problem of a cell and the first points of its halo. `offsets` are theirs, and then any further sites."""
    first, own = batch.starts[cell], batch.own[cell]
    weights = np.ones(own + halo)
    for i in range(halo):
        weights[own + i] = _EDGE_WEIGHT * (1 - i / halo)
    if len(traits.masses):
        for i in range(own + halo):
            weights[i] *= traits.masses[first + i]
    gram = patch_gram(recipe.kernel, offsets, candidates)
    penalty = _penalty(recipe, batch.values[first : batch.starts[cell + 1]])
    return start(gram, candidates, batch.values[first : first + own + halo], weights, penalty, room)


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
def offer(
    batch: Batch, traits: Traits, recipe: Recipe, cells: np.ndarray, floor: float, share: float, wanted: int
) -> tuple[np.ndarray, np.ndarray]:
    """Round one: the points that each cell would add alone, and their gains, down to a floor or a share of the cell.

    The floor rises once the batch alone has `wanted` better offers, which spares a small granule half the work.
    """
    points, gains, count = np.empty(len(batch.points), np.int64), np.empty(len(batch.points)), 0
    for cell in cells:
        first, own, begin = batch.starts[cell], batch.own[cell], count
        candidates = np.arange(0, own, recipe.stride)
        room = min(len(candidates), int(share * own) + 2)
        offsets = batch.offsets[first : first + own]
        tableau = _open_patch(batch, traits, recipe, cell, any_int(0), offsets, candidates, room)
        rules, poor = open_rules(tableau, recipe.too_similar), 0
        if len(traits.appeal):
            for c, row in enumerate(candidates):
                rules.appeal[c] = traits.appeal[first + row]
        while tableau.size[0] < room and poor < 2:
            gain = grow(tableau, rules)
            if gain <= 0:
                break
            points[count], gains[count] = batch.points[first + candidates[tableau.active[count - begin]]], gain
            count, poor = count + 1, poor + 1 if gain < floor else 0
        _flatten_rises(gains[begin:count])
        if count > wanted:
            floor = _raised_floor(gains[:count], floor, wanted)
    return points[:count].copy(), gains[:count].copy()


@compiled
def improve(
    batch: Batch, traits: Traits, recipe: Recipe, kept: np.ndarray, least_gain: float
) -> tuple[np.ndarray, np.ndarray]:
    """Round two: exchange each cell's points, given its neighbours'. Returns them and a spare, with their worth."""
    kept = kept.copy()
    points, worth, count = np.empty(len(batch.points), np.int64), np.empty(len(batch.points)), 0
    for cell in range(len(batch.own)):
        first, own = batch.starts[cell], batch.own[cell]
        halo = int(_EXCHANGE_HALO * (batch.starts[cell + 1] - first - own))
        candidates, active, size, held = np.empty(own + halo, np.int64), np.empty(own + halo, np.int64), 0, any_int(0)
        for row in range(own + halo):
            is_kept = kept[batch.homes[first + row]]
            candidates[size], active[held] = row, size
            size, held = size + (is_kept or row < own), held + is_kept
        offsets = batch.offsets[first : first + own + halo]
        tableau = _open_patch(batch, traits, recipe, cell, halo, offsets, candidates[:size], held + 1)
        for slot in range(held):
            tableau.active[slot] = active[slot]
        enter(tableau, any_int(0), held)
        rules = open_rules(tableau, recipe.too_similar)
        rules.appeal[own:] = 0
        if len(traits.appeal):
            for row in range(own):
                rules.appeal[row] = traits.appeal[first + row]
        exchange(tableau, rules, any_int(_EXCHANGE_PASSES), least_gain)
        kept[first : first + own] = False
        for row in tableau.active[: tableau.size[0]]:
            if row < own:
                kept[first + row] = True
                points[count], worth[count] = batch.points[first + row], rules.appeal[row] * loss(tableau, row)
                count += 1
        spare, gain = best_candidate(tableau, rules, any_int(-1))
        if gain > 0:
            points[count], worth[count] = batch.points[first + spare], gain / _INCUMBENCY
            count += 1
    return points[:count].copy(), worth[:count].copy()


@compiled
def refit(
    batch: Batch, traits: Traits, recipe: Recipe, counts: np.ndarray, sites: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Round three: the weights and biases of each patch on the kept points in it, given as offsets cell by cell."""
    variables, done = batch.values.shape[1], 0
    weights, biases = np.zeros((len(sites), variables)), np.empty((len(counts), variables))
    for cell, count in enumerate(counts):
        first, rows = batch.starts[cell], batch.starts[cell + 1] - batch.starts[cell]
        offsets = np.concatenate((batch.offsets[first : first + rows], sites[done : done + count]))
        candidates = np.arange(rows, rows + count)
        tableau = _open_patch(batch, traits, recipe, cell, rows - batch.own[cell], offsets, candidates, count)
        for slot in range(count):
            tableau.active[slot] = slot
        enter(tableau, any_int(0), count)
        for q in range(variables):
            biases[cell, q] = bias(tableau, q)
            for term in tableau.active[: tableau.size[0]]:
                weights[done + term, q] = tableau.swept[q, term]
        done += count
    return weights, biases
