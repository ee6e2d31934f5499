"""The count, the tolerance, the spacing and the gap."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import thinning
from kernelcore import UsageError
from tests.thinning.fields import dataset, gap, grid, joined, random_field, rmse, spacing, winds
from thinning.points.spacing import enforce_spacing

STEP_KM = 22.2


def layout(kind, count, rng):
    if kind == "grid":
        return tuple(line[:count] for line in grid(60, 50))
    if kind == "track":
        return np.linspace(-40, 40, count), np.linspace(170, 200, count)
    if kind == "clumps":
        centres = rng.uniform(-30, 30, (2, 6))[:, rng.integers(0, 6, count)]
        return centres + rng.normal(size=(2, count)) * 10.0 ** rng.integers(-3, 1, count)
    return rng.uniform(-8, 8, (2, count))


granules = {
    "kind": st.sampled_from(["grid", "track", "clumps", "scatter"]),
    "count": st.sampled_from([1, 2, 3, 12, 13, 40, 300, 3000]),
    "seed": st.integers(0, 10**6),
}


@given(**granules, keep=st.sampled_from([0.001, 0.02, 0.1, 0.3, 0.9, 1]))
def test_the_count_is_met_and_the_stated_distances_hold(kind, count, seed, keep):
    observations = winds(*layout(kind, count, np.random.default_rng(seed)))
    kept = thinning.thin(observations, keep=keep, spikes=False)
    assert abs(kept.sizes["obs"] - keep * count) <= max(1, 0.02 * keep * count)
    assert kept["count"].sum() == count
    assert spacing(kept) >= kept.min_spacing_km
    assert gap(kept, observations) <= kept.max_gap_km
    assert np.isfinite(thinning.restore(kept, observations).to_array()).all()


@given(**granules, distances=st.sampled_from([(0, 30), (50, 50), (60, 200), (400, None), (None, 15), (0.001, 5000)]))
def test_distances_that_the_user_gives_hold_everywhere(kind, count, seed, distances):
    observations = winds(*layout(kind, count, np.random.default_rng(seed)))
    kept = thinning.thin(observations, min_spacing=distances[0], max_gap=distances[1], spikes=False)
    assert spacing(kept) >= (distances[0] or 0)
    assert gap(kept, observations) <= (distances[1] or np.inf)
    if abs(kept.sizes["obs"] - max(1, round(0.1 * count))) > max(1, 0.002 * count):
        assert "the count gave way" in kept.notes


@given(**granules, tolerance=st.sampled_from([1e-9, 1e-3, 0.3, 100]))
def test_a_tolerance_holds_at_every_row(kind, count, seed, tolerance):
    rng = np.random.default_rng(seed)
    observations = winds(*layout(kind, count, rng), minutes=rng.uniform(0, 70, count))
    observations["u"] += 1000
    kept = thinning.thin(observations, tolerance=tolerance)
    restored = thinning.restore(kept, observations)
    assert (abs(restored - observations).to_array() <= tolerance).all()


def test_a_looser_tolerance_keeps_fewer_points_and_a_gap_can_be_added():
    observations = winds(*grid(), noise=0.01)
    tight, loose = (thinning.thin(observations, tolerance=limit).sizes["obs"] for limit in (0.1, 1))
    assert loose < tight < 0.4 * 2500
    assert gap(thinning.thin(observations, tolerance=1, max_gap=40), observations) <= 40


@pytest.mark.parametrize("keep", [0.01, 0.05, 0.1, 0.25])
def test_the_automatic_distances_follow_from_the_mean_spacing(keep):
    observations = winds(*grid(100, 100), attrs={"grid_step_km": STEP_KM})
    kept, mean = thinning.thin(observations, keep=keep), STEP_KM / keep**0.5
    assert spacing(kept) >= 0.4 * mean
    assert gap(kept, observations) <= 1.5 * mean
    assert kept.notes == ""


@pytest.mark.parametrize(("kind", "share"), [("grid", 1 / 25), ("track", 1 / 5)])
def test_a_resolution_sets_the_mean_spacing(kind, share):
    observations = winds(*layout(kind, 3000, None))
    step = spacing(observations)
    kept = thinning.thin(observations, resolution=5 * step)
    assert kept.sizes["obs"] == pytest.approx(3000 * share, rel=0.2)
    assert spacing(kept) >= 2 * step
    assert gap(kept, observations) <= 7.5 * step


@pytest.mark.parametrize("method", ["lssvr", "svr"])
@pytest.mark.parametrize("clear_share", [0.05, 0.3, 1])
def test_a_resolution_keeps_about_as_many_points_as_boxes_do_between_clouds(clear_share, method):
    cloud = random_field(150, 150, 30, seed=0)
    observations = winds(*grid(150, 150, step=0.02)).isel(obs=cloud <= np.quantile(cloud, clear_share))
    ours, boxes = (thinning.thin(observations, resolution=25, method=each) for each in (method, "superob"))
    assert 0.75 <= ours.sizes["obs"] / boxes.sizes["obs"] <= 1.1


def test_the_summary_says_when_the_count_beats_an_automatic_distance():
    rng = np.random.default_rng(0)
    strays = winds(*rng.uniform(20, 80, (2, 600)))
    assert "the gap gave way" in thinning.thin(joined(winds(*grid()), strays)).notes
    assert "the spacing gave way" in thinning.thin(winds(*layout("clumps", 2000, rng)), keep=0.9).notes


def test_fronts_get_more_points_than_calm_seas_which_are_still_covered():
    lat, lon = grid(60, 100)
    observations = dataset(lat, lon, u=np.where(lon < 10, np.sin(2 * lat) * np.sin(2 * lon), 0))
    busy = (thinning.thin(observations).lon < 10).mean()
    assert 0.65 < busy < 0.9


def test_more_points_restore_better():
    observations = winds(*grid(80, 80), noise=0)
    shares = (0.005, 0.03, 0.1, 0.4, 0.9)
    errors = [rmse(thinning.restore(thinning.thin(observations, keep=k), observations), observations) for k in shares]
    assert errors == sorted(errors, reverse=True)
    assert errors[2] < 0.05


@pytest.mark.parametrize(
    "options",
    [
        {"keep": 0},
        {"keep": 0.1, "resolution": 50},
        {"tolerance": 1, "min_spacing": 10},
        {"tolerance": 1, "method": "svr"},
        {"min_spacing": 20, "max_gap": 10},
        {"keep": float("nan")},
        {"kep": 0.1},
    ],
)
def test_contradictions_are_usage_errors(options):
    with pytest.raises(UsageError):
        thinning.thin(winds(*grid(3, 3)), **options)


def test_joined_granules_are_spaced_with_the_earlier_rows_winning():
    first, second = (
        thinning.thin(winds(*grid(lon=lon))).drop_dims(f"model_{d}" for d in ("cell", "term")) for lon in (0, 5)
    )
    later = second.assign_coords(time=second.time + np.timedelta64(31, "m"))
    both = joined(first, second, later)
    spaced = enforce_spacing(both, first.min_spacing_km * 0.99, thinning.Settings())
    assert spacing(spaced.isel(obs=spaced.time == first.time[0])) >= first.min_spacing_km * 0.99
    assert spaced["count"].sum() == both["count"].sum()
    assert set(range(250)) | set(range(500, 750)) < set(spaced.source_index.values) < set(range(750))
