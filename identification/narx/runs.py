"""Running a model along a table that may lack some inputs, and some or all outputs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from identification.narx.estimator import NARX
from identification.narx.functions.limits import DivergenceError


class Runs(NamedTuple):
    """A model's outputs along a table."""

    outputs: np.ndarray
    made: np.ndarray  # marks the outputs that are no mere copies of measured ones
    from_rest: list[int]  # the rows at which a run starts at rest, for want of measured outputs


def run_along(
    model: NARX,
    u: np.ndarray,
    y: np.ndarray,
    breaks: np.ndarray,
    *,
    steps: int | None,
    initial: float | None,
    line_of: Callable[[int], int],
) -> Runs:
    """Start a new run at each of the `breaks` and after each gap in the inputs. `line_of` numbers a row in messages."""
    runs = Runs(np.full(len(y), np.nan), np.ones(len(y), bool), [])
    depth = model.max_lag_
    gaps = np.isnan(u).any(axis=1)
    for rows in np.split(np.arange(len(y)), np.union1d(breaks, np.flatnonzero(np.diff(gaps)) + 1)):
        if not len(rows) or gaps[rows[0]]:
            continue
        try:
            if steps:
                runs.outputs[rows] = model.predict(u[rows], y[rows], steps)
            elif initial is not None:
                held = u[np.append(np.full(depth, rows[0]), rows)]
                runs.outputs[rows] = model.simulate(held, np.full(depth, initial))[depth:]
            elif len(rows) >= depth and np.isfinite(y[rows[:depth]]).all():
                runs.outputs[rows] = model.simulate(u[rows], y[rows[:depth]])
                runs.made[rows[:depth]] = False
            else:
                runs.from_rest.append(rows[0])
                runs.outputs[rows] = model.simulate(u[rows])
        except DivergenceError as error:
            raise DivergenceError(f"in the run that starts at row {line_of(rows[0])}, {error}") from None
    return runs
