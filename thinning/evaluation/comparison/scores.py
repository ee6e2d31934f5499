"""How far an estimate lies from reference values."""

import numpy as np
import xarray as xr

from thinning.observations import value_names

ALL = "all"
STATISTICS = ("mae", "mse", "rmse", "bias", "correlation", "p99", "largest")


def columns(dataset: xr.Dataset, names: list[str], suffix: str = "") -> np.ndarray:
    """The variables, or their companions, as (row, variable)."""
    return np.stack([dataset[name + suffix].values for name in names], axis=1, dtype=np.float64)


def has_companion(dataset: xr.Dataset, suffix: str) -> bool:
    """Whether every variable has this companion, with values in it."""
    return all(
        name + suffix in dataset and np.isfinite(dataset[name + suffix].values).any() for name in value_names(dataset)
    )


def unit_of(variable: xr.DataArray) -> str:
    """As a label spells it."""
    unit = str(variable.attrs.get("units", ""))
    return {"m s-1": "m/s", "1": ""}.get(unit, unit)


def pooled_unit(dataset: xr.Dataset) -> tuple[str, np.ndarray]:
    """The unit in which the errors of all variables are pooled, and its size for each variable."""
    names = value_names(dataset)
    units = {unit_of(dataset[name]) for name in names}
    if len(units) == 1:
        return units.pop(), np.ones(len(names))
    spread = columns(dataset, names).std(axis=0)
    return "standard deviations", np.where(spread > 0, spread, 1)


def score(estimate: np.ndarray, reference: np.ndarray, names: list[str], sizes: np.ndarray) -> list[dict[str, object]]:
    """One row of statistics for each variable and one for `ALL`, over the rows that have both values."""
    both = np.isfinite(estimate + reference).all(axis=1)
    if not both.any():
        return []
    estimate, reference = estimate[both], reference[both]
    errors, correlations = estimate - reference, _correlations(estimate, reference)
    parts = [*zip(names, errors.T, correlations, strict=True), (ALL, (errors / sizes).ravel(), correlations.mean())]
    return [{"variable": name, "scored": len(errors), **_statistics(error, r)} for name, error, r in parts]


def describe_accuracy(restored: xr.Dataset, observed: xr.Dataset) -> list[tuple[str, str]]:
    """Labelled lines on a restored field and, where the truth is known, on the observations themselves."""
    names, (unit, sizes) = value_names(observed), pooled_unit(observed)
    field, measured = columns(restored, names), columns(observed, names)
    pairs = {("restored", "observations"): (field, measured)}
    if has_companion(observed, "_truth"):
        truth = columns(observed, names, "_truth")
        pairs |= {("restored", "truth"): (field, truth), ("observed", "truth"): (measured, truth)}
    wording = (
        "against the {}: RMSE {rmse:.3g}{unit}, MAE {mae:.3g}, largest {largest:.3g}, correlation {correlation:.4f}"
    )
    lines = [
        (label, wording.format(against, unit=f" {unit}".rstrip(), **row))
        for (label, against), pair in pairs.items()
        for row in score(*pair, names, sizes)[-1:]
    ]
    if blank := int(np.isnan(field).any(axis=1).sum()):
        lines.append(("note", f"{blank:,} observations are too far from the kept points for a value, and not scored"))
    return lines


def _statistics(errors: np.ndarray, correlation: float) -> dict[str, float]:
    size, mse = np.abs(errors), np.mean(errors**2)
    values = size.mean(), mse, np.sqrt(mse), errors.mean(), correlation, np.quantile(size, 0.99), size.max()
    return dict(zip(STATISTICS, map(float, values), strict=True))


def _correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pearson's, column by column; NaN for a constant column."""
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        return (first * second).sum(axis=0) / np.sqrt((first**2).sum(axis=0) * (second**2).sum(axis=0))
