import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

import thinning
from kernelcore.errors import DataError, UsageError
from stream.simulator import simulate
from thinning.evaluation.comparison.analysis import Analysis
from thinning.evaluation.comparison.scores import score
from thinning.evaluation.comparison.sites import Sites, largest_gap, least_spacing
from thinning.evaluation.comparison.table import METHODS
from thinning.evaluation.comparison.trial import Trial
from thinning.evaluation.comparison.verdict import at_asked, needs, verdict
from thinning.points.geometry import to_xyz

SETTINGS = thinning.Settings()


@pytest.fixture(scope="module")
def swath():
    return simulate(start="2024-01-01T00:06", duration="8min", noise=0.2)


@pytest.fixture(scope="module")
def table(swath):
    return thinning.compare(swath)


def scattered(count, seed, **coordinates):
    lat, lon = np.random.default_rng(seed).uniform([-2, 178], [2, 182], (count, 2)).T
    return xr.Dataset(coords={name: ("obs", line) for name, line in {"lat": lat, "lon": lon, **coordinates}.items()})


def test_statistics_agree_with_scikit_learn_and_skip_missing_rows():
    random = np.random.default_rng(0)
    reference = random.normal(size=(500, 2))
    estimate = reference + random.normal(0.1, 0.3, (500, 2))
    first, _, both = score(np.r_[estimate, [[np.nan, 0]]], np.r_[reference, [[0, 0]]], ["u", "v"], np.ones(2))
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
    assert both["mse"] == pytest.approx(metrics.mean_squared_error(reference, estimate))


def test_optimal_interpolation_is_a_gaussian_process():
    known, wanted = Sites.of([scattered(16, 0), scattered(40, 1)], SETTINGS, 25)
    departures = np.random.default_rng(2).normal(size=(16, 2))
    process = GaussianProcessRegressor(Matern(300, nu=1.5), alpha=0.5, optimizer=None).fit(known.xyz, departures)
    assert Analysis(known, wanted, 300).increment(departures, 0.5) == pytest.approx(process.predict(wanted.xyz))


def test_kriging_solves_the_textbook_system():
    known, wanted = Sites.of([scattered(12, 0), scattered(40, 1)], SETTINGS, 25)
    values, kernel = np.random.default_rng(2).normal(280, 1, (12, 1)), Matern(300, nu=1.5)
    system = np.block([[kernel(known.xyz) + 0.1 * np.eye(12), np.ones((12, 1))], [np.ones((1, 12)), 0]])
    weights = np.linalg.solve(system, np.r_[kernel(known.xyz, wanted.xyz), np.ones((1, 40))])[:12]
    assert Analysis(known, wanted, 300).krige(values, 0.1) == pytest.approx(weights.T @ values, abs=1e-7)


@pytest.mark.parametrize(
    ("name", "labels"), [("pressure", np.array([85e3, 30e3])), ("time", np.array([0, 6000], "datetime64[s]"))]
)
def test_layers_and_passes_are_scored_apart(name, labels):
    side = np.arange(20) % 2
    known, wanted = Sites.of([scattered(20, seed, **{name: labels[side]}) for seed in (0, 1)], SETTINGS, 25)
    assert Analysis(known, wanted, 300).krige(100.0 * side[:, None], 1e-3)[:, 0] == pytest.approx(100 * side, abs=1e-6)
    apart = np.where(side[:, None] == side, 0, np.inf)
    assert least_spacing(known) == pytest.approx((cdist(known.xyz, known.xyz) + apart + 1e9 * np.eye(20)).min())
    assert largest_gap(wanted, known) == pytest.approx((cdist(wanted.xyz, known.xyz) + apart).min(axis=1).max())


def test_no_method_sees_a_withheld_position_even_if_it_is_repeated(swath):
    trial = Trial(xr.concat([swath, swath], "obs"), SETTINGS, seed=0)
    given, withheld = (to_xyz(part.lat, part.lon) for part in (trial.given, trial.withheld))
    assert cKDTree(given).query(withheld)[0].min() > 1
    assert len(withheld) / (len(given) + len(withheld)) == pytest.approx(0.1, abs=0.015)


def test_every_method_is_scored_every_way_at_equal_count(table):
    assert tuple(table.method.unique()) == METHODS
    assert len(table) == len(METHODS) * 4 * 2 * 3
    assert table["count"].to_numpy() == pytest.approx(table["count"][0], rel=0.02)
    assert table.notna().all(axis=None)


def test_the_default_beats_superobs_and_superobs_beat_picking(table):
    for against in ("observations", "truth"):
        errors = at_asked(table, "withheld", against).rmse
        assert errors.lssvr < errors.superob < errors.random
    assert "less error" in verdict(table)[0]


def test_a_loss_is_called_a_loss(swath):
    table = thinning.compare(swath, method="random", resolution=120, methods=["superob"], splits=2)
    assert "more error than superob" in verdict(table)[0]
    assert table["count"].to_numpy() == pytest.approx(table["count"][0], rel=0.02)
    assert at_asked(table).scored.iloc[0] == pytest.approx(0.2 * swath.sizes["obs"], rel=0.1)


def test_a_method_that_misses_the_count_is_named(swath):
    flat = xr.ones_like(swath[["eastward_wind"]])
    assert "The count is not equal for svr" in verdict(thinning.compare(flat, methods=["svr"]))[-1]


def test_scores_that_need_a_companion_are_left_out_without_it(swath):
    table = thinning.compare(swath[["eastward_wind"]], methods=["box"], max_gap=150)
    assert set(table.score) == {"own", "withheld", "noisy"}
    assert set(table.against) == {"observations"}


def test_variables_in_other_units_weigh_alike(swath):
    def pooled_error(factor):
        other = (swath.northward_wind * factor).assign_attrs(units="Pa")
        mixed = swath[["eastward_wind"]].assign(other=other)
        return at_asked(thinning.compare(mixed, method="superob", methods=[])).rmse.item()

    assert pooled_error(1) == pytest.approx(pooled_error(1000))


def test_the_share_needed_to_match_is_read_off_each_curve():
    curves = {"lssvr": [1, 1], "superob": [1.5, 0.5], "random": [3, 2], "barnes": [0.9, 0.5]}
    rows = [
        {"method": method, "budget": budget, "kept": kept, "rmse": error}
        for method, errors in curves.items()
        for budget, kept, error in zip(["asked", "40%"], [0.1, 0.4], errors, strict=True)
    ]
    table = pd.DataFrame(rows).assign(score="withheld", against="observations", variable="all")
    assert {method: str(need) for method, need in needs(table).items()} == {
        "superob": "20.0%",
        "random": "over 40%",
        "barnes": "under 10%",
    }


def test_what_cannot_be_compared_is_refused(swath):
    with pytest.raises(DataError, match="there are 12"):
        thinning.compare(swath.isel(obs=slice(12)))
    hourly = scattered(150, 0, time=np.arange(150).astype("datetime64[h]")).assign(value=("obs", np.arange(150.0)))
    with pytest.raises(DataError, match="its own pass"):
        thinning.compare(hourly, methods=[])
    with pytest.raises(UsageError, match="unknown method 'kriging'"):
        thinning.compare(swath, methods=["kriging"])
