"""The search for one output's model, from the regressors to the fitted team."""

import functools
import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from identification.data.memory import Regressors
from identification.data.records import Pairs, Signals
from identification.narx.functions.limits import DivergenceError, Limits
from identification.narx.functions.margins import FREE_RUN, Margins
from identification.narx.functions.stability import integrates, is_unstable, largest_pole
from identification.narx.functions.team import Function, Member, Team, combine
from identification.narx.search import candidates
from identification.narx.search.choice import Chooser, Shares
from identification.narx.search.fitter import Fitter
from identification.narx.search.folds import GIVE_UP, Candidate, FoldErrors, Folds
from identification.narx.search.stress import Stress
from identification.narx.settings import LEARNT_METRIC, Settings
from kernelcore.errors import DataError, UsageError
from kernelcore.solvers.fitting import MOST_SAMPLES, check_svr_size

_MOST_REGRESSORS = 200
_MOST_JUDGED = 32_000  # pairs
_MOST_SAMPLED = 3000  # pairs that each fold's first fit sees
_LEADING_SETS = 2
_SETS_GOING_ON = 5  # after the first fold
_VARIED = 3
_FINALISTS = 10
# How many go on after the first fold, and after the second.
_LINEAR_GOING_ON = (8, 4)
_CONTENDERS_GOING_ON = (13, 9)
_VARIATIONS_GOING_ON = (5, 3)
_STRAY = 1.25  # ranges from the middle of the measured outputs
_HORIZONS = (1, 2, 4, 8, 16, 32, 64)


def search(
    signals: Signals, field: list[Regressors], settings: Settings, limits: Limits, progress: Callable[[float], None]
) -> Team:
    """Choose among the sets of regressors and all that the settings leave open. `progress` gets the fraction done."""
    return _Race(signals, field, settings, limits, progress).run()


class _Race:
    def __init__(
        self,
        signals: Signals,
        field: list[Regressors],
        settings: Settings,
        limits: Limits,
        progress: Callable[[float], None],
    ) -> None:
        self._signals = signals
        self._field = field
        self._settings = settings
        self._limits = limits
        self._progress = progress
        self._done = 0.0
        self._depth = max(regressors.depth for regressors in field)
        self._judged = functools.cache(functools.partial(self._pairs, most=_MOST_JUDGED))
        self._final_fitter = functools.lru_cache(1)(lambda own: self._fitter(self._pairs(own, most=MOST_SAMPLES)))
        stress_horizon = None if settings.feedback else settings.horizon  # that model is for free runs too
        self._stress = Stress(signals, lambda own, stress: self._pairs(own, stress).in_runs_of(stress_horizon))
        self._finals: dict[Candidate, Function] = {}
        self._poles: dict[Candidate, float] = {}
        self._count = self._check(min(field, key=lambda regressors: regressors.count))
        self._is_long = len(self._judged(field[0])) * (1 - 1 / settings.folds) > 1.2 * _MOST_SAMPLED
        self._use_folds(_MOST_SAMPLED if self._is_long else _MOST_JUDGED)

    def _check(self, regressors: Regressors) -> int:
        """Refuse lags that the record cannot support, and count the pairs of the final fit."""
        if not 0 < regressors.count <= _MOST_REGRESSORS:
            raise UsageError(f"a model takes 1 to {_MOST_REGRESSORS} lagged signals, not {regressors.count}")
        count = int(self._final_fitter(regressors).pairs.measured.sum())
        if count < (least := 2 * regressors.count + self._settings.folds):
            raise DataError(f"these lags need {least} samples that follow {self._depth} unbroken ones, not {count}")
        if self._settings.solver == "svr":
            check_svr_size(count)
        return count

    def _pairs(self, regressors: Regressors, signals: Signals | None = None, most: int | None = None) -> Pairs:
        return regressors.pairs(signals or self._signals, self._depth, most).in_runs_of(self._settings.horizon)

    def _fitter(self, pairs: Pairs) -> Fitter:
        return Fitter(pairs, self._settings, self._limits)

    def _use_folds(self, most_fitted: int) -> None:
        settings = self._settings
        pairs = self._judged(self._field[0])
        learns = settings.learns_metric
        self._folds = Folds(
            self._judged, pairs.measured, self._fitter, count=settings.folds, most_fitted=most_fitted, by_blocks=learns
        )
        if learns and self._is_long:
            self._folds.patience *= 3  # long runs magnify the luck of a fit
        is_greedy = settings.solver in (None, "lssvr") and not settings.n_support
        budget = candidates.support_budget(self._count) if is_greedy else np.inf
        negligible = (1e-4 if learns or settings.n_support == 0 else 0.01) * (float(pairs.y.std()) or 1.0)
        self._chooser = Chooser(self._folds, settings.average, budget, negligible, is_one_step=settings.horizon == 1)

    def _race(
        self,
        field: Iterable[Candidate],
        until: float,
        going_on: tuple[int, ...] = (),
        earlier: dict[Candidate, FoldErrors] | None = None,
    ) -> None:
        """Take candidates through the folds, which takes the search up to the fraction `until`.

        After each of the first folds, only the best so many are `going_on`.
        """
        field = list(field)
        folds = self._settings.folds
        for fold in range(folds):
            costs = self._costs(field, fold + 1, self._done + (until - self._done) / (folds - fold), earlier)
            if fold < len(going_on) and not self._is_long:  # its first fits are too rough to be ranked so soon
                best = sorted(field, key=costs.__getitem__)[: going_on[fold]]
                field = [candidate for candidate in field if candidate in best]  # neighbours share their work

    def _costs(
        self, field: list[Candidate], folds: int, until: float, earlier: dict[Candidate, FoldErrors] | None = None
    ) -> dict[Candidate, float]:
        """The cost of each candidate on the first so many folds."""
        costs = {}
        for done, candidate in zip(np.linspace(self._done, until, len(field) + 1)[1:], field, strict=True):
            score = self._folds.advance(candidate, folds, (earlier or {}).get(candidate))
            costs[candidate] = self._chooser.priced(candidate, score)
            self._done = max(self._done, float(done))
            self._progress(self._done * (0.5 if self._is_long and self._settings.learns_metric else 0.9))
        return costs

    def run(self) -> Team:
        ranked = self._ranked_regressors() if len(self._field) > 1 else self._field
        field = self._contenders(ranked)
        if len(field) == 1 and len(ranked) == 1 and not self._settings.intervals:
            return self._unjudged(field[0])
        if not self._settings.learns_metric:
            self._race(field, 0.9)
        else:
            self._race(filter(_is_linear, field), self._done, _LINEAR_GOING_ON)
            if not self._is_long and self._integrates(self._chooser.linear()):  # then one fold says little
                every = [own for regressors in ranked for own in self._linear(regressors)]
                self._race(every, self._done)
            self._race(itertools.filterfalse(_is_linear, field), 0.85, _CONTENDERS_GOING_ON)
            variations = self._variations()
            self._race(variations, 1.0, _VARIATIONS_GOING_ON, {own: fits for own, fits in variations.items() if fits})
            if self._is_long:
                self._judge_finalists()
            field = [own for own in self._folds.results if self._settings.may_be_linear or not _is_linear(own)]
        if self._settings.may_be_linear and len(field) > 1:
            field += self._stable_alternatives(ranked[0])
        if not (finished := [candidate for candidate in field if candidate in self._folds.results]):
            if len(field) == 1:
                return self._unjudged(field[0])
            raise DivergenceError(
                "every candidate diverged in free run; try other lags, or a short horizon if the plant is unstable"
            )
        shares = self._chooser.shares(finished, self._steadiness_test(finished))
        linear = self._chooser.linear(self._is_stable) if self._settings.may_be_linear else None
        if linear:
            shares = self._chooser.hedged(shares, linear, self._residuals, integrates=self._integrates(linear))
        return self._team(shares, linear)

    def _scouts(self, regressors: Regressors) -> list[Candidate]:
        """A few quick models, which are enough to tell good regressors from poor ones."""
        linear = self._linear(regressors)
        if self._settings.n_support == 0:
            return linear
        return linear[:2] + [Candidate(regressors, method) for method in candidates.SCOUTS]

    def _linear(self, regressors: Regressors) -> list[Candidate]:
        return [Candidate(regressors, method) for method in self._linear_methods(regressors)]

    def _linear_methods(self, regressors: Regressors) -> list[candidates.Solved]:
        return candidates.linear_methods(self._settings, self._judged(regressors))

    def _ranked_regressors(self) -> list[Regressors]:
        """The sets of regressors by the merit of their scouts, less any input that does not earn its place."""

        def ranking(field: list[Regressors], folds: int, until: float) -> list[Regressors]:
            costs = self._costs([scout for own in field for scout in self._scouts(own)], folds, until)
            return sorted(field, key=lambda own: min(costs[scout] for scout in self._scouts(own)))

        ranked = list(self._field)
        for fold, count in enumerate((len(ranked), _SETS_GOING_ON)):
            ranked[:count] = ranking(ranked[:count], fold + 1, 0.15 * (fold + 1))
        inputs = len(ranked[0].lags.u)
        for idle in range(inputs) if self._settings.u_lags is None and inputs > 1 else ():
            without = ranked[0].without(idle)
            if without.count and ranking([without, ranked[0]], self._settings.folds, self._done)[0] == without:
                ranked = [own for own in dict.fromkeys(own.without(idle) for own in ranked) if own.count]
                self._folds.results = {
                    own: result for own, result in self._folds.results.items() if own.regressors in ranked
                }
        return ranked

    def _contenders(self, ranked: list[Regressors]) -> list[Candidate]:
        """What the settings leave open, on the best regressors. Fixed kernels see no filters, and prefer few lags."""
        settings = self._settings
        if settings.n_support == 0:
            return [candidate for regressors in ranked for candidate in self._scouts(regressors)]
        plain = [regressors for regressors in ranked if not regressors.memory] or ranked
        if not settings.learns_metric:
            self._use_folds(_MOST_SAMPLED if self._is_long else _MOST_JUDGED)  # or the scouts would set the bar
            pairs = self._judged(plain[0])
            linear = self._linear(plain[0]) if settings.may_be_linear else []
            return linear + [Candidate(plain[0], method) for method in candidates.kernel_grid(settings, pairs)]
        leading = _LEADING_SETS + self._is_long
        compact = min(plain[:leading], key=lambda regressors: regressors.count)
        field = [own for regressors in ranked for own in self._scouts(regressors) if _is_linear(own)]
        # Scouts that saw only pieces of a long record rank roughly, so one more set stays in, and a small one.
        for regressors in dict.fromkeys([*ranked[:leading], *[compact] * self._is_long]):
            methods = candidates.metric_methods(self._judged(regressors))
            field += (
                self._linear(regressors)
                + self._scouts(regressors)
                + [Candidate(regressors, method) for method in methods]
            )
        if settings.kernel != LEARNT_METRIC:
            field += [Candidate(compact, method) for method in candidates.few_kernels(self._judged(compact))]
        return list(dict.fromkeys(field))

    def _variations(self) -> dict[Candidate, FoldErrors | None]:
        """Variations of the leaders, each with the leader's fits if it can go on from those."""
        variations = {}
        for leader in self._chooser.leaders(_VARIED):
            for method in candidates.variations(leader.method, self._judged(leader.regressors)):
                variation = Candidate(leader.regressors, method)
                variations[variation] = self._folds.results[leader] if variation.kind == leader.kind else None
        return variations

    def _stable_alternatives(self, regressors: Regressors) -> list[Candidate]:
        """Judge linear models that are kept stable, if the best linear model is unstable or there is none."""
        best = self._chooser.linear()
        if best and self._is_stable(best):
            return []
        sets = dict.fromkeys([regressors, best.regressors if best else regressors])
        field = [Candidate(own, replace(method, stable=True)) for own in sets for method in self._linear_methods(own)]
        self._race(field, self._done)
        return field

    def _judge_finalists(self) -> None:
        """The first fits to a long record saw short pieces of it. The best go on to fit whole folds."""
        earlier = self._folds.results
        finalists = self._chooser.leaders(_FINALISTS)
        if linear := self._chooser.linear():
            finalists += self._linear(linear.regressors)
        self._use_folds(_MOST_JUDGED)
        self._race(finalists, 1.7, earlier=earlier)
        self._chooser.weigh_extrapolation()  # which a short record has too few extremes for

    def _final(self, candidate: Candidate) -> Function:
        """Fit a candidate to all the pairs.

        A learnt metric has many local minima, so it goes on from its best fit to the folds.
        """
        if candidate not in self._finals:
            fit = self._final_fitter(candidate.regressors)
            start = None
            if isinstance(candidate.method, candidates.Metric) and candidate in self._folds.results:
                start = min(self._folds.results[candidate].functions, key=fit.error)
            self._finals[candidate] = fit(candidate.method, start, is_final=True)
            self._progress(0.9 + 0.1 * len(self._finals) / (len(self._finals) + 2))
        return self._finals[candidate]

    def _pole(self, candidate: Candidate) -> float:
        """The size of the largest pole of a candidate's final fit.

        An oscillator is unstable only near its rest. So a kernel model whose free run stays in range counts as stable.
        """
        if candidate not in self._poles:
            function, pairs = self._final(candidate), self._judged(candidate.regressors)
            pole = largest_pole(function, pairs)
            if pole > 1 and function.size and np.ptp(function.run(pairs.in_runs_of(None))) <= 2 * np.ptp(pairs.y):
                pole = 1.0
            self._poles[candidate] = pole
        return self._poles[candidate]

    def _integrates(self, candidate: Candidate | None) -> bool:
        return candidate is not None and integrates(self._pole(candidate), self._count / self._settings.folds)

    def _is_stable(self, candidate: Candidate) -> bool:
        """Whether the final fit can run as long as the record is. The folds are too short to show slow growth."""
        return not is_unstable(self._pole(candidate), self._count)

    def _steadiness_test(self, field: list[Candidate]) -> Callable[[Candidate], bool]:
        """A test of whether a candidate is stable, and stays near the measured range under stress.

        Where most good candidates stray, as those of an integrating plant must, it may stray twice as far as they do.
        """
        good = self._chooser.within(GIVE_UP, field)[:_FINALISTS]
        strays = [self._stress.stray(own.regressors, self._folds.results[own].functions[-1]) for own in good]
        usual = np.quantile(strays, 0.25, method="lower")
        allowed = 2 * usual if _STRAY < usual < np.inf else _STRAY
        return functools.cache(
            lambda own: self._is_stable(own) and self._stress.stray(own.regressors, self._final(own)) <= allowed
        )

    def _leeway(self, shares: Shares) -> float:
        """How far a member may differ from the median: the fold error of the best of them."""
        return min(self._folds.rms(self._folds.results[candidate].residuals) for candidate in shares)

    def _residuals(self, shares: Shares) -> np.ndarray:
        """The team's residuals on the folds."""
        residuals = np.array([self._folds.results[candidate].residuals for candidate in shares])
        return combine(residuals, np.array(list(shares.values())), self._leeway(shares))

    def _errors_after(self, horizon: int | None, shares: Shares) -> list[np.ndarray]:
        """The team's errors on each fold in the later half of runs of so many steps, or all along free runs."""
        errors = []
        sets = {candidate.regressors for candidate in shares}
        for place, fold in enumerate(self._folds.slices):
            held_out = {own: self._judged(own)[fold].in_runs_of(horizon) for own in sets}
            runs = [self._folds.results[own].functions[place].run(held_out[own.regressors]) for own in shares]
            outputs = combine(np.array(runs), np.array(list(shares.values())), self._leeway(shares))
            pairs = held_out.popitem()[1]
            late = pairs.ages % horizon >= horizon // 2 if horizon else True
            errors.append(pairs.residuals(outputs)[pairs.measured & late])
        return errors

    def _member(self, candidate: Candidate, share: float) -> Member:
        return Member(share, str(candidate.method), candidate.regressors, self._final(candidate))

    def _unjudged(self, candidate: Candidate) -> Team:
        return Team([self._member(candidate, 1.0)], self._count, pole=self._pole(candidate))

    def _team(self, shares: Shares, linear: Candidate | None) -> Team:
        errors = {horizon or FREE_RUN: self._errors_after(horizon, shares) for horizon in (*_HORIZONS, None)}
        run_length = max(self._judged(self._field[0])[fold].ages.max() + 1 for fold in self._folds.slices)
        pole = np.quantile(list(map(self._pole, shares)), 0.5, weights=list(shares.values()), method="inverted_cdf")
        return Team(
            [self._member(candidate, share) for candidate, share in shares.items()],
            self._count,
            error=self._folds.rms(self._residuals(shares)),
            linear_error=linear and self._folds.rms(self._folds.results[linear].residuals),
            leeway=self._leeway(shares),
            margins=Margins.of(errors, int(run_length)),
            pole=float(pole),
        )


def _is_linear(candidate: Candidate) -> bool:
    return candidates.is_linear(candidate.method)
