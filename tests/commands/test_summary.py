"""From a file through the thinning to what `thin` and `info` print."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from tests.stream.granules import write_table
from tsvr.app import app

LAT, LON = np.mgrid[0:20, 0:20].reshape(2, -1) / 5
FIELD = np.sin(LAT) + np.cos(LON)


@pytest.fixture
def thin(tmp_path):
    def run(*options, **columns):
        source = write_table(tmp_path / "input.csv", **{"lat": LAT, "lon": LON} | columns)
        printed = ""
        for words in (["thin", str(source), "-o", str(tmp_path / "kept.csv")], ["info", str(source)]):
            result = CliRunner().invoke(app, [*words, *options], catch_exceptions=False)
            printed += result.stdout
        return pd.read_csv(tmp_path / "kept.csv"), printed

    return run


def test_a_profile_of_the_ocean_is_not_averaged(thin):
    depth = np.tile([5.0, 100, 500, 1500], 100)
    water = 4 + 22 * np.exp(-depth / 300)
    kept, printed = thin(lat=LAT[::4].repeat(4), lon=LON[::4].repeat(4), depth=depth, water=water)
    assert set(kept["depth"]) == set(depth)
    assert kept["water"].to_numpy() == pytest.approx(water[kept["source_index"]], abs=0.01)
    assert "layers     depth" in printed


def test_a_dead_channel_is_named_and_the_others_are_thinned(thin):
    kept, printed = thin(tb_ch1=250 + FIELD, tb_ch2=np.nan, tb_ch3=np.where(LAT > 2, np.nan, 260 + FIELD))
    assert kept["tb_ch1"].to_numpy() == pytest.approx(250 + FIELD[kept["source_index"]], abs=0.3)
    assert kept["tb_ch2"].isna().all()
    assert (kept["tb_ch3"].isna() == (kept["lat"] > 2)).all()
    assert printed.count("dead channel 2") == 2


def test_the_background_is_used_and_rows_without_one_stay(thin):
    kept, printed = thin(sst=FIELD, sst_background=np.where(LAT > 2, np.nan, FIELD - 0.5))
    assert kept["count"].sum() == len(FIELD)
    assert "background the input's sst_background" in printed


def test_an_empty_result_says_why(thin):
    kept, printed = thin("--var", "sst", "--reject", "qi < 80", sst=FIELD, qi=10)
    assert kept.empty
    assert printed.count("every row was rejected: 400 with qi < 80") == 2
