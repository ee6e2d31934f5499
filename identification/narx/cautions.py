"""What a fit tells its user to beware of."""

import warnings

import numpy as np

from identification.data.loops import Loop
from identification.narx.model import LEAST_FIT, Model
from identification.narx.settings import DELAYS_PER_LAG, Settings


class PoorFitWarning(UserWarning):
    """On the folds, the model does no better than the mean of the output."""


class FeedbackWarning(UserWarning):
    """The record may show a controller, and not the plant."""


class UnstableModelWarning(UserWarning):
    """The model's free run grows without bound."""


def _warn(message: str, kind: type[Warning] = UserWarning) -> None:
    warnings.warn(message, kind, stacklevel=5)  # the caller of `NARX.fit`


def name_spikes(names: list[str], table: np.ndarray, spikes: np.ndarray) -> None:
    """Say which values of a table were taken for spikes."""
    for name, values, marked in zip(names, table.T, spikes.T, strict=True):
        if len(rows := np.flatnonzero(marked)):
            worst = values[rows[np.abs(values[rows] - np.nanmedian(values)).argmax()]]
            _warn(
                f"the fit leaves out {len(rows):,} spike(s) of {name}, such as {worst:g}; "
                "set screen to false if they are real"
            )


def name_controllers(model: Model, output: int, loops: list[Loop]) -> None:
    """Say where the record cannot tell the plant from its controller."""
    name = model.signal_names[output]
    for input_name, loop in zip(model.signal_names[model.outputs :], loops, strict=True):
        if loop.is_controller_alone:
            _warn(
                f"{input_name} is set by feedback from {name} and by hardly anything else, so the record shows the "
                "controller and little of the plant; log it with changes of the set point, or add a signal to "
                f"{input_name}",
                FeedbackWarning,
            )
        elif loop.is_doubtful:
            _warn(
                f"{input_name} and {name} move together within one sample. If the record was logged under feedback, "
                "the model shows the controller and not the plant: set feedback to true, and use a record in which "
                "the set point changes. If it was not, set feedback to false",
                FeedbackWarning,
            )


def name_weaknesses(model: Model, spreads: np.ndarray, settings: Settings) -> None:
    """Say if a fitted model is poor, unstable or slow to start. `spreads` are those of the scaled outputs."""
    for name, team, spread in zip(model.signal_names, model.teams, spreads, strict=False):
        if team.error is not None and team.error > (1 - LEAST_FIT) * spread:
            _warn(
                f"on the folds, the model of {name} does hardly better than its mean; an input may be missing, the "
                "lags too short (raise max_lag), or the plant may drift or be unstable (set a horizon)",
                PoorFitWarning,
            )
        if team.is_unstable:
            _warn(
                f"the model of {name} is unstable, with a pole of size {team.pole:.5g}, so a long free run will "
                "diverge; use it to predict a few steps ahead, or to design a controller",
                UnstableModelWarning,
            )
    usual = (DELAYS_PER_LAG + 1) * settings.max_lag
    if settings.u_lags is None and max(map(max, filter(None, model.lags.u)), default=0) > usual:
        _warn(
            f"a dead time beyond {DELAYS_PER_LAG} times max_lag was found, so a run needs {model.depth} "
            "samples to start from"
        )
