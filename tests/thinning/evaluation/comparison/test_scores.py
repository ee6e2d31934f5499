import numpy as np
import pytest
import xarray as xr
from sklearn import metrics

from thinning.evaluation.comparison.sample import sample_statistics
from thinning.evaluation.comparison.scores import score


def test_statistics_agree_with_scikit_learn_and_skip_missing_values():
    random = np.random.default_rng(0)
    reference = random.normal(size=(500, 2))
    estimate = reference + random.normal(0.1, 0.3, (500, 2))
    first, second, both = score(np.r_[estimate, [[np.nan, 0]]], np.r_[reference, [[0, 0]]], ["u", "v"], np.ones(2))
    u, true_u = estimate[:, 0], reference[:, 0]
    assert first == pytest.approx(
        {
            "variable": "u",
            "scored": 500,
            "mae": metrics.mean_absolute_error(true_u, u),
            "mse": metrics.mean_squared_error(true_u, u),
            "rmse": metrics.root_mean_squared_error(true_u, u),
            "bias": u.mean() - true_u.mean(),
            "correlation": np.corrcoef(u, true_u)[0, 1],
            "p99": np.percentile(abs(u - true_u), 99),
            "largest": metrics.max_error(true_u, u),
        }
    )
    assert second["scored"] == 501
    assert both["mse"] == pytest.approx(metrics.mean_squared_error(reference, estimate) * 1000 / 1001)


def test_the_departures_of_a_sample_are_summed_plain_and_by_count():
    """One departure of 10 among 99 of 0, so the RMS is 1. A row and a variable without a background do not count."""
    background = np.r_[np.full(100, 280.0), np.nan]
    columns = {"t": 280 + 10.0 * (np.arange(101) == 0), "t_background": background, "other": np.ones(101)}
    observations = xr.Dataset({name: ("obs", line) for name, line in columns.items()}, {"lat": ("obs", np.zeros(101))})
    kept = observations.isel(obs=[0, 1, 100]).assign(count=("obs", [1, 99, 1]))
    table = sample_statistics(observations, {"ours": kept}).set_index(["method", "weighting", "variable"])
    assert table.loc["input", "plain", "t"].to_dict() == pytest.approx({"mean": 0.1, "rms": 1, "large": 0.01})
    assert table.loc["ours", "plain", "t"].to_dict() == pytest.approx({"mean": 5, "rms": 50**0.5, "large": 0.5})
    assert table.loc["ours", "count", "all"].to_dict() == pytest.approx({"mean": 0.1, "rms": 1, "large": 0.01})
    assert "other" not in table.index.get_level_values("variable")
