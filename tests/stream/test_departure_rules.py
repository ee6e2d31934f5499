import numpy as np
import pandas as pd
import pytest
import xarray as xr

import stream
from kernelcore.errors import DataError, UsageError
from stream.loading import load, load_for_file
from stream.readers.dataset.screening import REASONS
from stream.restoring import positions_for
from stream.settings import Settings
from stream.settings.input import InputSettings
from tests.stream.runs.conftest import configured
from tests.support.forecasts import gridded, saved, true_sst
from thinning.observations import rejections

DEPARTURES = np.array([0.5, 4, -4, -1, 9, 0])
LAT, LON = np.array([10.0, 11, 12, 13, 60, 14]), np.full(6, 20.0)  # the fifth is outside the forecast
SST = true_sst(LAT, LON) + DEPARTURES


def table(path, **columns):
    times = pd.date_range("2024-01-01", periods=6, freq="1s")
    pd.DataFrame({"lat": LAT, "lon": LON, "time": times} | columns).to_csv(path, index=False)
    return path


@pytest.fixture
def buoys(tmp_path):
    return table(tmp_path / "buoys.csv", sst=SST, qc=[0, 0, 0, 0, 0, 1])


@pytest.fixture
def forecast(tmp_path):
    return saved(gridded(hours=(0, 1), lat=np.arange(30.0), lon=np.arange(30.0)), tmp_path / "model" / "forecast.nc")


def rows_of(dataset):
    return dataset["source_index"].values.tolist()


@pytest.mark.parametrize(
    ("rule", "left"),
    [
        ("sst_departure > 3", [0, 2, 3, 4]),
        ("SST_departure < -3", [0, 1, 3, 4]),
        ("abs(sst_departure) > 3", [0, 3, 4]),
        ("ABS( sst_departure ) <= 3", [1, 2, 4]),
        ("sst_departure != 0", [4]),
    ],
)
def test_a_rule_tests_the_departure_from_either_background_and_spares_rows_without(buoys, forecast, rule, left):
    keys = {"variables": "sst", "reject": ["qc > 0", rule]}
    settings = InputSettings(forecast=forecast, **keys)
    with_own = table(
        buoys.with_name("own.csv"), sst=SST, qc=[0] * 5 + [1], model=np.where(LAT < 30, SST - DEPARTURES, None)
    )
    for rows in (
        stream.read(buoys, settings),
        stream.add_forecast(stream.read(buoys, variables="sst", reject="qc > 0"), settings),
        load(buoys, Settings(input=settings)).observations,
        stream.read(with_own, background_variables="model", **keys),
    ):
        assert (rows_of(rows), rejections(rows)) == (left, {"flagged": 6 - len(left)})
        assert rows.attrs["time_coverage_start"] == f"2024-01-01T00:00:0{left[0]}Z"
    every = stream.read_all_rows(buoys, settings)
    assert [REASONS[each] for each in every["reason"].values] == ["kept" if i in left else "flagged" for i in range(6)]
    xr.testing.assert_identical(stream.usable_rows(every), stream.read(buoys, settings))


def test_the_forecast_and_not_the_background_that_it_replaces_is_tested(tmp_path, forecast):
    path = table(tmp_path / "a.csv", sst=SST, sst_background=SST - 20)
    assert rows_of(stream.read(path, reject="sst_departure > 3", forecast=forecast)) == [0, 2, 3, 4, 5]
    assert "every row was rejected" in stream.read(path, reject="sst_departure > 3").attrs["input_notes"]


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("sst_departure > 3", "needs a background, and sst has none"),
        ("sea_departure > 3", "its departures are sst_departure"),
        ("sst_departure & 3", "with a number"),
        ("abs(sst_departure) == 3", "must compare abs"),
    ],
)
def test_a_rule_that_cannot_be_applied_is_refused_with_the_cause(buoys, rule, cause):
    with pytest.raises((DataError, UsageError), match=cause):
        stream.read(buoys, variables="sst", reject=rule)


def test_a_column_of_the_file_is_tested_as_it_is_and_by_its_size(tmp_path):
    path = table(tmp_path / "a.csv", sst=SST, sst_departure=DEPARTURES, b=[1, -5, 5, None, 0, 2])
    assert rows_of(stream.read(path, variables="sst", reject="abs(sst_departure) > 3")) == [0, 3, 5]
    assert rows_of(stream.read(path, variables="sst", reject="abs(b) >= 2")) == [0, 4]
    assert rows_of(stream.read(path, variables="sst", reject="abs(b) < 2")) == [1, 2, 5]


def test_one_channel_rejects_rows_and_all_of_them_are_judged_each_by_itself(tmp_path):
    tb, second = 250 + np.arange(6.0), np.array([0, 5, 0, 0, 0, -5])
    path = table(
        tmp_path / "a.csv", tb_ch1=tb, tb_ch2=tb, tb_ch1_background=tb - DEPARTURES, tb_ch2_background=tb - second
    )
    assert rows_of(stream.read(path, reject="abs(tb_ch2_departure) > 3")) == [0, 2, 3, 4]
    rows = stream.read(path, reject="abs(tb_departure) > 3")
    assert (rows_of(rows), rejections(rows)) == ([0, 2, 3, 4, 5], {"flagged": 1})
    np.testing.assert_array_equal(rows["tb_ch1"], [250, np.nan, 253, np.nan, 255])
    np.testing.assert_array_equal(rows["tb_ch2"], [250, 252, 253, 254, np.nan])
    assert stream.read_all_rows(path, InputSettings(reject="abs(tb_departure) > 3"))["tb_ch1"].values[1] == 251


def test_the_departure_of_a_wind_is_the_length_of_the_vector(tmp_path):
    winds = {"eastward_wind": [3, 3, -3, 0, 0, 1], "northward_wind": [4, 0, -4, 4, 6, 1]}
    path = table(tmp_path / "a.csv", **winds, **{f"{name}_background": 0.0 for name in winds})
    assert rows_of(stream.read(path, reject="wind_departure > 4.5")) == [1, 3, 5]


def test_joined_inputs_are_judged_and_counted_together(buoys, forecast, tmp_path):
    settings = configured(input_forecast=str(forecast), input_variables="sst", input_reject="abs(sst_departure) > 3")
    other = table(tmp_path / "other.csv", sst=SST - 3.2)
    rows = load_for_file([buoys, other], settings, tmp_path / "out.nc").observations
    assert (rows.sizes["obs"], rejections(rows), rows.attrs["background_missing"]) == (7, {"flagged": 5}, 2)


def test_a_daemon_that_goes_without_its_forecast_rejects_nothing(buoys, tmp_path):
    settings = configured(
        input_forecast=str(tmp_path / "late"), input_variables="sst", input_reject="sst_departure > 3"
    )
    assert load(buoys, settings, live=True).observations.sizes["obs"] == 6
    assert load(buoys, settings, forecast_files=()).observations.sizes["obs"] == 6


def test_a_replay_marks_the_rows_and_its_file_can_be_restored(buoys, forecast, tmp_path):
    keys = {"input_variables": "sst", "input_reject": "abs(sst_departure) > 3", "output_all_rows": True}
    settings = configured(input_forecast=str(forecast), **keys)
    assert stream.replay(buoys, tmp_path / "out", settings).failed == {}
    (path,) = tmp_path.glob("out/granules/*")
    with xr.open_dataset(path) as written:
        assert np.flatnonzero(written["reason"] == REASONS.index("flagged")).tolist() == [1, 2]
        assert written.attrs["rejected_flagged"] == 2
    assert positions_for(stream.open_thinned(path), buoys, InputSettings(forecast=forecast)).sizes["obs"] == 6
