"""How many points to keep and how far apart, and which of these gives way to which.

Distances that the user gives win over the count, and the count wins over the automatic distances.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xarray as xr

from thinning.points.neighbours import ANYWHERE, Index
from thinning.points.spacing import settle
from thinning.settings import DEFAULT_KEEP, Settings
from thinning.tessellation.count import asked_count, misses_count
from thinning.tessellation.survey import Survey

# In mean spacings of the kept points.
SPACING = 0.4  # less lets kept points repeat each other's errors, and more leaves a front too few
GAP = 1.5  # less takes points from where they gain most, and more leaves holes that an analysis cannot fill
_COUNT_SLACK = 1.005  # a count this much too high is within the promise, and not worth a wider gap
_LOOSEST_GAP = 4.0  # where a wider gap is allowed, this one costs next to nothing and bounds the search


@dataclass(frozen=True)
class Budget:
    """The count and the distances that a thinning aims at."""

    count: int
    share: float  # of the points that will be kept: count / points, unless a given spacing or gap forces another
    mean_spacing: float  # km, as it will come out
    spacing: float
    gap: float
    least_spacing: float  # how far each may give way; the gap to ANYWHERE if it is automatic
    widest_gap: float
    reach: float  # km from a point to the farthest pixel that it stands for, at which the gap must hold too

    def allot(
        self, index: Index, max_lag: float, ranked: np.ndarray, appeal: np.ndarray | None
    ) -> tuple[np.ndarray, Self]:
        """The points to keep, and this budget as it had to be eased to meet the count."""
        budget, easing = self, 1.1
        while True:
            kept = settle(index, max_lag, ranked, budget.count, budget.spacing, budget.gap - budget.reach, appeal)
            if len(kept) < budget.count and budget.spacing > budget.least_spacing:
                spacing = budget.spacing / easing**2
                budget = replace(budget, spacing=max(spacing if spacing > 1e-3 else 0.0, budget.least_spacing))
            elif len(kept) > _COUNT_SLACK * budget.count and budget.gap < budget.widest_gap:
                budget = replace(budget, gap=min(budget.gap * easing, budget.widest_gap))
            else:
                return kept, budget
            easing *= easing**0.5

    def concessions(self, kept: int, spacing: float, gap: float) -> list[str]:
        """What gave way, given the outcome."""
        notes = []
        if spacing < self.spacing:
            notes.append(f"the spacing gave way to the count: {_km(spacing)} km instead of {_km(self.spacing)}")
        if gap > self.gap and self.widest_gap == ANYWHERE:
            notes.append(f"the gap gave way to the count: {_km(gap)} km instead of {_km(self.gap)}")
        if misses_count(kept, self.count):
            reason = "spacing" if kept < self.count else "gap"
            if reason == "gap" and self.widest_gap == ANYWHERE:
                reason = "need of one point in each pass, layer and category"
            notes.append(f"the count gave way to the {reason}: {kept} points instead of {self.count}")
        return notes


def draw_budget(settings: Settings, survey: Survey, observations: xr.Dataset) -> Budget:
    """The budget that the settings come to for a granule."""
    scale, points = survey.joint_scale, len(survey.points)
    count = min(points, asked_count(settings, scale, survey.points, observations, len(survey.rejected.points)))
    asked = settings.resolution or scale.spacing((settings.keep or DEFAULT_KEEP) * survey.points.mean_size)
    # Randomly packed points lie about 1.2 least spacings apart, and a cover needs one every 1.3 gaps or so.
    mean = min(max(asked, 1.2 * (settings.min_spacing or 0)), 1.3 * (settings.max_gap or np.inf))
    gap = min(settings.max_gap, _LOOSEST_GAP * mean) if settings.max_gap else GAP * mean
    spacing = SPACING * mean if settings.min_spacing is None else settings.min_spacing
    # A resolution is a distance that the user gave, so the distances that follow from it hold too.
    firm = settings.resolution is not None
    for_specks = count / points / scale.keep(asked) if firm else 1  # what the count has beyond the data's own area
    return Budget(
        count=count,
        share=min(1.0, scale.keep(mean) * for_specks),
        mean_spacing=max(mean, scale.step),
        spacing=spacing,
        gap=gap,
        least_spacing=spacing if firm or settings.min_spacing is not None else 0.0,
        widest_gap=settings.max_gap or (gap if firm else ANYWHERE),
        reach=survey.points.reach,
    )


def _km(distance: float) -> str:
    return f"{distance:.3g}" if distance < 1000 else f"{distance:,.0f}"
