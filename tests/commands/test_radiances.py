"""The commands on a sounder: the channels that decide, and what the other commands make of chosen scenes."""

import netCDF4
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import stream
from kernelcore.errors import DataError, UsageError
from tests.support.clouds import Sky, swath_under
from tsvr.app import app


def run(line):
    result = CliRunner().invoke(app, line, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(params=[True, False], ids=["background", "none"])
def swath(tmp_path, monkeypatch, request):
    """Cloud touches channels 1 to 3 of 6."""
    monkeypatch.chdir(tmp_path)
    swath = swath_under(Sky(cover=0.3, shape=(70, 50)), background=request.param)
    stream.write(swath.observations.assign_coords(time=("obs", np.full(3500, np.datetime64("2024", "ns")))), "in.nc")
    return swath


def test_some_channels_decide_and_others_are_written(swath):
    def kept(options):
        run(f"thin in.nc -o out.csv --keep 0.05 {options}")
        return pd.read_csv("out.csv")

    on_window, on_clear = kept("--choose-on 1-2"), kept("--choose-on 5,6")
    assert (
        swath.is_cloudy[on_window["source_index"]].mean()
        < 0.05
        < 0.2
        < swath.is_cloudy[on_clear["source_index"]].mean()
    )
    assert on_window.filter(regex=r"_ch\d$").shape[1] == 6
    assert set(kept("--channel 5,6")["source_index"]) == set(on_clear["source_index"])
    for written in ("5,6", "2,5"):
        some = kept(f"--choose-on 1-2 --channel {written} --error 0.3,0.4 --all-rows")
        assert {name.partition("_ch")[2][0] for name in some if "_ch" in name} == set(written.split(","))
        assert set(some.loc[some["kept"] == 1, "source_index"]) == set(on_window["source_index"])


def test_choosing_on_what_cannot_decide_is_refused(swath):
    with pytest.raises(DataError, match="no channel 9"):
        run("thin in.nc -o out.nc --choose-on 9")
    with pytest.raises(UsageError, match="--choose-on is for radiances"):
        run("thin in.nc -o out.nc --choose-on 1 --values fitted")


def test_chosen_scenes_are_restored_from_their_file(swath):
    assert "clear ones first" in run("thin in.nc -o out.nc --all-rows --channel 1,4")
    run("restore out.nc --at in.nc -o field.csv")
    name = "brightness_temperature_ch4"
    assert (pd.read_csv("field.csv")[name] - swath.observations[name].values).std() < 0.5


def test_a_comparison_says_what_it_cannot_judge(real_file, tmp_path):
    said = run(f"compare {real_file('bufr/amsa_55.bufr')} -o {tmp_path / 'scores.json'} --channel 1,5 --splits 1")
    assert "do not judge a choice of clear scenes" in said


def test_a_real_spectrum_goes_to_ioda_whole(real_file, tmp_path):
    said = run(f"thin {real_file('bufr/iasi_241.bufr')} -o {tmp_path / 'out.ioda'} --error 1 --choose-on 16,38")
    assert "clear ones first" in said
    with netCDF4.Dataset(tmp_path / "out.ioda") as file:
        assert file["ObsValue/brightnessTemperature"].shape == (6, 300)
        # As NOAA's configuration works them out.
        assert (file["MetaData/sensorCentralWavenumber"][:] == 64_475 + 25 * file["Channel"][:]).all()


def test_bufr_output_says_that_it_holds_measured_values(real_file, tmp_path):
    assert "measured values only" in run(f"thin {real_file('bufr/asel_139.bufr')} -o {tmp_path / 'out.bufr'}")
