import numpy as np
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from thinning import Settings
from thinning.points.gathering import gather
from thinning.points.neighbours import build_index
from thinning.tessellation.channels import fill_bad_channels


@given(seed=st.integers(0, 10**6))
def test_a_bad_channel_takes_the_nearest_good_value_of_its_own_pass(seed):
    random = np.random.default_rng(seed)
    values = random.random((5, 300))
    shares = np.array([0, 0.02, 0.3, 0.9, 0.9])[:, None]
    values[random.random(values.shape) < shares] = np.nan
    values[4, np.isnan(values[3])] = np.nan
    hours = 2 * random.integers(0, 2, 300)
    places = {"lat": random.uniform(0, 5, 300), "lon": random.uniform(0, 5, 300), "time": hours.astype("M8[h]")}
    channels = {f"tb{number}": ("obs", column) for number, column in enumerate(values)}
    coordinates = {name: ("obs", column) for name, column in places.items()}
    points = gather(xr.Dataset(channels, coordinates, {"channel_variables": " ".join(channels)}), Settings())

    filled = fill_bad_channels(points, build_index(points.places, len(points)), step=25.0)

    hours = hours[points.rows]
    for before, after in zip(points.values.T, filled.values.T, strict=True):
        km = np.where((hours[:, None] == hours) & ~np.isnan(before), cdist(points.xyz, points.xyz), np.inf)
        has_donor = np.isfinite(km).any(axis=1)
        np.testing.assert_array_equal(after[has_donor], before[km.argmin(axis=1)][has_donor])
    assert np.isfinite(filled.values).all()
