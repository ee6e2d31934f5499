"""The commands simulate, plot and compare."""

import json
import re

import numpy as np
import pytest
import xarray as xr
from matplotlib.image import imread
from typer.testing import CliRunner

import stream
import thinning
from kernelcore.errors import DataError, UsageError
from thinning.evaluation.comparison.table import METHODS
from thinning.evaluation.comparison.verdict import at_asked
from tsvr.app import app


def run(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def granule(tmp_path_factory):
    folder = tmp_path_factory.mktemp("granule")
    run("simulate", "-o", folder, "--duration", "4min")
    return folder / "synthetic_20240101T000000.nc"


@pytest.fixture(scope="module")
def thinned(granule):
    run("thin", granule, "-o", granule.with_name("thinned.nc"))
    return granule.with_name("thinned.nc")


def test_simulated_granules_are_read_back_with_their_truth(tmp_path):
    run(
        "simulate",
        "-o",
        tmp_path,
        "--granules",
        2,
        "--duration",
        "1min",
        "--start",
        "2025-06-01 14:00+02:00",
        "--seed",
        3,
    )
    paths = sorted(tmp_path.iterdir())
    assert [path.name for path in paths] == ["synthetic_20250601T120000.nc", "synthetic_20250601T120100.nc"]
    read, made = stream.read(paths[1]), stream.simulate(start="2025-06-01T12:01", duration="1min", seed=3)
    xr.testing.assert_allclose(read[list(made.data_vars)], made, atol=1e-4)
    assert "Synthetic" in read.attrs["title"]


@pytest.mark.parametrize(
    "words", [["--start", "soon"], ["--start", "0001-01-01"], ["--duration", "0"], ["--noise", "nan"]]
)
def test_simulate_refuses_nonsense_and_writes_nothing(tmp_path, words):
    with pytest.raises(UsageError):
        run("simulate", "-o", tmp_path, *words)
    assert not list(tmp_path.iterdir())


def test_plot_draws_before_and_after_and_prints_the_accuracy(granule, thinned, tmp_path):
    said = run("plot", thinned, "--input", granule, "-o", tmp_path / "both.png", "--dpi", 40)
    assert imread(tmp_path / "both.png").shape[1] == 480
    observations = stream.read(granule)
    field = thinning.restore(stream.open_thinned(thinned), at=observations)
    rmse = np.sqrt(np.mean([(field[name] - observations[f"{name}_truth"]) ** 2 for name in field.data_vars]))
    assert float(re.search(r"restored +against the truth: RMSE ([\d.]+) m/s", said)[1]) == pytest.approx(rmse, abs=1e-3)


def test_plot_needs_no_input(thinned, tmp_path):
    run("plot", thinned, "-o", tmp_path / "kept.PDF", "--centre=5,-31", "--width", 800)
    assert (tmp_path / "kept.PDF").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    "words", [["-o", "picture.nc"], ["-o", "a.png", "--centre", "north"], ["-o", "a.png", "--width", "0"]]
)
def test_plot_refuses_bad_usage(thinned, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError):
        run("plot", thinned, *words)
    assert not list(tmp_path.iterdir())


def test_compare_says_the_same_in_the_terminal_the_page_and_the_json(granule, tmp_path):
    options = ("--json", tmp_path / "scores.json", "--keep", 0.2, "--against", "box", "--splits", 1)
    said = run("compare", granule, "-o", tmp_path / "report.html", *options)
    record = json.loads((tmp_path / "scores.json").read_text())
    assert re.match("At 20.0% kept, lssvr has .* box, in an analysis of departures", record["verdict"][0])
    assert said.startswith(record["verdict"][0])
    assert record["verdict"][0] in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert {row["method"] for row in record["scores"]} == {"lssvr", *record["kept_to_match"]} == set(METHODS)
    errors = at_asked(thinning.compare(stream.read(granule), keep=0.2, methods=["box"], splits=1), "assimilated").rmse
    assert (record["headline"]["rmse"], record["headline"]["rival_rmse"]) == (errors.lssvr, errors.box)


def test_compare_follows_the_settings_of_the_product(real_file, tmp_path):
    (tmp_path / "run.toml").write_text("[products.amv-bufr.thinning]\nkeep = 0.4\n")
    options = ("--config", tmp_path / "run.toml", "--splits", 1)
    said = run("compare", real_file("bufr/amv2_87.bufr"), "-o", tmp_path / "report.html", *options)
    assert re.match("At 40.0% kept, lssvr has .* superob, at withheld observations", said)


def test_compare_overwrites_neither_its_input_nor_its_own_page(granule, tmp_path):
    page = tmp_path / "report.html"
    for words in (["-o", granule], ["-o", page, "--json", granule], ["-o", page, "--json", page]):
        with pytest.raises(UsageError):
            run("compare", granule, *words)
    assert not page.exists()


def test_compare_refuses_an_empty_granule(tmp_path):
    stream.write(stream.simulate(duration="0s"), tmp_path / "empty.nc")
    with pytest.raises(DataError, match="there are 0"):
        run("compare", tmp_path / "empty.nc", "-o", tmp_path / "report.html")


@pytest.mark.parametrize("method", ["superob", "poisson"])
def test_a_usual_method_gives_the_same_through_thin_and_replay(tsvr, granule, tmp_path, method):
    options = ("--method", method, "--resolution", 100)
    run("thin", granule, "-o", tmp_path / "thinned.nc", *options)
    assert tsvr("replay", granule, "-o", tmp_path / "out", "--window", "6h", *options).returncode == 0
    alone = stream.open_thinned(tmp_path / "thinned.nc")
    (replayed,) = (tmp_path / "out" / "granules").glob("*.nc")
    xr.testing.assert_equal(stream.open_thinned(replayed), alone)
    windows = [stream.open_thinned(path) for path in (tmp_path / "out" / "windows").glob("*.nc")]
    assert sum(window["count"].sum() for window in windows) == alone["count"].sum()
