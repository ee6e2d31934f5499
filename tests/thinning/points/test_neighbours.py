import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from tests.thinning.fields import xyz
from thinning.points.clock import cut_sheets
from thinning.points.curve import curve_order
from thinning.points.geometry import ROUNDING_KM, curve_keys, places, to_lat_lon, to_xyz, wrap_longitude
from thinning.points.neighbours import ANYWHERE, build_index, count_within, k_nearest, nearest
from thinning.points.spacing import settle

clouds = given(seed=st.integers(0, 10**6), count=st.integers(1, 700), spread=st.sampled_from([0.01, 5, 90]))


def cloud(rng, count, spread, passes=3):
    lat, lon = rng.uniform(-spread, spread, count), 180 + rng.uniform(-2 * spread, 2 * spread, count)
    clock = rng.integers(0, passes, count) * 10.0
    order = np.lexsort([curve_keys(lat, lon), clock])
    return places(lat, lon, clock, order), xyz(lat, lon)[order], clock[order]


@clouds
def test_nearest_agrees_with_brute_force(seed, count, spread):
    rng = np.random.default_rng(seed)
    (targets, target_xyz, target_clock), (queries, query_xyz, clock) = (
        cloud(rng, count, spread),
        cloud(rng, 99, spread, 5),
    )
    distances = np.where(np.abs(clock[:, None] - target_clock) <= 10, cdist(query_xyz, target_xyz), np.inf)
    found, squares = (part[:99] for part in nearest(build_index(targets, count), queries, queries[3], 10.0, ANYWHERE))
    np.testing.assert_allclose(np.sqrt(squares), distances.min(1), atol=2e-4)
    assert ((found == -1) == np.isinf(distances.min(1))).all()
    np.testing.assert_allclose(distances[np.arange(99), found], distances.min(1), atol=4e-4)
    km = 30.0 * spread
    nearby = nearest(build_index(targets, count), queries, queries[3], 10.0, km)[1][:99]
    np.testing.assert_array_equal(np.minimum(nearby, km * km), np.minimum(squares, km * km))


@clouds
def test_k_nearest_agrees_with_brute_force(seed, count, spread):
    points, positions, clock = cloud(np.random.default_rng(seed), count, spread)
    ticks, starts = np.unique(clock, return_index=True)
    _, found = k_nearest(build_index(points, count), np.r_[starts, count], np.c_[ticks, ticks], np.arange(count), 12)
    distances = np.where(clock[:, None] == clock, cdist(positions, positions), np.inf)
    expected = np.sort(np.pad(distances, ((0, 0), (0, 12)), constant_values=np.inf))[:, 1:13]
    np.testing.assert_allclose(found, expected, atol=2e-4)


@given(seed=st.integers(0, 10**6), k=st.sampled_from([1, 8, 60]))
def test_of_equally_near_neighbours_the_earlier_come_first(seed, k):
    rng = np.random.default_rng(seed)
    points = np.r_[rng.integers(0, 6, (3, 400)), np.zeros((1, 400))]
    found, _ = k_nearest(build_index(points, 400), np.array([0, 400]), np.zeros((1, 2)), np.arange(400), k)
    squares = cdist(points.T, points.T, "sqeuclidean") + np.diag(np.full(400, np.inf))
    np.testing.assert_array_equal(found, np.argsort(squares, kind="stable")[:, :k])


@clouds
def test_counts_within_a_distance_agree_with_brute_force(seed, count, spread):
    rng, km = np.random.default_rng(seed), 60.0 * spread
    (targets, _, target_clock), (queries, _, clock) = cloud(rng, count, spread), cloud(rng, 99, spread, 5)
    are_near = (cdist(queries[:3, :99].T, targets[:3, :count].T) <= km) & (np.abs(clock[:, None] - target_clock) <= 10)
    np.testing.assert_array_equal(count_within(build_index(targets, count), queries, 10.0, km)[:99], are_near.sum(1))


@clouds
def test_spaced_points_agree_with_a_plain_greedy_loop(seed, count, spread):
    rng, tries = np.random.default_rng(seed), count
    count *= rng.choice([1, 20])  # a few candidates among many points take another path
    points, _, clock = cloud(rng, count, spread)
    ranked, km, wanted = rng.integers(0, count, rng.integers(1, tries + 1)), spread * rng.uniform(1, 40), []
    for point in ranked:
        apart = np.linalg.norm(points[:3, wanted].T - points[:3, point], axis=1)
        if ((apart > km + ROUNDING_KM) | (np.abs(clock[wanted] - clock[point]) > 10)).all():
            wanted.append(point)
    index, half = build_index(points, count), (len(wanted) + 1) // 2
    assert settle(index, 10.0, ranked, None, km, np.inf).tolist() == sorted(wanted)
    assert settle(index, 10.0, ranked, half, km, np.inf).tolist() == sorted(wanted[:half])


@given(
    seed=st.integers(0, 10**6),
    count=st.integers(0, 3000),
    step=st.sampled_from([1e-6, 1e-3, 4]),
    last_sheet=st.sampled_from([0, 5, 2**52]),
)
def test_the_order_along_the_curve_agrees_with_lexsort(seed, count, step, last_sheet):
    rng = np.random.default_rng(seed)
    lat, lon = rng.integers(-20, 20, (2, count)) * step
    sheets, keys = rng.choice([0, max(last_sheet - 1, 0), last_sheet], count), curve_keys(lat, lon)
    order, again = curve_order(lat, lon, sheets)
    np.testing.assert_array_equal(order, np.lexsort([keys, sheets]))
    np.testing.assert_array_equal(again, 1 + np.flatnonzero((np.diff(keys[order]) | np.diff(sheets[order])) == 0))


@given(seed=st.integers(0, 10**6), sheet_count=st.sampled_from([1, 3, 1000]))
def test_many_rows_that_come_sheet_by_sheet_get_the_same_order(seed, sheet_count):
    rng = np.random.default_rng(seed)
    (lat, lon), sheets = rng.uniform(-90, 90, (2, 40_000)), np.sort(rng.integers(0, sheet_count, 40_000))
    keys, order = curve_keys(lat, lon), curve_order(lat, lon, sheets)[0]
    assert ((np.diff(sheets[order]) > 0) | (np.diff(keys[order]) > 0)).all()
    assert (sheets[order] == sheets).all()


@given(lat=st.floats(-90, 90), lon=st.floats(-720, 720))
def test_coordinates_agree_with_numpy_and_come_back(lat, lon):
    np.testing.assert_allclose(to_xyz(lat, lon), xyz([lat], [lon]), atol=1e-4)
    np.testing.assert_allclose(xyz(*to_lat_lon(to_xyz(lat, lon))), xyz([lat], [lon]), atol=1e-4)
    assert -180 <= wrap_longitude(lon) < 180


def test_longitudes_at_the_seam_wrap_into_the_half_open_range():
    below = np.nextafter(180, 0)
    assert wrap_longitude([180, -180, 360, 540, below]).tolist() == [-180, -180, 0, -180, below]
    assert -180 <= wrap_longitude(np.nextafter(-180, -200)) < 180


@given(st.lists(st.integers(0, 300), min_size=1, max_size=80), st.integers(1, 100))
def test_sheets_are_short_disjoint_and_hold_every_time(ticks, window):
    sheets = cut_sheets(np.array(ticks, float), float(window))
    assert (sheets[:, 1] - sheets[:, 0] <= window).all()
    assert (sheets[1:, 0] > sheets[:-1, 1]).all()
    assert all(((sheets[:, 0] <= tick) & (tick <= sheets[:, 1])).any() for tick in ticks)


def test_a_steady_orbit_is_cut_into_the_fewest_sheets():
    assert len(cut_sheets(np.arange(0.0, 6120, 4), 1800.0)) == 4
