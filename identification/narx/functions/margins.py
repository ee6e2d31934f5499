"""How wrong a model tends to be, from its errors on the folds: the half-widths of prediction intervals."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from identification.narx.functions.stability import integrates
from kernelcore.errors import UsageError

LEVELS = np.linspace(0, 1, 51) ** 0.5  # the shares of the errors for which a size is kept
FREE_RUN = 0  # in place of a horizon
_MOST_WIDENING = 1.3
_TYPICAL_AGE = 0.65  # all along runs that drift, 95% of the errors keep within the bound at this share of their length
NO_MARGINS = "the model has no such errors from folds: its runs diverged there, or it needs a fit with intervals=True"


def check_level(level: float) -> None:
    """Refuse a level that is no share."""
    if not 0 < level < 1:
        raise UsageError(f"the level of an interval lies between 0 and 1, such as 0.95, not {level!r}")


@dataclass(frozen=True)
class Margins:
    """The sizes that the errors kept below, at each of the `LEVELS`, in runs of several lengths."""

    quantiles: dict[int, np.ndarray] = field(default_factory=dict)  # by horizon
    run_length: int = 0  # of the free runs, if it is known

    @classmethod
    def of(cls, errors: dict[int, list[np.ndarray]], run_length: int) -> Self:
        """From the errors on each fold, for each horizon. A horizon at which a run diverged gets no margins.

        A free run's errors are a few slow waves, so new data are much like one more fold. The worst fold therefore
        counts, up to a limit: it may have been poor only for lack of the rows that the final fit has seen.
        """
        quantiles = {}
        for horizon, folds in errors.items():
            pooled = np.concatenate(folds)
            if len(pooled) and np.isfinite(pooled).all():
                sizes = np.quantile(np.abs(pooled), LEVELS)
                if horizon == FREE_RUN:
                    worst = np.max([np.quantile(np.abs(fold), LEVELS) for fold in folds if len(fold)], axis=0)
                    sizes = np.minimum(worst, _MOST_WIDENING * sizes)
                quantiles[horizon] = sizes
        return cls(quantiles, run_length)

    def size(self, level: float, steps: int | None) -> float | None:
        """The size that a share `level` of the errors kept below, so many steps ahead or in free run, if known."""
        horizon = min((own for own in self.quantiles if own >= (steps or np.inf)), default=FREE_RUN)
        return float(np.interp(level, LEVELS, self.quantiles[horizon])) if horizon in self.quantiles else None

    def growth(self, pole: float | None, steps: np.ndarray) -> np.ndarray:
        """By what factor errors after so many steps exceed those of the folds' runs, which may have been shorter.

        Only those of a model that integrates go on growing, and they do so in proportion, as a drift does.
        """
        if self.run_length and integrates(pole or 0.0, self.run_length):
            return np.maximum(steps / (_TYPICAL_AGE * self.run_length), 1.0)
        return np.ones(np.shape(steps))
