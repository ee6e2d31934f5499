import gridpp
import numpy as np
import pytest
import xarray as xr
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

import thinning
from thinning.evaluation.comparison.analysis import Analysis
from thinning.evaluation.comparison.covariance import correlation_length
from thinning.evaluation.comparison.neighbourhoods import NEIGHBOURS
from thinning.evaluation.comparison.sites import Sites, largest_gap, least_spacing


def scattered(count, seed, degrees=2, **coordinates):
    """Positions around the date line at the equator."""
    lat, lon = np.random.default_rng(seed).uniform(-degrees, degrees, (2, count))
    columns = {"lat": lat, "lon": 180 + lon, **coordinates}
    return xr.Dataset(coords={name: ("obs", line) for name, line in columns.items()})


def sites(*datasets):
    return Sites.of(list(datasets), thinning.Settings(), grid_step=25)


def test_optimal_interpolation_is_a_gaussian_process():
    known, wanted = sites(scattered(16, 0), scattered(40, 1))
    departures = np.random.default_rng(2).normal(size=(16, 2))
    process = GaussianProcessRegressor(Matern(300, nu=1.5), alpha=0.5, optimizer=None).fit(known.xyz, departures)
    assert Analysis(known, departures, wanted, 300).increment(0.5) == pytest.approx(process.predict(wanted.xyz))


@pytest.mark.parametrize("error", [0.01, 0.3])
def test_optimal_interpolation_agrees_with_gridpp(error):
    """MET Norway's works in single precision, and its SOAR function is Matern 3/2 with the length over root 3."""
    known, wanted = scattered(300, 0), scattered(200, 1)
    departures = np.random.default_rng(2).normal(size=300)
    theirs = gridpp.optimal_interpolation(
        gridpp.Points(wanted.lat.values, wanted.lon.values),
        np.zeros(200),
        gridpp.Points(known.lat.values, known.lon.values),
        departures,
        np.full(300, error),
        np.zeros(300),
        gridpp.SoarStructure(150e3 / 3**0.5 * gridpp.radius_earth / 6371e3),
        NEIGHBOURS,
    )
    known, wanted = sites(known, wanted)
    assert Analysis(known, departures[:, None], wanted, 150).increment(error)[:, 0] == pytest.approx(theirs, abs=1e-3)


def test_kriging_solves_the_textbook_system():
    known, wanted = sites(scattered(12, 0), scattered(40, 1))
    values = np.random.default_rng(2).normal(280, 1, (12, 1))
    kernel = Matern(300, nu=1.5)
    system = np.block([[kernel(known.xyz) + 0.1 * np.eye(12), np.ones((12, 1))], [np.ones((1, 12)), 0]])
    weights = np.linalg.solve(system, np.r_[kernel(known.xyz, wanted.xyz), np.ones((1, 40))])[:12]
    assert Analysis(known, values, wanted, 300).krige(0.1) == pytest.approx(weights.T @ values, abs=1e-7)


def test_a_missing_value_is_left_out_of_its_own_variable_only():
    known, wanted = sites(scattered(60, 0), scattered(40, 1))
    values = np.random.default_rng(2).normal(size=(60, 3))
    values[::2, 1] = values[:, 2] = np.nan
    whole, halved, empty = Analysis(known, values, wanted, 300).krige(0.1).T
    assert whole == pytest.approx(Analysis(known, values[:, :1], wanted, 300).krige(0.1)[:, 0])
    assert halved == pytest.approx(Analysis(known[1::2], values[1::2, 1:2], wanted, 300).krige(0.1)[:, 0])
    assert np.isnan(empty).all()


@pytest.mark.parametrize("count", [5, 20, 33, 300])
@pytest.mark.parametrize("seed", range(3))
def test_channels_with_any_flags_are_analysed_as_each_would_be_alone(count, seed):
    random = np.random.default_rng(seed)
    layers = ({"pressure": random.choice([85e3, 30e3], size, p=[0.9, 0.1])} for size in (count, 70))
    places = scattered(count, seed, **next(layers))
    known, wanted = sites(places, scattered(70, 9, **next(layers)))
    scattered_flags = random.random((count, 8)) < [0, 0.02, 0.02, 0.2, 0.5, 0.9, 0.98, 1]
    clouds = places.lat.values[:, None] > [-1.5, 0, 0, 1.5]
    values = np.where(np.c_[scattered_flags, clouds], np.nan, random.normal(size=(count, 12)))
    together = Analysis(known, values, wanted, 300)
    for line, kriged, increment in zip(values.T, together.krige(0.1).T, together.increment(0.1).T, strict=True):
        if (good := np.isfinite(line)).any():
            alone = Analysis(known[good], line[good, None], wanted, 300)
            np.testing.assert_allclose(kriged, alone.krige(0.1)[:, 0], atol=1e-10)
            np.testing.assert_allclose(increment, alone.increment(0.1)[:, 0], atol=1e-10)
        else:
            assert np.isnan(kriged).all()
            assert not increment.any()


@pytest.mark.parametrize(
    ("name", "labels"), [("pressure", np.array([85e3, 30e3])), ("time", np.array([0, 6000], "datetime64[s]"))]
)
def test_layers_and_passes_are_scored_apart(name, labels):
    side = np.arange(20) % 2
    known, wanted = sites(*(scattered(20, seed, **{name: labels[side]}) for seed in (0, 1)))
    assert Analysis(known, 100.0 * side[:, None], wanted, 300).krige(1e-3)[:, 0] == pytest.approx(100 * side, abs=1e-6)
    apart = np.where(side[:, None] == side, 0, np.inf)
    assert least_spacing(known) == pytest.approx((cdist(known.xyz, known.xyz) + apart + 1e9 * np.eye(20)).min())
    assert largest_gap(wanted, known) == pytest.approx((cdist(wanted.xyz, known.xyz) + apart).min(axis=1).max())


@pytest.mark.parametrize("length", [60, 200])
def test_the_correlation_length_is_recovered_through_noise_bias_gaps_and_a_wild_value(length):
    (places,) = sites(scattered(1200, 0, degrees=8))
    random = np.random.default_rng(1)
    field = np.linalg.cholesky(Matern(length, nu=1.5)(places.xyz) + 1e-8 * np.eye(1200)) @ random.normal(size=(1200, 4))
    departures = 3 + field + random.normal(0, 0.7, field.shape)
    departures[::7] = np.nan
    departures[1] = 1e4
    assert correlation_length(places, departures) == pytest.approx(length, rel=0.2)


def test_constant_departures_and_a_handful_have_no_correlation_length():
    (places,) = sites(scattered(200, 0))
    assert correlation_length(places, np.full((200, 1), 0.1)) is None
    assert correlation_length(places[:9], np.arange(9.0)[:, None]) is None
