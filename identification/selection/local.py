"""Local variable selection: a variable matters at an operating point if the target has a slope along it there."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array, validate_data

from identification.data.columns import spans, spread
from identification.selection.local_fit import LocalFit, design, neighbourhood_size, select_locally
from identification.selection.selector import Selector
from kernelcore.errors import UsageError
from kernelcore.kernels.basic import Kernel
from kernelcore.parameters import check_parameters

_LADDER = np.geomspace(0.02, 20, 128)
_BLOCK_ROWS = 8192


class _LocalSelector(Selector):
    """What the two local selectors share. `support_` marks the variables that matter at any of the operating points."""

    points: ArrayLike | None
    bandwidth: float | None
    penalty: float

    def _place(self, table: np.ndarray, target: np.ndarray) -> None:
        """Fix the scaling and the operating points."""
        spans(target)  # refuses values that cannot be squared
        self.scale_ = spread(table)
        self._level = float(np.median(target))
        points: Any = table.mean(axis=0) if self.points is None else self.points
        if hasattr(points, "keys") and hasattr(self, "feature_names_in_"):  # a frame, a series or a mapping
            if missing := [name for name in self.feature_names_in_ if name not in points]:
                raise UsageError(f"the operating points lack the columns {', '.join(missing)}")
            points = np.column_stack(np.broadcast_arrays(*(points[name] for name in self.feature_names_in_)))
        elif isinstance(points, Mapping):
            raise UsageError("operating points given by name need X to be a frame with those names")
        self.points_ = check_array(np.atleast_2d(points), dtype=np.float64, input_name="points")
        if self.points_.shape[1] != table.shape[1]:
            raise UsageError(f"an operating point needs {table.shape[1]} values, not {self.points_.shape[1]}")

    def _publish(self, fits: Sequence[LocalFit], bandwidths: Sequence[float]) -> Self:
        values, gradients, strengths = map(np.array, zip(*fits, strict=True))
        self.values_ = values + self._level
        self.gradients_ = gradients / self.scale_
        self.strengths_ = strengths
        self.bandwidths_ = np.array(bandwidths)
        self.local_support_ = gradients != 0
        self.support_ = self.local_support_.any(axis=0)
        return self


class LocalSelector(_LocalSelector):
    """Two stages: a linear fit to the samples near an operating point, then an adaptive lasso on its slopes.

    Parameters
    ----------
    points
        One operating point or several, a row each, in the units of X. None is the mean of the samples.
    bandwidth
        The radius of the neighbourhood, in standard deviations. None finds, for each point, the radius that holds
        max(5 (p + 1), N^((p + 2) / (p + 4))) of the N samples of p variables.
    penalty
        A factor on the lasso's penalty; more selects fewer.

    Attributes
    ----------
    support_ : boolean mask of the variables that matter at any point.
    local_support_ : the same for each point, a row each.
    points_, values_, gradients_ : the points, and the local model there, refitted on the selected variables.
    strengths_ : every slope before selection, in standard errors.
    bandwidths_ : the bandwidth used at each point.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-1, 1, (500, 3))
    >>> LocalSelector([0.5, 0, 0]).fit(X, X[:, 0] ** 2 + X[:, 2]).get_support().tolist()
    [True, False, True]
    """

    def __init__(
        self, points: ArrayLike | None = None, *, bandwidth: float | None = None, penalty: float = 1.0
    ) -> None:
        self.points = points
        self.bandwidth = bandwidth
        self.penalty = penalty

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        check_parameters(self)
        table, target = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        self._place(table, target)
        size = neighbourhood_size(*table.shape)
        fits = []
        radii = []
        for point in self.points_:
            offsets = (table - point) / self.scale_
            distances = np.linalg.norm(offsets, axis=1)
            radii.append(self.bandwidth or np.partition(distances, size - 1)[size - 1])
            near = distances <= radii[-1]
            rows = design(offsets[near], target[near] - self._level)
            fits.append(select_locally(rows.T @ rows, self.penalty))
        return self._publish(fits, radii)


class RecursiveSelector(_LocalSelector):
    """The same selection from Gaussian-weighted running sums, for a stream, in constant memory.

    Sample k is weighted once, with the bandwidth b0 k^(-1 / (4 p + 2)). `partial_fit` in pieces of any size gives
    the result of `fit`. The attributes are those of `LocalSelector`, and `n_samples_seen_`.

    Parameters
    ----------
    points
        One operating point or several, a row each, in the units of X. None is the mean of the warm-up samples.
    bandwidth
        b0, in standard deviations. None keeps sums for a ladder of values, and answers from the narrowest whose
        effective number of samples reaches 0.4 of that of `LocalSelector`.
    penalty
        A factor on the lasso's penalty; more selects fewer.
    warm_up
        How many samples fix the scaling. They are the only ones ever stored.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-1, 1, (500, 3))
    >>> RecursiveSelector([0.5, 0, 0]).partial_fit(X, X[:, 0] ** 2 + X[:, 2]).get_support().tolist()
    [True, False, True]
    """

    def __init__(
        self,
        points: ArrayLike | None = None,
        *,
        bandwidth: float | None = None,
        penalty: float = 0.75,
        warm_up: int = 500,
    ) -> None:
        self.points = points
        self.bandwidth = bandwidth
        self.penalty = penalty
        self.warm_up = warm_up

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self.n_samples_seen_ = 0
        return self.partial_fit(X, y)

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        check_parameters(self)
        first = not getattr(self, "n_samples_seen_", 0)
        samples = np.column_stack(validate_data(self, X, y, dtype=np.float64, y_numeric=True, reset=first))
        if first or self.n_samples_seen_ < self.warm_up:
            samples = samples if first else np.vstack([self._stored, samples])
            self._start(samples[: self.warm_up].copy())
        if len(late := np.flatnonzero(self._idle & (samples[:, :-1] != self._stored[0, :-1]).any(axis=0))):
            warnings.warn(f"column {late[0]} has no scale, as it was constant at first; raise warm_up", stacklevel=2)
        for start in range(0, len(samples), _BLOCK_ROWS):
            self._accumulate(samples[start : start + _BLOCK_ROWS])
        return self._answer()

    def _start(self, stored: np.ndarray) -> None:
        self._place(stored[:, :-1], stored[:, -1])
        self._stored: np.ndarray = stored
        self._idle = spans(stored[:, :-1]) == 0
        self.n_samples_seen_ = 0
        self._ladder = _LADDER if self.bandwidth is None else np.array([self.bandwidth])
        self._squared_weights = np.zeros((len(self.points_), len(self._ladder)))
        self._sums = np.zeros((*self._squared_weights.shape, stored.shape[1] + 1, stored.shape[1] + 1))

    def _accumulate(self, samples: np.ndarray) -> None:
        variables = self.n_features_in_
        narrowing = (self.n_samples_seen_ + np.arange(1.0, len(samples) + 1)) ** (1 / (4 * variables + 2))
        for index, point in enumerate(self.points_):
            offsets = (samples[:, :-1] - point) / self.scale_
            distances = np.outer(1 / self._ladder, np.linalg.norm(offsets, axis=1) * narrowing)
            weights = Kernel("gaussian")([[0.0]], distances.reshape(-1, 1)).reshape(distances.shape)
            weights *= narrowing**variables
            rows = design(offsets, samples[:, -1] - self._level)
            self._squared_weights[index] += np.sum(weights**2, axis=1)
            for column in range(variables + 2):
                self._sums[index, :, column] += weights @ (rows * rows[:, [column]])
        self.n_samples_seen_ += len(samples)

    def _answer(self) -> Self:
        # Gaussian weights give a slope the precision of twice their effective number, and they reach farther.
        wanted = neighbourhood_size(self.n_samples_seen_, self.n_features_in_, share=0.4)
        fits = []
        bandwidths = []
        for sums, squared_weights in zip(self._sums, self._squared_weights, strict=True):
            effective = sums[:, 0, 0] ** 2 / squared_weights
            rung = min(np.flatnonzero(effective < wanted).max(initial=-1) + 1, len(self._ladder) - 1)
            fits.append(select_locally(sums[rung] * (effective[rung] / sums[rung, 0, 0]), self.penalty))
            bandwidths.append(self._ladder[rung])
        return self._publish(fits, bandwidths)
