"""How far an estimate lies from reference values."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from thinning.companions import BACKGROUND, Companion
from thinning.observations import value_names

ALL = "all"  # in place of a variable's name: all of them pooled


def columns(dataset: xr.Dataset, names: list[str], companion: Companion | None = None) -> np.ndarray:
    """The variables, or their companions, as (row, variable). A companion that is absent is NaN throughout."""
    absent = np.full(dataset["lat"].size, np.nan)
    wanted = map(companion.of, names) if companion else names
    lines = [dataset.variables[name].values if name in dataset else absent for name in wanted]
    return np.stack(lines, dtype=np.float64).T  # each variable stays in one piece of memory


def departures(dataset: xr.Dataset, names: list[str]) -> np.ndarray:
    """Each value less its background, as (row, variable); NaN where either is missing."""
    return columns(dataset, names) - columns(dataset, names, BACKGROUND)


def has_companion(dataset: xr.Dataset, companion: Companion) -> bool:
    """Whether any value has this companion."""
    names = value_names(dataset)
    return bool(np.isfinite(columns(dataset, names) + columns(dataset, names, companion)).any())


def unit_of(variable: xr.DataArray | xr.Variable) -> str:
    """The variable's unit, as a label spells it."""
    unit = str(variable.attrs.get("units", ""))
    return {"m s-1": "m/s", "1": ""}.get(unit, unit)


class PooledUnit(NamedTuple):
    name: str
    sizes: np.ndarray  # of that unit, for each variable in its own


def pooled_unit(dataset: xr.Dataset) -> PooledUnit:
    """The unit in which the errors of all variables are pooled: their own if they share one."""
    names = value_names(dataset)
    units = {unit_of(dataset.variables[name]) for name in names}
    if len(units) == 1:
        return PooledUnit(units.pop(), np.ones(len(names)))
    spread = pd.DataFrame(columns(dataset, names)).std(ddof=0).to_numpy()
    return PooledUnit("standard deviations", np.where(spread > 0, spread, 1))


def score(estimate: np.ndarray, reference: np.ndarray, names: list[str], sizes: np.ndarray) -> list[dict[str, object]]:
    """Statistics of the error for each variable and, last, for `ALL`, wherever both arrays have a value."""
    is_scored = np.zeros(len(estimate), bool)
    rows, correlations, pooled = [], [], []
    for name, estimated, true, size in zip(names, estimate.T, reference.T, sizes, strict=True):
        errors = estimated - true
        if (both := np.isfinite(errors)).any():
            is_scored |= both
            errors = errors[both]
            pooled.append(errors / size)
            correlations.append(_pearson(estimated[both], true[both]))
            rows.append(_statistics(name, len(errors), errors, correlations[-1]))
    if rows:
        mean_correlation = sum(correlations) / len(correlations)
        rows.append(_statistics(ALL, is_scored.sum(), np.concatenate(pooled), mean_correlation))
    return rows


def _statistics(variable: str, scored: int, errors: np.ndarray, correlation: float) -> dict[str, object]:
    size = np.abs(errors)
    mse = float(errors @ errors / len(errors))
    return {
        "variable": variable,
        "scored": int(scored),
        "mae": float(size.mean()),
        "mse": mse,
        "rmse": mse**0.5,
        "bias": float(errors.mean()),
        "correlation": float(correlation),
        "p99": _quantile(size, 0.99),
        "largest": float(size.max()),
    }


def _quantile(line: np.ndarray, share: float) -> float:
    """As `np.quantile`, which is several times slower since it partitions at more than one place."""
    place, fraction = divmod(share * (len(line) - 1), 1)
    upper = np.partition(line, int(place))[int(place) :]
    return float(upper[0] + fraction * (upper[1:].min() - upper[0]) if fraction else upper[0])


def _pearson(first: np.ndarray, second: np.ndarray) -> float:
    """The correlation of two lines; NaN if either is constant."""
    first, second = (line - line.mean() for line in (first, second))
    lengths = np.linalg.norm(first) * np.linalg.norm(second)
    return min(max(first @ second / lengths, -1.0), 1.0) if lengths else np.nan
