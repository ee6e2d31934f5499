"""The public path: plan, fit, and both in one."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from kernelcore.errors import UsageError
from thinning.intake import standardise
from thinning.observations import DIMENSION, without_deciding
from thinning.points.as_measured import has_radiances, refuse_blended_classes, with_advice
from thinning.points.background_skill import why_background_is_useless
from thinning.points.gathering import gather
from thinning.points.points import INDEX, Points
from thinning.result.emit import emit
from thinning.result.misfits import measure_misfits
from thinning.result.selection import Prepared, Selection
from thinning.settings import Settings
from thinning.sharing import shared_with
from thinning.tessellation.batches import Executor, Rounds

_SCENES = "thinning.methods.scenes.choice:prepare"


@dataclass(frozen=True)
class Plan:
    """A granule that is sorted, screened and cut into batches. It can be pickled."""

    observations: xr.Dataset
    settings: Settings
    prepared: Prepared


class _NothingToThin(NamedTuple):
    points: Points

    def select(self, rounds: Rounds) -> Selection:
        misfits = measure_misfits(self.points, np.empty(0, INDEX), 0, [], self.points.values)
        return Selection(self.points, self.points.rows, self.points.values, misfits, 0.0, 0.0, 0.0)


def plan(observations: xr.Dataset, settings: Settings | None = None, *, executor: Executor | None = None) -> Plan:
    """Stage one of `thin`: everything that comes before the fits. It uses the executor only if that has threads here.

    >>> import stream
    >>> plan(stream.simulate(duration="1min"), Settings(keep=0.05)).settings.keep
    0.05
    """
    observations = with_advice(standardise(observations))
    settings = settings or Settings()
    if not settings.emits_raw(observations.attrs):
        refuse_blended_classes(observations)
    with shared_with(executor, observations.sizes[DIMENSION]):
        points = gather(observations, settings)
        if settings.background is None and (reason := why_background_is_useless(points)):
            observations = observations.assign_attrs(background_ignored=reason)
            settings = settings.model_copy(update={"background": False, "background_check": None})
            points = gather(observations, settings)
        if not len(points):
            return Plan(without_deciding(observations), settings, _NothingToThin(points))
        prepare = pkgutil.resolve_name(_SCENES if _chooses_scenes(observations, settings) else settings.traits.prepare)
        return Plan(without_deciding(observations), settings, prepare(points, observations, settings))


def _chooses_scenes(observations: xr.Dataset, settings: Settings) -> bool:
    """Whether the default method keeps clear scenes and fits nothing, as for radiances that stay as measured."""
    if settings.is_forecast_aware and settings.emits_raw(observations.attrs) and has_radiances(observations):
        return True
    if settings.choose_on and settings.traits.has_model:  # the other methods pick places without looking at values
        raise UsageError("--choose-on is for radiances that the default method writes as measured")
    return False


def fit(
    planned: Plan, *, executor: Executor | None = None, progress: Callable[[float], object] | None = None
) -> xr.Dataset:
    """Stage two of `thin`: the fits, and the thinned dataset.

    >>> import stream
    >>> winds = stream.simulate(duration="1min")
    >>> fit(plan(winds)).identical(thin(winds))
    True
    """
    with shared_with(executor, planned.observations.sizes[DIMENSION]):
        selection = planned.prepared.select(Rounds(executor, progress))
        thinned = emit(planned.observations, planned.settings, selection)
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
    """Thin observations to the few that carry the field or, where there is a background, what that gets wrong.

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
        The threads of `stream.open_executor` also share the steps around the fits.
    progress
        Called now and then with the share of the work that is done.

    Returns
    -------
    xarray.Dataset
        The kept rows with their values, misfits and counts, and the model that `restore` needs.

    Examples
    --------
    >>> import stream
    >>> winds = stream.simulate(duration="3min")
    >>> kept = thin(winds, keep=0.05)
    >>> round(kept.sizes["obs"] / winds.sizes["obs"], 2)
    0.05
    """
    settings = settings or Settings()
    planned = plan(observations, settings.replacing(**changes) if changes else settings, executor=executor)
    return fit(planned, executor=executor, progress=progress)
