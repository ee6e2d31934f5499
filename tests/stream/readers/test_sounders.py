"""The sounders' profiles, against answers worked out with ecCodes and Planck's law."""

import numpy as np
import pytest

import stream
from kernelcore.errors import DataError, UsageError
from stream.settings.input import InputSettings
from tests.stream.granules import LAT, LON, write_bufr, write_ioda, write_netcdf

CLOCK = {"year": [2024], "month": [1], "day": [13], "hour": [3], "minute": [0], "second": [0]}
PLACE = CLOCK | {"latitude": [1.0, 2], "longitude": [4.0, 5]}


def channel(observations, number):
    return observations[f"brightness_temperature_ch{number}"]


def channels_of(observations):
    return [int(name.rpartition("_ch")[2]) for name in observations.data_vars]


def planck(kelvins, per_cm):
    """In mW m-2 sr-1 cm, with the radiation constants as sounders' manuals give them."""
    return 1.191042972e-5 * per_cm**3 / np.expm1(1.438776877 * per_cm / kelvins)


@pytest.mark.parametrize(
    ("name", "product", "scenes", "count", "number", "kelvins", "per_cm"),
    [
        ("amsa_55", "amsu-a", 660, 15, 5, 238.08, 1.7878),
        ("iasi_241", "iasi", 59, 300, 16, 222.25, 648.75),
        ("crit_202", "cris", 15, 1305, 1, 218.92, 650),
        ("csrh_189", "csr", 6299, 4, 1, 252.7, 925.92),
    ],
)
def test_real_files_need_no_options(real_file, name, product, scenes, count, number, kelvins, per_cm):
    read = stream.read(real_file(f"bufr/{name}.bufr"))
    assert (read.attrs["product"], read.sizes["obs"], len(read.data_vars)) == (product, scenes, count)
    assert channel(read, number)[0] == pytest.approx(kelvins, abs=0.01)
    assert channel(read, number).attrs["wavenumber_per_m"] == pytest.approx(100 * per_cm, rel=1e-4)
    # One real subset of IASI loses step after its 300th channel.
    assert ("garbled after the first 300" in read.attrs.get("input_notes", "")) == (name == "iasi_241")


def test_each_band_of_a_spectrum_has_its_own_scale_and_wavenumbers(real_file):
    iasi = stream.read(real_file("bufr/ias1_240.bufr"), channels="100,3339-3342,6428,6429")
    assert channel(iasi, 100)[0] == pytest.approx(250.59, abs=0.01)
    # A scale that is ten times off would part neighbouring channels by 40 K.
    for below in (3340, 6428):
        assert abs(channel(iasi, below).mean() - channel(iasi, below + 1).mean()) < 15
    cris = stream.read(real_file("bufr/crit_202.bufr"), channels="713,714,715,1148")
    assert [cris[name].attrs["wavenumber_per_m"] for name in cris.data_vars] == [109_500, 121_000, 121_125, 215_750]


@pytest.mark.parametrize(("name", "number", "places"), [("amsa_55", 1, 30), ("ias1_240", 1, 60)])
def test_the_view_angle_runs_through_the_scan_and_agrees_with_the_zenith_angle(real_file, name, number, places):
    read = stream.read(real_file(f"bufr/{name}.bufr"), channels=number)
    place = read.get("scan_position", read["field_of_view_number"]).values
    assert set(place) == set(range(1, places + 1))
    from_830_km = np.degrees(np.arcsin(6378 / (6378 + 830) * np.sin(np.radians(read["satellite_zenith_angle"]))))
    np.testing.assert_allclose(read["view_angle"], np.where(place <= places / 2, -from_830_km, from_830_km), atol=0.4)


def test_mhs_counts_from_one_and_loses_a_scan_that_is_not_to_be_used(tmp_path):
    values = PLACE | {"fieldOfViewNumber": [1, 90], "scanLineStatusFlagsForAtovs": [0x800000, 0]}
    for rank in range(1, 6):
        values[f"#{rank}#tovsOrAtovsOrAvhrrInstrumentationChannelNumber"] = [42 + rank]
        values[f"#{rank}#log10OfTemperatureRadianceCentralWaveNumberForAtovs"] = [2.47257]
        values[f"#{rank}#brightnessTemperature"] = [240.0 + rank]
    for sequence in (310008, 310010):
        read = stream.read(write_bufr(tmp_path / "mhs.bufr", [sequence], 2, values))
        assert (read.attrs["product"], read.attrs["rejected_flagged"], channels_of(read)) == ("mhs", 1, [1, 2, 3, 4, 5])
        assert (channel(read, 5).item(), read["view_angle"].item()) == pytest.approx((245, 49.444), abs=0.001)
        assert channel(read, 1).attrs["wavenumber_per_m"] == pytest.approx(89e9 / 299_792_458, rel=1e-4)


def test_todays_iasi_has_a_flag_for_each_band_and_a_cloud_fraction(tmp_path):
    values = PLACE | {"#1#satelliteInstruments": [221], "fieldOfViewNumber": [1, 120], "cloudAmountInSegment": [0, 40]}
    for band, (first, last, scale) in enumerate([(1, 1997, 7), (1998, 5116, 8)], 1):
        for rank in (band, 3 + band):  # the bands of the flags, and then those of the scales
            values |= {f"#{rank}#startChannel": [first], f"#{rank}#endChannel": [last]}
        values |= {f"#{band}#channelScaleFactor": [scale], f"#{band}#gqisFlagQual": [0, band - 1]}
        values[f"#{band}#channelNumber"] = [last]
        values[f"#{band}#scaledIasiRadiance"] = [round(planck(250, 645 + (last - 1) / 4) * 10 ** (scale - 5))]
    read = stream.read(write_bufr(tmp_path / "iasi.bufr", [340007], 2, values))
    np.testing.assert_allclose(read.to_dataarray(), [[250, 250], [250, np.nan]], atol=0.02)
    assert read["scan_position"].values.tolist() == [1, 60]
    assert read["cloud_amount_in_segment"].values.tolist() == [0, 40]


@pytest.mark.parametrize(
    ("satellite", "slots", "channels"), [(57, range(1, 13), range(4, 12)), (173, range(1, 11), range(7, 17))]
)
def test_an_imagers_channels_have_its_own_numbers(tmp_path, satellite, slots, channels):
    values = PLACE | {"satelliteIdentifier": [satellite]}
    for slot in slots:
        values |= {
            f"#{12 + slot}#satelliteChannelCentreFrequency": [3e13],
            f"#{slot}#brightnessTemperature": [200.0 + slot],
        }
    read = stream.read(write_bufr(tmp_path / "csr.bufr", [310023], 2, values))
    assert channels_of(read) == list(channels)
    assert channel(read, 9)[0] == pytest.approx(209 if satellite == 57 else 203)


def test_another_sounder_needs_only_a_profile(tmp_path):
    per_cm = np.array([700.0, 900.0, 2400.0])
    radiance = planck(np.array([[220.0, 280, 260], [221, 281, 261]]), per_cm)
    radiance[1, 2] = -0.01  # noise
    variables = {
        "lat": ("scene", [1.0, 2], LAT),
        "lon": ("scene", [4.0, 5], LON),
        "spot": ("scene", [0, 89], {}),
        "wnum": ("channel", per_cm, {"units": "cm-1"}),
        "rad": ("scene channel", radiance, {}),
    }
    (profile := tmp_path / "sounder.toml").write_text("""
        scan = { source = "spot", first = 0, nadir = 45.5, step = 1.1 }
        [variables.brightness_temperature]
        source = "rad[{index}]"
        channels = "201-203"
        radiance = "mW m-2 sr-1 cm"
        wavenumber = "wnum[{index}]"
    """)
    read = stream.read(write_netcdf(tmp_path / "sounder.nc", variables), product=str(profile))
    np.testing.assert_allclose(read.to_dataarray().T, [[220, 280, 260], [221, 281, np.nan]], atol=1e-4)
    assert read["view_angle"].values == pytest.approx([-48.95, 48.95])
    stream.write(read, tmp_path / "copy.nc")
    assert channel(stream.read(tmp_path / "copy.nc"), 203).attrs["wavenumber_per_m"] == 240_000
    with pytest.raises(DataError, match="must be in K"):
        stream.read(tmp_path / "sounder.nc", product=str(profile), error="rad")


@pytest.mark.parametrize("group", ["hofx", "GsiHofXBc"])
def test_the_systems_own_bias_is_in_a_departure_once(tmp_path, group):
    columns = {"ObsValue": 251.0, "ObsBias": 0.75, group: 250.75}
    columns = {f"{name}_brightnessTemperature": np.full(4, value) for name, value in columns.items()}
    path = write_ioda(tmp_path / "diag.nc", 4, **columns)
    for bias in ((), "ObsBias/brightnessTemperature"):
        read = stream.read(path, bias=bias)
        assert (read["brightness_temperature"] - read["brightness_temperature_background"] == 0.25).all()


def test_channels_are_listed_by_numbers_and_ranges():
    assert InputSettings(channels=["7, 1-3", 12]).channels == (7, 1, 2, 3, 12)
    for wrong in ("3-1", "1-999999999", "five"):
        with pytest.raises(UsageError, match=wrong):
            InputSettings.checked({"channels": wrong})
