import numpy as np
import pytest
import xarray as xr
from scipy.spatial import cKDTree

import thinning
from kernelcore.errors import DataError, UsageError
from tests.thinning.fields import dataset, grid, xyz
from thinning.evaluation.comparison.sites import point_of_row
from thinning.evaluation.comparison.table import METHODS
from thinning.evaluation.comparison.trial import FOLDS, Trial
from thinning.evaluation.comparison.verdict import at_asked, verdict

SETTINGS = thinning.Settings()


@pytest.fixture(scope="module")
def table(swath):
    return thinning.compare(swath, splits=2)


def test_no_method_sees_a_withheld_position_even_if_it_is_repeated(swath):
    twice = xr.concat([swath, swath], "obs")
    trial = Trial(twice, point_of_row(twice, SETTINGS), SETTINGS, grid_step=25)
    given, withheld = (xyz(part.lat, part.lon) for part in (trial.given, trial.withheld))
    assert cKDTree(given).query(withheld)[0].min() > 1
    assert len(withheld) / (len(given) + len(withheld)) == pytest.approx(0.1, abs=0.001)


def test_ten_splits_withhold_each_observation_once():
    field = dataset(*grid(12, 12), t=np.arange(144))
    trials = [Trial(field, point_of_row(field, SETTINGS), SETTINGS, 25, split) for split in range(FOLDS)]
    assert sorted(np.concatenate([trial.withheld.t for trial in trials])) == list(range(144))
    assert at_asked(thinning.compare(field, method="box", methods=[])).scored.item() == 144


def test_every_method_is_scored_every_way_at_equal_count(table):
    assert tuple(table.method.unique()) == METHODS
    assert len(table) == len(METHODS) * 4 * 2 * 3
    assert table["count"].to_numpy() == pytest.approx(table["count"][0], rel=0.02)
    assert table[table.score != "own"].notna().all(axis=None)


def test_the_default_beats_superobs_and_superobs_beat_picking(table):
    for against in ("observations", "truth"):
        errors = at_asked(table, "assimilated", against).rmse
        assert errors.lssvr < errors.superob < errors.random
    assert "less error than superob" in verdict(table, "superob")[0]


def test_noisier_values_get_a_larger_error_under_the_same_covariance():
    lat, lon = grid(60, 60)
    noisy = np.sin(lat) * np.cos(lon) + np.random.default_rng(0).normal(0, 1, 3600)
    field = dataset(lat, lon, t=noisy, t_background=np.zeros(3600))
    rows = at_asked(thinning.compare(field, method="superob", methods=["random"], splits=1), "assimilated")
    assert rows.assumed_error.random > rows.assumed_error.superob
    assert rows.length_km.random == rows.length_km.superob


def test_a_constant_bias_of_the_background_changes_no_score(swath):
    def error(bias):
        wind = swath[["eastward_wind"]].assign(eastward_wind_background=swath.eastward_wind_background + bias)
        return at_asked(thinning.compare(wind, method="box", methods=[], splits=1), "assimilated").rmse.item()

    assert error(5) == pytest.approx(error(0))


def test_rows_without_a_background_are_left_out_of_the_analysis_of_departures_only(swath):
    known = np.arange(swath.sizes["obs"]) < 0.7 * swath.sizes["obs"]
    partly = swath[["eastward_wind"]].assign(eastward_wind_background=swath.eastward_wind_background.where(known))
    table = thinning.compare(partly, methods=["superob"], splits=1)
    share = at_asked(table, "assimilated").scored / at_asked(table).scored
    assert share.to_numpy() == pytest.approx(0.7, abs=0.05)


@pytest.mark.parametrize("budget", [{"resolution": 120}, {"keep": 0.3}, {"method": "superob", "resolution": 120}])
def test_the_count_is_the_one_that_thin_keeps(swath, budget):
    wind = swath[["eastward_wind"]]
    table = thinning.compare(wind, methods=["box"], splits=1, **budget)
    kept = thinning.thin(wind, **budget).sizes["obs"]
    assert table["count"].to_numpy() == pytest.approx(kept, rel=0.02)
    assert table.kept[0] == pytest.approx(kept / wind.sizes["obs"], rel=0.02)


def test_a_loss_is_called_a_loss(swath):
    table = thinning.compare(swath, method="random", resolution=120, methods=["superob"], splits=2)
    assert "more error than superob" in verdict(table, "superob")[0]
    assert at_asked(table).scored.iloc[0] == pytest.approx(0.2 * swath.sizes["obs"], rel=0.01)


def test_a_method_that_misses_the_count_is_named(swath):
    flat = xr.ones_like(swath[["eastward_wind"]])
    assert "The count is not equal for svr" in verdict(thinning.compare(flat, methods=["svr"], splits=1), "svr")[-1]


def test_scores_that_need_a_companion_are_left_out_without_it(swath):
    table = thinning.compare(swath[["eastward_wind"]], methods=["box"], max_gap=150, splits=1)
    assert set(table.score) == {"own", "withheld", "noisy"}
    assert set(table.against) == {"observations"}


def test_variables_in_other_units_weigh_alike(swath):
    def pooled_error(factor):
        other = (swath.northward_wind * factor).assign_attrs(units="Pa")
        mixed = swath[["eastward_wind"]].assign(other=other)
        return at_asked(thinning.compare(mixed, method="superob", methods=[], splits=1)).rmse.item()

    assert pooled_error(1) == pytest.approx(pooled_error(1000))


def test_what_cannot_be_compared_is_refused(swath):
    with pytest.raises(DataError, match="there are 12"):
        thinning.compare(swath.isel(obs=slice(12)))
    hourly = dataset(*grid(10, 15), minutes=60 * np.arange(150), value=np.arange(150))
    with pytest.raises(DataError, match="its own pass"):
        thinning.compare(hourly, methods=[])
    with pytest.raises(UsageError, match="unknown method 'kriging'"):
        thinning.compare(swath, methods=["kriging"])
    with pytest.raises(UsageError, match="keep"):
        thinning.compare(swath, fractions=[2])
