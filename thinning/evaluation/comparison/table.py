"""The comparison as a table."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import thinning
from kernelcore.errors import UsageError
from thinning import method_table
from thinning.evaluation.comparison.scores import pooled_unit, score
from thinning.evaluation.comparison.trial import Outcome, Trial
from thinning.intake import standardise
from thinning.observations import value_names
from thinning.settings import DEFAULT_KEEP, Settings

METHODS = tuple(method_table.METHODS)
ASKED = "asked"
_POOLING: dict[str, Callable] = {
    "kept": np.mean,
    "count": np.mean,
    "spacing_km": np.min,
    "gap_km": np.max,
    "seconds": np.min,
}


def compare(
    observations: xr.Dataset,
    settings: Settings | None = None,
    *,
    methods: Sequence[str] = METHODS,
    fractions: Sequence[float] = (),
    splits: int = 1,
    executor: Any = None,
    progress: Callable[[float], object] | None = None,
    **changes: Any,
) -> pd.DataFrame:
    """Thin with the method of `settings`, then with the others to the same count, and score them all alike.

    Parameters
    ----------
    observations, settings, executor, progress, **changes
        As for `thin`. `random_seed` also chooses the tenth of the observations that is withheld.
    methods
        The methods to set against that of `settings`.
    fractions
        Further values of `keep` at which to compare. These run without `min_spacing` and `max_gap`, and
        have no `gap_km`. One that would repeat the settings' own run is skipped.
    splits
        How many random splits to pool.

    Returns
    -------
    pandas.DataFrame
        One row for each `budget` ("asked", or a fraction such as "5%"), `method`, `score`, `against` and `variable`
        (each one, and "all"). The method of `settings` comes first. A score is "own" (what `restore` gives at the
        thinned observations), "withheld" or "noisy" (the kept points kriged to the withheld ones, trusting each fully
        or less), or "assimilated" (their departures from the background, optimally interpolated). It is against the
        "observations" or, where `<name>_truth` is present, the "truth".
    """
    observations, settings = standardise(observations), (settings or Settings()).replacing(**changes)
    if unknown := sorted(set(methods) - set(METHODS)):
        raise UsageError(f"unknown method {unknown[0]!r}; choose from {', '.join(METHODS)}")
    if splits < 1:
        raise UsageError("splits must be at least 1")
    rivals = [method for method in dict.fromkeys(methods) if method != settings.method]
    further = {f"{100 * keep:g}%": _plain(settings, settings.method, keep) for keep in fractions}
    repeat = settings.model_copy(update={"keep": settings.keep or DEFAULT_KEEP})
    budgets = {ASKED: settings} | {name: budget for name, budget in further.items() if budget != repeat}
    trials = [Trial(observations, settings, settings.random_seed + split) for split in range(splits)]
    for each in (settings, *(_plain(settings, rival, 0.1) for rival in rivals)):
        thinning.warm_up(each)

    rows = []
    for level, (budget, ours) in enumerate(budgets.items()):
        first = [trial.run(ours, executor, budget == ASKED) for trial in trials]
        for turn, method in enumerate([settings.method, *rivals]):
            outcomes = first
            if turn:
                runs = zip(trials, first, strict=True)
                outcomes = [
                    trial.run(_plain(settings, method, run.facts["kept"]), executor, budget == ASKED)
                    for trial, run in runs
                ]
            rows += [{"budget": budget, "method": method} | row for row in _pool(outcomes, observations)]
            if progress:
                progress((level + (turn + 1) / (len(rivals) + 1)) / len(budgets))
    return pd.DataFrame(rows)


def _plain(settings: Settings, method: str, keep: float) -> Settings:
    """A method at a count, without what only some methods can hold."""
    values = settings.values if method == settings.method else None
    return settings.replacing(method=method, keep=keep, min_spacing=None, max_gap=None, values=values)


def _pool(outcomes: list[Outcome], observations: xr.Dataset) -> list[dict[str, object]]:
    facts = {name: float(pool([outcome.facts[name] for outcome in outcomes])) for name, pool in _POOLING.items()}
    names, sizes, rows = value_names(observations), pooled_unit(observations)[1], []
    for key in outcomes[0].pairs:
        pairs = [outcome.pairs[key] for outcome in outcomes if key in outcome.pairs]
        estimate, reference = map(np.concatenate, zip(*pairs, strict=True))
        rows += [{"score": key[0], "against": key[1]} | row | facts for row in score(estimate, reference, names, sizes)]
    return rows
