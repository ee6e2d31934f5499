"""Faults that tools in this field have had."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr

import thinning
from kernelcore import DataError
from tests.thinning.fields import dataset, gap, grid, joined, rmse, spacing, winds, xyz

WAYS = [{}, {"method": "svr"}, {"tolerance": 0.5}, {"keep": 0.01}]
every_way = pytest.mark.parametrize("options", WAYS, ids=str)


def test_a_front_on_the_date_line():
    lat, lon = grid(lon=175)
    observations = dataset(lat, (lon + 180) % 360 - 180, u=np.tanh(2 * (lon - 180)) + 0.1 * np.sin(lat))
    kept = thinning.thin(observations)
    assert 0.35 < (kept.lon > 0).mean() < 0.65
    assert (abs(kept.lon) >= 175).all()
    assert spacing(kept) >= kept.min_spacing_km > 25
    assert rmse(thinning.restore(kept, observations), observations, ["u"]) < 0.01


@pytest.mark.parametrize("pole", [90, -90])
def test_a_pole_has_no_hole_and_is_one_position(pole):
    x, y = grid(41, 41, lat=-4, lon=-4)
    lat, lon = np.r_[90 - np.hypot(x, y), [90] * 5], np.r_[np.degrees(np.arctan2(y, x)), -180, -70, 0, 33, 180]
    observations = winds(lat * np.sign(pole), lon)
    assert gap(thinning.thin(observations), observations) < 1.5 * 22.3 / 0.1**0.5
    everything = thinning.thin(observations, keep=1)
    assert everything["count"].values[everything.lat == pole].tolist() == [6]


@every_way
def test_the_range_of_longitudes_does_not_matter(options):
    lat, lon = grid(8, 721, step=0.5)
    east = winds(lat, lon + 0.00017 * (lon % 180 != 0))
    west = east.assign_coords(lon=east.lon.where(east.lon < 180, east.lon - 360))
    one, other = thinning.thin(east, **options), thinning.thin(west, **options)
    xr.testing.assert_identical(one, other)
    assert ((one.lon >= -180) & (one.lon < 180)).all()


@every_way
def test_bad_rows_never_reach_a_fit_and_the_counts_add_up(options):
    clean, bad = winds(*grid()), winds(*grid(1, 6, lat=0.1))
    bad["u"][0], bad["v"][1], bad["u"][2] = np.nan, np.inf, 9.96921e36
    bad["lat"].values[3], bad["lon"].values[4], bad["time"].values[5] = -999, np.nan, np.datetime64("NaT")
    kept = thinning.thin(joined(clean, bad), **options)
    xr.testing.assert_equal(kept, thinning.thin(clean, **options))
    assert (kept.rejected_missing, kept.observations_read, kept["count"].sum()) == (6, 2500, 2500)


@every_way
def test_every_row_twice_gives_the_same_points(options):
    observations = winds(*grid())
    once, twice = thinning.thin(observations, **options), thinning.thin(joined(observations, observations), **options)
    xr.testing.assert_equal(once[["u", "v"]], twice[["u", "v"]])
    assert (twice["count"] == 2 * once["count"]).all()
    assert "merged" in twice.notes


@every_way
def test_one_position_with_two_values_gives_their_mean(options):
    kept = thinning.thin(dataset([5, 5], [7, 7], u=[1, 3]), **options)
    assert [kept[name].item() for name in ("u", "u_raw", "u_misfit", "count")] == [2, 1, 1, 2]


@every_way
@pytest.mark.parametrize("rows", [0, 1, 2, 12])
def test_tiny_granules(rows, options):
    observations = winds(*grid(3, 4)).isel(obs=slice(rows))
    kept = thinning.thin(observations, **options)
    assert kept["count"].sum() == rows
    assert {"u", "u_raw", "u_misfit", "lat", "lon", "time", "source_index"} <= set(kept.variables)
    restored = thinning.restore(kept, winds(*grid(3, 4)))
    assert np.isfinite(restored.u[:rows]).all()
    assert restored.sizes["obs"] == 12


@every_way
def test_a_constant_field_is_restored_exactly(options):
    observations = dataset(*grid(), u=np.full(2500, 271.3))
    np.testing.assert_allclose(thinning.restore(thinning.thin(observations, **options), observations).u, 271.3)


@every_way
def test_ties_fall_the_same_way_for_any_workers_and_row_order(options):
    lat, lon = grid(110, 110, lat=-11, lon=-11)
    observations = dataset(lat, lon, u=np.round(np.cos(lat) * np.cos(lon), 1), minutes=lat * 3)
    observations = joined(
        observations, observations.isel(obs=slice(0, None, 7)) + 0.1, observations.isel(obs=slice(99))
    )
    expected = thinning.thin(observations, **options)
    for workers in (1, 2, 5):
        shuffled = observations.isel(obs=np.random.default_rng(workers).permutation(observations.sizes["obs"]))
        planned = pickle.loads(pickle.dumps(thinning.plan(shuffled, thinning.Settings(**options))))
        with ThreadPoolExecutor(workers) as executor:
            xr.testing.assert_identical(thinning.fit(planned, executor=executor), expected)


@every_way
def test_passes_100_minutes_apart_are_fitted_apart(options):
    first = winds(*grid(), noise=0)
    second = (first + 20).assign_coords(time=first.time + np.timedelta64(100, "m"))
    both = joined(first, second)
    kept = thinning.thin(both, **options)
    assert ((kept.u > 10) == (kept.time > first.time[0])).all()
    assert kept["count"][kept.u > 10].sum() == 2500
    assert rmse(thinning.restore(kept, both), both) < 1.5


def test_the_time_limit_is_settable_and_only_near_times_block_spacing():
    both = joined(winds(*grid()), winds(*grid(lon=0.01), minutes=31))
    assert spacing(thinning.thin(both, min_spacing=60)) < 60
    assert spacing(thinning.thin(both, min_spacing=60, max_minutes_apart=31)) >= 60


@pytest.mark.parametrize("options", [{"min_spacing": 0}, {"min_spacing": 0.001}, {"max_gap": 20000}], ids=str)
def test_memory_follows_the_input_when_it_all_falls_in_one_grid_cell(options):
    rng = np.random.default_rng(0)
    observations = winds(*rng.uniform(0, 0.1, (2, 100_000)), attrs={"grid_step_km": 25})
    thinning.warm_up()
    tracemalloc.start()
    kept = thinning.thin(observations, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * 100_000
    assert kept.sizes["obs"] == pytest.approx(10_000, rel=0.02)


def test_a_hopeless_svr_ends_and_counts_its_unfinished_fits():
    lat, lon = grid(20, 20)
    values = np.random.default_rng(0).normal(0, 1e7, 800)
    observations = dataset(np.r_[lat, lat], np.r_[lon, lon + 2e-6], u=values)
    kept = thinning.thin(observations, method="svr", svr={"C": 1e18, "epsilon": 1e-9})
    assert kept.unconverged_fits > 0
    assert "max_iterations" in kept.notes
    assert values.min() <= kept.u.min() <= kept.u.max() <= values.max()


def test_kept_rows_are_real_observations_with_their_companions():
    observations = winds(*grid(), coords={"scan": np.arange(2500) // 50}).assign(
        u_error=("obs", np.linspace(1, 2, 2500))
    )
    kept = thinning.thin(observations)
    source = observations.isel(obs=kept.source_index.values)
    np.testing.assert_array_equal(xyz(kept.lat, kept.lon), xyz(source.lat, source.lon))
    for ours, theirs in [("u_raw", "u"), ("u_error", "u_error"), ("scan", "scan"), ("time", "time")]:
        np.testing.assert_array_equal(kept[ours], source[theirs])
    np.testing.assert_array_equal(thinning.thin(observations, values="raw").u, source.u)
    overall = np.sqrt((kept.u_misfit**2 * kept["count"]).sum() / 2500)
    assert overall == pytest.approx(rmse(thinning.restore(kept, observations), observations, ["u"]))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: d.drop_vars("lat"), "no lat"),
        (lambda d: d.drop_vars(["u", "v"]), "no data variable"),
        (lambda d: d.assign(name=("obs", ["a"] * 9)), "name must be numbers"),
        (lambda d: d.assign_coords(time=("obs", np.arange(9.0))), "datetime64"),
        (lambda d: d.assign(tb=(("obs", "channel"), np.ones((9, 2)))), "tb has the dimensions"),
        (lambda d: d.assign_attrs(categories="platform"), "platform"),
    ],
)
def test_unusable_datasets_are_refused_by_name(spoil, message):
    with pytest.raises(DataError, match=message):
        thinning.thin(spoil(winds(*grid(3, 3))))


def test_progress_rises_to_one():
    seen = []
    thinning.thin(winds(*grid(110, 110)), progress=seen.append)
    assert seen == sorted(seen)
    assert 0 < seen[0] < 0.5
    assert seen[-1] == 1
