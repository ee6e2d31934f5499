"""Box, random and Poisson-disc thinning, which keep observations as they are."""

from dataclasses import replace

import numpy as np

from thinning.methods.baselines.baseline import Baseline, as_method
from thinning.methods.baselines.members import Members
from thinning.methods.search import CLOSE_ENOUGH, Search
from thinning.points.boxes import BoxGrid, box_centres
from thinning.points.geometry import to_xyz
from thinning.points.neighbours import build_index
from thinning.points.spacing import settle, share_out
from thinning.result.selection import Selection

_POISSON_PACKING = 0.75  # the least spacing of randomly packed points, in mean spacings


def _nearest_the_centre(granule: Baseline) -> Selection:
    width, members = granule.fill_boxes()
    witnesses = np.empty(members.boxes, np.int64)
    witnesses[members.box] = granule.points.rows
    grid = BoxGrid.of(width)
    centres = to_xyz(*box_centres(grid, grid.numbers(*granule.positions, witnesses)))
    off_centre = members.squares_to(granule.points.places, centres.T)
    if (priority := granule.points.priority) is not None:
        off_centre[priority < priority[members.least(-priority)][members.box]] = np.inf
    return _pick(granule, members, off_centre, width)


def _random_member(granule: Baseline) -> Selection:
    width, members = granule.fill_boxes()
    return _pick(granule, members, granule.lots(), width)


def _pick(granule: Baseline, members: Members, cost: np.ndarray, width: float) -> Selection:
    """Keep the point of least cost in each box."""
    points, cheapest = granule.points, members.least(cost)
    kept = cheapest.take(members.put_in_order(cheapest))
    gap = members.farthest_from(points.places, points.places[:3].take(kept, axis=1))
    return granule.selection(kept, points.values.take(kept, axis=0), members.box, gap, width)


def _poisson_disc(granule: Baseline) -> Selection:
    points, lots = granule.points, granule.lots()
    ranked = np.argsort(lots) if points.priority is None else np.lexsort([lots, -points.priority])

    index = build_index(points.shared_places, len(points))

    def keep(km: float, count: int | None = None) -> np.ndarray:
        return settle(index, points.max_lag, ranked, count, km, np.inf)

    spacing, count = granule.settings.resolution, None
    if spacing is None:
        counts = Search(lambda km: len(keep(km)), granule.wanted, _POISSON_PACKING * granule.mean_spacing).try_lengths()
        spacing = max((km for km in counts if counts[km] >= (1 - CLOSE_ENOUGH) * granule.wanted), default=0.0)
        # On a regular grid the count moves in big steps: stop early, unless a pass or a layer would be left bare.
        count = granule.wanted if min(counts.values()) < granule.wanted or not spacing else None
    kept = keep(spacing, count)
    owners, gap = share_out(points, kept)
    if gap == np.inf:
        kept = keep(spacing)
        owners, gap = share_out(points, kept)
    return replace(granule.selection(kept, points.values[kept], owners, gap, spacing), spacing=spacing)


nearest_the_centre = as_method(_nearest_the_centre)
random_member = as_method(_random_member)
poisson_disc = as_method(_poisson_disc)
