"""The built-in profiles against what their producers' documents say, on small files made for each point."""

import eccodes
import numpy as np
import pytest

import stream
from kernelcore.errors import DataError
from tests.stream.granules import write_netcdf
from thinning.observations import rejections, value_names

ROWS = 4
MISSING = eccodes.CODES_MISSING_LONG


def message(sequence, values, replications=None, compressed=True):
    """Four subsets along a meridian. A key holds one value for all of them, or one for each."""
    handle = eccodes.codes_bufr_new_from_samples("BUFR4")
    eccodes.codes_set(handle, "masterTablesVersionNumber", 35)
    for kind, factors in (replications or {}).items():
        eccodes.codes_set_array(handle, f"input{kind}DescriptorReplicationFactor", factors)
    eccodes.codes_set(handle, "numberOfSubsets", ROWS)
    eccodes.codes_set(handle, "compressedData", int(compressed))
    eccodes.codes_set_array(handle, "unexpandedDescriptors", [sequence])
    where = {"latitude": np.arange(ROWS) / 2, "longitude": 10.0, "satelliteIdentifier": 225}
    when = {"year": 2024, "month": 1, "day": 13, "hour": 3, "minute": 0, "second": 0}
    for key, column in (where | when | values).items():
        key = f"#1#{key}" if compressed and "#" not in key else key
        eccodes.codes_set_array(handle, key, np.broadcast_to(column, ROWS) if np.ndim(column) == 0 else column)
    eccodes.codes_set(handle, "pack", 1)
    encoded = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return encoded


def atms(channels=(6, 7, 8), **values):
    """Each channel measures 200 K more than its number."""
    for rank, channel in enumerate(channels, 1):
        values[f"#{rank}#channelNumber"] = channel
        values[f"#{rank}#brightnessTemperature"] = 200.0 + np.asarray(channel)
        values.setdefault(f"#{rank}#channelDataQualityFlags", 0)
    return message(310061, values, {"ExtendedDelayed": [len(channels)]})


@pytest.fixture
def read(tmp_path):
    def from_messages(*messages, **options):
        (tmp_path / "input").write_bytes(b"".join(messages))
        return stream.read(tmp_path / "input", **options)

    return from_messages


def assert_channels(observations, channels):
    expected = {f"brightness_temperature_ch{channel}": {200 + channel} for channel in channels}
    assert {name: set(observations[name].values.round(2)) for name in value_names(observations)} == expected


def test_a_channel_is_known_by_its_number_and_not_its_place(read):
    mixed = atms(([6, 7, 6, 7], [7, 6, 7, 6], 8))
    assert_channels(read(atms(), atms((8, 6, 7)), mixed), [6, 7, 8])
    assert_channels(read(atms(), channels=7), [7])


def test_channels_in_a_message_that_is_not_compressed(read):
    channels = np.tile([9, 4], ROWS)
    values = {"channelNumber": channels, "brightnessTemperature": 200.0 + channels}
    values["channelDataQualityFlags"] = 0 * channels
    assert_channels(read(message(310061, values, {"ExtendedDelayed": [2] * ROWS}, compressed=False)), [4, 9])


def test_a_channel_that_only_later_messages_have_is_not_lost_in_silence(read):
    with pytest.raises(DataError, match="channel 9 of brightnessTemperature, but not in its first message"):
        read(atms(), atms((6, 9)))


@pytest.mark.parametrize(
    ("flags", "passing"),
    [
        ({"geolocationQuality": [0, 1, 3, MISSING]}, [0, 3]),
        # A gap before the scan, a time sequence error, and an error in the antenna's position.
        ({"scanLevelQualityFlags": [MISSING, 1 << 5, 1 << 6, 1 << 1]}, [0, 1]),
        ({"granuleLevelQualityFlags": 2}, [0, 1, 2, 3]),
    ],
)
def test_the_flags_of_a_scan(read, flags, passing):
    observations = read(atms(**flags))
    assert observations["source_index"].values.tolist() == passing
    assert rejections(observations).get("flagged", 0) == ROWS - len(passing)


def motion_vectors(confidences, **values):
    """In sequence 3-10-077, with a confidence for each application."""
    values |= {
        "satelliteDerivedWindComputationMethod": 1,
        "pressure": 30_000.0,
        "windSpeed": 20.0,
        "windDirection": 270,
    }
    for rank, (application, percent) in enumerate(confidences.items(), 1):
        values[f"#{rank}#standardGeneratingApplication"] = application
        values[f"#{rank}#percentConfidence"] = percent
    return message(310077, values, {"Delayed": [0, 0, 0, 0]})


@pytest.mark.parametrize("order", [(6, 5, 4), (4, 5, 7), (5, 7)])
def test_the_confidence_of_sequence_3_10_077_is_found_wherever_it_stands(read, order):
    percent = {4: 40, 5: [81, 82, 83, 84], 6: 60, 7: 70}
    vectors = read(motion_vectors({application: percent[application] for application in order}))
    assert vectors["priority"].values.tolist() == vectors["qi_without_forecast"].values.tolist() == percent[5]
    assert ("expected_error" in vectors) == (7 in order)


@pytest.mark.parametrize("application", [6, MISSING])
def test_any_confidence_is_a_priority_but_not_an_index_without_the_forecast(read, application):
    vectors = read(motion_vectors({application: [61, 62, 63, 64]}))
    assert vectors["priority"].values.tolist() == [61, 62, 63, 64]
    assert "qi_without_forecast" not in vectors


def test_eumetsat_attaches_the_index_without_the_forecast_second(real_file):
    vectors = stream.read(real_file("bufr/amv2*"), carry="qiWithForecast").isel(obs=slice(4))
    assert vectors["priority"].values.tolist() == vectors["qi_with_forecast"].values.tolist() == [48, 54, 59, 56]
    assert vectors["qi_without_forecast"].values.tolist() == [35, 47, 68, 49]


@pytest.mark.parametrize("name", ["swh_ku", "ssha", "wind_speed_alt"])
def test_jason_leaves_out_rain_and_ice(real_file, name):
    flags = ["rain_flag", "ice_flag"]
    unscreened = stream.read(real_file("other/JA1*"), variables=name, carry=flags, screen=False)
    screened = stream.read(real_file("other/JA1*"), variables=name, carry=flags)
    assert unscreened["rain_flag"].any()
    assert not (screened["rain_flag"] | screened["ice_flag"]).any()


@pytest.mark.parametrize(("options", "ppb"), [({}, 1860), ({"bias": 0}, 1840)])
def test_methane_has_its_bias_correction(tmp_path, options, ppb):
    columns = {"latitude": np.arange(4.0), "longitude": np.zeros(4), "qa_value": np.ones(4)}
    columns |= {"methane_mixing_ratio": np.full(4, 1840.0), "methane_mixing_ratio_bias_corrected": np.full(4, 1860.0)}
    variables = {f"PRODUCT/{name}": ("pixel", values, {}) for name, values in columns.items()}
    path = write_netcdf(tmp_path / "s5p.nc", variables, {"sensor": "TROPOMI"})
    assert stream.read(path, time="none", **options)["methane_mixing_ratio"].values.tolist() == [ppb] * 4
