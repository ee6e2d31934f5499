"""Which of the judged candidates to average, and with what shares."""

from collections.abc import Callable

import numpy as np

from identification.narx.search.candidates import Solved, is_linear
from identification.narx.search.folds import GIVE_UP, Candidate, Folds

Shares = dict[Candidate, float]

_LEAST = 3  # members, so that the others remain if one diverges
_PER_SUPPORT = 0.002  # what a support vector costs, as a share of the score
_PER_REGRESSOR = 0.003
_SHARPNESS = 2  # a member's share falls as this power of its cost
_OWN_WEIGHT = 0.1  # of the members' own costs in that of a team, since errors that cancel on the folds may not later
_TOLERANCE = 0.1  # by how much one more member may raise the cost of the team
_WIDER_TOLERANCE = 0.03  # the same, if it has more regressors than any other
_BEYOND = 0.1  # the weight of errors beyond the training range
_MOST_GROWTH = 10.0
_WHITE = 0.3  # the autocorrelation of errors from sample to sample
_NO_GAIN = 0.97  # times the linear model's score
_NO_GAIN_ONE_STEP = 0.99
_NO_GAIN_INTEGRATING = 0.8
_PRICES_ONE_STEP = 0.05  # times those above
_CLOSE_ONE_STEP = 1.02  # times the least cost
_CHANCE = 4.5  # over the number of samples: the share by which chance alone hardly ever raises an RMS error


class Chooser:
    """Chooses among the results of `folds`: at most `most` members, with `budget` support vectors together.

    Scores below `negligible` count as alike, so that nothing is spent on lowering them. Scores that are
    `is_one_step` errors are mostly noise that no model can predict, so smaller differences count.
    """

    def __init__(self, folds: Folds, most: int, budget: float, negligible: float, *, is_one_step: bool) -> None:
        self._is_one_step = is_one_step
        self._price_level = _PRICES_ONE_STEP if is_one_step else 1.0
        self._folds = folds
        self._risks: dict[Candidate, float] = {}
        self._most = most
        self._budget = budget
        self._negligible = negligible

    def cost(self, candidate: Candidate) -> float:
        """The score, with a price on support vectors and regressors. Infinite if the candidate failed."""
        if not (result := self._folds.results.get(candidate)):
            return np.inf
        is_dense = isinstance(candidate.method, Solved) and candidate.method.solver == "svr"
        price = 1 + self._price_level * _PER_SUPPORT * result.size * (not is_dense)
        return self.priced(candidate, result.score) * price * self._risks.get(candidate, 1.0)

    def priced(self, candidate: Candidate, score: float) -> float:
        """A score with the price of the candidate's regressors."""
        return (score + self._negligible) * (1 + self._price_level * _PER_REGRESSOR * candidate.regressors.count)

    def weigh_extrapolation(self) -> None:
        """From now on, also charge the candidates for their errors just beyond the range that they were fitted on."""
        field = [candidate for candidate in self._folds.results if not is_linear(candidate.method)]
        for candidate in field:
            growth = np.clip(self._folds.extrapolation(candidate), 1, _MOST_GROWTH)
            self._risks[candidate] = float(np.sqrt(1 + _BEYOND * (growth**2 - 1)))
        # What no candidate can follow, such as a stop, tells nothing about them.
        least = min(self._risks.values(), default=1.0)
        self._risks = {candidate: risk / least for candidate, risk in self._risks.items()}

    def within(self, factor: float, field: list[Candidate]) -> list[Candidate]:
        """The candidates that cost no more than a factor times the least, the best first."""
        ranked = sorted(field, key=self.cost)
        return [candidate for candidate in ranked if self.cost(candidate) <= factor * self.cost(ranked[0])]

    def leaders(self, count: int) -> list[Candidate]:
        """The best nonlinear candidates, each of another kind."""
        best: dict[tuple, Candidate] = {}
        for candidate in sorted(self._folds.results, key=self.cost):
            if not is_linear(candidate.method):
                best.setdefault(candidate.kind, candidate)
        return list(best.values())[:count]

    def _residuals(self, shares: Shares) -> np.ndarray:
        """The residuals of the weighted mean."""
        results = [self._folds.results[candidate].residuals for candidate in shares]
        return np.array(list(shares.values())) @ results / sum(shares.values())

    def linear(self, is_stable: Callable[[Candidate], bool] = lambda _: True) -> Candidate | None:
        """The linear candidate with the least RMS error, at the price of its regressors.

        A stable one is preferred where the folds cannot tell it from that one.
        """

        def cost(candidate: Candidate) -> float:
            return self.priced(candidate, self._folds.rms(self._folds.results[candidate].residuals))

        ranked = sorted((own for own in self._folds.results if is_linear(own.method)), key=cost)
        # Errors one step ahead are independent, so a small difference in their sum is telling.
        doubt = 1 + _CHANCE / self._folds.measured.sum() if self._is_one_step else GIVE_UP
        close = (own for own in ranked if cost(own) <= doubt * cost(ranked[0]))
        return next(filter(is_stable, close), ranked[0] if ranked else None)

    def shares(self, field: list[Candidate], is_steady: Callable[[Candidate], bool]) -> Shares:
        """The team. Unsteady candidates serve only if no steady one comes close: the plant may be near its limit."""
        field = self.within(_CLOSE_ONE_STEP if self._is_one_step else GIVE_UP, field)
        first_choice = team = self._team(field)
        while unsteady := [candidate for candidate in team if not is_steady(candidate)]:
            field = [candidate for candidate in field if candidate not in unsteady]
            team = self._team(field)
        total = sum((team or first_choice).values())
        return {candidate: share / total for candidate, share in (team or first_choice).items()}

    def hedged(
        self, shares: Shares, linear: Candidate, residuals: Callable[[Shares], np.ndarray], *, integrates: bool
    ) -> Shares:
        """The linear model alone if the team gains little on it, and else as much of it as leaves the team no worse.

        If the plant `integrates`, the gain must be clear. Each fold's error is then one drift, which may be small by
        luck, and new runs leave the range of the training outputs.
        """
        plain = self._folds.results[linear]
        no_gain = _NO_GAIN_ONE_STEP if self._is_one_step else _NO_GAIN_INTEGRATING if integrates else _NO_GAIN
        if self._folds.score(residuals(shares)) + self._negligible >= no_gain * (plain.score + self._negligible):
            return {linear: 1.0}
        for hedge in (0, 0.25, 0.5) if self._most > 1 else (0,):
            mixed = {candidate: share * (1 - hedge) for candidate, share in shares.items()}
            mixed |= {linear: mixed.get(linear, 0.0) + hedge} if hedge else {}
            if self._folds.rms(residuals(mixed)) <= self._folds.rms(plain.residuals):
                return mixed
        return {linear: 1.0}

    def _team_cost(self, team: Shares) -> float:
        own = np.average([self.cost(candidate) ** 2 for candidate in team], weights=list(team.values()))
        together = self._folds.score(self._residuals(team)) + self._negligible
        return float(np.sqrt((1 - _OWN_WEIGHT) * together**2 + _OWN_WEIGHT * own))

    def _team(self, field: list[Candidate]) -> Shares:
        """Start from the best, and keep adding the candidate that suits the average best."""
        if not field:
            return {}
        leader, *pool = self.within(GIVE_UP, field)
        team = {leader: 1.0}
        errors = self._folds.results[leader].residuals
        is_white = errors[1:] @ errors[:-1] <= _WHITE * (errors @ errors)  # then more lags have nothing to add
        least = self._team_cost(team)
        while len(team) < self._most:
            spare = self._budget + 0.5 - sum(self._folds.results[member].size for member in team)
            widest = max(member.regressors.count for member in team)
            kinds = {member.kind for member in team}
            options = []
            for candidate in pool:
                if candidate.kind in kinds or self._folds.results[candidate].size >= spare:
                    continue
                larger = team | {candidate: (self.cost(leader) / self.cost(candidate)) ** _SHARPNESS}
                # More members steady the average even if the folds do not show it.
                tolerance = _TOLERANCE if len(team) >= _LEAST else np.inf
                if candidate.regressors.count > widest:
                    tolerance = 0 if is_white else _WIDER_TOLERANCE
                if self._team_cost(larger) < least * (1 + tolerance):
                    options.append(larger)
            if not options:
                break
            team = min(options, key=self._team_cost)
            least = min(least, self._team_cost(team))
        return team
