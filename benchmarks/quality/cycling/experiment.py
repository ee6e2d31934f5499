"""Cycle a forecast system with one way of thinning, and measure its errors against the truth."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from benchmarks.quality.cycling import satellite
from benchmarks.quality.cycling.assimilation import Assimilation, Thinned
from benchmarks.quality.cycling.atmosphere import POINTS, TRUTH, Model, true_states
from benchmarks.quality.cycling.cache import cached

_MEMBERS = 20
_UNSCORED = 0.2  # the share of the cycles in which the system settles
_WIND_LIMIT = 5  # of the background check, in median lengths of the departures
_TEMPERATURE_LIMIT = 3 * 1.4826  # three standard deviations, in median distances from the median departure


class Swath(NamedTuple):
    """What a thinning is given. The values and their background are (observation, component)."""

    quantity: satellite.Quantity
    places: np.ndarray  # km
    values: np.ndarray
    background: np.ndarray | None
    members: np.ndarray | None  # (observation, component, member)
    passed: np.ndarray  # which observations pass the centre's background check


class Errors(NamedTuple):
    """The RMS error of a wind component in m/s, over the whole square, on the scales that the model resolves."""

    analysis: float
    forecast: float  # six hours ahead


@dataclass(frozen=True)
class Experiment:
    """A forecast system, what it observes, and what its thinning is told."""

    model_points: int = POINTS  # along each side of the forecast model's grid
    ensemble_share: float = 0.0  # of the background's covariance; the rest is static
    observed: Literal["winds", "dirty winds", "cloudy temperatures"] = "winds"
    # Besides the observations: the system's background, its members too, or another model's background.
    given: Literal["background", "members", "foreign background", "nothing"] = "background"
    seed: int = 2
    cycles: int = 40

    @property
    def quantity(self) -> satellite.Quantity:
        return satellite.TEMPERATURE if self.observed == "cloudy temperatures" else satellite.WIND

    def run(self, thin: Callable[[Swath], Thinned]) -> Errors:
        model = Model(self.model_points)
        assimilation = Assimilation(model, self.quantity, self.ensemble_share)
        truths = cached(f"truth {self.cycles} {self.seed}", lambda: true_states(self.cycles, self.seed))
        random = np.random.default_rng([self.seed, 2])

        # At first only the largest waves are known.
        members = model.from_truth_grid(truths[:1]) * (model.waves_across < 5)
        members = self._disturbed(members, model, random, length_km=150, wind_rms=2.5)
        squares = []
        for cycle, truth in enumerate(truths):
            resolved, background = model.from_truth_grid(truth), members.mean(axis=0)
            swath, limit = self._observe(cycle, truth, model.on_truth_grid(members))
            assimilation.learn(background - resolved)  # no thinning is told of this
            members = assimilation.analyse(members, thin(swath), limit)
            squares.append([np.mean(model.winds(state - resolved) ** 2) for state in (members.mean(0), background)])
            members = self._disturbed(model.advance(members), model, random, length_km=200, wind_rms=0.4)
        return Errors(*np.sqrt(np.mean(squares[round(_UNSCORED * self.cycles) :], axis=0)))

    def _disturbed(
        self, members: np.ndarray, model: Model, random: np.random.Generator, length_km: float, wind_rms: float
    ) -> np.ndarray:
        """Spread an ensemble about its mean, for the errors that its model leaves out. 3D-Var keeps its one state."""
        if not self.ensemble_share:
            return members
        drawn = np.array([TRUTH.random_state(random, length_km, wind_rms) for _ in range(_MEMBERS)])
        return members + model.from_truth_grid(drawn - drawn.mean(axis=0))

    def _observe(self, cycle: int, truth: np.ndarray, members: np.ndarray) -> tuple[Swath, float]:
        """One cycle's swath, and the longest departure that the assimilation takes."""
        random = np.random.default_rng([self.seed, 1, cycle])  # so every thinning gets the same measurements
        places = satellite.positions(cycle)
        operator = satellite.Operator(self.quantity, places)
        values = satellite.measure(truth, operator, random)
        background = members.mean(axis=0)
        if self.given == "foreign background":
            # Another model shares 60% of the background's error, and adds an error of its own.
            background = truth + 0.6 * (background - truth) + TRUTH.random_state(random, length_km=120, wind_rms=0.9)
        expected = operator(background)

        passed, limit = np.ones(len(places), bool), np.inf
        if self.observed == "dirty winds":
            values = satellite.spoil(values, places, random)
            lengths = np.linalg.norm(values - expected, axis=1)
            limit = _WIND_LIMIT * np.median(lengths)
            passed = lengths < limit
        elif self.observed == "cloudy temperatures":
            values = satellite.cool_by_cloud(values, operator, random)
            departures = (values - expected).ravel()
            distances = np.abs(departures - np.median(departures))
            passed = distances < _TEMPERATURE_LIMIT * np.median(distances)

        given_background = None if self.given == "nothing" else expected
        given_members = operator(members) if self.given == "members" else None
        return Swath(self.quantity, places, values, given_background, given_members, passed), limit
