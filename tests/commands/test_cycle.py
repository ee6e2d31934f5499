"""`tsvr thin` with a forecast, with a product's own tables and with several platforms."""

from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr
from scipy.spatial import cKDTree
from typer.testing import CliRunner

import stream
from kernelcore.errors import UsageError
from tests.support.forecasts import frame, gridded, saved
from tsvr.app import app

CYCLE = Path(__file__).parents[2] / "config" / "cycle.toml"
ORBIT = "in/synthetic_20240101T000000.nc"


def run(line):
    result = CliRunner().invoke(app, line, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(autouse=True)
def _simulated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("simulate -o in --duration 2min --forecast runs/f.nc --forecast-step 2")


def test_the_simulated_forecast_is_the_simulated_background():
    run("simulate -o in --duration 2min --forecast fine.nc --forecast-step 0.5 --start 2024-01-01T00:59")
    own, found = (stream.read("in/synthetic_20240101T005900.nc", forecast=path) for path in ((), "fine.nc"))
    misses = found["northward_wind_background"] - own["northward_wind_background"]
    assert 0 < misses.std() < 0.1 * (own["northward_wind"] - own["northward_wind_background"]).std()


def test_the_command_uses_the_forecast_as_python_does():
    assert "forecast f.nc" in run(f"thin {ORBIT} -o with.nc --forecast runs")
    assert "forecast" not in run(f"thin {ORBIT} -o without.nc --forecast runs --no-background")
    kept = stream.open_thinned("with.nc")
    expected = stream.read(ORBIT, forecast="runs/f.nc")["eastward_wind_background"][kept["source_index"].values]
    np.testing.assert_allclose(kept["eastward_wind_background"], expected, rtol=1e-6)


@pytest.mark.parametrize("forecast", ["runs", "runs/f.nc", "runs/*.nc"])
def test_the_forecast_is_never_overwritten(forecast):
    with pytest.raises(UsageError, match="is an input"):
        run(f"thin {ORBIT} -o runs/f.nc --forecast '{forecast}'")


def test_a_products_tables_apply_and_a_flag_for_one_file_overrides_them():
    Path("run.toml").write_text(
        "[thinning]\nkeep = 0.5\n[products.synthetic]\nthinning.keep = 0.05\ninput.error = 3\noutput.format = 'ioda'"
    )
    assert "(5.0%)" in run(f"thin {ORBIT} -o out.nc --config run.toml")
    with netCDF4.Dataset("out.nc") as file:
        assert set(file["ObsError/windEastward"][:]) == {3}
    assert "(20.0%)" in run(f"thin {ORBIT} -o out.nc --config run.toml --keep 0.2")


@pytest.fixture
def platforms():
    """Two satellites over the same ground. The second reads 10 m/s higher, and is the more accurate."""
    first = stream.read(ORBIT).assign_attrs(platform="Metop-B")
    second = first.assign_coords(lat=first["lat"] + 0.07).assign_attrs(platform="Metop-C")
    second = second.assign({name: second[name] / 2 for name in second.data_vars if name.endswith("_error")})
    stream.write(first, "b.nc")
    stream.write(second.assign(eastward_wind=second["eastward_wind"] + 10).isel(obs=slice(700)), "c.nc")
    return first


def test_platforms_share_a_budget_and_a_spacing_but_no_fit(platforms):
    assert "(5.0%)" in run("thin b.nc c.nc b.nc -o both.nc --keep 0.05 --min-spacing 75")
    kept = stream.open_thinned("both.nc")
    places = 6371 * frame(kept["lat"].values, kept["lon"].values)[0]
    assert not cKDTree(places).query_pairs(74.9)
    is_second = kept["platform"].values == "Metop-C"
    assert (kept["source_file"].values == np.where(is_second, "c.nc", "b.nc")).all()
    origin = platforms.isel(obs=kept["source_index"].values)
    np.testing.assert_allclose(kept["eastward_wind"].values - 10 * is_second, origin["eastward_wind_truth"], atol=2.5)
    assert is_second[kept["source_index"].values < 550].mean() > 0.9
    run("thin c.nc b.nc -o swapped.nc --keep 0.05 --min-spacing 75")
    xr.testing.assert_equal(stream.open_thinned("swapped.nc")["eastward_wind"], kept["eastward_wind"])


def test_several_platforms_in_ioda_and_with_all_rows(platforms):
    run("thin b.nc c.nc -o both.nc --format ioda --forecast runs")
    with netCDF4.Dataset("both.nc") as file:
        assert set(file["MetaData/satelliteIdentifier"][:]) == {3, 5}
    run("thin b.nc c.nc -o all.csv --all-rows --forecast runs --reject 'lat > 5'")
    assert len(stream.read_table("all.csv")) == platforms.sizes["obs"] + 700


@pytest.mark.parametrize(
    ("pattern", "variable", "error", "has_background"),
    [
        ("ascat-edge-cases/SS_*", "windEastward", 1.5, True),
        ("bufr/amv2_87.bufr", "windEastward", 3.8, True),
        ("bufr/atms_201.bufr", "brightnessTemperature", 4.5, False),
        ("bufr/iasi_241.bufr", "brightnessTemperature", 1.0, False),
        ("ghrsst-l2p/SS_AMSR2*", "seaSurfaceTemperature", None, True),
    ],
)
def test_the_cycle_configuration_serves_the_real_products(real_file, pattern, variable, error, has_background):
    surface = gridded(10).isel(time=0, drop=True)
    levels = xr.Variable("level", [1000, 100], {"units": "hPa"})
    aloft = xr.concat([surface[["field0", "field1"]]] * 2, levels).rename(field0="u", field1="v")
    saved(surface.merge(aloft), Path("timeless.nc"))
    summary = run(f"thin {real_file(pattern)} -o out.nc --config {CYCLE} --forecast timeless.nc")
    # The made-up forecast may explain nothing of a real field, and the summary then says so.
    assert ("forecast timeless.nc" in summary or "explains nothing" in summary) == has_background
    with netCDF4.Dataset("out.nc") as file:
        assert len(file["Location"]) > 3
        if error:
            assert file[f"ObsError/{variable}"][:].flat[0] == pytest.approx(error)
        else:
            assert -3 < file[f"ObsValue/{variable}"][:].min() < 41


def test_help_begins_with_the_common_options_and_gives_switches_no_type():
    for command in ("", "thin", "replay", "simulate"):
        assert "<bool>" not in run(f"{command} --help")
    text = run("thin --help")
    assert text.index("--keep  ") < text.index("--forecast  ") < text.index("Thinning") < text.index("--reject")
