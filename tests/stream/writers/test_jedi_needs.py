"""Real products, with default settings, against what NOAA's JEDI configurations read from a file.

The lists are from NOAA-EMC/jcb-gdas, and from the operators and functions of JCSDA/ufo that those configurations name.
"""

import netCDF4
import numpy as np
import pytest

import stream
import thinning


def metadata(names, kind):
    return {f"MetaData/{name}": kind for name in names.split()}


def observed(*names):
    groups = {"ObsValue": "f4", "ObsError": "f4", "PreQC": "i4"}
    place = metadata("latitude longitude", "f4") | {"MetaData/dateTime": "i8"}
    return place | {f"{group}/{name}": kind for group, kind in groups.items() for name in names}


WINDS = observed("windEastward", "windNorthward") | {"ObsType/windEastward": "i4", "ObsType/windNorthward": "i4"}
WINDS |= metadata("pressure height stationElevation", "f4")
MOTION_VECTORS = WINDS | metadata("qiWithoutForecast satelliteZenithAngle", "f4")
MOTION_VECTORS |= metadata("windComputationMethod satelliteIdentifier", "i4")
ANGLES = "sensorZenithAngle sensorAzimuthAngle sensorViewAngle solarZenithAngle solarAzimuthAngle"
RADIANCES = observed("brightnessTemperature") | metadata(ANGLES, "f4") | metadata("sensorScanPosition", "i4")
RADIANCES |= metadata("sensorCentralWavenumber", "f4")
CLEAR_SKY = {name: kind for name, kind in RADIANCES.items() if "Azimuth" not in name}
CLEAR_SKY |= {"MetaData/cloudAmount": "f4", "ClearSkyStdDev/brightnessTemperature": "f4"}
NEEDS = {
    "ascat-edge-cases/not_empty*": WINDS,
    "bufr/asel*": WINDS,
    "bufr/amv2*": MOTION_VECTORS,
    "other/satwinds*": MOTION_VECTORS,
    "bufr/atms*": RADIANCES,
    "bufr/amsa*": RADIANCES,
    "bufr/iasi*": RADIANCES,
    "bufr/crit*": RADIANCES,
    "bufr/csrh*": CLEAR_SKY,
    "ghrsst-l2p/*VIIRS*": observed("seaSurfaceTemperature"),
}
CHANNELS = {"bufr/amsa*": "1-6", "bufr/iasi*": "16,38", "bufr/crit*": "1,714", "bufr/csrh*": "1-3"}


@pytest.fixture(scope="module")
def written(real_file, tmp_path_factory):
    """The thinned dataset and the open IODA file of each product."""
    folder = tmp_path_factory.mktemp("jedi")
    products = {}
    for number, pattern in enumerate(NEEDS):
        observations = stream.read(real_file(pattern), error=1.5, channels=CHANNELS.get(pattern, ()))
        kept = thinning.thin(observations, method="box", keep=0.2)
        stream.write(kept, folder / f"{number}.nc", format="ioda", sst_units="C")
        products[pattern] = (kept, netCDF4.Dataset(folder / f"{number}.nc"))
    yield products
    for _, file in products.values():
        file.close()


@pytest.mark.parametrize("pattern", NEEDS)
def test_each_variable_is_there_in_its_type_and_filled(written, tmp_path, pattern):
    kept, file = written[pattern]
    assert {name: file[name].dtype.str[1:] for name in NEEDS[pattern]} == NEEDS[pattern]
    unfilled = {name for name in NEEDS[pattern] if np.ma.is_masked(file[name][...])}
    # A motion vector is placed by its pressure.
    assert unfilled == ({"MetaData/height", "MetaData/stationElevation"} if "pressure" in kept else set())
    stream.write(kept.isel(obs=slice(0)), tmp_path / "empty.nc", format="ioda")
    with netCDF4.Dataset(tmp_path / "empty.nc") as empty:
        assert {name: empty[name].dtype.str[1:] for name in NEEDS[pattern]} == NEEDS[pattern]


@pytest.mark.parametrize(("product", "needs"), [("amv-bufr", MOTION_VECTORS), ("atms", RADIANCES), ("iasi", RADIANCES)])
def test_the_simulated_products_have_the_same_through_their_files(tmp_path, product, needs):
    stream.write(stream.simulate_product(product, duration="20s"), tmp_path / "simulated.nc")
    stream.write(stream.read(tmp_path / "simulated.nc", error=1), tmp_path / "a.nc", format="ioda")
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert {name: file[name].dtype.str[1:] for name in needs} == needs
        assert {name for name in needs if np.ma.is_masked(file[name][...])} <= {
            "MetaData/height",
            "MetaData/stationElevation",
        }


def test_ascat_is_as_ncep_writes_it_and_reads_back_as_a_surface_wind(written):
    _, file = written["bufr/asel*"]
    expected = {"ObsType/windEastward": 290, "MetaData/pressure": 101_000, "MetaData/height": 10}
    assert {name: set(file[name][:]) for name in expected} == {name: {value} for name, value in expected.items()}
    back = stream.read(file.filepath())
    assert (back.attrs["height_m"], "pressure" in back) == (10, False)


@pytest.mark.parametrize(
    ("pattern", "types"),
    [("bufr/amv2*", {(3, 254), (5, 254)}), ("other/satwinds*", {(1, 252), (2, 242), (3, 250), (5, 250)})],
)
def test_the_report_type_follows_the_satellite_and_what_was_tracked(written, pattern, types):
    _, file = written[pattern]
    assert set(zip(file["MetaData/windComputationMethod"][:], file["ObsType/windEastward"][:], strict=True)) == types
    assert 80 < file["MetaData/qiWithoutForecast"][:].max() <= 100


def test_the_zenith_angle_that_is_worked_out_agrees_with_eumetsat(written, tmp_path):
    """Meteosat-9 stood at 0 degrees, so its winds are moved to Himawari's longitude."""
    kept, file = written["bufr/amv2*"]
    moved = kept.drop_vars(["satellite_identifier", "satellite_zenith_angle"]).assign_coords(lon=kept["lon"] + 140.7)
    stream.write(moved.assign_attrs(product="amv-ssec", platform="Himawari-8"), tmp_path / "a.nc", format="ioda")
    with netCDF4.Dataset(tmp_path / "a.nc") as ours:
        name = "MetaData/satelliteZenithAngle"
        np.testing.assert_allclose(ours[name][:], file[name][:], atol=0.5)


def test_the_view_angle_of_atms_agrees_with_its_zenith_angle(written):
    _, file = written["bufr/atms*"]
    view, zenith, position = (
        file[f"MetaData/sensor{name}"][:] for name in ("ViewAngle", "ZenithAngle", "ScanPosition")
    )
    from_830_km = np.degrees(np.arcsin(6378 / (6378 + 830) * np.sin(np.radians(zenith))))
    np.testing.assert_allclose(view, np.where(position <= 48, -from_830_km, from_830_km), atol=0.3)


def test_sst_in_celsius_passes_the_marine_bounds(written):
    celsius = written["ghrsst-l2p/*VIIRS*"][1]["ObsValue/seaSurfaceTemperature"][:]
    assert 1 < celsius.min() < celsius.max() < 41


def test_a_column_that_the_user_names_replaces_the_products(written, tmp_path):
    kept, _ = written["bufr/amv2*"]
    options = {"ioda_names": {"priority": "qiWithoutForecast"}, "constants": {"ObsType/windEastward": 253}}
    stream.write(kept, tmp_path / "a.nc", format="ioda", **options)
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert file["MetaData/qiWithoutForecast"][:].tolist() == kept["priority"].values.tolist()
        assert set(file["ObsType/windEastward"][:]) == {253}
