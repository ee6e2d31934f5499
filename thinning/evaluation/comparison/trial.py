"""One random split of the observations, on which methods are run and their estimates collected."""

import time
from typing import NamedTuple

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from thinning.evaluation.comparison.analysis import Analysis
from thinning.evaluation.comparison.scores import columns, has_companion
from thinning.evaluation.comparison.sites import Sites, largest_gap, least_spacing
from thinning.observations import DIMENSION
from thinning.points.neighbours import build_index
from thinning.points.points import gather
from thinning.result.restoration import restore
from thinning.settings import Settings
from thinning.stages import thin
from thinning.tessellation.batches import Executor
from thinning.tessellation.scale import draw_sample, measure_scale

FEWEST_OBSERVATIONS = 100
_WITHHELD = 0.1
_MOST_SCORED = 10_000  # of the withheld
_LENGTH = 6  # of the analyses' covariance, in distances to the 12th neighbour
# The error variance that an analysis assumes of each kept value, over that of the field or of the background.
_TRUSTING, _WARY, _ASSIMILATING = 1e-3, 0.1, 0.5


class Outcome(NamedTuple):
    facts: dict[str, float]
    pairs: dict[tuple[str, str], tuple[np.ndarray, np.ndarray]]  # (score, against): estimate and reference


class Trial:
    """Nine tenths of the observations are given to each method, and the rest are withheld."""

    def __init__(self, observations: xr.Dataset, settings: Settings, seed: int) -> None:
        points = gather(observations, settings)
        point_of_row = points.of_rows(observations.sizes[DIMENSION])
        if len(points) < FEWEST_OBSERVATIONS:
            raise DataError(
                f"a comparison needs {FEWEST_OBSERVATIONS} distinct observations, and there are {len(points)}"
            )
        # Coincident rows go together, or a withheld row could be read off its twin.
        lots = np.random.default_rng(seed).random(len(point_of_row))[points.rows]
        usable, withheld = point_of_row >= 0, (lots < _WITHHELD)[point_of_row]
        scored = (lots < min(_WITHHELD, _MOST_SCORED / len(points)))[point_of_row]
        self.given, self.withheld = (observations.isel({DIMENSION: usable & rows}) for rows in (~withheld, scored))
        self.distinct = int((lots >= _WITHHELD).sum())
        self._names = points.names
        sample = draw_sample(points, build_index(points.places, len(points)))
        self._step = measure_scale(sample, observations, settings).step
        twelfth = sample.complete().distances[:, -1]
        self._length = _LENGTH * (float(np.median(twelfth)) if len(twelfth) else 2 * self._step)

    def run(self, settings: Settings, executor: Executor | None, with_gap: bool) -> Outcome:
        """Finding the largest gap takes a search from every observation, so it can be left out."""
        start = time.perf_counter()
        kept = thin(self.given, settings, executor=executor)
        seconds = time.perf_counter() - start
        known, withheld, *given = Sites.of([kept, self.withheld, *[self.given] * with_gap], settings, self._step)
        analysis, values = Analysis(known, withheld, self._length), columns(kept, self._names)
        estimates = {
            "own": columns(restore(kept, at=self.given), self._names),
            "withheld": analysis.krige(values, _TRUSTING),
            "noisy": analysis.krige(values, _WARY),
        }
        if np.isnan(estimates["withheld"]).all():
            raise DataError(
                "no withheld observation has a kept one in its own pass, layer and category;"
                " raise max_minutes_apart or layer_hpa if they should meet"
            )
        if has_companion(self.withheld, "_background"):
            increment = analysis.increment(values - columns(kept, self._names, "_background"), _ASSIMILATING)
            estimates["assimilated"] = columns(self.withheld, self._names, "_background") + increment
        references = {"observations": ""} | ({"truth": "_truth"} if has_companion(self.given, "_truth") else {})
        pairs = {
            (score, against): (estimate, columns(self.given if score == "own" else self.withheld, self._names, suffix))
            for against, suffix in references.items()
            for score, estimate in estimates.items()
        }
        facts = {
            "kept": len(known) / self.distinct,
            "count": len(known),
            "spacing_km": least_spacing(known),
            "gap_km": largest_gap(given[0], known) if with_gap else np.nan,
            "seconds": seconds,
        }
        return Outcome(facts, pairs)
