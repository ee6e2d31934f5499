"""Quality is judged channel by channel."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stream
from tests.stream.granules import LAT, LON, write_netcdf, write_table
from thinning.observations import rejections, value_names


def write_sounder(path, radiances, flags, **others):
    rows, channels = radiances.shape
    variables = {
        "lat": ("obs", np.arange(rows) / 10, LAT),
        "lon": ("obs", np.zeros(rows), LON),
        "channel": ("channel", np.arange(channels) + 6, {}),
        "tb": ("obs channel", radiances, {"units": "K"}),
        "qc": ("channel obs", flags.T.astype("i1"), {"flag_values": [0, 1]}),
    }
    return write_netcdf(path, variables | others)


@given(st.integers(0, 2**32), st.integers(2, 6))
def test_a_bad_channel_is_missing_and_a_row_stays_while_any_is_good(tmp_path_factory, seed, channels):
    random = np.random.default_rng(seed)
    radiances = random.uniform(200, 300, (40, channels))
    radiances[random.random(radiances.shape) < 0.3] = np.nan
    flags = random.random(radiances.shape) < 0.3
    path = write_sounder(tmp_path_factory.getbasetemp() / "sounder", radiances, flags)
    read = stream.read(path, reject="qc != 0", bounds=(220, 400))
    expected = np.where(flags | (radiances < 220), np.nan, radiances)
    stays = ~np.isnan(expected).all(axis=1)
    assert read.attrs["channel_variables"].split() == value_names(read) == [f"tb_ch{6 + n}" for n in range(channels)]
    np.testing.assert_array_equal(read.to_array().T, expected[stays])
    assert sum(rejections(read).values()) == (~stays).sum()


@pytest.mark.parametrize("dead", [np.nan, -999.0])
def test_a_dead_channel_is_named_and_costs_no_row(tmp_path, dead):
    radiances = np.array([[250, dead, 260], [251, dead, 261]])
    read = stream.read(write_sounder(tmp_path / "sounder", radiances, np.zeros((2, 3))))
    assert read.sizes["obs"] == 2
    assert read["tb_ch7"].isnull().all()
    assert "dead channel 7 (tb_ch7): every row has no value" in read.attrs["input_notes"]


def test_errors_and_backgrounds_follow_their_channel(tmp_path):
    radiances = np.arange(12.0).reshape(4, 3)
    others = {"noise": ("channel", [1.0, 2, 3], {}), "tb_background": ("obs channel", radiances + 0.5, {})}
    path = write_sounder(tmp_path / "sounder", radiances, radiances == 5, **others)
    read = stream.read(path, variables="tb", channels=[8, 6], error="noise", reject="qc == 1")
    assert read["tb_ch8_error"].values.tolist() == [3] * 4
    assert read["tb_ch8_background"].values.tolist() == [2.5, 5.5, 8.5, 11.5]
    assert stream.read(path, variables="tb", channels=8, reject="qc == 1")["tb_ch8"].values.tolist() == [2, 8, 11]
    picked = stream.read(path, variables=["tb[0]", "tb[2]"], reject="qc == 1")
    assert picked["tb_2"].isnull().values.tolist() == [False, True, False, False]


def test_all_rows_agree_with_the_usable_ones_and_show_what_was_rejected(tmp_path):
    path = write_sounder(tmp_path / "sounder", np.arange(6.0).reshape(3, 2), np.array([[0, 1], [1, 1], [0, 0]]))
    settings = stream.Settings(input={"reject": "qc != 0"})
    rows = stream.read_all_rows(path, settings)
    assert stream.usable_rows(rows).equals(stream.read(path, settings))
    np.testing.assert_array_equal(rows["tb_ch7"], [np.nan, 3, 5])


def test_rejecting_every_row_says_why(tmp_path):
    path = write_table(tmp_path / "table", x=[1, np.nan, 2], qi=[10, 90, 20])
    note = stream.read(path, variables="x", reject="qi < 80").attrs["input_notes"]
    assert note == "every row was rejected: 2 with qi < 80, 1 with no x"
    path = write_sounder(tmp_path / "sounder", np.ones((2, 2)), np.ones((2, 2)))
    assert (
        "2 with qc[0] != 0 or qc[1] != 0 in every channel" in stream.read(path, reject="qc != 0").attrs["input_notes"]
    )
