"""BUFR: elements that repeat, tables that ecCodes lacks, and reading from the bits against reading by ecCodes."""

import eccodes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stream
from kernelcore.errors import DataError
from stream.readers.containers.bufr.compressed import Batch, Layout
from stream.readers.containers.bufr.message import read_messages
from tests.stream.granules import write_bufr

PLACE = {"latitude": [1.0, 2, 3], "longitude": [4.0, 5, 6]}
MISSING = eccodes.CODES_MISSING_DOUBLE


@pytest.fixture
def path(tmp_path):
    return tmp_path / "input.bufr"


def sounder(path, channels=(3, 7), compressed=True, flags=(0, 0, 0)):
    """Channel c measures 200 + c, and 1 K more in each subset. The last channel has `flags`."""
    columns = {
        "channelNumber": [[channel] * 3 for channel in channels],
        "brightnessTemperature": [200 + channel + np.arange(3) for channel in channels],
        "channelDataQualityFlags": [[0] * 3] * (len(channels) - 1) + [flags],
    }
    values = {}
    for key, by_channel in columns.items():
        by_channel = np.array(by_channel, float)
        ranked = {f"#{rank}#{key}": column for rank, column in enumerate(by_channel, 1)}
        values |= ranked if compressed else {key: by_channel.T.ravel()}
    descriptors = [301021, 103000, 31001, 5042, 12163, 33081]
    return write_bufr(path, descriptors, 3, PLACE | values, compressed, [len(channels)] * (1 if compressed else 3))


def columns_of(observations):
    return {name: observations[name].values.round(2).tolist() for name in observations.data_vars}


@pytest.mark.parametrize("compressed", [True, False])
def test_an_element_that_repeats_is_all_its_channels_by_their_numbers(path, compressed):
    read = stream.read(sounder(path, compressed=compressed), variables="brightnessTemperature")
    assert columns_of(read) == {
        "brightness_temperature_ch3": [203, 204, 205],
        "brightness_temperature_ch7": [207, 208, 209],
    }


def test_a_flag_that_repeats_judges_its_own_channel(path):
    options = {"variables": "brightnessTemperature", "reject": "channelDataQualityFlags != 0"}
    read = stream.read(sounder(path, flags=(0, 4, 0)), **options)
    assert read["brightness_temperature_ch3"].notnull().all()
    assert read["brightness_temperature_ch7"].isnull().values.tolist() == [False, True, False]
    assert [stream.read(path, channels=number, **options).sizes["obs"] for number in (3, 7)] == [3, 2]


def test_messages_may_list_their_channels_in_any_order_but_not_add_one(path):
    first, swapped, fewer, more = (sounder(path, each).read_bytes() for each in ((3, 7), (7, 3), (7,), (3, 7, 9)))
    path.write_bytes(first + swapped + fewer + first)
    read = stream.read(path, variables="brightnessTemperature")
    assert read["brightness_temperature_ch7"].values == pytest.approx([207, 208, 209] * 4)
    assert np.flatnonzero(read["brightness_temperature_ch3"].isnull()).tolist() == [6, 7, 8]
    for content in (first + more, fewer + first):
        path.write_bytes(content)
        with pytest.raises(DataError, match="of brightnessTemperature, but not in its first message"):
            stream.read(path, variables="brightnessTemperature")


@pytest.mark.parametrize("replications", [[2, 2, 2], [1, 2, 3]])
def test_levels_are_refused_and_not_taken_for_channels(path, replications):
    levels = {"pressure": np.arange(6) * 1e4 + 1e4, "airTemperature": np.arange(6) + 250.0}
    write_bufr(path, [301021, 102000, 31001, 7004, 12101], 3, PLACE | levels, False, replications)
    with pytest.raises(DataError, match=r"values of airTemperature in one subset, each with its own pressure"):
        stream.read(path, variables="airTemperature")
    assert stream.read(path, variables="#1#airTemperature").sizes["obs"] == 3


def test_a_wind_that_repeats_is_refused(path):
    winds = {f"#{rank}#{key}": [5.0 * rank] for rank in (1, 2) for key in ("windSpeed", "windDirection")}
    write_bufr(path, [301021, 102002, 11001, 11002], 3, PLACE | winds)
    with pytest.raises(DataError, match="'#1#windSpeed'"):
        stream.read(path, wind="windSpeed,windDirection")
    assert stream.read(path, wind="#2#windSpeed,#2#windDirection").sizes["obs"] == 3


def test_seconds_may_be_given_to_the_microsecond(path):
    clock = {"year": [2024], "month": [1], "day": [13], "hour": [3], "minute": [0]}
    values = {"secondsWithinAMinuteMicrosecond": [0.25, 30.5, 59.75], "airTemperature": [280.0]}
    read = stream.read(write_bufr(path, [301011, 301012, 4007, 301021, 12101], 3, PLACE | clock | values))
    seconds = (read["time"].values - np.datetime64("2024-01-13T03:00")) / np.timedelta64(1, "s")
    assert seconds == pytest.approx([0.25, 30.5, 59.75])


def test_a_pressure_that_is_never_filled_is_no_pressure_unless_it_was_asked_for(path):
    write_bufr(path, [301021, 7004, 12101], 3, PLACE | {"airTemperature": [280.0]})
    read = stream.read(path, variables="airTemperature")
    assert (read.sizes["obs"], "pressure" in read) == (3, False)
    assert stream.read(path, variables="airTemperature", pressure="pressure").attrs["rejected_pressure"] == 3


@pytest.mark.parametrize(("centre", "cause"), [(7, "NCEP's own tables"), (85, "local BUFR tables of centre 85")])
@pytest.mark.parametrize("descriptor", [b"\xfd\x05", b"\x3f\x00"], ids=["sequence 361005", "element 063000"])
def test_local_tables_are_named_as_the_cause(path, centre, cause, descriptor):
    message = eccodes.codes_bufr_new_from_samples("BUFR4")
    eccodes.codes_set(message, "bufrHeaderCentre", centre)
    content, first = bytearray(eccodes.codes_get_message(message)), eccodes.codes_get(message, "offsetSection3") + 7
    content[first : first + 2] = descriptor
    eccodes.codes_set(message, "dataCategory", 11)  # a dump begins with its tables
    path.write_bytes(eccodes.codes_get_message(message) + content)
    with pytest.raises(DataError, match=cause):
        stream.read(path)


def assert_bits_agree_with_eccodes(path):
    with path.open("rb") as file:
        messages = list(read_messages(file))
    messages[0].unpack(described=True)
    layout = Layout.of(messages[0])
    batch = Batch(layout)
    assert all(map(batch.add, messages))
    for message in messages[1:]:
        message.unpack()
    for element, places in layout.places.items():
        for rank in {1, len(places)} if not layout.is_text[places[0]] else ():
            theirs = [np.broadcast_to(message.occurrence(rank, element), message.size) for message in messages]
            ours = np.broadcast_to(batch.occurrence(rank, element), batch.size)
            np.testing.assert_array_equal(ours, np.concatenate(theirs))


@pytest.mark.parametrize("name", ["amsa_55", "atms_201", "iasi_241", "crit_202", "asel_139", "j2eo_216"])
def test_real_messages_read_from_their_bits_agree_with_eccodes(real_file, name):
    assert_bits_agree_with_eccodes(real_file(f"bufr/{name}.bufr"))


KELVINS = st.one_of(st.just(MISSING), st.just(250.0), st.integers(0, 60_000).map(lambda hundredths: hundredths / 100))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.lists(KELVINS, min_size=1, max_size=6), min_size=1, max_size=4))
def test_any_values_read_from_their_bits_agree_with_eccodes(tmp_path_factory, by_message):
    """Behind text, and with operators that change the width and the scale."""
    path = tmp_path_factory.getbasetemp() / "any.bufr"
    descriptors = [1011, 12101, 201133, 202129, 12101, 202000, 201000]
    contents = []
    for kelvins in by_message:
        values = {"#1#airTemperature": kelvins, "#2#airTemperature": kelvins[::-1]}
        values["shipOrMobileLandStationIdentifier"] = [f"S{place}" for place in range(len(kelvins))]
        contents.append(write_bufr(path, descriptors, len(kelvins), values).read_bytes())
    path.write_bytes(b"".join(contents))
    assert_bits_agree_with_eccodes(path)


@pytest.mark.parametrize(
    ("name", "variable", "channels"),
    [
        ("amsa_55", "brightnessTemperature", range(28, 43)),
        ("csrh_189", "brightnessTemperature", range(1, 5)),
        ("j2eo_216", "brightnessTemperature", range(1, 4)),
        ("asca_139", "backscatter", range(1, 7)),
    ],
)
def test_real_files_give_every_channel_without_a_profile(real_file, name, variable, channels):
    read = stream.read(real_file(f"bufr/{name}.bufr"), product="generic", variables=variable)
    assert read.sizes["obs"]
    assert [int(name.rpartition("_ch")[2]) for name in read.data_vars] == list(channels)


def test_a_real_occultation_is_refused_for_its_levels(real_file):
    with pytest.raises(DataError, match="bendingAngle in one subset, each with its own"):
        stream.read(real_file("bufr/rado_250.bufr"), variables="bendingAngle")
