import csv
import os
import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr
from compliance_checker.runner import CheckSuite, ComplianceChecker

import stream
import thinning
from kernelcore.errors import DataError, UsageError
from stream.formats.publish import check_target, publishing
from tests.stream.granules import winds, write_points


@pytest.fixture(scope="module")
def observations():
    patch = winds()
    labels = np.where(patch["lat"] < 2, "=IR", 'a, "b"')
    return patch.assign_coords(kind=("obs", labels), pressure=patch["lat"] + 85_000).assign_attrs(categories="kind")


@pytest.fixture(scope="module")
def kept(observations):
    return thinning.thin(observations)


@pytest.fixture
def marked(tmp_path):
    """Every row of a patch with one row of each kind, and its thinned form."""
    lat, lon = np.mgrid[0:20, 0:20].reshape(2, -1) / 4
    values, flags = np.sin(lat) + lon, np.zeros(400, "i2")
    values[5], flags[6], lat[7], values[210] = np.nan, 1, np.nan, 87
    path = write_points(tmp_path / "in.nc", 400, lat=lat, lon=lon, x=(values, {"units": "K"}), flag=flags)
    settings = stream.Settings.checked({"input": {"variables": "x", "reject": "flag != 0", "error": 1}}).input
    thinned = thinning.thin(stream.read(path, settings))
    return stream.mark_rows(thinned, stream.read_all_rows(path, settings)), thinned


def assert_follows_cf(path):
    CheckSuite.load_all_available_checkers()
    report = path.with_suffix(".txt")
    passed, crashed = ComplianceChecker.run_checker(str(path), ["cf:1.8"], 0, "strict", output_filename=str(report))
    assert (passed, crashed) == (True, False), report.read_text()


def test_the_thinned_file_loses_nothing(kept, observations, tmp_path):
    stream.write(kept, tmp_path / "a.nc")
    opened = stream.open_thinned(tmp_path / "a.nc")
    xr.testing.assert_equal(opened, kept)
    xr.testing.assert_equal(thinning.restore(opened, at=observations), thinning.restore(kept, at=observations))
    assert kept.attrs.items() <= opened.attrs.items()
    stream.write(kept, tmp_path / "b.nc")
    assert (tmp_path / "a.nc").read_bytes() == (tmp_path / "b.nc").read_bytes()


@pytest.mark.parametrize("rows", [0, 1, 12])
def test_the_thinned_file_follows_cf(observations, tmp_path, rows):
    stream.write(thinning.thin(observations.isel(obs=slice(rows))), tmp_path / "a.nc", constants={"ObsType/wind": 290})
    assert_follows_cf(tmp_path / "a.nc")
    assert stream.open_thinned(tmp_path / "a.nc")["count"].sum() == rows


def test_a_snapshot_follows_cf(observations, tmp_path):
    stream.write(thinning.thin(observations.drop_vars("time")), tmp_path / "a.nc")
    assert_follows_cf(tmp_path / "a.nc")


@pytest.mark.parametrize("pattern", ["ascat-25km/*45145*", "ghrsst-l2p/*AMSR2*", "bufr/atms*", "bufr/amv2*"])
def test_real_output_follows_cf(real_file, tmp_path, pattern):
    channels = (1, 5) if "atms" in pattern else ()
    stream.write(thinning.thin(stream.read(real_file(pattern), error=1, channels=channels)), tmp_path / "a.nc")
    assert_follows_cf(tmp_path / "a.nc")


def test_a_file_of_format_version_1_still_restores():
    patch = winds(12)
    restored = thinning.restore(stream.open_thinned(Path(__file__).with_name("thinned-version-1.nc")), at=patch)
    assert abs(restored["northward_wind"] - patch["northward_wind"]).max() < 0.1


def test_a_newer_or_foreign_file_is_refused(kept, tmp_path):
    stream.write(kept, tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc", "a") as file:
        file.tsvr_format_version = 4
    with pytest.raises(DataError, match=r"format version 4.*upgrade"):
        stream.open_thinned(tmp_path / "a.nc")
    stream.write(kept, tmp_path / "a.nc", format="ioda")
    with pytest.raises(DataError, match="cf format"):
        stream.open_thinned(tmp_path / "a.nc")


def test_csv_is_exact_and_its_text_stays_text(kept, tmp_path):
    stream.write(kept, tmp_path / "a.csv", constants={"centre": "ours"})
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert list(rows[0])[:6] == ["time", "lat", "lon", "pressure", "eastward_wind", "northward_wind"]
    assert [float(row["eastward_wind"]) for row in rows] == kept["eastward_wind"].values.tolist()
    assert {(row["kind"], row["centre"]) for row in rows} == {("'=IR", "ours"), ('a, "b"', "ours")}
    names = ["eastward_wind", "northward_wind_error", "pressure", "time"]
    back = stream.read(tmp_path / "a.csv")
    xr.testing.assert_allclose(back.reset_coords()[names], kept.reset_coords()[names])


def test_all_rows_say_what_became_of_each(marked, tmp_path):
    rows, thinned = marked
    stream.write(rows, tmp_path / "a.csv")
    table = stream.read_table(tmp_path / "a.csv")
    assert table.text("reason")[[5, 6, 7, 210]].tolist() == ["missing", "flagged", "position", "spike"]
    assert np.flatnonzero(table.numbers("kept")).tolist() == sorted(thinned["source_index"].values)
    assert (len(table), table.numbers("x")[210], table.numbers("count").sum()) == (400, 87, 396)


@pytest.mark.parametrize("format", ["cf", "ioda"])
def test_all_rows_read_back_as_the_kept_ones(marked, tmp_path, format):
    rows, thinned = marked
    stream.write(rows, tmp_path / "a.nc", format=format)
    np.testing.assert_allclose(stream.read(tmp_path / "a.nc")["x"], thinned.sortby("source_index")["x"], atol=1e-6)
    if format == "cf":
        xr.testing.assert_equal(stream.open_thinned(tmp_path / "a.nc"), thinned)
        assert_follows_cf(tmp_path / "a.nc")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def fail():
        with publishing(tmp_path / "out") as temporary:
            temporary.write_text("new")
            raise KeyboardInterrupt

    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        fail()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]


def test_running_out_of_room_is_reported_as_that(tmp_path):
    script = """
import resource, stream
from tests.stream.granules import winds
resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))
for format in ("cf", "ioda", "csv"):
    try:
        stream.write(winds(80), "out", format=format)
    except OSError as error:
        print(error.strerror)
"""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (0, "File too large\n" * 3, [])


def test_no_input_is_overwritten_under_another_name(tmp_path):
    (tmp_path / "input").write_text("")
    (tmp_path / "soft").symlink_to("input")
    (tmp_path / "hard").hardlink_to(tmp_path / "input")
    os.mkfifo(tmp_path / "pipe")
    for name, message in {"soft": "is an input", "hard": "is an input", ".": "a folder", "pipe": "pipe"}.items():
        with pytest.raises(UsageError, match=message):
            check_target(tmp_path / name, [None, f"file://{tmp_path}/input"])


def test_integers_that_need_64_bits_keep_them(kept, tmp_path):
    stream.write(kept.assign_coords(scan=kept.source_index + 2**40), tmp_path / "a.nc")
    opened = stream.open_thinned(tmp_path / "a.nc")
    np.testing.assert_array_equal(opened.scan - 2**40, opened.source_index)
