"""Bad data never spoil good data, and real fronts and storms are not taken for bad data."""

import numpy as np
import pytest

import stream
import thinning
from kernelcore import DataError, UsageError
from tests.thinning.fields import dataset, gap, grid, joined, random_field, rmse, winds
from thinning.observations import SCREENS

ROW, COLUMN = np.mgrid[:70, :70].reshape(2, -1)
SPOILT = {
    "three pixels": (ROW == 30) & (abs(COLUMN - 31) <= 1),
    "a clump": np.hypot(ROW - 40, COLUMN - 20) < 2.1,
    "a corner": (ROW < 2) & (COLUMN < 2),
    "a scan line": ROW == 35,
    "two scan lines": (ROW == 35) | (ROW == 36),
    "three scan lines": abs(ROW - 35) <= 1,
    "a detector": COLUMN == 13,
    "a diagonal": ROW == COLUMN,
}


def sea(bad, wrong, with_background):
    truth = 290 + 3 * np.sin(ROW / 9) * np.cos(COLUMN / 7)
    values = np.random.default_rng(0).normal(truth, 0.2) + np.where(bad, wrong, 0)
    extra = {"sst_background": truth + np.sin(COLUMN / 5)} if with_background else {}
    return dataset(*grid(70, 70), sst=values, **extra), truth


@pytest.mark.parametrize("with_background", [False, True])
@pytest.mark.parametrize("wrong", [-290, 10])
@pytest.mark.parametrize("shape", SPOILT)
def test_clumps_and_lines_are_screened_whole(shape, wrong, with_background):
    observations, truth = sea(SPOILT[shape], wrong, with_background)
    kept = thinning.thin(observations)
    assert kept.model_spike_source_index.values.tolist() == np.flatnonzero(SPOILT[shape]).tolist()
    np.testing.assert_allclose(kept.sst, truth[kept.source_index], atol=0.6)


@pytest.mark.parametrize("keep", [0.1, 0.02])
def test_a_patch_too_large_to_screen_leaves_its_neighbours_values_alone(keep):
    bad = np.hypot(ROW - 40, COLUMN - 20) < 6
    kept = thinning.thin(sea(bad, -290, False)[0], keep=keep)
    good = kept.isel(obs=~bad[kept.source_index])
    np.testing.assert_allclose(good.sst, good.sst_raw, atol=2)
    np.testing.assert_array_equal(thinning.restore(kept, kept).sst, kept.sst)


@pytest.mark.parametrize("seed", range(8))
def test_covering_the_places_of_spikes_costs_no_extra_points(seed):
    random = np.random.default_rng(seed)
    bad = (ROW == 0) | (COLUMN == 69) | np.isin(ROW, random.choice(np.arange(5, 65, 8), 3))
    observations, _ = sea(bad, 100, False)
    observations["sst"] += 20 * np.exp(-(np.hypot(ROW - random.uniform(0, 70), COLUMN - 35) ** 2) / 60)
    kept = thinning.thin(observations, keep=0.02)
    assert kept.sizes["obs"] == 98
    assert gap(kept, observations) <= kept.max_gap_km


def test_a_wild_value_in_one_of_many_channels_is_screened():
    random = np.random.default_rng(0)
    channels = {f"tb{k}": random.normal(250 + np.sin(ROW / 9 + k), 0.2 + 0.1 * k) for k in range(21)}
    bad = np.sort(random.choice(4900, 40, replace=False))
    channels["tb0"][bad] += 8
    assert (
        thinning.thin(dataset(*grid(70, 70), **channels), spikes=True).model_spike_source_index.values.tolist()
        == bad.tolist()
    )


@pytest.mark.parametrize("fault", ["rough", "zero over a patch"])
def test_a_bad_background_does_not_spoil_good_observations(fault):
    observations, truth = sea(False, 0, False)
    spoilt = np.random.default_rng(1).normal(truth, 2) if fault == "rough" else np.where(ROW + COLUMN < 25, 0, truth)
    kept = thinning.thin(observations.assign(sst_background=("obs", spoilt)))
    np.testing.assert_allclose(kept.sst, kept.sst_raw, atol=2)


def test_one_wild_pixel_in_rain_changes_nothing_far_away():
    centres = np.random.default_rng(0).uniform(0, 70, (12, 2))
    rain = sum(np.maximum(30 * np.exp(-((ROW - y) ** 2 + (COLUMN - x) ** 2) / 12) - 1.5, 0) for y, x in centres)
    far = dataset(*grid(70, 70), rain=rain).isel(obs=np.hypot(ROW - 35, COLUMN - 35) > 22)
    clean, dirty = (
        rmse(thinning.restore(thinning.thin(dataset(*grid(70, 70), rain=field)), far), far, ["rain"])
        for field in (rain, np.where((ROW == 35) & (COLUMN == 35), 9000, rain))
    )
    assert dirty < 1.3 * clean


@pytest.mark.parametrize("companions", [(), ("background",), ("error",), ("background", "error")], ids=str)
@pytest.mark.parametrize("weather", ["cyclone", "front"])
def test_a_storm_or_a_front_that_the_forecast_has_misplaced_survives(weather, companions):
    def flow(shift):
        x, y = 22.2 * (COLUMN - 34.6) - shift, 22.2 * (ROW - 34.3)
        if weather == "front":
            return np.stack([np.where(x > 0.4 * y, 10.0, -5), np.where(x > 0.4 * y, -8.0, 6)])
        radius = np.hypot(x, y)
        return np.stack([-y, x]) / radius * 40 * np.minimum(radius / 50, (50 / radius) ** 0.6)

    measured = np.random.default_rng(0).normal(flow(0), 0.5)
    offered = {"background": flow(30), "error": np.full(measured.shape, 0.5)}
    extra = {f"{name}_{kind}": offered[kind][q] for kind in companions for q, name in enumerate("uv")}
    observations = dataset(*grid(70, 70), u=measured[0], v=measured[1], **extra)
    kept = thinning.thin(observations)
    assert sum(len(listed(kept, reason)) for reason in SCREENS) <= 2
    restored = thinning.restore(kept, observations)
    assert np.hypot(restored.u, restored.v).max() > 0.9 * np.hypot(*flow(0)).max()


def test_a_real_motion_vector_is_never_turned_round(real_file):
    kept = thinning.thin(stream.read(real_file("bufr/amv2_87.bufr")), resolution=200, values="fitted")
    for name in ("eastward_wind", "northward_wind"):
        np.testing.assert_allclose(kept[name], kept[f"{name}_raw"], atol=20)


@pytest.mark.parametrize(
    ("name", "attributes"),
    [("wind_dir", {}), ("a", {"standard_name": "wind_from_direction"}), ("heading", {"units": "degree"})],
)
def test_a_direction_is_not_fitted_as_a_number(name, attributes):
    observations = winds(*grid(5, 5)).assign({name: ("obs", np.linspace(0, 359, 25), attributes)})
    with pytest.raises(DataError, match=f"{name} is a direction"):
        thinning.thin(observations)


def test_other_kinds_of_data_are_told_how_to_convert():
    observations = winds(*grid(5, 5))
    for data in (observations.to_dataframe(), observations.u, observations.rename(obs="pixel")):
        with pytest.raises((DataError, UsageError), match=r"stream\.read"):
            thinning.thin(data)


def departing_sea(wrong, seed=0):
    """Departures of a standard deviation of 1 that change quickly, so that the spike screen is lenient."""
    departures = random_field(70, 70, 40, seed)
    return dataset(
        *grid(70, 70), sst=290 + 8 * np.sin(ROW / 9) + departures + wrong, sst_background=290 + 8 * np.sin(ROW / 9)
    )


def listed(kept, reason):
    return kept[SCREENS[reason]].values.tolist() if SCREENS[reason] in kept else []


@pytest.mark.parametrize("shape", ["three pixels", "a clump", "a scan line"])
def test_the_background_check_rejects_what_nothing_supports_under_its_own_reason(shape):
    observations, bad = departing_sea(9 * SPOILT[shape]), np.flatnonzero(SPOILT[shape]).tolist()
    kept = thinning.thin(observations, spikes=False, background_check=5)
    assert (listed(kept, "departure"), kept.rejected_departure) == (bad, len(bad))
    assert kept["count"].sum() + len(bad) == kept.observations_read == 4900
    usual = thinning.thin(observations)
    assert sorted(listed(usual, "spike") + listed(usual, "departure")) == bad
    assert listed(thinning.thin(observations, background_check=0), "departure") == []
    assert listed(thinning.thin(observations, spikes=False, background_check=15), "departure") == []


def test_the_background_check_spares_what_rises_from_its_surroundings_or_is_wide():
    for wrong in (12 * np.exp(-(np.hypot(ROW - 30, COLUMN - 30) ** 2) / 12), 9 * (np.hypot(ROW - 30, COLUMN - 30) < 8)):
        kept = thinning.thin(departing_sea(wrong), spikes=False, background_check=5)
        assert kept.rejected_departure == 0
        assert (kept.sst - kept.sst_background).max() > 8


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("side", "sign"), [("below", -1), ("above", 1)])
def test_cloud_that_only_cools_is_rejected_on_its_own_side(side, sign, seed):
    cloud = random_field(70, 70, 25, seed + 10)
    cloud = 7 * np.maximum(cloud - np.quantile(cloud, 0.9), 0)
    truth = 290 + 2 * random_field(70, 70, 200, seed)
    observations = dataset(*grid(70, 70), sst=np.random.default_rng(seed).normal(truth, 0.3) + sign * cloud)

    def bias(kept):
        return sign * np.mean(kept.sst.values - truth[kept.source_index])

    advised = observations.assign_attrs(outliers=side)
    kept = thinning.thin(advised)
    assert bias(kept) < 0.5 * bias(thinning.thin(advised, outliers="both"))
    assert (cloud[listed(kept, "outlier")] > 0).mean() > 0.9
    assert kept.identical(thinning.thin(advised.isel(obs=np.random.default_rng(0).permutation(4900))))


def test_the_cold_side_of_a_front_is_not_taken_for_cloud():
    sst = np.random.default_rng(0).normal(290 + 2 * np.tanh((COLUMN - 35 - 8 * np.sin(ROW / 9)) / 1.5), 0.2)
    assert thinning.thin(dataset(*grid(70, 70), sst=sst), outliers="below").rejected_outlier < 0.005 * 4900


def test_the_background_check_spares_the_weather_of_a_sparser_instrument():
    feature = departing_sea(12 * np.exp(-(np.hypot(ROW - 30, COLUMN - 30) ** 2) / 12))
    assert thinning.thin(feature, grid_step=2).rejected_departure == 0


def test_a_rejection_in_a_layer_of_two_points_leaves_the_gap_as_it_was():
    sea = departing_sea(0).assign_coords(pressure=("obs", np.full(4900, 85_000.0)))
    pair = sea.isel(obs=[0, 1]).assign_coords(pressure=("obs", [20_000.0] * 2))
    kept = thinning.thin(joined(sea, pair.assign(sst=pair.sst + np.array([40, 0]))))
    assert kept.rejected_departure == 1
    assert kept.max_gap_km < 110
