"""Radiances: clear scenes without a bias, under the default method's promises of count, spacing, gap and order."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree

import thinning
from tests.support.clouds import SKIES, Sky, swath_under
from thinning.points.geometry import to_xyz

SMALL = Sky(shape=(80, 60))


def kept_rows(observations, **changes):
    return thinning.thin(observations, **{"resolution": 145} | changes)["source_index"].values


@pytest.mark.parametrize(
    "name",
    ["15% cloud", "40% cloud", "broken cloud", "two layers", "one channel", "limb and coast", "microwave, warmed"],
)
@pytest.mark.parametrize(("background", "most"), [(True, 0.05), (False, 0.1)])
def test_the_kept_scenes_are_clear_and_unbiased(name, background, most):
    swath = swath_under(SKIES[name], seed=5, background=background)
    rows = kept_rows(swath.observations)
    assert swath.is_cloudy[rows].mean() <= most
    assert swath.departures[rows].mean(axis=0) == pytest.approx(
        swath.departures[~swath.is_cloudy].mean(axis=0), abs=0.15
    )


@pytest.mark.parametrize("cooling", [(4, 2, 0), (-4, -2, 0)])
@pytest.mark.parametrize("bias", [-3, 3])
def test_a_constant_bias_does_not_change_the_choice(cooling, bias):
    plain, biased = (swath_under(SMALL._replace(cooling=cooling, bias=each)).observations for each in (0, bias))
    assert set(kept_rows(biased)) == set(kept_rows(plain))


@pytest.mark.parametrize(("background", "most"), [(True, 0.05), (False, 0.1)])
def test_the_holes_in_an_overcast_sky_are_found(background, most):
    swath = swath_under(SKIES["70% opaque cloud"], seed=5, background=background)
    assert swath.is_cloudy[kept_rows(swath.observations)].mean() <= most


def test_a_spectrum_is_judged_by_its_principal_components():
    swath = swath_under(SKIES["spectrum"]._replace(cover=0.3), seed=5)
    kept = thinning.thin(swath.observations, resolution=145)
    assert swath.is_cloudy[kept["source_index"]].mean() <= 0.05
    name = "brightness_temperature_ch299"
    assert (kept[name] == swath.observations[name].values[kept["source_index"]]).all()


def test_outliers_on_both_sides_give_a_fair_sample():
    swath = swath_under(Sky(cover=0.3), seed=5)
    rows = kept_rows(swath.observations, outliers="both", resolution=60)
    assert swath.is_cloudy[rows].mean() == pytest.approx(0.3, abs=0.03)
    assert swath.departures[rows, 0].std() == pytest.approx(swath.departures[:, 0].std(), rel=0.1)
    # The values have no say at all.
    assert set(rows) == set(kept_rows(swath_under(Sky(), seed=6).observations, outliers="both", resolution=60))


def test_cloud_that_warms_the_sea_and_cools_the_land_is_not_sought_out():
    skies = (SMALL._replace(cover=0.3, cooling=(kelvins,)) for kelvins in (-9, 9))
    sea, land = (swath_under(sky, seed, background=False) for seed, sky in enumerate(skies))
    ashore = (land.observations + 40).assign_coords(lon=land.observations["lon"] + 20)
    both = xr.concat([sea.observations, ashore], "obs").assign_coords(source_index=("obs", np.arange(9600)))
    kept = thinning.thin(both, resolution=80)
    assert set(kept["source_index"].values) == set(kept_rows(both, resolution=80, outliers="both"))
    assert "--outliers below or above" in kept.attrs["scenes_chosen"]
    assert "clear ones first" in thinning.thin(both, outliers="above").attrs["scenes_chosen"]


def test_the_holes_between_small_opaque_clouds_are_found_though_both_are_rough():
    sky = Sky(cover=0.5, cloud_size=1, is_opaque=True, cooling=(15,), shape=(120, 60))
    swath = swath_under(sky, background=False)
    assert swath.is_cloudy[kept_rows(swath.observations, keep=0.1, resolution=None)].mean() <= 0.1


def test_a_real_window_channel_is_kept_without_a_bias(real_file):
    rows = np.load(real_file("other/ssmis_swath.npz"))["data"]
    lon, lat, kelvin = (("obs", column) for column in rows[rows.min(axis=1) > -1e9].T)
    kept = thinning.thin(xr.Dataset({"brightness_temperature": (*kelvin, {"units": "K"})}, {"lat": lat, "lon": lon}))
    assert np.average(kept["brightness_temperature"], weights=kept["count"]) == pytest.approx(
        kelvin[1].mean(), abs=0.15
    )


@pytest.mark.parametrize(
    ("name", "about", "as_stated"),
    [
        ("cloud_amount_in_segment", {"units": "%"}, lambda cloudy: 30.0 * cloudy),
        ("ObsValue_cloudFree", {"ioda_name": "ObsValue/cloudFree"}, lambda cloudy: 100 - 30 * cloudy),
        ("cf", {"standard_name": "cloud_area_fraction", "units": "1"}, lambda cloudy: 0.3 * cloudy),
    ],
)
def test_a_products_own_fraction_finds_cloud_that_no_channel_sees(name, about, as_stated):
    swath = swath_under(SMALL._replace(cover=0.4, cooling=(0, 0)))
    stated = swath.observations.assign_coords({name: ("obs", as_stated(swath.is_cloudy), about)})
    assert swath.is_cloudy[kept_rows(swath.observations, resolution=80)].mean() > 0.25
    assert swath.is_cloudy[kept_rows(stated, resolution=80)].mean() < 0.05


def test_each_satellite_is_judged_against_its_own_bias():
    one, other = (swath_under(SMALL._replace(bias=bias), seed) for seed, bias in enumerate((0, -3)))
    both = xr.concat([one.observations, other.observations.assign_coords(lon=other.observations["lon"] + 20)], "obs")
    both = both.assign_coords(satellite=("obs", np.repeat([3, 5], 4800)), source_index=("obs", np.arange(9600)))
    rows = kept_rows(both.assign_attrs(categories="satellite", instrument_categories="satellite"), resolution=80)
    assert np.r_[one.is_cloudy, other.is_cloudy][rows].mean() < 0.05
    assert (rows < 4800).mean() == pytest.approx(0.5, abs=0.05)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    shape=st.tuples(st.integers(1, 40), st.integers(2, 40)),
    cover=st.sampled_from([0, 0.3, 0.9]),
    noise=st.sampled_from([0, 0.25]),
    holes=st.sampled_from([0, 0.3]),
    keep=st.sampled_from([0.02, 0.1, 0.5, 1.0]),
    background=st.booleans(),
)
def test_count_spacing_gap_and_order_hold_under_any_sky(shape, cover, noise, holes, keep, background):
    sky = Sky(shape=shape, cover=cover, noise=noise, forecast_error=noise)
    observations, random = swath_under(sky, background=background).observations, np.random.default_rng(0)
    for name in ("brightness_temperature_ch1", "brightness_temperature_ch2"):
        observations[name] = observations[name].where(random.random(observations.sizes["obs"]) >= holes)
    kept = thinning.thin(observations, keep=keep)
    wanted = max(1, round(keep * observations.sizes["obs"]))
    assert abs(kept.sizes["obs"] - wanted) <= max(1, 0.02 * wanted)
    tree = cKDTree(to_xyz(kept["lat"].values, kept["lon"].values))
    assert not tree.query_pairs(kept.attrs["min_spacing_km"])
    everywhere = to_xyz(observations["lat"].values, observations["lon"].values)
    assert tree.query(everywhere)[0].max() <= kept.attrs["max_gap_km"]
    shuffled = observations.isel(obs=random.permutation(observations.sizes["obs"]))
    xr.testing.assert_identical(thinning.thin(shuffled, keep=keep), kept)


def test_given_distances_hold_even_over_cloud():
    swath = swath_under(SMALL._replace(cover=0.6, cloud_size=8))
    kept = thinning.thin(swath.observations, keep=0.03, min_spacing=60, max_gap=100)
    assert kept.attrs["min_spacing_km"] >= 60
    assert kept.attrs["max_gap_km"] <= 100.001


def test_restore_adds_the_nearest_kept_departure_to_the_background():
    swath = swath_under(SMALL._replace(cover=0, forecast_error=1, noise=0.05))
    name = "brightness_temperature_ch1"
    kept = thinning.thin(swath.observations, keep=0.1)
    field = thinning.restore(kept, swath.observations)[name]
    assert field.values[kept["source_index"]] == pytest.approx(kept[name].values)
    assert (field - swath.observations[name]).std() < 0.3


@pytest.mark.parametrize("changes", [{"values": "fitted"}, {"tolerance": 3}])
def test_a_fit_can_still_be_asked_for(changes):
    kept = thinning.thin(swath_under(Sky(shape=(20, 20))).observations, **changes)
    assert "model_weight" in kept
    assert "scenes_chosen" not in kept.attrs
