"""Choose among candidates by their free-run error on contiguous folds, and average a few that err differently."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from identification.data.records import Lags, Pairs, complete
from identification.data.scores import root_mean_square
from identification.narx.functions.expansion import Expansion
from identification.narx.functions.limits import DivergenceError, Limits
from identification.narx.search.candidates import ARX, Candidate, Fitter, candidates, support_budget
from identification.narx.settings import Settings
from kernelcore.errors import DataError, UsageError
from kernelcore.solvers.fitting import MOST_SAMPLES, check_svr_size

_MOST_REGRESSORS = 200
_SEARCH_PAIRS = 2400
_GIVE_UP = 2.0  # times the least error
_POOL = 1.5
_TOLERANCE = 0.02
_PRICE = 0.002  # of a support vector, as a share of the error
_NEGLIGIBLE = 0.01  # of the output's spread: smaller errors buy few support vectors
_LEAST_HEDGE, _NO_GAIN = 0.05, 0.94
_STRESS, _STRAY = 1.25, 0.75


class FoldErrors(NamedTuple):
    """A candidate's free-run residuals, each from a fit that did not see its fold, their RMS, and its mean size."""

    residuals: np.ndarray
    error: float
    size: float


class Member(NamedTuple):
    """One of the models whose outputs are averaged."""

    share: float
    description: str
    function: Expansion


class Outcome(NamedTuple):
    members: list[Member]
    pairs: int  # how many they were fitted on
    error: float | None  # on the folds; None if the settings left no choice


def search(signals: np.ndarray, lags: Lags, settings: Settings, limits: Limits) -> Outcome:
    """Choose on a sample of a long record, and fit the chosen candidates on all of it."""
    if not 0 < len(lags.terms) <= _MOST_REGRESSORS:
        raise UsageError(f"a model takes 1 to {_MOST_REGRESSORS} lagged signals, not {len(lags.terms)}")
    pairs = replace(lags.pairs(signals, most=MOST_SAMPLES), horizon=settings.horizon)
    if len(pairs) < (least := 2 * len(lags.terms) + settings.folds):
        raise DataError(f"these lags need {least} samples that follow {lags.depth} unbroken ones, not {len(pairs)}")
    if settings.solver == "svr":
        check_svr_size(len(pairs))
    sample = pairs.thinned(_SEARCH_PAIRS)
    field, fit = candidates(settings, sample), Fitter(pairs, settings, limits)
    if len(field) == 1:
        return Outcome([Member(1.0, str(field[0]), fit(field[0]))], len(pairs), None)
    trials = cross_validate(field, sample, settings, limits)
    if not trials:
        raise DivergenceError(
            "every candidate diverged in free run; try other lags, or a short horizon if the plant is unstable"
        )
    greedy = settings.solver in (None, "lssvr") and not settings.n_support
    budget = support_budget(len(pairs)) if greedy else np.inf
    chooser = _Chooser(trials, settings.average, budget, _NEGLIGIBLE * (float(sample.y.std()) or 1.0))
    # On a long record, a fit to the sample exposes most unsteady candidates at a fraction of the cost.
    fitters = [Fitter(sample, settings, limits), fit] if len(sample) < len(pairs) else [fit]
    shares = chooser.shares(_steadiness_test(signals, lags, pairs, fitters))
    members = [Member(share, str(candidate), fit(candidate)) for candidate, share in shares.items()]
    return Outcome(members, len(pairs), chooser.error(shares))


def cross_validate(
    field: list[Candidate], pairs: Pairs, settings: Settings, limits: Limits
) -> dict[Candidate, FoldErrors]:
    """The candidates that never diverged. One is given up as soon as it is too poor to be chosen."""
    folds = np.array_split(np.arange(len(pairs)), settings.folds)
    splits = [(Fitter(pairs[np.delete(np.arange(len(pairs)), fold)], settings, limits), pairs[fold]) for fold in folds]
    trials, least = {}, np.inf
    for candidate in field:
        residuals, size = np.zeros(len(pairs)), 0.0
        for fold, (fit, held_out) in zip(folds, splits, strict=True):
            model = fit(candidate)
            residuals[fold], size = model.run(held_out) - held_out.y, size + len(model.weights) / len(folds)
            if not (error := root_mean_square(residuals)) < _GIVE_UP * least:
                break
        else:
            trials[candidate], least = FoldErrors(residuals, error, size), min(least, error)
    return trials


def _steadiness_test(
    signals: np.ndarray, lags: Lags, pairs: Pairs, fitters: list[Fitter]
) -> Callable[[Candidate], bool]:
    """Whether a candidate stays near the measured range when the inputs are larger, and when they also run backwards.

    The folds cannot show that a model is about to blow up just outside the data.
    """
    larger = signals.copy()
    larger[:, 1:] += (_STRESS - 1) * (signals[:, 1:] - signals[complete(signals), 1:].mean(axis=0))
    stressed = [replace(lags.pairs(run, most=_SEARCH_PAIRS), horizon=pairs.horizon) for run in (larger, larger[::-1])]
    low, high = pairs.y.min(), pairs.y.max()

    def is_steady(candidate: Candidate) -> bool:
        runs = (fit(candidate).run(run) for fit in fitters for run in stressed)
        return all(np.all(np.abs(run - (low + high) / 2) <= (0.5 + _STRAY) * (high - low)) for run in runs)

    return is_steady


class _Chooser:
    def __init__(self, trials: dict[Candidate, FoldErrors], most: int, budget: float, negligible: float) -> None:
        self._trials, self._most, self._budget, self._negligible = trials, most, budget, negligible

    def error(self, shares: dict[Candidate, float]) -> float:
        residuals = [self._trials[candidate].residuals for candidate in shares]
        return root_mean_square(np.average(residuals, axis=0, weights=list(shares.values())))

    def shares(self, is_steady: Callable[[Candidate], bool]) -> dict[Candidate, float]:
        """Unsteady candidates serve only if no steady one comes close: the plant itself may be near its limit."""
        field = self._within(_GIVE_UP, list(self._trials))
        first_choice = team = self._team(field)
        while unsteady := [candidate for candidate in team if not is_steady(candidate)]:
            field = [candidate for candidate in field if candidate not in unsteady]
            team = self._team(field) if field else []
        team = team or first_choice
        return self._hedged(dict.fromkeys(team, 1 / len(team)))

    def _within(self, factor: float, field: list[Candidate]) -> list[Candidate]:
        least = min(self._trials[candidate].error for candidate in field)
        return [candidate for candidate in field if self._trials[candidate].error <= factor * least]

    def _cost(self, team: list[Candidate]) -> float:
        size = sum(self._trials[candidate].size for candidate in team)
        price = 0.0 if team[0].solver == "svr" else _PRICE
        cost = (self.error(dict.fromkeys(team, 1.0)) + self._negligible) * (1 + price * size)
        return cost if size < self._budget + 0.5 else np.inf

    def _team(self, field: list[Candidate]) -> list[Candidate]:
        """Add the candidate with another kernel that suits the average best, unless that clearly does harm."""
        pool, least = self._within(_POOL, field), np.inf
        team: list[Candidate] = []
        while pool and len(team) < self._most:
            larger = min(([*team, candidate] for candidate in pool), key=self._cost)
            if team and self._cost(larger) >= (1 + _TOLERANCE) * least:
                break
            team, least = larger, min(least, self._cost(larger))
            pool = [candidate for candidate in pool if candidate.kernel != team[-1].kernel]
        return team

    def _hedged(self, shares: dict[Candidate, float]) -> dict[Candidate, float]:
        """The best of many candidates looks better than it is, so the less it beats ARX by, the more ARX counts."""
        if ARX not in self._trials:
            return shares
        if self.error(shares) >= _NO_GAIN * self._trials[ARX].error - 1e-7 * self._negligible:
            return {ARX: 1.0}
        hedge = (self.error(shares) / self._trials[ARX].error) ** 4
        if hedge < _LEAST_HEDGE or self._most == 1:
            return shares
        shares = {candidate: share * (1 - hedge) for candidate, share in shares.items()}
        return shares | {ARX: shares.get(ARX, 0.0) + hedge}
