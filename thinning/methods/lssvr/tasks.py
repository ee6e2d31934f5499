"""What a worker does with a batch in the first two rounds, which choose the points."""

from typing import NamedTuple

import numpy as np

from kernelcore.jit.decorators import any_int, compiled, inlined
from kernelcore.solvers.sparse import admit, best_candidate, exchange, open_rules
from kernelcore.solvers.sweep import enter, loss, start
from thinning.tessellation.batches import Batch
from thinning.tessellation.kernels import Shape, as_sites, shape_gram

_EDGE_WEIGHT = 0.5  # of the nearest halo point; the weight falls to zero at the farthest, where supports are missing
_EXCHANGE_HALO = 0.5  # the share of the halo that exchange steps see
LEAST_PENALTY = 1e-4
_VARIANCE_SEEN = 0.5  # the share of the kernel's variance that shows within one patch
_EXCHANGE_PASSES = 2
_INCUMBENCY = 1.4  # a kept point's loss and an outsider's gain are each measured with all others fixed


class Tuning(NamedTuple):
    """How the cells of one population are fitted."""

    shape: Shape
    penalty: float
    noise: float  # variance, in scaled values
    has_bias: bool  # without one, the fit falls back to the population's mean between its supports
    too_similar: float  # the kernel's value at the least spacing
    offer_stride: int  # 1 if round one tries every point, 2 if one of each pair
    exchange_stride: int  # likewise for round two
    loyalty: float  # how many times its weight a kept point has in the last round


class BatchWork(NamedTuple):
    """A batch, with all else that a worker needs. An array has a number for each entry, or is empty if all are 1."""

    batch: Batch
    tuning: Tuning
    weights: np.ndarray  # how much the entry's value counts in the fit
    appeal: np.ndarray  # multiplies the gain of keeping it; 0 if it may not be kept
    penalties: np.ndarray  # (cell,)


class Offers(NamedTuple):
    """Points that cells would keep, and how much each would lower the cost."""

    points: np.ndarray
    gains: np.ndarray


@compiled
def patch_weights(weights: np.ndarray, first: int, own: int, halo: int) -> np.ndarray:
    """The weights of a cell's own entries, which start at `first`, and of the first `halo` of its halo."""
    tapered, stated = np.empty(own + halo), weights[first:]
    for i in range(own + halo):
        tapered[i] = 1.0 if i < own else _EDGE_WEIGHT * (1 - (i - own) / halo)
    for i in range(own + halo if len(weights) else 0):
        tapered[i] *= stated[i]
    return tapered


@compiled
def patch_penalties(starts: np.ndarray, values: np.ndarray, weights: np.ndarray, tuning: Tuning) -> np.ndarray:
    """A penalty is a ratio of noise to signal. The sample sees little signal, so a patch with more gets less."""
    penalties = np.empty(len(starts) - 1)
    for cell in range(len(penalties)):
        variance, count = 0.0, starts[cell + 1] - starts[cell]
        for q in range(values.shape[1]):
            mass = total = squares = 0.0
            for entry in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
                weight = weights[entry] if len(weights) else 1.0
                mass += weight
                total += weight * values[entry, q]
                squares += weight * values[entry, q] ** 2
            variance += (squares - total * total / mass - tuning.noise * count) / (mass * values.shape[1])
        signal = max(variance, 1e-30) / _VARIANCE_SEEN
        penalties[cell] = max(min(tuning.penalty, tuning.noise / signal), LEAST_PENALTY)
    return penalties


@compiled
def _candidates(appeal: np.ndarray, first: int, own: int, stride: int, turn: int, kept: np.ndarray) -> np.ndarray:
    """The rows of a patch that are `kept`, and its own rows: with a `stride` of 2, that of more appeal in each pair.

    Among equals `turn`, 0 or 1, says which, so that the two rounds try different rows.
    """
    candidates, count = np.empty(max(own, len(kept)), np.int64), 0
    for row in range(len(candidates)):
        is_tried = row < own and (stride == 1 or row & 1 == turn)
        if row < own and len(appeal) and stride > 1 and (row ^ 1) < own:
            ours, partners = appeal[first + row], appeal[first + (row ^ 1)]
            is_tried = ours > partners or (is_tried and ours == partners)
        candidates[count] = row
        count += is_tried or (len(kept) > 0 and kept[row])
    return candidates[:count]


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
def offer(job: BatchWork, cells: np.ndarray, floor: float, share: float, wanted: int) -> Offers:
    """Round one: the points that each cell would add alone, and their gains, down to a floor or a share of the cell.

    The floor rises once the batch alone has `wanted` better offers, which spares a small granule half the work.
    """
    batch, count = job.batch, 0
    points, gains = np.empty(len(batch.points), np.int64), np.empty(len(batch.points))
    nothing_kept = np.empty(0, np.bool_)
    for cell in cells:
        first, own, begin = batch.starts[cell], batch.own[cell], count
        candidates = _candidates(job.appeal, first, own, job.tuning.offer_stride, any_int(0), nothing_kept)
        room = min(len(candidates), int(share * own) + 2)
        weights = patch_weights(job.weights, first, own, any_int(0))
        offsets, values = batch.offsets[first : first + own], batch.values[first : first + own]
        gram = shape_gram(job.tuning.shape, offsets, as_sites(offsets, candidates))
        tableau = start(gram, candidates, values, weights, job.penalties[cell], room, job.tuning.has_bias)
        rules, poor = open_rules(tableau, job.tuning.too_similar), 0
        if len(job.appeal):
            for c, row in enumerate(candidates):
                rules.appeal[c] = job.appeal[first + row]
        for _ in candidates:
            candidate, gain = best_candidate(tableau, rules, any_int(-1))
            if gain <= 0:
                break
            poor = poor + 1 if gain < floor else 0
            is_last = poor == 2 or count - begin == room - 1  # of which only the gain is wanted
            if is_last or admit(tableau, rules, candidate):
                points[count], gains[count] = batch.points[first + candidates[candidate]], gain
                count += 1
            if is_last:
                break
        _flatten_rises(gains[begin:count])
        if count > wanted:
            floor = _raised_floor(gains[:count], floor, wanted)
    return Offers(points[:count].copy(), gains[:count].copy())


@compiled
def improve(job: BatchWork, kept: np.ndarray, least_gain: float) -> Offers:
    """Round two: exchange each cell's points, given its neighbours'. It offers them, and one spare for each cell."""
    batch, kept, count = job.batch, kept.copy(), 0
    points, gains = np.empty(len(batch.points), np.int64), np.empty(len(batch.points))
    for cell in range(len(batch.own)):
        first, own = batch.starts[cell], batch.own[cell]
        halo = int(_EXCHANGE_HALO * (batch.starts[cell + 1] - first - own))
        are_kept, held = np.empty(own + halo, np.bool_), 0
        for row in range(own + halo):
            are_kept[row] = kept[batch.homes[first + row]]
            held += are_kept[row]
        candidates = _candidates(job.appeal, first, own, job.tuning.exchange_stride, any_int(1), are_kept)
        if not len(candidates):
            continue
        weights = patch_weights(job.weights, first, own, halo)
        offsets, values = batch.offsets[first : first + own + halo], batch.values[first : first + own + halo]
        gram = shape_gram(job.tuning.shape, offsets, as_sites(offsets, candidates))
        tableau = start(gram, candidates, values, weights, job.penalties[cell], held + 1, job.tuning.has_bias)
        slot = any_int(0)
        for candidate, row in enumerate(candidates):
            tableau.active[slot] = candidate
            slot += are_kept[row]
        enter(tableau, any_int(0), slot)
        rules = open_rules(tableau, job.tuning.too_similar)
        for c, row in enumerate(candidates):
            rules.appeal[c] = 0 if row >= own else job.appeal[first + row] if len(job.appeal) else 1
        exchange(tableau, rules, any_int(_EXCHANGE_PASSES), least_gain)
        kept[first : first + own] = False
        for candidate in tableau.active[: tableau.size[0]]:
            row = candidates[candidate]
            if row < own:
                kept[first + row] = True
                points[count] = batch.points[first + row]
                gains[count] = rules.appeal[candidate] * loss(tableau, candidate)
                count += 1
        spare, gain = best_candidate(tableau, rules, any_int(-1))
        if gain > 0:
            points[count] = batch.points[first + candidates[spare]]
            gains[count] = gain / _INCUMBENCY
            count += 1
    return Offers(points[:count].copy(), gains[:count].copy())
