"""How a model does on rows that it was not fitted on, beside the linear ARX model with the same lags."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from identification.data.scores import goodness_of_fit, rmse
from identification.narx.estimator import NARX
from identification.narx.functions.limits import DivergenceError
from kernelcore.errors import DataError


class Outputs(NamedTuple):
    """NaN in the rows that are not scored."""

    run: np.ndarray
    one_step: np.ndarray


@dataclass(frozen=True)
class Validation:
    """`signals` hold the scored rows and those that start their runs. `linear` is None if ARX diverged."""

    model: NARX
    rows: np.ndarray
    signals: np.ndarray
    outputs: Outputs
    linear: Outputs | None

    @property
    def run_name(self) -> str:
        horizon = self.model.settings.horizon_for(self.signals.shape[1] - 1)
        return f"{horizon}-step" if horizon else "free-run"

    @property
    def scored(self) -> int:
        return int(np.isfinite(self.outputs.run).sum())

    def table(self) -> str:
        y = self.signals[:, 0]
        lines = [f"{'':6}{self.run_name + ' RMSE':>14}{'fit':>9}{'one-step RMSE':>16}{'support vectors':>18}"]
        for name, outputs, size in (("NARX", self.outputs, self.model.n_support_), ("ARX", self.linear, 0)):
            if outputs is None:
                lines.append(f"{name:6}{'diverged':>14}")
            else:
                run, fit, step = rmse(y, outputs.run), goodness_of_fit(y, outputs.run), rmse(y, outputs.one_step)
                lines.append(f"{name:6}{run:#14.4g}{fit:9.1%}{step:#16.4g}{size:18}")
        return "\n".join(lines)


def validate(model: NARX, training: np.ndarray, signals: np.ndarray, scored: np.ndarray) -> Validation:
    """Score the rows marked `scored`, starting each run from the measured samples just before it.

    `training` and `signals` have the output first, and NaN in the gaps.
    """
    needed = np.convolve(scored, np.ones(model.max_lag_ + 1))[model.max_lag_ :] > 0
    rows = np.flatnonzero(needed | np.append(False, needed[:-1]))  # with a gap after each stretch
    shown = np.where(needed[rows, None], signals[rows], np.nan)
    u, y, horizon = shown[:, 1:], shown[:, 0], model.settings.horizon_for(shown.shape[1] - 1)

    def outputs_of(narx: NARX) -> Outputs:
        both = narx.predict(u, y, horizon) if horizon else narx.free_run(u, y), narx.predict(u, y)
        return Outputs(*np.where(scored[rows], both, np.nan))

    outputs = outputs_of(model)
    if np.isnan(outputs.run).all():
        raise DataError(f"no held-out row follows {model.max_lag_} unbroken ones, so there is nothing to validate on")
    arx = NARX(model.y_lags_, model.u_lags_, n_support=0, refine=False, saturation=False)
    try:
        linear = outputs_of(arx.fit(training[:, 1:], training[:, 0]))
    except DivergenceError:
        linear = None
    return Validation(model, rows, shown, outputs, linear)
