"""Superobbing, box, random, Poisson-disc and Barnes thinning.

Each is a few passes over arrays, quicker than sending the points anywhere, so none uses the executor.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from thinning.methods.baselines.barnes import barnes
from thinning.methods.baselines.grid import box_centres, box_numbers
from thinning.methods.baselines.members import Members, split_by_clock
from thinning.methods.search import CLOSE_ENOUGH, Search
from thinning.observations import DIMENSION
from thinning.points.geometry import places, to_lat_lon, to_xyz
from thinning.points.neighbours import Index, build_index
from thinning.points.points import INDEX, Points, numbers
from thinning.points.spacing import settle, share_out
from thinning.result.misfits import measure_misfits
from thinning.result.selection import Selection
from thinning.settings import Settings
from thinning.tessellation.batches import Rounds
from thinning.tessellation.count import asked_count, misses_count
from thinning.tessellation.scale import Scale, draw_sample, measure_scale, stated_step

_POISSON_PACKING = 0.75  # the least spacing of randomly packed points, in mean spacings


@dataclass(frozen=True)
class Baseline:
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
        methods = {"superob": self._average, "barnes": self._average, "poisson": self._poisson_disc}
        chosen = methods.get(self.settings.method, self._one_per_box)()
        kept = len(chosen.kept)
        if self.settings.resolution is None and misses_count(kept, self._wanted):
            return replace(chosen, notes=[f"no resolution gives {self._wanted} points; the nearest gives {kept}"])
        return chosen

    def _one_per_box(self) -> Selection:
        width, members = self._fill_boxes()
        if self.settings.method == "random":
            return self._pick(members, self._lots(), width)
        witnesses = np.empty(members.boxes, np.int64)
        witnesses[members.box] = self.points.rows
        centres = to_xyz(*box_centres(self._box_numbers(witnesses, width), width))
        off_centre = members.squares_to(self.points.places, centres.T)
        if (priority := self.points.priority) is not None:
            off_centre[priority < priority[members.least(-priority)][members.box]] = np.inf
        return self._pick(members, off_centre, width)

    def _pick(self, members: Members, cost: np.ndarray, width: float) -> Selection:
        kept, members = members.in_order_of(members.least(cost))
        gap = np.sqrt(members.squares_to(self.points.places, self.points.places[:, kept]).max())
        return self._selection(kept, self.points.values[kept], members.box, gap, width)

    def _average(self) -> Selection:
        """The point nearest each box's mean position lends its row; what can be averaged is replaced."""
        width, members = self._fill_boxes()
        points = self.points
        middles = members.mean(points.places[:3, : len(points)])
        nearest = members.least(members.squares_to(points.places, middles))
        kept, members = members.in_order_of(nearest)
        lat, lon = to_lat_lon(middles[:, np.argsort(nearest)].T)
        clock = points.places[3, kept] + np.rint(members.mean_excess(self._clock, kept))
        centres = places(lat, lon, clock, np.arange(len(kept)))

        moved = {"lat": lat, "lon": lon}
        if self._has_column("time"):
            lag = (clock - points.places[3, kept]).astype("timedelta64[ms]")
            moved["time"] = self.observations.variables["time"].values[points.rows[kept]] + lag
        if self._has_column("pressure"):
            pressure = numbers(self.observations, "pressure")[points.rows]
            moved["pressure"] = pressure[kept] + members.mean_excess(pressure, kept)
        # A departure is taken from the background averaged in the same way, unless the values are departures already.
        suffixes = ("_truth",) if self.settings.background else ("_truth", "_background")
        companions = [name + end for name in points.names for end in suffixes if self._has_column(name + end)]
        lines = [*points.values.T, *(numbers(self.observations, name)[points.rows] for name in companions)]
        means = members.mean(lines)
        if self.settings.method == "barnes":
            means = barnes(self.index, points.window, centres, width, lines, means)
        moved |= dict(zip(companions, means[len(points.names) :], strict=True))
        gap = np.sqrt(members.squares_to(points.places, centres).max())
        return replace(self._selection(kept, means[: len(points.names)].T, members.box, gap, width), moved=moved)

    def _poisson_disc(self) -> Selection:
        points, lots = self.points, self._lots()
        ranked = np.argsort(lots) if points.priority is None else np.lexsort([lots, -points.priority])

        def keep(km: float, count: int | None = None) -> np.ndarray:
            return settle(self.index, points.window, ranked, count, km, np.inf)

        spacing, count = self.settings.resolution, None
        if spacing is None:
            counts = Search(lambda km: len(keep(km)), self._wanted, _POISSON_PACKING * self._mean_spacing).try_lengths()
            spacing = max((km for km in counts if counts[km] >= (1 - CLOSE_ENOUGH) * self._wanted), default=0.0)
            # On a regular grid the count moves in big steps: stop early, unless a pass or a layer would be left bare.
            count = self._wanted if min(counts.values()) < self._wanted or not spacing else None
        kept = keep(spacing, count)
        owners, gap = share_out(points, kept)
        if gap == np.inf:
            kept = keep(spacing)
            owners, gap = share_out(points, kept)
        return replace(self._selection(kept, points.values[kept], owners, gap, spacing), spacing=spacing)

    def _fill_boxes(self) -> tuple[float, Members]:
        def fill(width: float) -> Members:
            codes, boxes = pd.factorize(self._box_numbers(self.points.rows, width))
            return split_by_clock(codes, len(boxes), self._clock, self.points.window)

        width = self.settings.resolution
        if width is None:
            width = Search(lambda km: fill(km).boxes, self._wanted, self._mean_spacing).best_length()
        return width, fill(width)

    def _selection(self, kept: np.ndarray, values: np.ndarray, owners: np.ndarray, gap: float, km: float) -> Selection:
        estimates = np.arange(len(owners), dtype=INDEX), values.take(owners, axis=0)
        misfits = measure_misfits(self.points, owners.astype(INDEX, copy=False), len(kept), [estimates])
        step = stated_step(self.observations, self.settings) or self.scale.step
        return Selection(kept, values, misfits, step, 0.0, float(gap), attributes={"resolution_km": km})

    def _lots(self) -> np.ndarray:
        return np.random.default_rng(self.settings.random_seed).random(len(self.points))

    def _has_column(self, name: str) -> bool:
        return name in self.observations.variables and self.observations.variables[name].dims == (DIMENSION,)

    def _box_numbers(self, rows: np.ndarray, width: float) -> np.ndarray:
        return box_numbers(numbers(self.observations, "lat"), numbers(self.observations, "lon"), rows, width)

    @property
    def _clock(self) -> np.ndarray:
        return self.points.places[3, : len(self.points)]

    @property
    def _wanted(self) -> int:
        return asked_count(self.settings, self.scale, len(self.points))

    @property
    def _mean_spacing(self) -> float:
        return self.scale.spacing(self._wanted / len(self.points))


def prepare(points: Points, observations: xr.Dataset, settings: Settings) -> Baseline:
    return Baseline(points, observations, settings)
