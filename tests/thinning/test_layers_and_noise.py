"""Layers, categories, priority, backgrounds, units and spikes."""

import numpy as np
import pytest

import thinning
from kernelcore import DataError
from tests.thinning.fields import dataset, gap, grid, joined, rmse, winds


@pytest.mark.parametrize("method", ["lssvr", "svr"])
@pytest.mark.parametrize(
    ("column", "labels"), [("pressure", (25_000.0, 85_000.0)), ("platform", ("Metop-B", "Metop-C"))]
)
def test_layers_and_categories_are_never_mixed(column, labels, method):
    attrs = {"categories": "platform"} if column == "platform" else {}
    low, high = (winds(*grid(), coords={column: [label] * 2500}) for label in labels)
    both = joined(low, high + 50).assign_attrs(attrs)
    kept = thinning.thin(both, method=method)
    assert ((kept.u > 25) == (kept[column] == labels[1])).all()
    assert kept["count"][kept.u > 25].sum() == 2500
    assert rmse(thinning.restore(kept, both), both) < 0.5
    with pytest.raises(DataError, match=column):
        thinning.restore(kept, both.drop_vars(column))


def test_layer_thickness_is_settable_and_an_unseen_layer_has_no_value():
    both = joined(*(winds(*grid(20, 20), coords={"pressure": [p] * 400}) for p in (41_000.0, 47_000.0)))
    assert thinning.thin(both).sizes["obs"] == 40  # one layer, in which the positions coincide
    kept = thinning.thin(both, layer_hpa=50)
    assert kept.sizes["obs"] == 80
    assert thinning.restore(kept, both.assign_coords(pressure=both.pressure + 30_000)).u.isnull().all()


def test_more_groups_than_the_budget_keep_one_each_and_say_so():
    kept = thinning.thin(winds(*grid(5, 8), coords={"kind": np.arange(40) % 20}, attrs={"categories": "kind"}))
    assert sorted(kept.kind.values) == list(range(20))
    assert "the count gave way" in kept.notes


def test_priority_is_preferred_at_little_cost():
    plain = winds(*grid(80, 80))
    quality = np.random.default_rng(1).uniform(50, 100, 6400)
    kept = thinning.thin(plain.assign_coords(priority=("obs", quality)))
    assert kept.priority.mean() > 78  # chance would give 75.0, give or take 0.6
    assert rmse(thinning.restore(kept, plain), plain) < 1.05 * rmse(
        thinning.restore(thinning.thin(plain), plain), plain
    )


def test_departures_are_fitted_and_full_values_come_out():
    lat, lon = grid()
    background = np.random.default_rng(0).normal(280, 5, 2500)
    observations = dataset(lat, lon, t=background + np.sin(lat / 2), t_background=background)
    kept = thinning.thin(observations, background=True)
    np.testing.assert_allclose(kept.t, kept.t_raw, atol=0.05)
    assert rmse(thinning.restore(kept, observations), observations, ["t"]) < 0.01
    with pytest.raises(DataError, match="t_background"):
        thinning.thin(observations.drop_vars("t_background"), background=True)


def test_a_change_of_units_changes_nothing():
    observations = winds(*grid())
    observations.v.attrs["units"] = "K"
    rescaled = observations.assign(v=(observations.v * 2.0**20).assign_attrs(units="uK"))
    np.testing.assert_array_equal(thinning.thin(observations).source_index, thinning.thin(rescaled).source_index)


def test_many_variables_share_one_support_set():
    lat, lon = grid()
    observations = dataset(lat, lon, **{f"tracer_{k}": np.sin(lat * k / 20 + lon / 3) for k in range(22)})
    kept = thinning.thin(observations)
    assert kept.sizes["obs"] == 250
    assert rmse(thinning.restore(kept, observations), observations, list(observations)) < 0.02


def test_noise_raises_the_penalty_and_is_smoothed_out():
    truth, noisy = winds(*grid(80, 80), noise=0), winds(*grid(80, 80), noise=2)
    kept = thinning.thin(noisy)
    assert kept.penalty > 100 * thinning.thin(truth).penalty
    assert rmse(kept, truth.isel(obs=kept.source_index.values)) < 0.4 * 2


def test_spikes_are_rejected_counted_and_still_covered():
    observations = winds(*grid(80, 80))
    spikes = np.random.default_rng(0).choice(6400, 64, replace=False)
    observations.u[spikes] += 15
    kept = thinning.thin(observations, max_gap=60)
    assert not np.isin(kept.source_index, spikes).any()
    assert (kept.rejected_spike, kept["count"].sum()) == (64, 6400 - 64)
    assert sorted(spikes) == kept.model_spike_source_index.values.tolist()
    assert gap(kept, observations) <= 60
    assert np.isfinite(thinning.restore(kept, observations).u).all()
    assert thinning.thin(observations, spikes=False).rejected_spike == 0
    assert thinning.thin(observations.assign_attrs(spike_screen=0)).rejected_spike == 0


def test_showers_in_a_dry_field_are_not_spikes():
    lat, lon = grid()
    rain = np.where(lon < 2, 1 + 0.1 * np.sin(lat + lon), 0)
    rain[[1234, 2040]] = 30
    kept = thinning.thin(dataset(lat, lon, rain=rain))
    assert kept.rejected_spike == 0
    assert kept.rain.min() >= 0


def test_smoothing_heavy_noise_does_not_flatten_a_broad_gradient():
    lat, lon = grid(100, 100)
    truth = 0.7 * lat + 4 * np.tanh((lon - 10) / 3)
    kept = thinning.thin(dataset(lat, lon, t=truth + np.random.default_rng(0).normal(0, 0.5, 10_000)))
    box_mean_error = 0.5 / 10**0.5
    assert np.sqrt(np.mean((kept.t.values - truth[kept.source_index]) ** 2)) < box_mean_error


def test_the_noise_of_a_mostly_dry_field_is_measured_where_it_rains():
    lat, lon = grid(150, 150)
    showers = np.random.default_rng(0).gamma(2, size=lat.size) * (np.hypot(lat - 9, lon - 9) < 1.5)
    (noise,) = thinning.plan(dataset(lat, lon, rain=showers)).prepared.noise_deviations.values()
    assert 1 < noise[0] ** 2 < 4  # 2 where it rains, and 0.02 over the whole field
