"""Where an output saturates, and how far a run may stray before it counts as diverged."""

from typing import NamedTuple, Self

import numpy as np

from kernelcore.errors import DataError

UNSATURATED = (-np.inf, np.inf)
_RANGES_TO_DIVERGE = 100
_LEAST_SHARE = 0.02
_LEAST_LEVELS = 20


class DivergenceError(DataError):
    """A run of the model left all bounds."""


class DivergenceWarning(UserWarning):
    """Part of a model diverged, and the result does without it."""


class Limits(NamedTuple):
    """An output farther than `reach` from `centre` has diverged. Any other is clipped to `saturation`."""

    centre: float
    reach: float
    saturation: tuple[float, float] = UNSATURATED

    @classmethod
    def of(cls, signals: np.ndarray, *, saturation: bool) -> Self:
        """Find the limits of training signals without gaps, the output first."""
        low, high = float(signals[:, 0].min()), float(signals[:, 0].max())
        clip = (
            low if saturation and _saturates(signals, low) else -np.inf,
            high if saturation and _saturates(signals, high) else np.inf,
        )
        return cls((low + high) / 2, _RANGES_TO_DIVERGE * (high - low), clip)

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Clip the values, with NaN for those that have diverged."""
        clipped = values if self.saturation == UNSATURATED else values.clip(*self.saturation)
        return np.where(np.abs(values - self.centre) <= self.reach, clipped, np.nan)


def _saturates(signals: np.ndarray, extreme: float) -> bool:
    """Whether the output keeps running into this value and staying there, while the inputs move on.

    A plant at rest under a steady input does not count, nor do the outer levels of a coarse sensor.
    """
    there = signals[:, 0] == extreme
    levels, counts = np.unique(signals[:, 0], return_counts=True)
    if len(levels) < _LEAST_LEVELS or there.mean() < _LEAST_SHARE:
        return False
    staying = there[1:] & there[:-1]
    visits = np.count_nonzero(staying[1:] & ~staying[:-1])
    moving = np.diff(signals[:, 1:], axis=0)[staying].any(axis=1)
    next_levels = counts[1:4] if extreme == levels[0] else counts[-4:-1]
    return bool(visits >= 2 and moving.mean() > 0.1 and there.sum() > 3 * next_levels.max())
