"""What a worker does with a batch in the first two rounds, which choose the points."""

from typing import NamedTuple

import numpy as np

from kernelcore.jit.decorators import any_int, compiled
from kernelcore.kernels.two_scales import two_scale_gram
from kernelcore.solvers.sparse import Rules, admit, best_candidate, count_crowding, exchange, open_rules
from kernelcore.solvers.sweep import Tableau, enter, loss, start
from thinning.methods.lssvr.ensemble import with_ensemble
from thinning.methods.lssvr.jobs import Job, patch_weights
from thinning.tessellation.offsets import as_sites

_EXCHANGE_HALO = 0.5  # the share of its halo that a cell sees in round two; more costs time, and less crowds the edges
_EXCHANGE_PASSES = 2  # over a cell's points; each further one takes as long, and finds few swaps


class Offers(NamedTuple):
    """Points that cells would keep, and the gain of each: how much it lowers its cell's squared misfit."""

    points: np.ndarray
    gains: np.ndarray


@compiled
def offer(job: Job, depth: float) -> Offers:
    """Round one: each cell, on its own, adds the point of most gain again and again, up to the share `depth`."""
    batch, count = job.batch, 0
    points, gains = np.empty(len(batch.points), np.int64), np.empty(len(batch.points))
    for cell in range(len(batch.own)):
        first, own = batch.starts[cell], batch.own[cell]
        candidates = _candidates(job, cell, any_int(0), np.zeros(own, np.bool_))
        most = min(len(candidates), int(depth * own) + 2)
        tableau, rules = _empty_fit(job, cell, any_int(0), candidates, most)
        for _ in range(most):
            candidate, gain = best_candidate(tableau, rules, any_int(-1))
            if gain <= 0:
                break
            if admit(tableau, rules, candidate):
                points[count], gains[count] = batch.points[first + candidates[candidate]], gain
                count += 1
    return Offers(points[:count].copy(), gains[:count].copy())


@compiled
def improve(job: Job, is_kept: np.ndarray, least_gain: float) -> Offers:
    """Round two: each cell swaps its kept points for better ones, now that it sees its neighbours' points too.

    `is_kept` marks the entries that were accepted after round one. A cell offers the points that it ends up with, and
    one more, so that places can move to the cells that need them.
    """
    batch, is_kept, count = job.batch, is_kept.copy(), 0
    points, gains = np.empty(len(batch.points), np.int64), np.empty(len(batch.points))
    for cell in range(len(batch.own)):
        first, own = batch.starts[cell], batch.own[cell]
        halo = int(_EXCHANGE_HALO * (batch.starts[cell + 1] - first - own))
        are_kept, held = np.empty(own + halo, np.bool_), 0
        for row in range(own + halo):
            are_kept[row] = is_kept[batch.homes[first + row]]  # an earlier cell of the batch may have swapped it
            held += are_kept[row]
        candidates = _candidates(job, cell, any_int(1), are_kept)
        if not len(candidates):
            continue
        tableau, rules = _empty_fit(job, cell, halo, candidates, held + 1)
        slot = any_int(0)
        for candidate, row in enumerate(candidates):
            tableau.active[slot] = candidate
            slot += are_kept[row]
        enter(tableau, any_int(0), slot)
        count_crowding(tableau, rules)
        exchange(tableau, rules, any_int(_EXCHANGE_PASSES), least_gain)
        is_kept[first : first + own] = False
        for candidate in tableau.active[: tableau.size[0]]:
            row = candidates[candidate]
            if row < own:
                is_kept[first + row] = True
                points[count] = batch.points[first + row]
                gains[count] = rules.appeal[candidate] * loss(tableau, candidate)
                count += 1
        spare, gain = best_candidate(tableau, rules, any_int(-1))
        if gain > 0:
            points[count], gains[count] = batch.points[first + candidates[spare]], gain
            count += 1
    return Offers(points[:count].copy(), gains[:count].copy())


@compiled
def _candidates(job: Job, cell: int, turn: int, are_kept: np.ndarray) -> np.ndarray:
    """The rows of a patch that may be support vectors: those that are kept, and the cell's own.

    If only half are tried, rows go in pairs, and that of more appeal is taken. Between equals `turn`, 0 or 1, decides,
    so that the two rounds try different rows.
    """
    first, own = job.batch.starts[cell], job.batch.own[cell]
    candidates, count = np.empty(len(are_kept), np.int64), 0
    for row in range(len(are_kept)):
        is_tried = row < own
        if is_tried and job.tuning.tries_half:
            partner = row + 1 if row % 2 == 0 else row - 1
            lead = job.appeal[first + row] - job.appeal[first + partner] if len(job.appeal) and partner < own else 0.0
            is_tried = lead > 0 or (lead == 0 and row % 2 == turn)
        candidates[count] = row
        count += is_tried or are_kept[row]
    return candidates[:count]


@compiled
def _empty_fit(job: Job, cell: int, halo: int, candidates: np.ndarray, room: int) -> tuple[Tableau, Rules]:
    """A fit to a cell and some of its halo, with no support vector yet and `room` for so many."""
    batch, tuning = job.batch, job.tuning
    first, own = batch.starts[cell], batch.own[cell]
    offsets, values = batch.offsets[first : first + own + halo], batch.values[first : first + own + halo]
    sites = as_sites(offsets, candidates)
    gram = by_distance = two_scale_gram(tuning.kernel, offsets, sites)
    if job.anomalies.shape[2]:  # the variables share their points, so they share the mean of their covariances
        anomalies = job.anomalies[first : first + own + halo].reshape(own + halo, -1)
        site_anomalies = as_sites(anomalies, candidates)
        gram = with_ensemble(gram, tuning.kernel, offsets, anomalies, sites, site_anomalies, 1 / values.shape[1])
    tableau = start(gram, candidates, values, patch_weights(job, cell, halo), tuning.penalty, room, tuning.has_bias)
    rules = open_rules(tableau, tuning.too_similar)
    for candidate, row in enumerate(candidates):
        # A point of the halo is another cell's to swap.
        rules.appeal[candidate] = 0 if row >= own else job.appeal[first + row] if len(job.appeal) else 1
    return tableau, Rules(rules.appeal, by_distance, rules.too_similar, rules.crowding)
