"""Fill values that a file does not declare are missing, and measurements that look like them are not."""

import netCDF4
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stream
from tests.stream.granules import write_bufr, write_ioda, write_points, write_table
from thinning.observations import rejections

ROWS = 200
WAVE = np.sin(np.arange(ROWS) * 0.7)  # within 1 of zero
PATCH = np.arange(ROWS) < 30


@pytest.fixture
def path(tmp_path):
    return tmp_path / "granule"


@pytest.mark.parametrize(
    ("truth", "mark"),
    [
        (2.5 + 2 * WAVE, 99),
        (15 + 15 * WAVE, 99.9),
        (1850 + 40 * WAVE, -999),
        (1850 + 40 * WAVE, 999),
        (200 + 110 * WAVE, -99),
        (290 + 3 * WAVE, 0),
        (290 + 15 * WAVE, -888),
        (290 + 3 * WAVE, 4321),
        (10 * WAVE, 1e10),
        (0 * WAVE + 20, -7777),
        (0 * WAVE, 1e20),
        (0 * WAVE + 99, -999),
    ],
)
def test_a_mark_is_missing_in_every_reader(path, truth, mark):
    values = np.where(PATCH, mark, truth).astype("f4")
    writers = [
        lambda: write_table(path, x=values),
        lambda: write_points(path, ROWS, x=(values, {"_FillValue": np.float32(-1e30)})),
        lambda: write_ioda(path, ROWS, ObsValue_x=values),
    ]
    for write in writers:
        read = stream.read(write())
        assert read["source_index"].values.tolist() == np.flatnonzero(~PATCH).tolist()
        assert rejections(read) == {"missing": 30}
        assert f"{mark:.7g}" in read.attrs["input_notes"]
    assert stream.read(path, fill="none").sizes["obs"] == ROWS


def test_a_mark_in_bufr(path):
    kelvins = np.where(PATCH, 0, 290 + 15 * WAVE)
    write_bufr(path, [301021, 12101], ROWS, {"latitude": WAVE, "longitude": WAVE, "airTemperature": kelvins})
    assert rejections(stream.read(path)) == {"missing": 30}


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(np.where(PATCH, 20 + 2 * WAVE, 0), id="no rain around a storm"),
        pytest.param(np.where(PATCH, 50.0, 0), id="a storm of one strength"),
        pytest.param(np.where(PATCH, 100, 1 + WAVE), id="full ice cover in per cent"),
        pytest.param(np.where(PATCH, 0.02 + WAVE / 50, 1), id="full ice cover as a fraction"),
        pytest.param(np.where(PATCH, 271.35, 280 + WAVE), id="freezing sea"),
        pytest.param(np.where(PATCH, 280.0, 290.0), id="a step"),
        pytest.param(np.where(PATCH, 999, 990 + 5 * WAVE), id="a pressure of 999 hPa"),
        pytest.param(np.full(ROWS, 99.0), id="a humidity of 99 per cent"),
        pytest.param(np.where(PATCH, 0, 1e21 * (2 + WAVE)), id="molecules"),
        pytest.param(np.r_[WAVE[1:], 60], id="one extreme"),
        pytest.param(np.arange(4) * 1e21, id="a few large numbers"),
    ],
)
def test_measurements_that_stand_out_are_kept(path, values):
    read = stream.read(write_points(path, len(values), x=values))
    assert read["x"].values.tolist() == values.tolist()
    assert "input_notes" not in read.attrs


@pytest.mark.parametrize(("name", "about"), [("rain_rate", {}), ("x", {"units": "mm h-1"})])
def test_no_rain_is_kept_beside_the_most_even_downpour(path, name, about):
    write_points(path, ROWS, **{name: (np.where(PATCH, 50 + WAVE / 10, 0), about)})
    assert stream.read(path).sizes["obs"] == ROWS


def test_a_measurement_that_is_packed_as_a_code_is_kept(path):
    stored = np.where(PATCH, -99, 1500 + 1500 * WAVE).astype("i2")
    write_points(path, ROWS, x=(stored, {"scale_factor": 0.01, "add_offset": 273.15}))
    assert stream.read(path).sizes["obs"] == ROWS


@given(st.integers(0, 2**32), st.sampled_from(["normal", "exponential", "lognormal"]), st.sampled_from([0, 1, 2]))
def test_rounded_measurements_lose_only_the_marks_that_were_put_in(tmp_path_factory, seed, law, decimals):
    random = np.random.default_rng(seed)
    values = (5 * getattr(random, law)(size=500)).round(decimals)
    marked = random.random(500) < random.uniform(0.05, 0.95)
    values[marked] = random.choice([-9999, -8888, 32767], marked.sum())
    read = stream.read(write_points(tmp_path_factory.getbasetemp() / "marked", 500, x=values))
    assert read["source_index"].values.tolist() == np.flatnonzero(~marked).tolist()


@pytest.mark.parametrize("mark", [-99, 999.9, -9999, -32768, 1e20])
def test_a_code_is_a_mark_even_once(path, mark):
    assert stream.read(write_table(path, x=[3, mark]))["x"].values.tolist() == [3]


def test_a_variable_of_nothing_but_marks_says_why_it_is_empty(path):
    notes = stream.read(write_table(path, x=[-999] * 3)).attrs["input_notes"].splitlines()
    assert notes == ["took -999 in x for missing; --fill none keeps such values", "every row was rejected: 3 with no x"]


def test_marks_in_a_bias_a_background_and_a_direction(path):
    write_table(path, x=WAVE + 2, other=np.where(PATCH, -999, WAVE), x_background=np.where(PATCH, 99, WAVE))
    assert stream.read(path, variables="x", bias="other").sizes["obs"] == ROWS - 30
    assert np.isnan(stream.read(path, variables="x")["x_background"]).values.tolist() == PATCH.tolist()
    write_table(path, speed=[3, 3, 4, 4, 5], dir=[-99, 99, 99, 10, 12])
    assert stream.read(path, wind="speed,dir", wind_convention="from")["source_index"].values.tolist() == [1, 2, 3, 4]


def test_a_fill_value_of_the_whole_file_holds_unless_a_variable_has_its_own(path):
    stored = np.int16([-5, -4, -3, 7])
    write_points(path, x=(stored, {"scale_factor": 0.5}), y=(stored, {"missing_value": np.int16(7)}), lat=stored)
    with netCDF4.Dataset(path, "a") as file:
        file.missing_value = np.int32(-4)
    assert stream.read(path, variables="x")["x"].values.tolist() == [-2.5, -1.5, 3.5]
    assert stream.read(path, variables="y")["y"].values.tolist() == [-5, -4, -3]


@pytest.mark.parametrize(
    ("stored", "about", "valid"),
    [
        (
            [2000, 18000, 19000, 29000],
            {"scale_factor": 0.005, "add_offset": 200.0, "valid_range": [2600.0, 28600.0]},
            [1, 2],
        ),
        (
            [2000, 18000, 19000, 29000],
            {"scale_factor": 0.005, "add_offset": 200.0, "valid_range": [220.0, 330.0]},
            [1, 2],
        ),
        ([0, 4000, 9000, 12000], {"scale_factor": 0.01, "valid_min": 0.0, "valid_max": 10000.0}, [0, 1, 2]),
        ([0, 0, 0, 9000], {"scale_factor": 0.01, "valid_range": [0.0, 500.0]}, [0, 1, 2, 3]),
    ],
)
def test_a_valid_range_of_floats_may_be_packed_or_not(path, stored, about, valid):
    assert stream.read(write_points(path, x=(np.int16(stored), about)))["source_index"].values.tolist() == valid


def test_two_equal_peaks_of_rounded_rain_are_kept(path):
    rain = np.r_[np.zeros(180), np.resize([0.1, 0.2, 0.3, 0.4], 18), 5, 5]
    assert stream.read(write_table(path, x=rain)).sizes["obs"] == ROWS
    assert stream.read(write_table(path, x=np.where(PATCH, 888, rain.clip(0, 1)))).sizes["obs"] == ROWS - 30


def test_a_sensor_at_the_top_of_its_valid_range_is_saturated_and_not_missing(path):
    visibility = np.where(PATCH, 20_000, 1000 + 500 * WAVE)
    assert stream.read(write_points(path, ROWS, x=(visibility, {"valid_max": 20_000.0}))).sizes["obs"] == ROWS
    stored = np.where(PATCH, 255, 20 + 10 * WAVE).astype("u1")
    assert stream.read(write_points(path, ROWS, x=(stored, {"valid_max": np.uint8(255)}))).sizes["obs"] == ROWS - 30


def test_codes_in_a_pressure_a_priority_and_a_time(path):
    write_table(path, x=[1, 2, 3, 4], pressure=[999, 9999, 300, 200], qi=[99, 10, 9999, 20], time=[0, 1, 2, -999])
    read = stream.read(path, priority="qi", pressure_units="hPa", time_units="seconds since 2024-01-13")
    assert rejections(read) == {"time": 1, "pressure": 1}
    assert read["priority"].values.tolist() == [99, 0]
