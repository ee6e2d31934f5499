"""Large images are pooled as they are read. The limits are lowered here, so that a small disk takes that path."""

import netCDF4
import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter
from scipy.spatial import cKDTree

import stream
import thinning
from kernelcore.errors import DataError
from stream import images
from stream.feeds.sources import look_at
from stream.ledger.tasks import GranuleTask, LargeError
from stream.loading import load, load_for_file
from stream.pipeline import thin_file
from stream.runs import work
from tests.support.disk import write_disk
from thinning.observations import SCREENS, rejections
from thinning.points.geometry import to_xyz

pytest.importorskip("pyproj")
SIDE = 480


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(images, "LARGE", 100_000)
    monkeypatch.setattr(images, "_STRIP", 40_000)


@pytest.fixture
def disk(tmp_path):
    return write_disk(tmp_path / "disk.nc", SIDE, cloud=0.2)


def thin(path, **changes):
    settings = stream.Settings.load(None, {key.replace("__", "."): value for key, value in changes.items()})
    target = path.with_name("kept.nc")
    (kept,) = thin_file(load_for_file([path], settings, target), target)
    return kept


def xyz(rows):
    return to_xyz(rows["lat"].values, rows["lon"].values)


@pytest.mark.parametrize(
    "budget",
    [
        {"thinning__keep": 0.01},
        {"thinning__resolution": 400},
        {"thinning__keep": 0.005, "thinning__max_gap": 500, "thinning__min_spacing": 200},
        {"thinning__keep": 0.002, "thinning__model_grid": 300},
    ],
)
def test_counts_positions_spacing_and_gap_hold_for_every_pixel(disk, budget):
    kept, pixels = thin(disk, **budget), stream.read(disk)

    assert "pool_width_km" in kept.attrs
    assert not [name for name in kept.variables if "pool" in name]
    screened = {reason: count for reason, count in rejections(kept).items() if reason in SCREENS}
    assert rejections(kept) == rejections(pixels) | screened
    assert kept.attrs["observations_read"] == pixels.sizes["obs"] == kept["count"].sum() + sum(screened.values())
    own = pixels.isel(obs=np.searchsorted(pixels["source_index"], kept["source_index"]))
    for ours, theirs in (("lat", "lat"), ("lon", "lon"), ("LST_raw", "LST"), ("source_index", "source_index")):
        np.testing.assert_array_equal(kept[ours], own[theirs])
    tree = cKDTree(xyz(kept))
    assert tree.query(xyz(kept), 2)[0][:, 1].min() >= kept.attrs["min_spacing_km"]
    assert kept.attrs["min_spacing_km"] >= budget.get("thinning__min_spacing", 1)
    assert tree.query(xyz(pixels))[0].max() <= kept.attrs["max_gap_km"] <= budget.get("thinning__max_gap", np.inf)


def test_it_keeps_as_many_as_the_whole_image_gives_and_fits_about_as_well(disk):
    kept, pixels = thin(disk, thinning__keep=0.01), stream.read(disk)
    whole = thinning.thin(pixels, keep=0.01)

    def error(rows):
        return float(np.sqrt(((thinning.restore(rows, pixels)["LST"] - pixels["LST"]) ** 2).mean(skipna=False)))

    assert kept.sizes["obs"] == pytest.approx(whole.sizes["obs"], rel=0.01)
    assert kept.attrs["max_gap_km"] <= 1.03 * whole.attrs["max_gap_km"]
    assert error(kept) < 1.05 * error(whole)
    stated = np.sqrt(np.average(kept["LST_misfit"] ** 2, weights=kept["count"]))
    assert stated == pytest.approx(error(kept), rel=0.06)


def test_bad_pixels_are_rejected_one_by_one_and_reach_no_value(tmp_path):
    path = write_disk(tmp_path / "disk.nc", SIDE)
    clean = thin(path, thinning__keep=0.01)
    is_bad = np.zeros((SIDE, SIDE), bool)
    is_bad[100:380:17, 100:380:23] = True
    is_bad[209:212, 249:252] = is_bad[312, 150:330] = True  # a clump and a scan line
    with netCDF4.Dataset(path, "a") as file:
        file["LST"][:] = file["LST"][:] + 40 * is_bad

    kept = thin(path, thinning__keep=0.01)

    assert "pool_width_km" in kept.attrs
    np.testing.assert_array_equal(kept["model_spike_source_index"], np.flatnonzero(is_bad))
    assert kept["LST"].max() < clean["LST"].max() + 0.5


def test_undetected_cloud_is_screened_as_on_the_whole_image(tmp_path):
    path = write_disk(tmp_path / "disk.nc", SIDE)
    cloud = gaussian_filter(np.random.default_rng(2).normal(size=(SIDE, SIDE)), 1)
    with netCDF4.Dataset(path, "a") as file:
        file["LST"][:] = file["LST"][:] - 6 * (cloud > 1.5 * cloud.std())

    kept, whole = thin(path, thinning__keep=0.01), thinning.thin(stream.read(path), keep=0.01)

    assert "pool_width_km" in kept.attrs
    ours, theirs = (
        np.r_[each["model_outlier_source_index"], each["model_spike_source_index"]] for each in (kept, whole)
    )
    assert len(np.intersect1d(ours, theirs)) > 0.9 * len(np.union1d(ours, theirs)) > 5000


def test_the_result_does_not_depend_on_the_threads(disk):
    one, three = (thin(disk, thinning__keep=0.01, cluster__workers=workers) for workers in (1, 3))
    assert one.identical(three)


def write_swath(path, hours_apart=0.0):
    """A swath with its own positions, errors and background, across the date line. Every other line may be later."""
    line, column = np.mgrid[:400, :400]
    lat, lon = 50 + 0.02 * line, (176 + 0.03 * column + 180) % 360 - 180
    background = 285 + np.sin(line / 40)
    is_late = (line % 2) * bool(hours_apart)
    sst = background + np.cos(column / 30) + 0.5 + 3 * is_late + np.random.default_rng(0).normal(0, 0.1, line.shape)
    image = ("y", "x")
    variables = {"sst": sst, "sst_background": background, "sst_error": 0.3 + 0.3 * (column % 3 == 0)}
    time = np.datetime64("2024-01-01T04", "ns") + is_late * np.timedelta64(round(hours_apart * 60), "m")
    xr.Dataset(
        {name: (image, values, {"units": "K"}) for name, values in variables.items()},
        {"lat": (image, lat), "lon": (image, lon), "time": (image, time)},
    ).to_netcdf(path)
    return path


SWATH = {"input__variables": ["sst"], "input__error": ["sst_error"], "input__background_variables": ["sst_background"]}


def test_a_swath_keeps_its_passes_apart_and_its_departures(tmp_path):
    kept = thin(write_swath(tmp_path / "swath.nc", hours_apart=1.5), thinning__keep=0.004, **SWATH)

    assert "pool_width_km" in kept.attrs
    line, column = np.divmod(kept["source_index"].values, 400)
    truth = np.cos(column / 30) + 0.5 + 3 * (line % 2)
    assert np.abs(kept["sst"] - kept["sst_background"] - truth).max() < 0.25
    about = kept["sst"].attrs
    assert about["input_departure_count"] == 400 * 400
    assert about["input_departure_mean"] == pytest.approx(2 + np.cos(np.arange(400) / 30).mean(), abs=0.03)


@pytest.mark.parametrize(("step", "is_pooled"), [(0.12, True), (0.03, False)])
def test_pools_are_no_wider_than_the_forecast_allows(tmp_path, step, is_pooled):
    lat, lon = np.arange(49, 60, step), np.arange(175, 190, step)
    about = {"units": "K", "standard_name": "sea_surface_temperature"}
    field = (("lat", "lon"), 285 + np.sin(lat)[:, None] + 0 * lon, about)
    xr.Dataset({"sst": field}, {"lat": lat, "lon": lon, "time": np.datetime64("2024-01-01T04", "ns")}).to_netcdf(
        tmp_path / "forecast.nc"
    )
    given = {"input.variables": ["sst"], "thinning.keep": 0.002, "input.forecast": [str(tmp_path / "forecast.nc")]}

    rows = load(write_swath(tmp_path / "swath.nc"), stream.Settings.load(None, given)).observations

    assert ("pool_width_km" in rows.attrs) == is_pooled
    assert rows.attrs.get("pool_width_km", 0) <= 0.7 * rows.attrs["forecast_grid_km"]


@pytest.mark.parametrize(
    "changes",
    [
        {"thinning__keep": 0.1},
        {"thinning__keep": 0.01, "thinning__values": "raw"},
        {"thinning__keep": 0.01, "thinning__method": "superob"},
        {"thinning__keep": 0.01, "output__all_rows": True},
        {"thinning__keep": 0.01, "feed__chunk": "3min"},
    ],
)
def test_an_image_is_read_whole_where_every_pixel_matters(disk, changes):
    settings = stream.Settings.load(None, {key.replace("__", "."): value for key, value in changes.items()})
    assert load(disk, settings).observations.sizes["obs"] == stream.read(disk).sizes["obs"]


def test_undeclared_fill_values_are_judged_on_the_whole_image(tmp_path):
    path = write_swath(tmp_path / "swath.nc")
    with netCDF4.Dataset(path, "a") as file:
        file["sst"][:150] = 0.0  # which fills the first strip, where nothing shows it to be no measurement

    kept = thin(path, thinning__keep=0.01, **SWATH)

    assert kept.attrs["rejected_missing"] == 150 * 400
    assert kept["sst"].min() > 280


def test_the_limit_on_rows_is_ten_times_as_high_for_a_pooled_image(disk):
    assert thin(disk, thinning__keep=0.01, input__max_observations=SIDE**2 // 2).sizes["obs"]
    for keep, limit in ((0.01, SIDE**2 // 11), (0.1, SIDE**2 // 2)):
        with pytest.raises(DataError, match="max_observations"):
            thin(disk, thinning__keep=keep, input__max_observations=limit)


def test_a_replay_counts_every_pixel_and_a_repeated_image_adds_nothing_to_its_window(tmp_path):
    (feed := tmp_path / "feed").mkdir()
    first = write_disk(feed / "first.nc", 1450)  # large enough for the children, whose limits are not lowered
    (feed / "again.nc").write_bytes(first.read_bytes())
    with netCDF4.Dataset(feed / "again.nc", "a") as file:
        file.comment = "sent again"
    settings = stream.Settings.load(None, {"thinning.keep": 0.002, "windows.length": "6h"})

    stream.replay(feed, tmp_path / "out", settings)

    kept = stream.open_thinned(next((tmp_path / "out" / "granules").glob("first*")))
    (window,) = map(stream.open_thinned, (tmp_path / "out" / "windows").rglob("*.nc"))
    assert "pool_width_km" in kept.attrs
    assert window.sizes["obs"] == kept.sizes["obs"]
    assert stream.status(tmp_path / "out")["observations"]["read"] == 2 * kept.attrs["observations_read"]


def test_a_worker_that_has_pooled_an_image_does_not_hand_it_back(disk, monkeypatch):
    monkeypatch.setattr(work, "LARGE", 1000)

    def task(keep):
        settings = stream.Settings.load(None, {"thinning.keep": keep})
        return GranuleTask(look_at(str(disk)), settings, disk.parent, frozenset(), 1, cores=2, place="worker")

    assert work.stage_one(task(0.01)) is None
    with pytest.raises(LargeError):
        work.stage_one(task(0.1))


def test_strips_with_one_good_pixel_or_none_are_counted(disk):
    with netCDF4.Dataset(disk, "a") as file:
        file["DQF"][180:] = 1
        file["DQF"][400, 240] = 0

    kept, pixels = thin(disk, thinning__keep=0.01), stream.read(disk)

    assert "pool_width_km" in kept.attrs
    assert kept.attrs["observations_read"] == pixels.sizes["obs"]
    assert kept.attrs["rejected_flagged"] == pixels.attrs["rejected_flagged"]
    assert 400 * SIDE + 240 in kept["source_index"]


@pytest.mark.parametrize("pattern", ["other/OR_ABI*", "ghrsst-l2p/*AMSR2*", "ghrsst-l2p/*VIIRS*", "ascat-25km/*45145*"])
def test_real_products_keep_their_counts_columns_and_gap(real_file, tmp_path, monkeypatch, pattern):
    monkeypatch.setattr(images, "LARGE", 1000)
    monkeypatch.setattr(images, "_STRIP", 10_000)
    (path := tmp_path / "input.nc").symlink_to(real_file(pattern))

    kept, pixels = thin(path, thinning__keep=0.01, thinning__error_share=0.5), stream.read(path)

    whole = thinning.thin(pixels, keep=0.01)
    assert "pool_width_km" in kept.attrs
    assert {name for name in kept.variables if "model_" not in name} == {
        name for name in whole.variables if "model_" not in name
    }
    assert kept.attrs["observations_read"] == pixels.sizes["obs"]
    assert kept.sizes["obs"] == pytest.approx(whole.sizes["obs"], rel=0.02)
    assert cKDTree(xyz(kept)).query(xyz(pixels))[0].max() <= kept.attrs["max_gap_km"]
