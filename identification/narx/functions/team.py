"""The functions whose outputs are averaged for one output of a plant, and how wrong that average tends to be."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from identification.data.memory import Regressors
from identification.data.records import Lags
from identification.narx.functions.expansion import Expansion
from identification.narx.functions.learnt import Learnt
from identification.narx.functions.margins import Margins
from identification.narx.functions.stability import is_unstable

Function = Expansion | Learnt

ADAPTATION = 0.1  # see `Stepper`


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
    margins: Margins = field(default_factory=Margins)
    pole: float | None = None  # the size of the largest; see `stability`
    feedback: bool = False  # whether it was fitted and judged one step ahead, because the loop was closed
    adaptation: float = ADAPTATION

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

    @property
    def is_unstable(self) -> bool:
        """Whether a run as long as the training record would magnify an error tenfold."""
        return is_unstable(self.pole or 0.0, self.pairs)

    def margin(self, level: float, steps: int | None, ages: np.ndarray) -> np.ndarray | None:
        """The half-widths of intervals `steps` ahead, or in a free run that has made `ages` steps. None if unknown."""
        size = self.margins.size(level, steps)
        return None if size is None else size * self.margins.growth(self.pole, np.minimum(ages, steps or np.inf))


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
