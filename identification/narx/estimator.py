"""The NARX model that users hold: it scales, searches, predicts, simulates and saves."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import ValidationError
from threadpoolctl import threadpool_limits

from identification.data.columns import spans, spread
from identification.data.records import Pairs, as_table, complete, is_several, join
from identification.narx import storage
from identification.narx.functions.expansion import Expansion
from identification.narx.functions.limits import DivergenceError, DivergenceWarning, Limits
from identification.narx.search.choice import search
from identification.narx.settings import Settings, explain
from identification.narx.storage import Model
from kernelcore.errors import DataError, UsageError

_SETTLING_STEPS = 1000


class NARX:
    """y[n] = f(past outputs, inputs), where f is a linear part and a few kernel terms, or an average of such models.

    Whatever is not given is chosen by free-run error on contiguous folds of the training data.

    Parameters
    ----------
    y_lags, u_lags
        A list of lags, or a number n for 1 to n. `u_lags` may hold 0, and may be one list for each input. None finds
        them.
    **settings
        Kernel, solver and search; see `identification.Settings`.

    Examples
    --------
    >>> u = np.random.default_rng(0).uniform(-1, 1, 300)
    >>> y = np.append(0, np.sin(3 * u[:-1]))
    >>> model = NARX(y_lags=[1], u_lags=[1]).fit(u[:200], y[:200])
    >>> bool(np.abs(model.simulate(u[200:], y[200:201]) - y[200:]).max() < 0.05)
    True
    """

    def __init__(self, /, y_lags: Any = None, u_lags: Any = None, **settings: Any) -> None:
        try:
            self.settings = Settings(y_lags=y_lags, u_lags=u_lags, **settings)
        except ValidationError as error:
            raise UsageError(explain(error)) from None
        self._fitted: Model | None = None

    def fit(self, u: Any, y: Any, *, time_step: float | None = None) -> Self:
        """Fit one record, or a list of records for both `u` and `y`.

        `u` has a row for each sample and a column for each input, or is None for a plain time series. NaN marks a
        gap, which splits a record. The names of pandas columns are remembered, and so is the `time_step` between
        samples, against which `tsvr predict` checks its tables.
        """
        names = _names(u[0] if is_several(y) and isinstance(u, list | tuple) and len(u) else u)
        signals = join(_ordered(u, names), y)
        known = signals[complete(signals)]
        _check_training(known, names)
        inputs = signals.shape[1] - 1
        settings = self.settings.model_copy(update={"horizon": self.settings.horizon_for(inputs)})
        centres, scales = (
            (known.mean(axis=0), spread(known)) if settings.scale else np.outer([0, 1], np.ones(inputs + 1))
        )
        signals = (signals - centres) / scales
        limits = Limits.of((known - centres) / scales, saturation=settings.saturation)
        with threadpool_limits(1, "blas"):  # the matrices are small, and threads only get in each other's way
            if settings.y_lags is None or (inputs and settings.u_lags is None):
                from identification.narx.search.lags import find_lags  # which alone needs scikit-learn

                lags = find_lags(signals, settings, limits)
            else:
                lags = settings.lags(inputs)
            members, pairs, error = search(signals, lags, settings, limits)
        output = next(iter(_names(y[0] if is_several(y) else y) or []), None)
        ranges = np.array([known.min(axis=0), known.max(axis=0)])
        error = None if error is None else float(error * scales[0])
        self._fitted = Model(lags, centres, scales, ranges, members, pairs, error, names, output, time_step)
        return self

    @property
    def model_(self) -> Model:
        """All that the fit found: lags, scaling, members, and the error on the folds."""
        if self._fitted is None:
            raise UsageError("the model has not been fitted; call fit first")
        return self._fitted

    @property
    def y_lags_(self) -> list[int]:
        return list(self.model_.lags.y)

    @property
    def u_lags_(self) -> list[list[int]]:
        """One list for each input."""
        return [list(lags) for lags in self.model_.lags.u]

    @property
    def max_lag_(self) -> int:
        """How many measured outputs a run starts from."""
        return self.model_.lags.depth

    @property
    def n_support_(self) -> int:
        """The number of kernel terms in all members together."""
        return sum(len(member.function.weights) for member in self.model_.members)

    def simulate(self, u: Any, y_initial: Any = None) -> np.ndarray:
        """The free run under the inputs `u`, or for so many samples if the model has no input.

        The result is as long as `u` and starts with `y_initial`, which needs at least `max_lag_` values. None starts
        from the state in which the first input, held constant, leaves the model. Raises `DivergenceError`.
        """
        if isinstance(u, int | np.integer):
            u = np.empty((max(int(u), 0), 0))
        inputs = as_table(_ordered(u, self.model_.input_names), "u")
        if not len(inputs):
            raise DataError("u has no samples")
        if y_initial is None:
            lead, start = _SETTLING_STEPS + self.max_lag_, np.full(self.max_lag_, self.model_.ranges[:, 0].mean())
            inputs = np.vstack([np.repeat(inputs[:1], lead, axis=0), inputs])
        else:
            lead, start = 0, as_table(np.atleast_1d(y_initial), "y_initial").ravel()
        if not self.max_lag_ <= len(start) <= len(inputs):
            raise DataError(f"y_initial needs from {self.max_lag_} values to as many as u has, not {len(start)}")
        outputs = np.append(start, np.zeros(len(inputs) - len(start)))
        skipped = len(start) - self.max_lag_
        signals = self._scaled(inputs[skipped:], outputs[skipped:])
        if not (known := complete(signals)).all():
            raise DataError(
                f"sample {max(skipped + known.argmin() - lead, 0)} is missing; free_run restarts after gaps"
            )
        outputs[len(start) :] = self._average(signals, Expansion.run, skipped - lead)[self.max_lag_ :]
        return outputs[lead:]

    def free_run(self, u: Any, y: Any) -> Any:
        """The free run to compare with a measured `y`, which only starts it, and starts it again after each gap.

        NaN in the gaps, and in the `max_lag_` rows that start each stretch. A list of records gives a list.
        """
        return self._along(u, y, Expansion.run)

    def predict(self, u: Any, y: Any, steps: int = 1) -> Any:
        """Each output from the inputs, and from the outputs measured at least `steps` samples before it.

        Rows and records are as for `free_run`, which the first `steps` predictions of each stretch equal.
        """
        if not isinstance(steps, int | np.integer) or steps < 1:
            raise UsageError(f"steps must be a whole number from 1, not {steps!r}")

        def ahead(function: Expansion, pairs: Pairs) -> np.ndarray:
            # With more steps than any stretch has samples it is the free run, which takes one pass and not one a step.
            return function.run(pairs) if steps > pairs.ages.max(initial=0) else function.look_ahead(pairs, steps)

        return self._along(u, y, ahead)

    def _along(self, u: Any, y: Any, method: Callable[[Expansion, Pairs], np.ndarray]) -> Any:
        outputs = self._average(self._scaled(u, y), method)
        if not is_several(y):
            return outputs
        ends = np.cumsum([len(record) + 1 for record in y]) - 1
        return [outputs[end - len(record) : end] for record, end in zip(y, ends, strict=True)]

    def _scaled(self, u: Any, y: Any) -> np.ndarray:
        model = self.model_
        signals = join(_ordered(u, model.input_names), y)
        if signals.shape[1] != len(model.centres):
            raise DataError(f"the model has {len(model.centres) - 1} input(s), but u has {signals.shape[1] - 1}")
        return (signals - model.centres) / model.scales

    def _average(
        self, signals: np.ndarray, method: Callable[[Expansion, Pairs], np.ndarray], first: int = 0
    ) -> np.ndarray:
        model = self.model_
        pairs = model.lags.pairs(signals)
        # Signals far beyond the training range rightly take a stable model as far beyond it.
        trained = (model.ranges - model.centres) / model.scales
        sizes = np.abs(signals - trained.mean(axis=0)) / np.where(
            np.ptp(trained, axis=0), np.ptp(trained, axis=0), np.inf
        )
        sizes[pairs.rows, 0] = 0 if method is Expansion.run else sizes[pairs.rows, 0]
        stretch = float(np.nanmax(sizes, initial=1.0))
        total, shares, failures = np.zeros(len(pairs)), 0.0, []
        for share, _, function in model.members:
            limits = function.limits._replace(reach=function.limits.reach * stretch)
            run = method(replace(function, limits=limits), pairs)
            if np.isnan(run).any():
                failures.append(first + pairs.rows[np.isnan(run).argmax()])
            else:
                total, shares = total + share * run, shares + share
        if not shares:
            raise DivergenceError(f"the model diverged at sample {max(*failures, 0)}; train it on data like these")
        if failures:
            message = (
                f"{len(failures)} of the {len(model.members)} averaged models diverged, and the result does without"
            )
            warnings.warn(message, DivergenceWarning, stacklevel=3)
        outputs = np.full(len(signals), np.nan)
        outputs[pairs.rows] = model.centres[0] + model.scales[0] * total / shares
        return outputs

    def summary(self) -> str:
        """The regressors and the members, a line each."""
        model = self.model_
        lines = ["regressors: " + ", ".join(model.lags.names(model.signal_names))]
        lines += [
            f"{share:4.0%} {description} ({len(function.weights)} support vectors)"
            for share, description, function in model.members
        ]
        clip = model.centres[0] + model.scales[0] * np.array(model.members[0].function.limits.saturation)
        return "\n".join(lines + [f"the output saturates at {level:g}" for level in clip[np.isfinite(clip)]])

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, which every later release opens."""
        Path(path).write_text(storage.dumps(self.settings, self.model_), encoding="utf-8")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        narx = cls()
        narx.settings, narx._fitted = storage.load(Path(path))
        return narx


def _check_training(known: np.ndarray, names: list[str] | None) -> None:
    """`known` has the complete rows, the output first."""
    if len(known) < 2:
        raise DataError(f"only {len(known)} training row(s) have a value for the output and for every input")
    changes = spans(known) > 0
    if not changes[0]:
        raise DataError("the output never changes in the rows that have every value, so there is nothing to fit")
    idle = [repr(names[place]) if names else str(place + 1) for place in np.flatnonzero(~changes[1:])]
    complaint = f"input {', '.join(idle)} never changes in the training rows, so its effect cannot be learnt"
    if idle and not changes[1:].any():
        raise DataError(f"{complaint}; train on rows in which it does, or with no input")
    if idle:
        warnings.warn(complaint, stacklevel=3)


def _names(signal: Any) -> list[str] | None:
    """The names of a pandas series or of a frame's columns, if they are distinct texts."""
    names = list(getattr(signal, "columns", [getattr(signal, "name", None)]))
    return names if all(isinstance(name, str) for name in names) and len(set(names)) == len(names) > 0 else None


def _ordered(u: Any, names: list[str] | None) -> Any:
    """A frame's inputs, picked by name."""
    if isinstance(u, list | tuple) and len(u) and hasattr(u[0], "columns"):
        return [_ordered(record, names) for record in u]
    if names is None or not hasattr(u, "columns") or _names(u) is None:
        return u
    if missing := [name for name in names if name not in u.columns]:
        raise DataError(f"u lacks the input {missing[0]!r}")
    return u[names]
