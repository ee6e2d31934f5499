"""Fitting a model to a table of outputs and inputs: the scaling, and a search for each output."""

import contextlib
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from identification.data.cleaning import clean
from identification.data.columns import spans, spread
from identification.data.loops import Loop, find_loops, looks_unstable
from identification.data.memory import Regressors
from identification.data.records import Signals, bridge_outputs, complete
from identification.narx import cautions
from identification.narx.functions.limits import DivergenceError, Limits
from identification.narx.functions.team import Team
from identification.narx.model import Model
from identification.narx.running.records import run
from identification.narx.search.race import search
from identification.narx.settings import Settings
from kernelcore.errors import DataError

_MOST_CHECKED = 3000  # rows on which several outputs run together
_DRIFT = 1.3  # times an output's fold error
# Errors of free runs on the folds, as shares of the output's spread.
_UNDISTURBED = 0.1
_POOR = 0.5


def train(
    table: np.ndarray,
    breaks: np.ndarray,
    blank: Model,
    outputs: int,
    settings: Settings,
    progress: Callable[[float], None],
) -> Model:
    """Fit a table whose first columns are so many outputs, and whose `breaks` are the rows between records.

    `blank` is a model that has only its names and time step.
    """
    _check(_known_rows(table, outputs), outputs, blank)
    logged = table
    table, spikes = clean(logged, outputs, breaks, screen=settings.screen)
    known = _known_rows(table, outputs)
    model = replace(
        blank,
        teams=[Team([], 0)] * outputs,
        centres=known.mean(axis=0) if settings.scale else np.zeros(table.shape[1]),
        scales=spread(known) if settings.scale else np.ones(table.shape[1]),
        ranges=np.array([known.min(axis=0), known.max(axis=0)]),
    )
    scaled = model.scaled(table)
    settings = settings.model_copy(update={"horizon": settings.horizon_for(model.inputs)})
    cautions.name_spikes(model.signal_names, logged, spikes)
    teams = []
    is_open = True
    for output in range(outputs):
        loops = _loops(model, scaled, output, settings)
        cautions.name_controllers(model, output, loops)
        is_open &= not any(loop.is_closed for loop in loops)
        teams.append(_team(model, scaled, output, settings, loops, _part_of(progress, output, outputs)))
    model = replace(model, teams=teams)
    if outputs > 1 and not settings.horizon and is_open and not any(team.feedback for team in teams):
        model = _settle_coupling(model, scaled, settings)
    cautions.name_weaknesses(model, model.scaled(known).std(axis=0), settings)
    progress(1.0)
    return model


def _known_rows(table: np.ndarray, outputs: int) -> np.ndarray:
    """The rows that have every input and a measured output, with the other outputs interpolated."""
    measured = np.where(complete(table[:, outputs:])[:, None], table[:, :outputs], np.nan)
    known = bridge_outputs(table, outputs)[~np.isnan(measured).all(axis=1)]
    return known[complete(known)]


def _part_of(progress: Callable[[float], None], part: int, parts: int) -> Callable[[float], None]:
    return lambda done: progress((part + done) / parts)


def _loops(model: Model, scaled: np.ndarray, output: int, settings: Settings) -> list[Loop]:
    """What is known of feedback from an output to each input. Whoever gives lag 0 knows that the plant has it."""
    if settings.feedback is False:
        return [Loop()] * model.inputs
    loops = find_loops(_signals(model, scaled, output), model.inputs, known=bool(settings.feedback))
    if any(0 in lags for lags in settings.u_lags or ()):
        return [loop._replace(is_doubtful=False) for loop in loops]
    return loops


def _team(
    model: Model,
    scaled: np.ndarray,
    output: int,
    settings: Settings,
    loops: list[Loop],
    progress: Callable[[float], None],
) -> Team:
    """Find one output's team by its free runs, or under feedback by its errors one step ahead.

    A controller passes disturbances on to the input, and a fit of free runs would take them for the input's effect.
    An error one step ahead is new, so no earlier input can know of it. Free runs still serve if they leave so little
    unexplained that the disturbances must be small.
    """
    controlled = [index for index, loop in enumerate(loops) if loop.acts_at_once]

    def found(*, feedback: bool, progress: Callable[[float], None]) -> Team:
        own = settings.model_copy(update={"feedback": feedback, "horizon": 1 if feedback else settings.horizon})
        return replace(_search(model, scaled, output, own, progress, controlled=controlled), feedback=feedback)

    if settings.horizon or settings.feedback is False:
        return found(feedback=False, progress=progress)
    spread = np.nanstd(scaled[:, output])
    if any(loop.is_controller_alone for loop in loops):
        return found(feedback=True, progress=progress)
    if any(loop.is_closed for loop in loops):
        with contextlib.suppress(DivergenceError):
            team = found(feedback=False, progress=_part_of(progress, 0, 2))
            if team.error is not None and team.error < _UNDISTURBED * spread:
                return team
        return found(feedback=True, progress=_part_of(progress, 1, 2))
    team = found(feedback=False, progress=progress)
    # An unstable plant cannot run free, and only feedback can have kept it in range, however little that shows.
    if (team.error or 0) > _POOR * spread and looks_unstable(_signals(model, scaled, output)):
        ahead = found(feedback=True, progress=lambda _: None)
        return ahead if ahead.is_unstable else team
    return team


def _signals(model: Model, scaled: np.ndarray, output: int) -> Signals:
    """The signals that one output's team is fitted on. It sees the other outputs as measured."""
    bridged = bridge_outputs(scaled, model.outputs)
    return Signals(bridged[:, model.columns(output)], complete(bridged) & ~np.isnan(scaled[:, output]))


def _search(
    model: Model,
    scaled: np.ndarray,
    output: int,
    settings: Settings,
    progress: Callable[[float], None],
    *,
    controlled: Sequence[int] = (),
    alone: bool = False,
) -> Team:
    """Find one output's team, which does not see the other outputs if it is to be `alone`."""
    signals = _signals(model, scaled, output)
    others = model.outputs - 1
    if settings.y_lags is None or (model.inputs and settings.u_lags is None):
        from identification.narx.search.lags import propose_regressors  # which alone needs scikit-learn

        field = propose_regressors(signals, settings, others, list(controlled))
    else:
        field = [Regressors(settings.lags(model.inputs, others))]
    for other in range(model.inputs, model.inputs + others) if alone else ():
        field = [own for own in dict.fromkeys(regressors.without(other) for regressors in field) if own.count]
    limits = Limits.of(signals.values[signals.measured], saturation=settings.saturation)
    return search(signals, field, settings, limits, progress)


def _settle_coupling(model: Model, scaled: np.ndarray, settings: Settings) -> Model:
    """Make sure that the outputs also run well together, on each other's simulated values.

    An output may lean on another one's measurements, which a run does not have. It is then fitted again without the
    others, and that team stays if the run together is the better for it.
    """
    first = int(complete(scaled).argmax())
    table = scaled[first : first + _MOST_CHECKED]
    errors = _errors_together(model, table)
    for output in range(model.outputs) if settings.y_lags is None else ():
        team = model.teams[output]
        if team.error is not None and errors[output] > _DRIFT * team.error and any(team.lags.u[model.inputs :]):
            teams = list(model.teams)
            teams[output] = _search(model, scaled, output, settings, lambda _: None, alone=True)
            other_errors = _errors_together(replace(model, teams=teams), table)
            if np.log(other_errors).sum() <= np.log(errors).sum():
                model = replace(model, teams=teams)
                errors = other_errors
    return replace(model, teams=list(map(_with_error_of, model.teams, errors)))


def _errors_together(model: Model, table: np.ndarray) -> np.ndarray:
    try:
        with warnings.catch_warnings(action="ignore"):
            return np.sqrt(np.nanmean((run(model, table) - table[:, : model.outputs]) ** 2, axis=0)) + 1e-12
    except DivergenceError:
        return np.full(model.outputs, np.inf)


def _with_error_of(team: Team, error: float) -> Team:
    """Widen a team's intervals if its run with the others errs more than it did on the folds."""
    if not team.error or not team.error < error < np.inf:
        return team
    quantiles = {
        steps: own * (1 if steps == 1 else error / team.error) for steps, own in team.margins.quantiles.items()
    }
    return replace(team, margins=replace(team.margins, quantiles=quantiles))


def _check(known: np.ndarray, outputs: int, blank: Model) -> None:
    """Refuse complete training rows from which nothing can be learnt."""
    if len(known) < 2:
        raise DataError(f"only {len(known)} training row(s) have a value for the output and for every input")
    still_outputs, still_inputs = np.split(spans(known) == 0, [outputs])
    if still_outputs.any():
        which = f" {_listed(still_outputs, blank.output_names)}" * (outputs > 1)
        raise DataError(
            f"the output{which} never changes in the rows that have every value, so there is nothing to fit"
        )
    idle = _listed(still_inputs, blank.input_names)
    complaint = f"input {idle} never changes in the training rows, so its effect cannot be learnt"
    if idle and still_inputs.all():
        raise DataError(f"{complaint}; train on rows in which it does, or with no input")
    if idle:
        warnings.warn(complaint, stacklevel=4)


def _listed(marked: np.ndarray, names: list[str] | None) -> str:
    return ", ".join(repr(names[place]) if names else str(place + 1) for place in np.flatnonzero(marked))
