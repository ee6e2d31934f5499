import pickle

import numpy as np
import pytest
import verde
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree

import thinning
from stream.simulator import simulate
from thinning.points.boxes import BoxGrid
from thinning.points.geometry import EARTH_KM, to_xyz

BASELINES = ["superob", "box", "poisson", "random", "barnes"]
DEGREE = np.radians(EARTH_KM)
NOON = np.datetime64("2024-01-01T12:00", "ns")


def points(lat, lon, value, **coordinates):
    coordinates = {"lat": lat, "lon": lon, **coordinates}
    return xr.Dataset(
        {"value": ("obs", np.asarray(value, float))},
        {name: ("obs", np.asarray(column)) for name, column in coordinates.items()},
    )


def xyz(dataset):
    return to_xyz(dataset.lat, dataset.lon)


@pytest.fixture(scope="module")
def swath():
    """Over the pole and across the date line."""
    return simulate(start="2024-01-01T00:18", duration="14min")


@pytest.fixture(scope="module")
def patch():
    """Near the equator, where boxes one degree wide are those of a latitude-longitude grid."""
    random = np.random.default_rng(0)
    lat, lon = random.uniform(-2, 2, 2000), random.uniform(10, 16, 2000)
    return points(lat, lon, np.sin(lat) * lon + random.normal(size=2000))


def test_superob_is_verdes_block_mean(patch):
    (lon, lat), means = verde.BlockReduce(np.mean, spacing=1, region=(10, 16, -2, 2)).filter(
        (patch.lon.values, patch.lat.values), patch.value.values
    )
    kept = thinning.thin(patch, method="superob", resolution=DEGREE)
    kept = kept.isel(obs=np.lexsort([np.floor(kept.lon), np.floor(kept.lat)]))
    assert kept.value.values == pytest.approx(means, rel=1e-12)
    assert np.c_[kept.lat, kept.lon] == pytest.approx(np.c_[lat, lon], abs=1e-3)


def test_box_keeps_the_observation_nearest_each_centre(patch):
    centres = np.mgrid[-1.5:2, 10.5:16].reshape(2, -1)
    nearest = cKDTree(xyz(patch)).query(to_xyz(*centres))[1]
    kept = thinning.thin(patch, method="box", resolution=DEGREE)
    assert sorted(kept.source_index.values) == sorted(nearest)
    assert (kept.value == patch.value.values[kept.source_index]).all()


def test_priority_wins_over_position(patch):
    ranked = patch.assign_coords(priority=("obs", np.arange(2000) % 7))
    assert (thinning.thin(ranked, method="box", resolution=DEGREE).priority == 6).all()
    assert thinning.thin(ranked, method="poisson", resolution=DEGREE).priority.mean() > 5.5


def test_random_keeps_one_observation_of_each_box_by_its_seed(patch):
    first, again, other = (thinning.thin(patch, method="random", resolution=DEGREE, random_seed=s) for s in (1, 1, 2))
    assert (
        len(set(zip(np.floor(first.lat.values), np.floor(first.lon.values), strict=True))) == first.sizes["obs"] == 24
    )
    xr.testing.assert_identical(first, again)
    assert len(np.intersect1d(first.source_index, other.source_index)) < 4


def test_poisson_holds_its_spacing_and_leaves_no_room(swath):
    kept = thinning.thin(swath, method="poisson", resolution=90)
    tree = cKDTree(xyz(kept))
    assert tree.query(tree.data, k=2)[0][:, 1].min() >= 90
    assert tree.query(xyz(swath))[0].max() <= 90.001
    assert kept.attrs["min_spacing_km"] == 90


def test_barnes_is_two_gaussian_passes(patch):
    kept = thinning.thin(patch, method="barnes", resolution=DEGREE)
    widths = np.linalg.norm(xyz(kept)[:, None] - xyz(patch), axis=-1) / DEGREE
    wide, narrow = (np.exp(-(widths**2) / (0.6**2 * gamma)) * (widths <= 1.2) for gamma in (1, 0.5))
    first = wide @ patch.value.values / wide.sum(1)
    missed = patch.value.values - first @ wide / wide.sum(0)
    assert kept.value.values == pytest.approx(first + narrow @ missed / narrow.sum(1), abs=1e-4)


@given(st.floats(500, 1500))
def test_boxes_have_equal_areas(width):
    """Points spread evenly over the sphere fill them alike, apart from the small caps that the last bands leave."""
    turns = np.arange(200_000)
    lat, lon = np.degrees(np.arcsin((turns + 0.5) / 100_000 - 1)), turns * 137.50776405 % 360
    _, first, counts = np.unique(
        BoxGrid.of(width).numbers(lat, lon, np.arange(len(lat))), return_index=True, return_counts=True
    )
    areas = counts / len(turns) * 4 * np.pi * EARTH_KM**2
    assert areas[abs(lat[first]) < 55] == pytest.approx(width**2, rel=0.08)
    assert areas.max() < 1.6 * width**2


@pytest.mark.parametrize("method", BASELINES)
class TestEveryBaseline:
    @pytest.mark.parametrize("keep", [0.001, 0.02, 0.1, 0.5, 0.9, 1.0])
    def test_keep_is_met(self, swath, method, keep):
        kept, rows = thinning.thin(swath, method=method, keep=keep), swath.sizes["obs"]
        assert abs(kept.sizes["obs"] - round(keep * rows)) <= max(1, 0.02 * keep * rows)
        assert kept["count"].sum() == rows
        assert kept["count"].min() >= 1

    def test_order_longitude_range_and_pickling_change_nothing(self, swath, method):
        shuffled = swath.isel(obs=np.random.default_rng(1).permutation(swath.sizes["obs"]))
        planned = thinning.plan(shuffled.assign_coords(lon=shuffled.lon % 360), thinning.Settings(method=method))
        other, kept = thinning.fit(pickle.loads(pickle.dumps(planned))), thinning.thin(swath, method=method)
        xr.testing.assert_allclose(other, kept, atol=1e-9, rtol=0)
        assert (other.eastward_wind.values == kept.eastward_wind.values).all()

    def test_restore_reaches_every_observation(self, swath, method):
        kept = thinning.thin(swath, method=method)
        distances, nearest = cKDTree(xyz(kept)).query(xyz(swath))
        assert distances.max() <= kept.attrs["max_gap_km"]
        same = thinning.restore(kept, at=swath).eastward_wind.values == kept.eastward_wind.values[nearest]
        assert same.mean() > 0.95  # the rest are ties
        assert thinning.restore(kept, at=swath).eastward_wind.notnull().all()

    def test_a_front_on_the_date_line_keeps_both_sides(self, method):
        lat, lon = np.mgrid[-3:3:0.2, 175.1:185:0.2].reshape(2, -1)
        kept = thinning.thin(points(lat, lon, np.sign(lon - 180)), method=method, resolution=100)
        assert (abs(kept.lon) >= 175).all()
        assert (np.sign(kept.value) == -np.sign(kept.lon)).all()

    def test_the_pole_is_one_place(self, method):
        kept = thinning.thin(points([90.0] * 4, [0.0, 90, 180, 270], [1, 2.5, 2.5, 6]), method=method, resolution=50)
        assert (kept.lat.item(), kept.value.item(), kept["count"].item()) == (90, 3, 4)

    @pytest.mark.parametrize(
        "apart", [{"time": [NOON, NOON + np.timedelta64(100, "m")]}, {"pressure": [85e3, 30e3]}, {"kind": ["IR", "WV"]}]
    )
    def test_passes_layers_and_categories_never_mix(self, patch, method, apart):
        ((name, labels),) = apart.items()
        both = points(*np.tile([patch.lat, patch.lon], 2), np.repeat([0, 100], 2000), **{name: np.repeat(labels, 2000)})
        both.attrs["categories"] = "kind" if name == "kind" else ""
        kept = thinning.thin(both, method=method, resolution=DEGREE)
        assert kept.value.values == pytest.approx(np.where(kept[name] == labels[0], 0, 100))
        assert kept["count"][kept.value > 50].sum() == 2000

    @pytest.mark.parametrize("rows", [0, 1, 2, 12])
    def test_tiny_granules(self, swath, method, rows):
        kept = thinning.thin(swath.isel(obs=slice(rows)), method=method)
        assert kept["count"].sum() == rows
        assert min(rows, 1) <= kept.sizes["obs"] <= 2

    def test_a_count_below_one_for_each_pass_gives_way_and_says_so(self, method):
        hourly = points(np.zeros(30), np.zeros(30), np.arange(30), time=NOON + np.arange(30) * np.timedelta64(1, "h"))
        kept = thinning.thin(hourly, method=method)
        assert sorted(kept.value.values) == list(range(30))
        assert "the nearest gives 30" in kept.attrs["notes"]


def test_a_long_pass_is_not_cut_where_its_sheets_meet():
    arc = simulate(duration="70min")
    kept = thinning.thin(arc, method="superob", resolution=300)
    boxes = BoxGrid.of(300).numbers(arc.lat.values, arc.lon.values, np.arange(arc.sizes["obs"]))
    assert kept.sizes["obs"] == len(np.unique(boxes))


def test_a_superob_averages_time_pressure_and_background():
    three = points([0.1, 0.2, 0.3], [0.1] * 3, [1, 2, 6], time=NOON + np.array([0, 1, 8], "m8[s]"))
    three = three.assign_coords(pressure=("obs", [50e3, 51e3, 55e3])).assign(value_background=("obs", [0.0, 0, 3]))
    kept = thinning.thin(three, method="superob", resolution=100).isel(obs=0)
    assert (kept.value, kept.value_background, kept.pressure) == (3, 1, 52e3)
    assert kept.time == NOON + np.timedelta64(3, "s")
    departures = thinning.thin(three, method="superob", resolution=100, background=True)
    assert departures.value - departures.value_background == 2
