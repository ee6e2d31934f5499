"""Cycle the forecast system with one contender, and measure its errors against the truth."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.cycling import atmosphere, satellite
from benchmarks.cycling.assimilation import Thinned, analyse, error_spectrum
from benchmarks.cycling.contenders import CONTENDERS, OURS, Swath

CASES = {
    "own": "the thinning is given the system's own background",
    "foreign": "tsvr is given another model's background, as a product file holds; the rivals keep the system's own",
    "dirty": "as own, with about 2% of the winds bad; the rivals and the assimilation run a background check",
    "none": "no thinning is given a background",
}
_CACHE = Path.home() / ".cache" / "tsvr-cycling"
_UNSCORED = 0.2  # the share of the cycles in which the system settles
_MEMORY = 0.7  # the share of the background's covariance that carries over from cycle to cycle
_CHECK_LIMIT = 5  # in median lengths of the departures


class Errors(NamedTuple):
    """The RMS error of a wind component over the whole square, in m/s."""

    analysis: float
    forecast: float  # six hours ahead


@dataclass(frozen=True)
class Experiment:
    case: str = "own"
    seed: int = 0
    cycles: int = 50

    def errors(self, name: str, keep: float) -> Errors:
        """A contender's errors under its best tuning. Those of the rivals are kept on disk."""
        thin, tunings = CONTENDERS[name]
        experiment = replace(self, case="own") if self.case == "foreign" and name != OURS else self

        def best() -> np.ndarray:
            return np.array(min(experiment._cycle(thin, keep, tuning) for tuning in tunings))

        return Errors(*(best() if name == OURS else _cached(f"{experiment} {name} {keep}", best)))

    def _cycle(self, thin: Callable[[Swath, float, float], Thinned], keep: float, tuning: float) -> Errors:
        truths = _cached(f"truth {self.cycles} {self.seed}", lambda: atmosphere.true_states(self.cycles, self.seed))
        background = np.where(atmosphere.WAVES_ACROSS < 5, truths[0], 0)  # at first only the largest waves are known
        spectrum = error_spectrum(background - truths[0])
        squares = []
        for cycle, truth in enumerate(truths):
            swath = self._observe(cycle, truth, background)
            # The system learns its background's covariance from the true errors. No thinning is told of it.
            spectrum = _MEMORY * spectrum + (1 - _MEMORY) * error_spectrum(background - truth)
            analysis = analyse(background, spectrum, thin(swath, keep, tuning), swath.limit)
            squares.append([np.mean(atmosphere.winds(state - truth) ** 2) for state in (analysis, background)])
            background = atmosphere.advance(analysis)
        return Errors(*np.sqrt(np.mean(squares[round(_UNSCORED * self.cycles) :], axis=0)))

    def _observe(self, cycle: int, truth: np.ndarray, background: np.ndarray) -> Swath:
        """What the thinning is given in one cycle. Every contender gets the same measurements."""
        random = np.random.default_rng([self.seed, 1, cycle])
        places = satellite.positions(cycle)
        measured = satellite.measure(truth, places, random)
        if self.case == "none":
            return Swath(places, measured, background=None, limit=np.inf)
        if self.case == "foreign":
            # Another model shares 60% of the background's error, and adds an error of its own.
            its_own_error = atmosphere.random_state(random, length_km=120, wind_rms=0.9)
            background = truth + 0.6 * (background - truth) + its_own_error
        expected = satellite.interpolation(places) @ atmosphere.winds(background)
        if self.case == "dirty":
            measured = satellite.spoil(measured, places, random)
            return Swath(places, measured, expected, _CHECK_LIMIT * np.median(np.hypot(*(measured - expected).T)))
        return Swath(places, measured, expected, limit=np.inf)


def _cached(key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Compute an array once. Any edit to the experiment's code starts afresh."""
    modules = ("atmosphere", "satellite", "assimilation", "contenders", "experiment")
    code = "".join(Path(__file__).with_stem(module).read_text() for module in modules)
    path = _CACHE / f"{hashlib.sha256((code + key).encode()).hexdigest()[:24]}.npy"
    if not path.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        np.save(unfinished := path.with_suffix(".part.npy"), compute())
        unfinished.replace(path)
    return np.load(path)
