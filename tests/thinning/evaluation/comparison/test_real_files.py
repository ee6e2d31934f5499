"""The comparison on the real files where it is closest or has gone wrong."""

import numpy as np
import pytest

import stream
import thinning
from thinning.evaluation.comparison.verdict import at_asked, deciding_score, needs, pooled


def assert_no_worse_than_superobs(observations):
    table = thinning.compare(observations, fractions=[0.25], methods=["superob"])
    for against in table.against.unique():
        errors = pooled(table, deciding_score(table), against).pivot(index="budget", columns="method", values="rmse")
        assert (errors.lssvr <= 1.02 * errors.superob).all()


def test_a_noisy_orbit_is_no_worse_than_superobs(real_file):
    orbit = stream.read(real_file("ascat-25km/*45145*"))
    random = np.random.default_rng(1)
    for name in ("eastward_wind", "northward_wind"):
        orbit[f"{name}_truth"] = orbit[name]
        orbit[name] = orbit[name].copy(data=random.normal(orbit[name].values, 1.5))
    assert_no_worse_than_superobs(orbit)


@pytest.mark.parametrize(
    "pattern", ["other/S5P*07407*", "other/satwinds*", "ghrsst-l2p/*VIIRS*"], ids=["methane", "motion vectors", "SST"]
)
def test_the_closest_cases_are_no_worse_than_superobs_at_10_and_25_percent(real_file, pattern):
    assert_no_worse_than_superobs(stream.read(real_file(pattern), allow_missing_flags=True))


def test_sparse_motion_vectors_are_compared_at_thins_count_without_contradiction(real_file):
    vectors = stream.read(real_file("bufr/amv2_87.bufr"))
    table = thinning.compare(vectors, resolution=200, fractions=[0.25], methods=["superob", "box"])
    asked = at_asked(table)
    assert asked["count"].to_numpy() == pytest.approx(thinning.thin(vectors, resolution=200).sizes["obs"], rel=0.02)
    for method, need in needs(table, "withheld").items():
        worse = asked.rmse[method] > asked.rmse.lssvr
        assert need.kept >= asked.kept[method] if worse else need.kept <= asked.kept[method]


@pytest.mark.parametrize(
    ("pattern", "keep"), [("other/S5P*07407*", 0.02), ("other/GPM*", 0.05)], ids=["methane", "rain"]
)
def test_noisy_and_patchy_fields_are_no_worse_than_superobs_with_few_kept(real_file, pattern, keep):
    rain = {"group": "FS", "variables": "SLV/precipWater[157]", "time": "none"} if "GPM" in pattern else {}
    observations = stream.read(real_file(pattern), allow_missing_flags=True, **rain)
    table = thinning.compare(observations, keep=keep, fractions=[], methods=["superob"], splits=3)
    errors = pooled(table, deciding_score(table), "observations").set_index("method").rmse
    assert errors["lssvr"] <= 1.02 * errors["superob"]
