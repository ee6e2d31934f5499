"""One split of the observations into given and withheld, on which methods are run and their estimates collected."""

import time
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

import thinning
from kernelcore.errors import DataError
from thinning.companions import BACKGROUND
from thinning.evaluation.comparison.analysis import Analysis
from thinning.evaluation.comparison.covariance import correlation_length
from thinning.evaluation.comparison.neighbourhoods import NEIGHBOURS
from thinning.evaluation.comparison.scores import columns, departures, has_companion, pooled_unit
from thinning.evaluation.comparison.sites import Neighbours, Sites, largest_gap, least_spacing
from thinning.observations import DIMENSION, value_names
from thinning.settings import Settings

FOLDS = 10  # a split withholds one of these equal parts of the observations
_MOST_SCORED = 10_000  # of the withheld
_KRIGING_LENGTH = 6  # in distances from an observation to its 12th neighbour
# Error variances of a kept value, as a share of the variance of the field or of the background's error.
_KRIGING_ERRORS = {"withheld": 0.001, "noisy": 0.1}
_ASSIMILATION_ERRORS = (0.0001, 0.001, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)


class Estimate(NamedTuple):
    """What one score makes of the kept points, and what its analysis assumed."""

    values: np.ndarray  # (observation, variable)
    at: xr.Dataset  # the observations that these estimate
    assumed_error: float = np.nan
    length_km: float = np.nan


class MethodRun(NamedTuple):
    """One method's run in one trial."""

    points: int
    spacing_km: float
    gap_km: float
    seconds: float
    estimates: dict[str, Estimate]  # by score


class Trial:
    """Nine tenths of the observations are given to each method, and the rest are withheld.

    `points` numbers each row's position, as `point_of_row` does. Splits 0 to 9 withhold each position once, and so
    do the next ten.
    """

    def __init__(
        self, observations: xr.Dataset, points: np.ndarray, settings: Settings, grid_step: float, split: int = 0
    ) -> None:
        shuffle, fold = divmod(split, FOLDS)
        distinct = points.max() + 1
        # Coincident rows go together, or a withheld row could be read off its twin.
        lots = np.random.default_rng([settings.random_seed, shuffle]).permutation(distinct)
        is_given = lots % FOLDS != fold
        is_scored = ~is_given & (lots < FOLDS * _MOST_SCORED)
        self.given = observations.isel({DIMENSION: (points >= 0) & is_given[points]})
        self.withheld = observations.isel({DIMENSION: (points >= 0) & is_scored[points]})
        self.distinct = int(is_given.sum())
        self._names = value_names(observations)
        self._unit_sizes = pooled_unit(observations).sizes
        self._grid_step = grid_step

        (sites,) = Sites.of([self.given], settings, grid_step)
        self._kriging_length = _KRIGING_LENGTH * (_twelfth_neighbour_km(sites) or 2 * grid_step)
        self._assimilates = has_companion(self.given, BACKGROUND) and has_companion(self.withheld, BACKGROUND)
        if self._assimilates:
            given = departures(self.given, self._names)
            self._bias = np.ma.masked_invalid(given).mean(axis=0).filled(0)
            self._departure_length = correlation_length(sites, given) or self._kriging_length

    def run(self, settings: Settings, executor: Any, with_gap: bool) -> MethodRun:
        """Thin the given observations. The largest gap takes a search from every one, so it is measured on request."""
        start = time.perf_counter()
        kept = thinning.thin(self.given, settings, executor=executor)
        seconds = time.perf_counter() - start
        datasets = [kept, self.withheld, self.given] if with_gap else [kept, self.withheld]
        known, withheld, *given = Sites.of(datasets, settings, self._grid_step)

        estimates = {"own": Estimate(columns(thinning.restore(kept, at=self.given), self._names), self.given)}
        near = withheld.nearest(known, NEIGHBOURS)
        kriging = Analysis(known, columns(kept, self._names), withheld, self._kriging_length, near)
        for score, error in _KRIGING_ERRORS.items():
            estimates[score] = Estimate(kriging.krige(error), self.withheld, error, self._kriging_length)
        if np.isnan(estimates["withheld"].values).all():
            raise DataError(
                "no withheld observation has a kept one in its own pass, layer and category;"
                " raise max_minutes_apart or layer_hpa if they should meet"
            )
        if self._assimilates:
            estimates["assimilated"] = self._assimilate(kept, known, withheld, near)
        gap = largest_gap(given[0], known) if with_gap else np.nan
        return MethodRun(len(known), least_spacing(known), gap, seconds, estimates)

    def _assimilate(self, kept: xr.Dataset, known: Sites, withheld: Sites, near: Neighbours) -> Estimate:
        """Correct the background with the kept departures, under the observation error that suits them best.

        The mean departure of all given observations is taken out first, as a bias correction would do.
        """
        analysis = Analysis(known, departures(kept, self._names) - self._bias, withheld, self._departure_length, near)
        background = columns(self.withheld, self._names, BACKGROUND) + self._bias
        observed = columns(self.withheld, self._names)
        analysed: dict[int, np.ndarray] = {}

        def misfit(choice: int) -> float:
            if choice not in analysed:
                analysed[choice] = background + analysis.increment(_ASSIMILATION_ERRORS[choice])
            return np.nanmean(((analysed[choice] - observed) / self._unit_sizes) ** 2)

        # The misfit has one minimum, so walk downhill from a usual value.
        best = _ASSIMILATION_ERRORS.index(0.01)
        for step in (-1, 1):
            while 0 <= best + step < len(_ASSIMILATION_ERRORS) and misfit(best + step) < misfit(best):
                best += step
        return Estimate(analysed[best], self.withheld, _ASSIMILATION_ERRORS[best], self._departure_length)


def _twelfth_neighbour_km(sites: Sites) -> float:
    """The median over a sample of the sites; 0 if none has so many neighbours."""
    km = sites[:: 1 + len(sites) // 1000].nearest(sites, 13).km[:, -1]
    return float(np.median(km[np.isfinite(km)])) if np.isfinite(km).any() else 0.0
