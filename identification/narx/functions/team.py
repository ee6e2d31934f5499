"""The functions whose outputs are averaged for one output of a plant, and how wrong that average tends to be."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from identification.data.memory import Regressors
from identification.data.records import Lags
from identification.narx.functions.expansion import Expansion
from identification.narx.functions.learnt import Learnt

Function = Expansion | Learnt

LEVELS = np.linspace(0, 1, 51) ** 0.5  # the shares of the errors for which a team keeps a bound


class Member(NamedTuple):
    """One of the functions that are averaged. It runs on its own outputs."""

    share: float
    description: str
    regressors: Regressors
    function: Function


@dataclass(frozen=True)
class Team:
    """The model of one output, on scaled signals. The errors are those on the folds, where any were run."""

    members: list[Member]
    pairs: int  # how many it was fitted on
    error: float | None = None  # RMS
    linear_error: float | None = None  # the same for the best linear model
    leeway: float = np.inf  # see `combine`
    quantiles: dict[int, np.ndarray] = field(default_factory=dict)  # of errors so many steps ahead; 0 is the free run

    @cached_property
    def lags(self) -> Lags:
        """Every lag that a member uses."""
        return Lags.union([member.regressors.lags for member in self.members])

    @property
    def size(self) -> int:
        """The number of kernel terms in all members together."""
        return sum(member.function.size for member in self.members)

    def combine(self, outputs: np.ndarray) -> np.ndarray:
        """The team's output from those of the members, a row each. One that has diverged anywhere is left out."""
        sound = ~np.isnan(outputs).any(axis=1)
        if not sound.any():
            return np.full(outputs.shape[1], np.nan)
        return combine(outputs[sound], np.array([member.share for member in self.members])[sound], self.leeway)

    def bound(self, level: float, steps: int | None) -> float | None:
        """The size that a share `level` of the errors kept below, so many steps ahead or in free run, if known."""
        horizon = min((own for own in self.quantiles if own >= (steps or np.inf)), default=0)
        return float(np.interp(level, LEVELS, self.quantiles[horizon])) if horizon in self.quantiles else None


def combine(outputs: np.ndarray, shares: np.ndarray, leeway: float) -> np.ndarray:
    """The weighted mean of the rows, each first brought within `leeway` of their weighted median.

    A member that goes astray thus cannot take the mean with it, unless it holds half of the shares.
    """
    if len(outputs) > 2 and leeway < np.inf:
        order = np.argsort(outputs, axis=0)
        middle = np.argmax(shares[order].cumsum(axis=0) >= shares.sum() / 2, axis=0)
        columns = np.arange(outputs.shape[1])
        median = outputs[order[middle, columns], columns]
        outputs = np.minimum(np.maximum(outputs, median - leeway), median + leeway)
    return shares @ outputs / shares.sum()


def error_quantiles(errors: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    """The sizes of the errors at the `LEVELS`, for each horizon that has errors and at which no run diverged."""
    return {
        horizon: np.quantile(np.abs(own), LEVELS)
        for horizon, own in errors.items()
        if len(own) and np.isfinite(own).all()
    }
