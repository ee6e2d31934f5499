"""What the choice of points does to the departures that a bias correction and a background check will see."""

import numpy as np
import pandas as pd
import xarray as xr

from thinning.evaluation.comparison.scores import ALL, departures, pooled_unit
from thinning.observations import value_names

INPUT = "input"  # in place of a method's name: the observations before thinning
LARGE = 3  # a departure is large beyond this many times the RMS departure of the input


def sample_statistics(observations: xr.Dataset, thinned: dict[str, xr.Dataset]) -> pd.DataFrame:
    """The `mean` and `rms` departure and the share of `large` ones, in the input and in what each method kept of it.

    There is a row for each `method`, `variable` that has a background, and `weighting`: "plain", or by "count".
    """
    names = value_names(observations)
    unit_sizes = pooled_unit(observations).sizes
    measured = np.ma.masked_invalid(departures(observations, names))
    limits = LARGE * np.sqrt((measured**2).mean(axis=0).filled(np.nan))
    rows = []
    for method, dataset in ({INPUT: observations} | thinned).items():
        values = departures(dataset, names)
        large = np.abs(values) > limits
        counts = np.ones(len(values)) if method == INPUT else dataset["count"].values
        for weighting, weights in {"plain": np.ones(len(values)), "count": counts}.items():
            labels = {"method": method, "weighting": weighting}
            for column, name in enumerate(names):
                rows.append(labels | {"variable": name} | _statistics(values[:, column], large[:, column], weights))
            rows.append(labels | {"variable": ALL} | _statistics(values / unit_sizes, large, weights[:, None]))
    return pd.DataFrame(rows).dropna()


def _statistics(values: np.ndarray, large: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    present = np.isfinite(values)
    weights = np.broadcast_to(weights, values.shape)[present]
    if not weights.any():
        return dict.fromkeys(("mean", "rms", "large"), np.nan)
    return {
        "mean": float(np.average(values[present], weights=weights)),
        "rms": float(np.average(values[present] ** 2, weights=weights)) ** 0.5,
        "large": float(np.average(large[present], weights=weights)),
    }
