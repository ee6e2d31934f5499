"""Running a model along a table that may lack some inputs, and some or all outputs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from identification.data.records import bridge_outputs, complete
from identification.narx.estimator import NARX
from identification.narx.functions.limits import DivergenceError


class Runs(NamedTuple):
    """A model's outputs along a table, a column each."""

    outputs: np.ndarray
    made: np.ndarray  # marks the rows that are no mere copies of measured ones
    from_rest: list[int]  # the rows at which a run starts at rest, for want of measured outputs


def run_along(
    model: NARX,
    u: np.ndarray,
    y: np.ndarray,
    breaks: np.ndarray,
    *,
    steps: int | None,
    initial: list[float] | None,
    line_of: Callable[[int], int],
) -> Runs:
    """Start a new run at each of the `breaks` and after each gap in the inputs. `line_of` numbers a row in messages."""
    runs = Runs(np.full(y.shape, np.nan), np.ones(len(y), bool), [])
    gaps = np.isnan(u).any(axis=1)
    for rows in np.split(np.arange(len(y)), np.union1d(breaks, np.flatnonzero(np.diff(gaps)) + 1).astype(int)):
        if not len(rows) or gaps[rows[0]]:
            continue
        try:
            if steps:
                outputs = model.predict(u[rows], y[rows], steps)
            elif initial:
                held = u[np.append(np.full(model.max_lag_, rows[0]), rows)]
                outputs = model.simulate(held, np.tile(initial, (model.max_lag_, 1)))[model.max_lag_ :]
            else:
                outputs = _from_measurements(model, u[rows], y[rows], rows, runs)
        except DivergenceError as error:
            raise DivergenceError(f"in the run that starts at row {line_of(rows[0])}, {error}") from None
        runs.outputs[rows] = outputs.reshape(len(rows), -1)
    return runs


def _from_measurements(model: NARX, u: np.ndarray, y: np.ndarray, rows: np.ndarray, runs: Runs) -> np.ndarray:
    """Run from rest up to the first measured outputs, and from there as `free_run` does. Notes both in `runs`."""
    bridged = bridge_outputs(np.hstack([y, u]), y.shape[1])[:, : y.shape[1]]
    first = int(complete(bridged).argmax())
    start = bridged[first : first + model.max_lag_]
    if len(start) < model.max_lag_ or np.isnan(start).any():
        runs.from_rest.append(rows[0])
        return model.simulate(u)
    runs.made[rows[first : first + model.max_lag_]] = False
    if not first or not model.max_lag_:
        return model.simulate(u, start)
    runs.from_rest.append(rows[0])
    return np.concatenate([model.simulate(u[:first]), model.simulate(u[first:], start)])
