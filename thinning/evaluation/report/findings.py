"""Gather what a report says."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import xarray as xr

import thinning
from kernelcore.errors import UsageError
from thinning.companions import BACKGROUND
from thinning.evaluation.comparison import verdict
from thinning.evaluation.comparison.sample import sample_statistics
from thinning.evaluation.comparison.scores import has_companion
from thinning.evaluation.comparison.sites import point_of_row
from thinning.evaluation.comparison.table import (
    METHODS,
    check_methods,
    compare,
    default_splits,
    on_equal_terms,
    with_method,
)
from thinning.observations import DIMENSION, MODEL_GRID, SCENES
from thinning.settings import Settings

_USUAL_RIVAL = "superob"
_OF_SCENES = "These scores do not judge a choice of clear scenes: they count the cloud that it leaves out as error."
_OF_ALL_SCALES = (
    "Every method was scored on all scales, as with --model-grid 0. By default, tsvr thin leaves out what the "
    "forecast's grid cannot resolve."
)
_OF_MODEL_GRID = "These scores count what --model-grid leaves out as error; omit it to compare on equal terms."
_FRACTIONS = (0.02, 0.05, 0.1, 0.25, 0.5)  # kept, along the curves of error


@dataclass(frozen=True)
class Findings:
    """The results of comparing the methods on one file."""

    observations: xr.Dataset
    kept: xr.Dataset  # what `thin` makes of all the observations
    table: pd.DataFrame  # from `compare`
    sample: pd.DataFrame | None  # from `sample_statistics`, if there is a background
    rival: str
    splits: int
    remarks: tuple[str, ...] = ()  # on what the scores can say under these settings

    @property
    def score(self) -> str:
        """The score that the verdict rests on."""
        return verdict.deciding_score(self.table)

    @property
    def verdict(self) -> list[str]:
        return [*verdict.verdict(self.table, self.rival), *self.remarks]

    @property
    def summary(self) -> pd.DataFrame:
        """Each method's row of the deciding score, with the fraction it must keep `to_match` the first, in words."""
        rows = verdict.at_asked(self.table, self.score)
        needs = verdict.needs(self.table, self.score)
        return rows.assign(to_match=[str(needs.get(method, verdict.Need(kept))) for method, kept in rows.kept.items()])


def choose_rival(settings: Settings, rival: str | None) -> str:
    """The method that the verdict is against: by default superobbing or, if that is being judged, our own."""
    if rival is None:
        return _USUAL_RIVAL if settings.method != _USUAL_RIVAL else Settings().method
    check_methods([rival])
    if rival == settings.method:
        raise UsageError(f"{rival} cannot be compared against itself; change --against or --method")
    return rival


def examine(
    observations: xr.Dataset,
    settings: Settings,
    *,
    rival: str | None = None,
    methods: Sequence[str] = METHODS,
    fractions: Sequence[float] = _FRACTIONS,
    splits: int | None = None,
    executor: Any = None,
    progress: Callable[[float], object] | None = None,
) -> Findings:
    """Compare the methods, and thin all the observations as `thin` would. The arguments are those of `compare`."""
    rival = choose_rival(settings, rival)
    asked, settings = settings, on_equal_terms(settings, observations)
    points = point_of_row(observations, settings)
    distinct = int(points.max(initial=-1)) + 1
    splits = splits or default_splits(distinct)
    table = compare(
        observations,
        settings,
        methods=[rival, *methods],
        fractions=fractions,
        splits=splits,
        executor=executor,
        progress=progress,
    )
    kept = thinning.thin(observations, settings, executor=executor)
    sample = None
    if has_companion(observations, BACKGROUND):
        keep = kept.sizes[DIMENSION] / distinct
        thinned = {str(settings.method): kept}
        for method in table.method.unique()[1:]:
            thinned[method] = thinning.thin(observations, with_method(settings, method, keep), executor=executor)
        sample = sample_statistics(observations.isel({DIMENSION: points >= 0}), thinned)
    remarks = {
        _OF_SCENES: SCENES in kept.attrs,
        _OF_ALL_SCALES: settings != asked,
        _OF_MODEL_GRID: kept.attrs.get(MODEL_GRID),
    }
    return Findings(observations, kept, table, sample, rival, splits, tuple(filter(remarks.get, remarks)))
