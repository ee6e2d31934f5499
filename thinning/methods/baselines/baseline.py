"""What the usual methods share: the count, the boxes and the result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import xarray as xr

from thinning.methods.baselines.members import Members, split_by_clock
from thinning.methods.search import Search
from thinning.points.boxes import BoxGrid
from thinning.points.neighbours import Index, build_index
from thinning.points.points import INDEX, Points, numbers
from thinning.result.misfits import measure_misfits
from thinning.result.selection import Selection
from thinning.settings import Settings
from thinning.sharing import parts
from thinning.tessellation.batches import Rounds
from thinning.tessellation.count import asked_count, misses_count
from thinning.tessellation.scale import Scale, draw_sample, measure_scale, stated_step


@dataclass(frozen=True)
class Baseline:
    """A granule, and the function that chooses its points."""

    choose: Callable[["Baseline"], Selection]
    points: Points
    observations: xr.Dataset
    settings: Settings

    @cached_property
    def index(self) -> Index:
        return build_index(self.points.places, len(self.points))

    @cached_property
    def scale(self) -> Scale:
        """Boxes of a given width on a known product need neither this nor the index."""
        return measure_scale(draw_sample(self.points, self.index), self.observations, self.settings)

    def select(self, rounds: Rounds) -> Selection:
        chosen = self.choose(self)
        kept = len(chosen.kept)
        if self.settings.resolution is None and misses_count(kept, self.wanted):
            return replace(chosen, notes=[f"no resolution gives {self.wanted} points; the nearest gives {kept}"])
        return chosen

    def fill_boxes(self) -> tuple[float, Members]:
        """The width of the boxes that meet the budget, and which points lie in each."""

        def fill(width: float) -> Members:
            grid = BoxGrid.of(width)
            place, places = grid.numbers(*self.positions, self.points.rows), grid.size
            if places > len(self.points):  # too many to keep a table of
                place, occupied = pd.factorize(place)
                places = len(occupied)
            return split_by_clock(place, places, self.clock, self.points.max_lag)

        width = self.settings.resolution
        if width is None:
            width = Search(lambda km: fill(km).boxes, self.wanted, self.mean_spacing).best_length()
        return width, fill(width)

    def selection(
        self,
        kept: np.ndarray,
        values: np.ndarray,
        owners: np.ndarray,
        gap: float,
        km: float,
        full: np.ndarray | None = None,
    ) -> Selection:
        """The result of a method with no model, in which `owners` says which kept point stands for each point.

        `values` are in the terms of `Points.values`. What is emitted is `full`, or else the kept observations.
        """
        estimates = (
            (np.arange(part.start, part.stop, dtype=INDEX), values.take(owners[part], axis=0))
            for part in parts(len(owners))
        )
        misfits = measure_misfits(
            self.points, owners.astype(INDEX, copy=False), len(kept), estimates, self.points.values
        )
        full = self.points.full_values.take(kept, axis=0) if full is None else full
        step = stated_step(self.observations, self.settings) or self.scale.step
        return Selection(self.points, kept, full, misfits, step, 0.0, float(gap), attributes={"resolution_km": km})

    def lots(self) -> np.ndarray:
        """A random number for each point."""
        return np.random.default_rng(self.settings.random_seed).random(len(self.points))

    @cached_property
    def positions(self) -> tuple[np.ndarray, np.ndarray]:
        """The latitude and longitude of each row."""
        return numbers(self.observations, "lat"), numbers(self.observations, "lon")

    @property
    def clock(self) -> np.ndarray:
        return self.points.places[3, : len(self.points)]

    @cached_property
    def wanted(self) -> int:
        return asked_count(self.settings, self.scale, self.points, self.observations)

    @property
    def mean_spacing(self) -> float:
        return self.scale.spacing(self.wanted / len(self.points))


def as_method(choose: Callable[[Baseline], Selection]) -> Callable[[Points, xr.Dataset, Settings], Baseline]:
    """Make a `prepare` for the table of methods from a function that chooses the points."""
    return partial(Baseline, choose)
