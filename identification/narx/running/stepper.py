"""A model that advances one sample at a time and keeps its own state."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np

from identification.data.memory import Memory
from identification.data.records import as_table
from identification.narx.functions.limits import DivergenceError, DivergenceWarning
from identification.narx.functions.margins import NO_MARGINS, check_level
from identification.narx.functions.team import Member
from identification.narx.model import Model
from kernelcore.errors import DataError, UsageError

_RECENT = 20  # measurements
_DEVIATIONS = 1.96  # that hold 95% of normal errors


class _Runner(NamedTuple):
    """A member, and where in the stepper's past each of its lagged regressors is."""

    member: Member
    rows: np.ndarray
    columns: np.ndarray


class Stepper:
    """Gives the outputs of `NARX.simulate` one by one, for a control loop. Get one from `NARX.stepper`.

    From the outputs that are measured, it estimates a constant disturbance, such as a change of load, which it adds
    to each step. Each error moves the estimate by the share `adaptation`: 0.1 unless `NARX.stepper` is given another.
    So its predictions have no lasting offset, and nor has a controller that plans by them.

    `copy.deepcopy` of a stepper can try out inputs without disturbing the original.
    """

    def __init__(self, model: Model, history: np.ndarray) -> None:
        """`history` has the last measured samples, scaled, with the outputs first."""
        self._model = model
        self._excess = model.excess(history)
        self._teams: list[list[_Runner]] = []
        self._filters: dict[Memory, np.ndarray] = {}
        self._filtered: dict[Memory, np.ndarray] = {}  # the columns of the past that each bank of filters sees
        # Row k of the past is k samples ago. It has a column for each signal, and then each member's own output.
        self._sources = list(range(history.shape[1]))
        for output, team in enumerate(model.teams):
            self._teams.append([self._add(member, output, history) for member in team.members])
        self._past = np.zeros((model.depth + 1, len(self._sources)))
        self._past[1:] = history[::-1][: model.depth, self._sources]
        self._past[0] = np.nan  # no step has been made that a measurement could be compared with
        self._disturbances = np.zeros(len(self._sources))  # those of the members' columns are used
        self._ages = np.zeros(model.outputs, int)  # the steps since each output was last measured
        self._recent = np.ones(model.outputs)  # the mean square of the last errors, as a share of that on the folds

    def _add(self, member: Member, output: int, history: np.ndarray) -> _Runner:
        columns = np.array(self._model.columns(output))
        if memory := member.regressors.memory:
            self._filters[memory] = memory.states(history[:, columns])[-1]
            self._filtered[memory] = columns[list(memory.inputs)]
        columns[0] = len(self._sources)
        self._sources.append(output)
        signals, lags = np.transpose(member.regressors.lags.terms or np.empty((0, 2), int))
        return _Runner(member, lags, columns[signals])

    @classmethod
    def held(cls, model: Model, levels: np.ndarray) -> Self:
        """A stepper whose scaled outputs and inputs have been at these levels for ever."""
        stepper = cls(model, np.tile(levels, (model.depth + 1, 1)))
        for memory, columns in stepper._filtered.items():
            stepper._filters[memory] = np.repeat(levels[columns], memory.filters)
        return stepper

    def step(self, u: Any = None, measured: Any = None) -> Any:
        """Take the inputs of the next sample, and return its output, or an array of several.

        `measured` is the output of the sample before, which then replaces the model's own, as in `NARX.predict`, and
        updates the disturbance. None or NaN lets the model run on.
        """
        model = self._model
        names = model.input_names if hasattr(u, "keys") else None
        if missing := [name for name in names or () if name not in u]:
            raise DataError(f"u lacks the input {missing[0]!r}")
        inputs = _values([u[name] for name in names] if names else u, "u", model.inputs)
        if np.isnan(inputs).any():
            raise DataError("an input is missing; start a new stepper after a gap")
        if measured is not None:
            outputs = _values(measured, "measured", model.outputs)
            outputs = (outputs - model.centres[: model.outputs]) / model.scales[: model.outputs]
            self._learn_from(outputs)
            self.correct(outputs)
        self._ages += 1
        outputs = model.unscaled(
            self.advance((inputs - model.centres[model.outputs :]) / model.scales[model.outputs :])
        )
        return outputs if model.outputs > 1 else float(outputs[0])

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """The lower and upper ends of a prediction interval around the outputs of the last step.

        It widens with the steps since the last measurement, and if the recent errors exceed those on the folds.
        """
        check_level(level)
        model = self._model
        if not self._ages.all():
            raise UsageError("an interval needs a step before it")
        margins = [team.margin(level, age, age) for team, age in zip(model.teams, self._ages, strict=True)]
        if any(margin is None for margin in margins):
            raise UsageError(NO_MARGINS)
        widths = np.array(margins) * np.sqrt(np.maximum(self._recent, 1))
        lower, upper = (model.unscaled(self._past[0, : model.outputs] + side * widths) for side in (-1, 1))
        return (lower, upper) if model.outputs > 1 else (float(lower[0]), float(upper[0]))

    def _learn_from(self, outputs: np.ndarray) -> None:
        """Compare the last step with its measured scaled outputs."""
        for output, (team, measured) in enumerate(zip(self._model.teams, outputs, strict=True)):
            if np.isnan(measured) or not (age := self._ages[output]):
                continue
            own = np.equal(self._sources, output)
            # An error that has built up over several steps is due to the disturbance of all of them.
            self._disturbances[own] += team.adaptation / age * np.nan_to_num(measured - self._past[0, own])
            if usual := team.margin(0.95, age, age):
                square = ((measured - self._past[0, output]) * _DEVIATIONS / usual) ** 2
                self._recent[output] += (square - self._recent[output]) / _RECENT
            self._ages[output] = 0

    def correct(self, outputs: np.ndarray) -> None:
        """Replace the last scaled outputs by measured ones, except where those are NaN."""
        if self._model.depth:
            measured = np.append(outputs, np.full(self._model.inputs, np.nan))[self._sources]
            np.copyto(self._past[1], measured, where=~np.isnan(measured))

    def advance(self, inputs: np.ndarray) -> np.ndarray:
        """As `step`, for scaled signals that were checked."""
        model = self._model
        now = self._past[0]
        place = len(model.centres)
        now[: model.outputs] = np.nan
        now[model.outputs : place] = inputs
        self._excess = max(self._excess, model.excess(now[:place]))
        for output, (team, runners) in enumerate(zip(model.teams, self._teams, strict=True)):
            own = slice(place, place + len(runners))
            now[own] = list(map(self._value, runners, self._disturbances[own]))
            now[output] = team.combine(now[own, None])[0]
            place = own.stop
        if np.isnan(now).any():
            if np.isnan(now[: model.outputs]).any():
                raise DivergenceError("the model diverged; train it on data like these")
            warnings.warn("an averaged model diverged, and the result does without", DivergenceWarning, stacklevel=3)
        for memory, columns in self._filtered.items():
            carry, drive = memory.transition
            self._filters[memory] = carry @ self._filters[memory] + drive @ now[columns]
        self._past[1:] = self._past[:-1]
        return now[: model.outputs].copy()

    def _value(self, runner: _Runner, disturbance: float) -> float:
        _, _, regressors, function = runner.member
        point = self._past[runner.rows, runner.columns]
        value = function.at(np.append(point, self._filters[regressors.memory]) if regressors.memory else point)
        value += disturbance
        centre, reach, (low, high) = function.limits
        return min(max(value, low), high) if abs(value - centre) <= reach * self._excess else np.nan

    @property
    def state(self) -> np.ndarray:
        """All that the next outputs depend on, besides the next inputs, as one scaled vector. It may be set."""
        return np.concatenate([self._past[1:].ravel(), *self._filters.values()])

    @state.setter
    def state(self, state: np.ndarray) -> None:
        start = self._past[1:].size
        self._past[1:] = state[:start].reshape(self._past[1:].shape)
        for memory, filters in self._filters.items():
            self._filters[memory] = state[start : start + len(filters)].copy()
            start += len(filters)


def _values(values: Any, what: str, count: int) -> np.ndarray:
    array = np.empty(0) if values is None else as_table(np.ravel(values), what)[:, 0]
    if len(array) != count:
        raise DataError(f"{what} must have {count} value(s) for this model, not {len(array)}")
    return array
