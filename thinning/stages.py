"""The public path: plan, fit, and both in one."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import xarray as xr

from thinning.intake import standardise
from thinning.points.points import INDEX, gather
from thinning.result.emit import Source, emit
from thinning.result.misfits import measure_misfits
from thinning.result.selection import Selection
from thinning.settings import Settings
from thinning.tessellation.batches import Executor, Rounds
from thinning.tessellation.survey import survey


class Prepared(Protocol):
    """A method, ready to run on one granule."""

    def select(self, rounds: Rounds) -> Selection: ...


@dataclass(frozen=True)
class Plan:
    """A granule that is sorted, screened and cut into batches. It can be pickled."""

    source: Source
    prepared: Prepared | None  # None if there is nothing to thin


def _method_module(settings: Settings) -> Any:
    """The module whose `prepare` starts a method. It is imported late so that a run loads only its own."""
    name = {"lssvr": "lssvr.tolerance" if settings.tolerance else "lssvr.rounds", "svr": "svr"}
    return importlib.import_module(f"thinning.methods.{name.get(settings.method, 'baselines')}")


def plan(observations: xr.Dataset, settings: Settings | None = None) -> Plan:
    """Stage one of `thin`: everything that comes before the fits."""
    observations, settings = standardise(observations), settings or Settings()
    points, spikes, prepared = gather(observations, settings), np.empty(0, np.int64), None
    if len(points) and settings.method in ("lssvr", "svr"):
        surveyed = survey(points, observations, settings)
        points, spikes = surveyed.points, surveyed.spike_rows
        prepared = _method_module(settings).prepare(surveyed, settings)
    elif len(points):
        prepared = _method_module(settings).prepare(points, observations, settings)
    return Plan(Source(observations, settings, points, spikes), prepared)


def fit(
    planned: Plan, *, executor: Executor | None = None, progress: Callable[[float], object] | None = None
) -> xr.Dataset:
    """Stage two of `thin`: the fits, and the thinned dataset."""
    if planned.prepared is None:
        points = planned.source.points
        selection = Selection(
            points.rows, points.values, measure_misfits(points, np.empty(0, INDEX), 0, []), 0.0, 0.0, 0.0
        )
    else:
        selection = planned.prepared.select(Rounds(executor, progress))
    thinned = emit(planned.source, selection)
    if progress:
        progress(1.0)
    return thinned


def thin(
    observations: xr.Dataset,
    settings: Settings | None = None,
    *,
    executor: Executor | None = None,
    progress: Callable[[float], object] | None = None,
    **changes: Any,
) -> xr.Dataset:
    """Thin observations to the few that carry the field.

    The result depends only on the observations and the settings: not on the order of the rows, nor on the executor.

    Parameters
    ----------
    observations
        On the dimension `obs`, with `lat`, `lon` and optionally `time`. Every data variable is fitted; see
        `thinning.observations`. Rows with a missing position, time or value are counted and left out.
    settings, **changes
        `Settings`, and any of its fields as keywords, such as `keep=0.05` or `method="svr"`.
    executor
        Anything with a `map` like that of `concurrent.futures.Executor`. By default this thread does the work.
    progress
        Called now and then with the share of the work that is done.

    Returns
    -------
    xarray.Dataset
        The kept rows with their values, misfits and counts, and the model that `restore` needs.
    """
    settings = settings or Settings()
    planned = plan(observations, settings.replacing(**changes) if changes else settings)
    return fit(planned, executor=executor, progress=progress)
