"""One random split of the observations, on which methods are run and their estimates collected."""

import time
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

import thinning
from kernelcore.errors import DataError
from thinning.evaluation.comparison.analysis import Analysis
from thinning.evaluation.comparison.scores import columns, has_companion
from thinning.evaluation.comparison.sites import Sites, largest_gap, least_spacing, point_of_row
from thinning.observations import DIMENSION, value_names
from thinning.settings import Settings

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
        points = point_of_row(observations, settings)
        distinct = points.max(initial=-1) + 1
        if distinct < FEWEST_OBSERVATIONS:
            raise DataError(f"a comparison needs {FEWEST_OBSERVATIONS} distinct observations, and there are {distinct}")
        # Coincident rows go together, or a withheld row could be read off its twin.
        lots = np.random.default_rng(seed).random(distinct)
        usable = points >= 0
        self.given = observations.isel({DIMENSION: usable & (lots >= _WITHHELD)[points]})
        scored = lots < min(_WITHHELD, _MOST_SCORED / distinct)
        self.withheld = observations.isel({DIMENSION: usable & scored[points]})
        self.distinct = int((lots >= _WITHHELD).sum())
        self._names = value_names(observations)
        self._step = float(thinning.thin(observations, settings).attrs["grid_step_km"])
        (sites,) = Sites.of([self.given], settings, self._step)
        twelfth = sites[:: 1 + len(sites) // 1000].nearest(sites, 13).km[:, -1]
        twelfth = twelfth[np.isfinite(twelfth) & (twelfth > 0)]
        self._length = _LENGTH * (float(np.median(twelfth)) if len(twelfth) else 2 * self._step)

    def run(self, settings: Settings, executor: Any, with_gap: bool) -> Outcome:
        """Finding the largest gap takes a search from every observation, so it can be left out."""
        start = time.perf_counter()
        kept = thinning.thin(self.given, settings, executor=executor)
        seconds = time.perf_counter() - start
        known, withheld, *given = Sites.of([kept, self.withheld, *[self.given] * with_gap], settings, self._step)
        analysis, values = Analysis(known, withheld, self._length), columns(kept, self._names)
        estimates = {
            "own": columns(thinning.restore(kept, at=self.given), self._names),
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
