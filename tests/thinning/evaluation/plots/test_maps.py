import numpy as np
import pyproj
import pytest
from scipy.spatial import cKDTree

from stream.simulator import simulate
from tests.thinning.fields import xyz
from thinning.evaluation.plots.coastlines import coastlines
from thinning.evaluation.plots.maps import Globe, Region, map_of_all

CENTRES = [(0, 180), (90, 0), (-90, 30), (-55, -179), (40, 10)]


def lambert(centre):
    return pyproj.Proj(proj="laea", lat_0=centre[0], lon_0=centre[1], R=6371e3)


@pytest.mark.parametrize("centre", CENTRES)
def test_the_projection_is_projs(centre):
    region = Region(*centre, width=3000)
    lat, lon = region.outline()
    expected = np.array(lambert(centre)(lon, lat)) / 1000
    assert np.array(region.project(lat, lon)) == pytest.approx(expected, abs=1e-3)
    assert abs(expected).max(axis=0) == pytest.approx(1500)
    assert not region.holds(np.array([-centre[0]]), np.array([centre[1] + 180]))[0]


@pytest.mark.parametrize("centre", CENTRES)
def test_an_arrow_points_where_the_air_goes(centre):
    region = Region(*centre, width=3000)
    lat, lon = region.outline()
    winds = np.random.default_rng(0).normal(0, 8, (len(lat), 2))
    bearing = np.degrees(np.arctan2(winds[:, 0], winds[:, 1]))
    later_lon, later_lat, _ = pyproj.Geod(a=6371e3, f=0).fwd(lon, lat, bearing, np.full(len(lat), 100))
    way = np.subtract(lambert(centre)(later_lon, later_lat), lambert(centre)(lon, lat))
    expected = way / np.hypot(*way) * np.hypot(*winds.T)
    assert region.project_vectors(lat, lon, winds) == pytest.approx(expected, abs=0.02)


def test_data_across_the_date_line_or_a_pole_get_a_small_map_and_an_orbit_the_globe():
    seam = map_of_all(np.array([-1.0, 1]), np.array([179.0, -179]), 0)
    assert (abs(seam.lon), seam.width) == pytest.approx((180, 234), abs=1)
    cap = map_of_all(np.full(4, 88.0), np.arange(0.0, 360, 90), 0)
    assert cap.lat == pytest.approx(90)
    assert cap.width < 500
    orbit = simulate(grid_step=200)
    assert isinstance(map_of_all(orbit.lat.values, orbit.lon.values, 0), Globe)


@pytest.mark.parametrize(("width", "within_km"), [(36_000, 60), (3000, 15), (500, 5)])
def test_coastlines_pass_known_capes_and_have_no_cuts(width, within_km):
    lat, lon = coastlines(width)
    points = xyz(lat, lon)
    capes = xyz([-34.833, 38.78, -10.688], [20.0, -9.5, 142.531])  # Agulhas, Roca and York
    assert cKDTree(points[np.isfinite(lat)]).query(capes)[0].max() < within_km
    assert np.nanmax(np.abs(np.diff(Globe().project(lat, lon)[0]))) < 1  # no line leaps across the map
    beside_date_line = np.abs(lon) > 179.99
    assert not (beside_date_line[1:] & beside_date_line[:-1] & (np.abs(np.diff(lat)) > 0.5)).any()
    assert not (np.isfinite(np.diff(lat)) & (lat[1:] == -90)).any()
