"""Several instruments, channels that are missing, and layers of depth or height."""

import numpy as np
import pytest
import xarray as xr

import thinning
from tests.thinning.fields import dataset, gap, grid, joined, rmse, spacing, winds
from thinning.method_table import METHODS
from thinning.points.spacing import enforce_spacing

INSTRUMENTS = {"categories": "platform", "instrument_categories": "platform"}


def two_platforms(errors=(1, 1), priorities=None):
    """They overlap between 5 and 9.8 degrees east, and the second reads 50 too high."""
    parts = []
    for k, name in enumerate("AB"):
        coords = {"platform": [name] * 2500} | ({"priority": [priorities[k]] * 2500} if priorities else {})
        part = winds(*grid(lat=0.07 * k, lon=5 * k), seed=k, coords=coords) + 50 * k
        parts.append(part.assign({f"{each}_error": ("obs", np.full(2500, errors[k])) for each in "uv"}))
    return joined(*parts).assign_attrs(INSTRUMENTS)


@pytest.mark.parametrize("options", [{}, {"keep": 0.01}, {"min_spacing": 75}, {"method": "poisson"}], ids=str)
def test_instruments_share_the_spacing_and_the_budget_but_never_a_fit(options):
    both = two_platforms()
    kept = thinning.thin(both, **options)
    assert spacing(kept) >= max(kept.min_spacing_km, options.get("min_spacing", 20))
    assert gap(kept, both) <= kept.max_gap_km
    assert kept["count"].sum() == 5000
    assert "min_spacing" in options or kept.sizes["obs"] == pytest.approx(5000 * options.get("keep", 0.1), rel=0.02)
    np.testing.assert_allclose(kept.u, kept.u_raw, atol=3)
    shuffled = both.isel(obs=np.random.default_rng(0).permutation(5000))
    xr.testing.assert_identical(thinning.thin(shuffled, **options), kept)


@pytest.mark.parametrize(
    ("options", "winner"),
    [({"errors": (1, 1.5)}, "A"), ({"errors": (2, 1)}, "B"), ({"errors": (2, 1), "priorities": (9, 1)}, "A")],
)
def test_where_they_overlap_the_higher_priority_wins_and_else_the_smaller_error(options, winner):
    both = two_platforms(**options)
    kept = thinning.thin(both)
    assert set(kept.platform.values[(kept.lon > 5.3) & (kept.lon < 9.5)]) == {winner}
    assert set(kept.platform.values) == {"A", "B"}
    assert np.nanmax(kept.u_misfit) < 1
    alone = [thinning.thin(both.isel(obs=both.platform == name)) for name in "AB"]
    window = joined(*(each.drop_dims(["model_cell", "model_term"]) for each in alone))
    spaced = enforce_spacing(window, min(each.min_spacing_km for each in alone), thinning.Settings())
    assert (spaced.platform == winner).sum() == 250 > (spaced.platform != winner).sum()


def test_a_resolution_is_not_doubled_where_instruments_overlap():
    assert thinning.thin(two_platforms(), resolution=100).sizes["obs"] == pytest.approx(15 * 10 * 1.11**2, rel=0.12)


def test_restore_gives_a_position_its_own_instrument_or_else_the_nearest():
    both = two_platforms()
    kept = thinning.thin(both)
    assert rmse(thinning.restore(kept, both), both) < 1
    anonymous = thinning.restore(kept, both.drop_vars("platform"))
    assert anonymous.u.notnull().all()
    assert rmse(*(each.isel(obs=abs(both.lon - 7.4) > 4) for each in (anonymous, both))) < 0.3


def sounder():
    """One channel is whole, one is dead, and one is bad under a cloud and at scattered places."""
    lat, lon = grid()
    truth = {"whole": 250 + np.sin(lat), "window": 280 + 2 * np.cos(lon) + lat / 2, "dead": np.full(2500, np.nan)}
    is_bad = (np.hypot(lat - 5, lon - 5) < 2.5) | (np.random.default_rng(0).random(2500) < 0.1)
    channels = truth | {"window": np.where(is_bad, np.nan, truth["window"])}
    return dataset(lat, lon, **channels, attrs={"channel_variables": "whole window dead"})


@pytest.mark.parametrize(
    "options", [*({"method": name} for name in METHODS), {"keep": 0.02}, {"tolerance": 0.2}], ids=str
)
def test_a_location_stays_while_any_channel_is_good(options):
    observations = sounder()
    kept = thinning.thin(observations, **options)
    assert kept["count"].sum() == 2500
    assert kept.dead.isnull().all()
    assert kept.whole.notnull().all()
    assert kept.window.isnull().any()
    if not thinning.Settings(**options).traits.averages:
        np.testing.assert_array_equal(kept.window.isnull(), kept.window_raw.isnull())
    good = kept.isel(obs=kept.window.notnull())
    np.testing.assert_allclose(good.window, 280 + 2 * np.cos(good.lon) + good.lat / 2, atol=1)
    restored = thinning.restore(kept, observations)
    assert restored.dead.isnull().all()
    assert restored.whole.notnull().all()
    assert abs(restored.window - observations.window).max() < options.get("tolerance", 2)


def test_a_row_with_no_good_channel_is_left_out():
    observations = sounder()
    observations["whole"] = observations.whole.where(observations.window.notnull())
    assert thinning.thin(observations).rejected_missing == observations.window.isnull().sum()


@pytest.mark.parametrize("method", ["lssvr", "superob"])
@pytest.mark.parametrize(("name", "attributes"), [("depth", {}), ("height", {}), ("z", {"positive": "down"})])
def test_any_vertical_coordinate_keeps_rows_apart(name, attributes, method):
    levels = (2.0, 5.0, 100.0, 110.0, 1500.0)
    profiles = joined(
        *(dataset(*grid(10, 10), t=np.full(100, level), coords={name: [level] * 100}) for level in levels)
    )
    profiles[name].attrs = attributes
    kept = thinning.thin(profiles, method=method)
    np.testing.assert_allclose(kept.t, kept[name])
    np.testing.assert_allclose(thinning.restore(kept, profiles).t, profiles.t)


def test_a_measured_height_is_no_coordinate():
    lat, lon = grid()
    assert thinning.thin(dataset(lat, lon, height=2 + np.sin(lat))).sizes["obs"] == 250
