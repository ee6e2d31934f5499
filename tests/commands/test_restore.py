"""`tsvr restore` on files that were fitted against a background."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import stream
import thinning
from kernelcore.errors import DataError, UsageError
from tests.thinning.fields import dataset, grid
from thinning.observations import WIND
from tsvr.app import app

LAT, LON = np.mgrid[0:12, 0:12].reshape(2, -1) / 4
BACKGROUND = 285 + 2 * np.sin(2 * LAT)
SST = BACKGROUND + 0.3 * LON
NAME = "sea_surface_temperature"


def run(line):
    result = CliRunner().invoke(app, line, catch_exceptions=False)
    assert result.exit_code == 0, result.output


def largest_error(line, name=NAME):
    run(f"restore {line} -o restored.csv")
    return np.abs(pd.read_csv("restored.csv")[name].to_numpy() - SST).max()


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    """Observations with a background of their own, bare positions, and a forecast that is 3 K warmer."""
    monkeypatch.chdir(tmp_path)
    positions = pd.DataFrame({"lat": LAT, "lon": LON, "time": "2024-01-13T03:00Z"})
    positions.to_csv("bare.csv", index=False)
    positions.assign(**{f"{NAME} (K)": SST, f"{NAME}_background": BACKGROUND}).to_csv("sea.csv", index=False)
    axes = {"time": pd.to_datetime(["2024-01-13T00", "2024-01-13T06"]), "lat": LAT[::12], "lon": LON[:12]}
    warmer = np.broadcast_to(BACKGROUND.reshape(12, 12) + 3, (2, 12, 12))
    xr.Dataset({"t": (list(axes), warmer, {"standard_name": NAME, "units": "K"})}, axes).to_netcdf("forecast.nc")


def test_with_the_products_background_and_without_it():
    run("thin sea.csv -o thinned.nc --keep 0.2 --workers 1")
    assert largest_error("thinned.nc --at sea.csv") < 0.05
    assert largest_error("thinned.nc --at bare.csv") < 1
    with pytest.raises(UsageError, match="leave out --forecast"):
        run("restore thinned.nc --at bare.csv -o restored.csv --forecast forecast.nc")


@pytest.mark.parametrize("at", ["sea.csv", "bare.csv"])
def test_after_a_forecast_the_products_background_is_never_added(at):
    run("thin sea.csv -o thinned.nc --keep 0.2 --workers 1 --forecast forecast.nc")
    assert largest_error(f"thinned.nc --at {at} --forecast forecast.nc") < 0.05
    assert largest_error(f"thinned.nc --at {at}") < 1
    with pytest.raises(UsageError, match="is an input"):
        run(f"restore thinned.nc --at {at} --forecast forecast.nc -o forecast.nc")


def test_the_forecast_is_known_by_its_values_and_not_its_name():
    run("thin sea.csv -o thinned.nc --keep 0.2 --workers 1 --forecast forecast.nc")
    forecast = xr.load_dataset("forecast.nc")
    forecast.to_netcdf("renamed.nc")
    assert largest_error("thinned.nc --at bare.csv --forecast renamed.nc") < 0.05
    forecast.assign(t=forecast["t"].copy(data=forecast["t"] + 1)).to_netcdf("other.nc")
    with pytest.raises(DataError, match="other values"):
        run("restore thinned.nc --at bare.csv -o restored.csv --forecast other.nc")


def test_departures_in_format_version_1():
    """The file holds every row, and was thinned from these values by the first release with --background."""
    old = Path(__file__).with_name("departures-version-1.nc")
    pd.DataFrame({"lat": LAT, "lon": LON, "sst": SST, "sst_background": BACKGROUND}).to_csv("old.csv", index=False)
    assert largest_error(f"{old} --at old.csv", "sst") < 0.05
    assert largest_error(f"{old} --at bare.csv", "sst") < 1


def test_winds_with_rotation_in_format_version_2():
    """The expected winds are those that the release which wrote the file restored."""
    old = stream.open_thinned(Path(__file__).with_name("rotation-version-2.nc"))
    calm = {f"{name}_background": np.zeros(3) for name in WIND}
    restored = thinning.restore(old, dataset(*(line[[100, 455, 777]] for line in grid(30, 30)), **calm))
    np.testing.assert_allclose(restored[WIND[0]], [-2.094056524958955, -0.31543850677010965, -1.4817690993672856])
    np.testing.assert_allclose(restored[WIND[1]], [0.1334502940889116, 0.587476645489806, 0.8542826121201665])
    assert old["model_spike_source_index"].values.tolist() == [444]


def test_a_name_for_another_format_is_refused_before_anything_is_read():
    with pytest.raises(UsageError, match="no format that tsvr writes"):
        run("restore absent.nc --at bare.csv -o field.grib2")
