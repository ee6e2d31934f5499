"""The NARX model that users hold: it fits, predicts, simulates and saves."""

import functools
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import ValidationError
from threadpoolctl import ThreadpoolController

from identification.data.records import as_table, complete, is_several, join, rows_between, run_ages
from identification.narx import storage
from identification.narx.functions.margins import NO_MARGINS, check_level
from identification.narx.model import Model
from identification.narx.running.linearisation import linearise, settled
from identification.narx.running.records import look_ahead, run
from identification.narx.running.stepper import Stepper
from identification.narx.settings import Settings
from identification.narx.training import train
from kernelcore.errors import DataError, UsageError
from kernelcore.validation import explain

if TYPE_CHECKING:
    from scipy.signal import StateSpace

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

    def fit(
        self, u: Any, y: Any, *, time_step: float | None = None, progress: Callable[[float], None] | None = None
    ) -> Self:
        """Fit one record, or a list of records for both `u` and `y`.

        `u` has a row for each sample and a column for each input, or is None for a plain time series. `y` has one
        column or several. A missing output (NaN) is simulated through. A short gap in an input is filled in, and
        a longer one splits the record. Spikes are left out, and feedback is allowed for. The
        names of pandas columns are remembered, and so is the `time_step` between samples. `progress` is called
        from time to time with the fraction done.
        """
        first_y = y[0] if is_several(y) else y
        input_names = _names(u[0] if is_several(y) and isinstance(u, list | tuple) and len(u) else u)
        output_names = _names(first_y)
        table = join(_ordered(u, input_names), _ordered(y, output_names, "y lacks the output"))
        blank = Model([], np.empty(0), np.empty(0), np.empty(0), input_names, output_names, time_step)
        outputs = as_table(first_y, "y").shape[1]
        with _thread_pools().limit(limits=1, user_api="blas"):  # on small matrices, threads only hinder
            self._fitted = train(table, rows_between(y), blank, outputs, self.settings, progress or (lambda _: None))
        return self

    @property
    def model_(self) -> Model:
        """All that the fit found: lags, scaling, members, and the error on the folds."""
        if self._fitted is None:
            raise UsageError("the model has not been fitted; call fit first")
        return self._fitted

    @property
    def y_lags_(self) -> list[int]:
        """The lags of the outputs that any member uses."""
        return list(self.model_.lags.y)

    @property
    def u_lags_(self) -> list[list[int]]:
        """The lags that any member uses, as one list for each input."""
        return [list(lags) for lags in self.model_.lags.u]

    @property
    def max_lag_(self) -> int:
        """How many measured outputs a run starts from."""
        return self.model_.depth

    @property
    def n_support_(self) -> int:
        """The number of kernel terms in all members together."""
        return sum(team.size for team in self.model_.teams)

    def simulate(self, u: Any, y_initial: Any = None) -> np.ndarray:
        """The free run under the inputs `u`, or for so many samples if the model has no input.

        The result is as long as `u` and starts with `y_initial`, which needs at least `max_lag_` rows. None starts
        from the state in which the first input, held constant, leaves the model. Raises `DivergenceError`.
        """
        model = self.model_
        if isinstance(u, int | np.integer):
            u = np.empty((max(int(u), 0), 0))
        inputs = as_table(_ordered(u, model.input_names), "u")
        if not len(inputs):
            raise DataError("u has no samples")
        settling = 0
        if y_initial is None:
            settling = _SETTLING_STEPS + model.depth
            y_initial = np.tile(model.ranges.mean(axis=0)[: model.outputs], (model.depth, 1))
            inputs = np.vstack([np.repeat(inputs[:1], settling, axis=0), inputs])
        start = self._output_rows(y_initial, "y_initial")
        if not model.depth <= len(start) <= len(inputs):
            raise DataError(f"y_initial needs from {model.depth} values to as many as u has, not {len(start)}")
        outputs = np.vstack([start, np.zeros((len(inputs) - len(start), model.outputs))])
        table = self._scaled(inputs, outputs)
        gaps = np.flatnonzero(~complete(table))
        if len(needed := gaps[gaps >= len(start) - model.depth]):
            raise DataError(f"sample {max(needed[0] - settling, 0)} is missing; free_run restarts after gaps")
        skipped = int(gaps.max(initial=-1)) + 1
        made = run(model, table[skipped:], lead=len(start) - skipped, first=skipped - settling)
        outputs[len(start) :] = model.unscaled(made[len(start) - skipped :])
        return self._shaped(outputs[settling:])

    def free_run(self, u: Any, y: Any) -> Any:
        """The free run to compare with a measured `y`, which only starts it, and starts it again after a missing input.

        NaN in such gaps, and in the `max_lag_` rows that start each stretch. A list of records gives a list.
        """
        return self._as_records(run(self.model_, self._scaled(u, y)), y)

    def predict(self, u: Any, y: Any, steps: int = 1) -> Any:
        """Each output from the inputs, and from the outputs measured at least `steps` samples before it.

        Rows and records are as for `free_run`, which the first `steps` predictions of each stretch equal.
        """
        _check_steps(steps)
        return self._as_records(look_ahead(self.model_, self._scaled(u, y), steps), y)

    def interval(self, predicted: Any, level: float = 0.95, *, steps: int | None = None) -> tuple[Any, Any]:
        """The lower and upper ends of prediction intervals around a free run, or around predictions `steps` ahead.

        An interval holds a share `level` of the errors that the model made on the folds. That of a model which
        integrates widens along the run, so give the whole run, from its start. A NaN in it starts a new run.
        """
        check_level(level)
        _check_steps(1 if steps is None else steps)
        if is_several(predicted):
            lower, upper = zip(*(self.interval(record, level, steps=steps) for record in predicted), strict=True)
            return list(lower), list(upper)
        model = self.model_
        values = np.asarray(predicted, dtype=np.float64)
        if values.size % model.outputs:
            raise DataError(f"the model has {model.outputs} outputs, but the predictions have the shape {values.shape}")
        widths = []
        for team, scale, own in zip(model.teams, model.scales, values.reshape(-1, model.outputs).T, strict=False):
            if (margin := team.margin(level, steps, run_ages(own))) is None:
                raise UsageError(NO_MARGINS)
            widths.append(scale * margin)
        width = np.transpose(widths).reshape(values.shape)
        return predicted - width, predicted + width

    def stepper(self, u: Any, y: Any = None, *, adaptation: float | None = None) -> Stepper:
        """A stateful one-step call for a control loop, which goes on from past samples of `u` and `y`.

        They need at least `max_lag_` rows. Without `y`, `u` is one value of each input, under which it starts at rest.
        `adaptation` is how fast it estimates a disturbance from measured outputs; see `Stepper`.

        Examples
        --------
        >>> u = np.random.default_rng(0).uniform(-1, 1, 100)
        >>> stepper = NARX(1, 1, n_support=0).fit(u, np.append(0, 2 * u[:-1])).stepper(u=1.0)
        >>> [round(stepper.step(level), 3) for level in (3.0, 3.0)]
        [2.0, 6.0]
        """
        model = self.model_
        if adaptation is not None:
            if not 0 <= adaptation <= 1:
                raise UsageError(f"adaptation is a share from 0 to 1, not {adaptation!r}")
            model = replace(model, teams=[replace(team, adaptation=adaptation) for team in model.teams])
        if y is None:
            return settled(model, self._operating_point(u, None)[model.outputs :])
        inputs = None if u is None else self._rows(u, model.input_names, model.inputs, "u")
        history = self._scaled(inputs, self._output_rows(y, "y"))
        history = history[np.flatnonzero(~complete(history)).max(initial=-1) + 1 :]
        if len(history) < model.depth:
            raise DataError(f"u and y must end in {model.depth} samples with no value missing, not {len(history)}")
        return Stepper(model, history)

    def linearise(self, u: Any, y: Any = None, *, tolerance: float = 0.02) -> "StateSpace":
        """The model of small changes around constant inputs `u`, as a discrete `scipy.signal` system.

        The outputs are `y`, or else those at which the model comes to rest. The units are those of the record.
        The system has the fewest states that keep its frequency response within about a share `tolerance`.

        Examples
        --------
        >>> u = np.random.default_rng(0).uniform(-1, 1, 300)
        >>> system = NARX(1, 1).fit(u, np.append(0, u[:-1] ** 2)).linearise(0.5)
        >>> round(float(system.step(n=20)[1][0][-1, 0]), 2)
        1.0
        """
        model = self.model_
        if not model.inputs:
            raise UsageError("a model with no input has no response to linearise")
        if not 0 <= tolerance < 1:
            raise UsageError(f"the tolerance is a share from 0 to 1, such as 0.01, not {tolerance!r}")
        point = self._operating_point(u, y)
        inputs = point[model.outputs :]
        stepper = settled(model, inputs) if y is None else Stepper.held(model, point)
        return linearise(model, stepper, inputs, tolerance)

    def summary(self) -> str:
        """The regressors and the members, a line each."""
        return "\n".join(line for output in range(self.model_.outputs) for line in self.model_.describe(output))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, which every later release opens."""
        Path(path).write_text(storage.dumps(self.settings, self.model_), encoding="utf-8")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a model that `save` or `tsvr identify` wrote."""
        narx = cls()
        narx.settings, narx._fitted = storage.load(Path(path))
        return narx

    def _operating_point(self, u: Any, y: Any) -> np.ndarray:
        """One value of each output and each input, scaled."""
        model = self.model_
        inputs = None if u is None else self._rows(u, model.input_names, model.inputs, "u")
        outputs = self._output_rows(model.centres[: model.outputs] if y is None else y, "y")
        if len(outputs) != 1 or (inputs is not None and len(inputs) != 1):
            raise DataError("an operating point has one value for each signal")
        point = self._scaled(inputs, outputs)[0]
        if np.isnan(point).any():
            raise DataError("a value of the operating point is missing")
        return point

    def _output_rows(self, values: Any, what: str) -> np.ndarray:
        """Samples of the outputs. Only several are matched by name."""
        model = self.model_
        return self._rows(values, model.output_names if model.outputs > 1 else None, model.outputs, what)

    @staticmethod
    def _rows(values: Any, names: list[str] | None, width: int, what: str) -> np.ndarray:
        """Samples of `width` signals, a row each. A lone sample may be flat, or a mapping by name."""
        if (
            names
            and hasattr(values, "keys")
            and not hasattr(values, "columns")
            and all(name in values for name in names)
        ):
            values = np.transpose([values[name] for name in names])
        table = as_table(np.atleast_1d(_ordered(values, names, f"{what} lacks the column")), what)
        if table.shape[1] != width and table.size != width:
            raise DataError(f"{what} must have {width} column(s) for this model, not {table.shape[1]}")
        return table.reshape(-1, width) if width else table

    def _scaled(self, u: Any, y: Any) -> np.ndarray:
        model = self.model_
        y = _ordered(y, model.output_names if model.outputs > 1 else None, "y lacks the output")
        table = join(_ordered(u, model.input_names), y)
        outputs = as_table(y[0] if is_several(y) else y, "y").shape[1]
        if outputs != model.outputs:
            raise DataError(f"the model has {model.outputs} output(s), but y has {outputs}")
        if table.shape[1] != len(model.centres):
            raise DataError(f"the model has {model.inputs} input(s), but u has {table.shape[1] - outputs}")
        return model.scaled(table)

    def _shaped(self, outputs: np.ndarray) -> np.ndarray:
        """A column for each of several outputs, but a plain array for one."""
        return outputs if self.model_.outputs > 1 else outputs[:, 0]

    def _as_records(self, scaled: np.ndarray, y: Any) -> Any:
        outputs = self._shaped(self.model_.unscaled(scaled))
        if not is_several(y):
            return outputs
        ends = np.cumsum([len(record) + 1 for record in y]) - 1
        return [outputs[end - len(record) : end] for record, end in zip(y, ends, strict=True)]


@functools.cache
def _thread_pools() -> ThreadpoolController:
    """Finding the libraries takes as long as a small fit, so it is done once."""
    return ThreadpoolController()


def _check_steps(steps: Any) -> None:
    if not isinstance(steps, int | np.integer) or steps < 1:
        raise UsageError(f"steps must be a whole number from 1, not {steps!r}")


def _names(signal: Any) -> list[str] | None:
    """The names of a pandas series or of a frame's columns, if they are distinct texts."""
    names = list(getattr(signal, "columns", [getattr(signal, "name", None)]))
    return names if all(isinstance(name, str) for name in names) and len(set(names)) == len(names) > 0 else None


def _ordered(signals: Any, names: list[str] | None, complaint: str = "u lacks the input") -> Any:
    """Pick the columns of a frame, or of each in a list, by name."""
    if isinstance(signals, list | tuple) and len(signals) and hasattr(signals[0], "columns"):
        return [_ordered(record, names, complaint) for record in signals]
    if names is None or not hasattr(signals, "columns") or _names(signals) is None:
        return signals
    if missing := [name for name in names if name not in signals.columns]:
        raise DataError(f"{complaint} {missing[0]!r}")
    return signals[names]
