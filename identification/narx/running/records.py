"""Running a model along a whole record. Tables are scaled and have the outputs first, and so are the results."""

import warnings
from dataclasses import replace

import numpy as np

from identification.data.records import Pairs, Signals, bridge_outputs, complete, unbroken_lengths
from identification.narx.functions.limits import DivergenceError, DivergenceWarning
from identification.narx.functions.team import Function, Team
from identification.narx.model import Model
from identification.narx.running.stepper import Stepper


def run(model: Model, table: np.ndarray, *, lead: int = 0, corrected: bool = False, first: int = 0) -> np.ndarray:
    """The free run of each stretch, from its first `lead` samples or as many as the model needs. NaN elsewhere.

    A `corrected` run replaces each output by the measured one, where there is one, before it goes on. `first` is the
    number of the table's first row in messages.
    """
    depth = max(lead, model.depth)
    if model.outputs > 1:
        return _run_together(model, table, depth, corrected, first)
    signals = Signals.of(table)
    (team,) = model.teams
    pairs = [member.regressors.pairs(signals, depth).in_runs_of(1 if corrected else None) for member in team.members]
    seen = table.copy()
    if not corrected:
        seen[pairs[0].rows, 0] = np.nan
    functions = _widened(team, model.excess(seen))
    outputs = np.full((len(table), 1), np.nan)
    runs = np.array([function.run(own) for function, own in zip(functions, pairs, strict=True)])
    outputs[pairs[0].rows, 0] = _checked(team, runs, first + pairs[0].rows)
    return outputs


def _run_together(model: Model, table: np.ndarray, depth: int, corrected: bool, first: int) -> np.ndarray:
    """Outputs that see each other must advance in step."""
    bridged = bridge_outputs(table, model.outputs)
    lengths = unbroken_lengths(bridged)
    outputs = np.full((len(table), model.outputs), np.nan)
    for row in np.flatnonzero(lengths > depth):
        if lengths[row] == depth + 1:
            stepper = Stepper(model, bridged[row - depth : row])
        try:
            outputs[row] = stepper.advance(table[row, model.outputs :])
        except DivergenceError:
            raise _diverged(first + row) from None
        if corrected:
            stepper.correct(table[row, : model.outputs])
    return outputs


def look_ahead(model: Model, table: np.ndarray, steps: int) -> np.ndarray:
    """Each output from the measured ones at least `steps` before it, or from those that start its stretch."""
    bridged = bridge_outputs(table, model.outputs)
    if steps >= unbroken_lengths(bridged).max(initial=0) - model.depth:
        return run(model, table)  # which takes one pass, and not one for each step
    if (complete(bridged) & ~complete(table)).any():
        # Interpolation would look into the future, so a missing output is the model's own prediction of it.
        predicted = run(model, table, corrected=True)
        if steps == 1:
            return predicted
        missing = np.isnan(table[:, : model.outputs]) & ~np.isnan(predicted)
        bridged[:, : model.outputs][missing] = predicted[missing]
    return _LookAhead(model, bridged).after(steps)


class _LookAhead:
    """Advances the predictions from all rows at once, a step at a time."""

    def __init__(self, model: Model, table: np.ndarray) -> None:
        self._model = model
        self._length = len(table)
        self._functions = [_widened(team, model.excess(table)) for team in model.teams]
        self._pairs: list[list[Pairs]] = []
        for output, team in enumerate(model.teams):
            signals = Signals(table[:, model.columns(output)], complete(table))
            self._pairs.append([member.regressors.pairs(signals, model.depth) for member in team.members])
        # The predictions over one step fewer, two fewer and so on: for each output its members', and last its team's.
        self._recent: list[list[np.ndarray]] = []

    def after(self, steps: int) -> np.ndarray:
        model = self._model
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(steps):
                self._recent = [list(map(self._next, range(model.outputs))), *self._recent[: model.depth]]
        rows = self._pairs[0][0].rows
        outputs = np.full((self._length, model.outputs), np.nan)
        for output, team in enumerate(model.teams):
            outputs[rows, output] = _checked(team, self._recent[0][output][:-1], rows)
        return outputs

    def _next(self, output: int) -> np.ndarray:
        team = self._model.teams[output]
        columns = self._model.columns(output)
        values = []
        for place, (member, pairs) in enumerate(zip(team.members, self._pairs[output], strict=True)):
            x = pairs.x.copy()
            for column, (signal, lag) in enumerate(member.regressors.lags.terms):
                if columns[signal] < self._model.outputs and lag <= len(self._recent):
                    made = np.flatnonzero(pairs.ages >= lag)
                    x[made, column] = self._recent[lag - 1][columns[signal]][-1 if signal else place, made - lag]
            values.append(self._functions[output][place](x))
        return np.vstack([values, team.combine(np.array(values))])


def _widened(team: Team, excess: float) -> list[Function]:
    """The members' functions, allowed to stray so many times as far before they count as diverged."""
    functions = [member.function for member in team.members]
    return [replace(own, limits=own.limits._replace(reach=own.limits.reach * excess)) for own in functions]


def _checked(team: Team, runs: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Combine the members' runs, with a warning if some diverged and an error if all did."""
    failures = [rows[np.isnan(own).argmax()] for own in runs if np.isnan(own).any()]
    if len(failures) == len(runs):
        raise _diverged(max(failures))
    if failures:
        message = f"{len(failures)} of the {len(runs)} averaged models diverged, and the result does without"
        warnings.warn(message, DivergenceWarning, stacklevel=4)
    return team.combine(runs)


def _diverged(sample: int) -> DivergenceError:
    return DivergenceError(f"the model diverged at sample {max(sample, 0)}; train it on data like these")
