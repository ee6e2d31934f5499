"""The commands thin, restore and info."""

import contextlib
import os
import pty
import signal
import subprocess
import sys

import netCDF4
import numpy as np
import pytest
from typer.testing import CliRunner

import stream
import thinning
from kernelcore import UsageError
from tests.stream.granules import winds, write_points
from thinning.method_table import METHODS
from tsvr import options
from tsvr.app import app


@pytest.fixture(autouse=True)
def orbit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stream.write(winds(), "orbit.nc")


def run(line):
    result = CliRunner().invoke(app, line, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_thin_prints_a_summary_and_restore_holds_the_tolerance():
    summary = run("thin orbit.nc -o thinned.nc --tolerance 0.05")
    labels = [line.split()[0] for line in summary.splitlines()]
    assert labels == ["read", "rejected", "kept", "background", "misfit", "wrote"]
    assert "400 observations" in summary
    run("restore thinned.nc --at orbit.nc -o restored.nc")
    assert 0 < abs(stream.read("restored.nc")["northward_wind"] - winds()["northward_wind"]).max() <= 0.05


def test_restore_reads_a_file_as_it_was_read_for_thinning():
    write_points("two.nc", 50, a=np.arange(50.0), b=np.arange(50) % 2)
    run("thin two.nc -o thinned.nc --var a --reject 'b == 1' --keep 0.5")
    assert "25 rows" in run("restore thinned.nc --at two.nc -o restored.nc")


def test_restore_at_bare_positions(tmp_path):
    (tmp_path / "stations.csv").write_text("name;lat;lon\nnear;2;2\nfar;-60;100\n")
    run("thin orbit.nc -o thinned.nc")
    assert "2 rows, 1 of them too far" in run("restore thinned.nc --at stations.csv -o restored.csv")
    restored = stream.read_table("restored.csv").numbers("eastward_wind")
    np.testing.assert_allclose(restored, [5 + np.sin(2), np.nan], atol=0.05)


def test_flags_override_the_settings_file(tmp_path):
    (tmp_path / "run.toml").write_text("[thinning]\nresolution = 300\n[output]\nformat = 'ioda'\nconstants = {a = 1}")
    run("thin orbit.nc -o out.nc --config run.toml --keep 0.25 --constant ObsType/windEastward=290 --set input.error=2")
    with netCDF4.Dataset("out.nc") as file:
        assert len(file["Location"]) == pytest.approx(100, abs=2)
        assert [file[name][0] for name in ("MetaData/a", "ObsType/windEastward", "ObsError/windEastward")] == [
            1,
            290,
            2,
        ]


def test_every_flag_names_a_setting():
    for flag in options.ALL:
        table, key = flag.key.split(".")
        assert key.removeprefix("no_") in type(getattr(stream.Settings(), table)).model_fields


def test_the_model_grid_and_the_background_check_have_flags():
    stream.write(stream.simulate(duration="2min"), "orbit.nc")
    summary = run("thin orbit.nc -o kept.nc --model-grid 150 --no-background-check")
    assert "grid of 150 km" in summary
    assert "departure  eastward_wind: mean" in summary
    assert "rejected_departure" not in stream.open_thinned("kept.nc").attrs
    with pytest.raises(UsageError, match="not both"):
        run("thin orbit.nc -o kept.nc --background-check 3 --no-background-check")


def test_all_rows_thins_as_without_it():
    run("thin orbit.nc -o all.csv --all-rows")
    run("thin orbit.nc -o kept.csv")
    rows = stream.read_table("all.csv")
    assert np.flatnonzero(rows.numbers("kept")).tolist() == sorted(
        stream.read_table("kept.csv").numbers("source_index")
    )
    assert len(rows) == 400


@pytest.mark.parametrize("format", ["cf", "ioda", "csv"])
def test_a_granule_with_every_row_flagged_gives_a_valid_empty_file(format):
    assert "400 flagged" in run(f"thin orbit.nc -o out --reject 'lat < 90' --format {format}")
    assert stream.read("out").sizes["obs"] == 0


def test_info_tells_what_the_flags_reject():
    about = {"flag_masks": np.int16([4, 8]), "flag_meanings": "rain ice"}
    write_points("flags.nc", x=np.arange(4.0), flag=(np.int16([0, 4, 12, 1]), about))
    report = run("info flags.nc --reject 'flag & 12'")
    for line in ("generic", "x = x", "rejects 2 of 4 valid rows", "bit 2 rain: 2", "bit 3 ice: 1", "x 0 to 3"):
        assert line in report
    run("thin orbit.nc -o thinned.nc")
    assert "40 (10.0%)" in run("info thinned.nc")


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("thin cut.nc -o out.nc", 1, "cut.nc: cut short"),
        ("thin absent.nc -o out.nc", 1, "No such file"),
        ("thin orbit.nc -o ./orbit.nc", 2, "is an input"),
        ("thin orbit.nc -o run.toml --config run.toml", 2, "is an input"),
        ("thin orbit.nc -o mine.toml --config run.toml", 2, "is an input"),
        ("thin orbit.nc -o out.nc --keep 2", 2, "thinning.keep"),
        ("restore orbit.nc --at orbit.nc -o out.nc", 1, "not thinned"),
    ],
)
def test_a_fault_is_one_line_and_changes_no_file(tsvr, tmp_path, line, status, message):
    cut = write_points(tmp_path / "cut.nc", 200, "NETCDF3_CLASSIC", x=np.arange(200.0))
    cut.write_bytes(cut.read_bytes()[:-1])
    (tmp_path / "run.toml").write_text("[input]\nproduct = 'mine.toml'")
    (tmp_path / "mine.toml").write_text("")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = tsvr(*line.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert message in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "tsvr", "thin", "orbit.nc", "-o", "out.nc"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        drawn = b""
        with os.fdopen(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):  # how a terminal ends
            while block := terminal.read(4096):
                drawn += block
    assert b"Thinning" in drawn


def test_the_first_run_says_that_it_is_compiling(tmp_path):
    command = [sys.executable, "-m", "tsvr", "thin", "orbit.nc", "-o", "out.nc"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment, process_group=0) as process:
        said = process.stderr.readline()
        os.killpg(process.pid, signal.SIGKILL)  # with its helper, which would go on compiling
    assert "compiling" in said


def test_compile_warms_up_every_method_and_the_tolerance(monkeypatch):
    warmed = []
    monkeypatch.setattr(thinning, "warm_up", warmed.append)
    assert "compiled" in run("compile")
    assert {settings.method for settings in warmed} == set(METHODS)
    assert any(settings.tolerance for settings in warmed)
