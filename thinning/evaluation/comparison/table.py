"""The comparison as a table."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import thinning
from kernelcore.errors import DataError, UsageError
from thinning import method_table
from thinning.companions import TRUTH
from thinning.evaluation.comparison.scores import columns, has_companion, pooled_unit, score
from thinning.evaluation.comparison.sites import point_of_row
from thinning.evaluation.comparison.trial import FOLDS, MethodRun, Trial
from thinning.intake import standardise
from thinning.observations import DIMENSION, value_names
from thinning.settings import DEFAULT_KEEP, Settings

METHODS = tuple(method_table.METHODS)
ASKED = "asked"  # the budget of the settings themselves
_FEWEST_OBSERVATIONS = 100
_ENOUGH_WITHHELD = 1000


def compare(
    observations: xr.Dataset,
    settings: Settings | None = None,
    *,
    methods: Sequence[str] = METHODS,
    fractions: Sequence[float] = (),
    splits: int | None = None,
    executor: Any = None,
    progress: Callable[[float], object] | None = None,
    **changes: Any,
) -> pd.DataFrame:
    """Withhold a tenth of the observations, thin the rest with each method to one count, and score them all alike.

    The count is the one that `thin` keeps of all the observations under `settings`.

    Parameters
    ----------
    observations, settings, executor, progress, **changes
        As for `thin`. `random_seed` also chooses the observations that are withheld. `model_grid` is 0 unless it
        is given, whatever the forecast's grid.
    methods
        The methods to set against that of `settings`.
    fractions
        Further values of `keep` at which to compare. These run without `min_spacing` and `max_gap`, and
        have no `gap_km`. One that would repeat the settings' own run is skipped.
    splits
        How many different tenths to withhold in turn, and pool. By default enough to score 1,000 observations,
        or else all of them.

    Returns
    -------
    pandas.DataFrame
        One row for each `budget` ("asked", or a fraction such as "5%"), `method`, `score`, `against` and `variable`
        (each one, and "all"). The method of `settings` comes first. A score is "own" (what `restore` gives at the
        thinned observations), "withheld" or "noisy" (the kept points kriged to the withheld ones, trusting each fully
        or less), or "assimilated" (their departures from the background, optimally interpolated). It is against the
        "observations" or, where `<name>_truth` is present, the "truth".

    Examples
    --------
    >>> import numpy as np, xarray as xr, thinning
    >>> lat, lon = np.mgrid[0:10:0.25, 0:10:0.25].reshape(2, -1)
    >>> waves = xr.Dataset({"wave": ("obs", np.sin(lat) * np.cos(lon))}, {"lat": ("obs", lat), "lon": ("obs", lon)})
    >>> table = thinning.compare(waves, methods=["random"], splits=1)
    >>> table.query("score == 'withheld' and variable == 'all'").set_index("method").rmse.idxmin()
    'lssvr'
    """
    observations = standardise(observations)
    settings = on_equal_terms((settings or Settings()).replacing(**changes), observations)
    check_methods(methods)
    if splits is not None and splits < 1:
        raise UsageError("splits must be at least 1")
    points = point_of_row(observations, settings)
    distinct = int(points.max(initial=-1)) + 1
    if distinct < _FEWEST_OBSERVATIONS:
        raise DataError(f"a comparison needs {_FEWEST_OBSERVATIONS} distinct observations, and there are {distinct}")

    others = [method for method in dict.fromkeys(methods) if method != settings.method]
    for method in others:
        thinning.warm_up(with_method(settings, method))
    whole = thinning.thin(observations, settings, executor=executor)
    grid_step = float(whole.attrs["grid_step_km"])
    trials = [
        Trial(observations, points, settings, grid_step, split) for split in range(splits or default_splits(distinct))
    ]
    counts = {ASKED: whole.sizes[DIMENSION]} | {
        f"{100 * keep:g}%": round(keep * distinct) for keep in fractions if not _repeats(settings, keep)
    }

    rows = []
    for level, (budget, count) in enumerate(counts.items()):
        runs = _run_at_equal_count(trials, settings, others, count, budget == ASKED, executor)
        for turn, (method, outcomes) in enumerate(runs, 1):
            rows += [{"budget": budget, "method": method} | row for row in _pool(outcomes, observations, distinct)]
            if progress:
                progress((level + turn / (len(others) + 1)) / len(counts))
    return pd.DataFrame(rows)


def on_equal_terms(settings: Settings, observations: xr.Dataset) -> Settings:
    """The settings without the model grid that a forecast implies, since the scores count every scale."""
    is_implied = settings.model_grid is None and settings.model_grid_km(observations.attrs)
    return settings.replacing(model_grid=0) if is_implied else settings


def check_methods(methods: Sequence[str]) -> None:
    """Refuse a name that is not a method's."""
    if unknown := sorted(set(methods) - set(METHODS)):
        raise UsageError(f"unknown method {unknown[0]!r}; choose from {', '.join(METHODS)}")


def default_splits(distinct: int) -> int:
    """How many splits of so many distinct positions are pooled, unless the caller says."""
    return min(FOLDS, math.ceil(FOLDS * _ENOUGH_WITHHELD / max(distinct, 1)))


def with_method(settings: Settings, method: str, keep: float = DEFAULT_KEEP) -> Settings:
    """The settings for a method at a fraction kept, without those that only some methods can hold."""
    values = settings.values if method == settings.method else None
    own = {} if method == settings.method else {"model_grid": None, "background_check": None}
    return settings.replacing(method=method, keep=keep, min_spacing=None, max_gap=None, values=values, **own)


def _repeats(settings: Settings, keep: float) -> bool:
    """Whether a further fraction would be the settings' own run again."""
    own = settings.model_copy(update={"keep": settings.keep or DEFAULT_KEEP})
    return with_method(settings, settings.method, keep) == own


def _run_at_equal_count(
    trials: list[Trial], settings: Settings, others: list[str], count: int, as_asked: bool, executor: Any
) -> Iterator[tuple[str, list[MethodRun]]]:
    """Run the settings' method to `count` points in every trial, and each other method to the count that it reached."""

    def share(points: int, trial: Trial) -> float:
        return min(max(points, 1) / trial.distinct, 1.0)

    def first_settings(trial: Trial) -> Settings:
        if not as_asked:
            return with_method(settings, settings.method, share(count, trial))
        # A tolerance chooses points in a way of its own, which no count stands in for.
        return settings if settings.tolerance else settings.replacing(keep=share(count, trial))

    first = [trial.run(first_settings(trial), executor, with_gap=as_asked) for trial in trials]
    yield settings.method, first
    for method in others:
        outcomes = [
            trial.run(with_method(settings, method, share(outcome.points, trial)), executor, with_gap=as_asked)
            for trial, outcome in zip(trials, first, strict=True)
        ]
        yield method, outcomes


def _pool(outcomes: list[MethodRun], observations: xr.Dataset, distinct: int) -> Iterator[dict[str, object]]:
    """The table's rows for one method at one budget, over all trials."""
    count = float(np.mean([outcome.points for outcome in outcomes]))
    facts = {
        "kept": count / distinct,
        "count": count,
        "spacing_km": np.min([outcome.spacing_km for outcome in outcomes]),
        "gap_km": np.max([outcome.gap_km for outcome in outcomes]),
        "seconds": min(outcome.seconds for outcome in outcomes),
    }
    names = value_names(observations)
    unit = pooled_unit(observations)
    references = {"observations": None} | ({"truth": TRUTH} if has_companion(observations, TRUTH) else {})
    for against, companion in references.items():
        for kind in dict.fromkeys(kind for outcome in outcomes for kind in outcome.estimates):
            estimates = [outcome.estimates[kind] for outcome in outcomes if kind in outcome.estimates]
            estimated = np.concatenate([estimate.values for estimate in estimates])
            reference = np.concatenate([columns(estimate.at, names, companion) for estimate in estimates])
            assumed = {
                "assumed_error": np.median([estimate.assumed_error for estimate in estimates]),
                "length_km": np.median([estimate.length_km for estimate in estimates]),
            }
            for row in score(estimated, reference, names, unit.sizes):
                yield {"score": kind, "against": against} | row | facts | assumed
