"""Sea level, waves and sea ice, from the real files to IODA and DART."""

import netCDF4
import numpy as np
import pyproj
import pytest

import stream

SEA_LEVEL, WAVES, ICE = "other/COAsT*", "other/global_vavh*", "other/seaice_conc*"


@pytest.mark.parametrize(
    ("pattern", "options", "rows", "mean", "ioda_name", "dart_type"),
    [
        (SEA_LEVEL, {}, 52_923, 0.03933, "seaSurfaceHeightAnomaly", "J1_SEA_SURFACE_ANOMALY"),
        (SEA_LEVEL, {"variables": "adt"}, 52_838, 0.25010, "absoluteDynamicTopography", "SATELLITE_SSH"),
        (WAVES, {}, 6032, 2.38499, "waveHeightSignificant", None),
        (ICE, {}, 67_259, 0.29320, "seaIceFraction", "SAT_SEAICE_AGREG_CONCENTR"),
    ],
)
def test_a_product_reaches_ioda_and_dart(real_file, tmp_path, pattern, options, rows, mean, ioda_name, dart_type):
    read = stream.read(real_file(pattern), error=0.1, **options)
    assert "default_values" not in read.attrs
    stream.write(read, tmp_path / "a.ioda")
    with netCDF4.Dataset(tmp_path / "a.ioda") as file:
        values = file[f"ObsValue/{ioda_name}"][:]
    assert (len(values), values.mean(dtype=float)) == (rows, pytest.approx(mean, abs=1e-5))
    assert "default_values" not in stream.read(tmp_path / "a.ioda").attrs
    if dart_type:
        stream.write(read.isel(obs=slice(5)), tmp_path / "obs_seq.out")
        assert dart_type in (tmp_path / "obs_seq.out").read_text()


def test_sea_ice_lies_where_its_epsg_code_puts_it(real_file):
    """The file's `straight_vertical_longitude_from_pole` is half a turn from the truth."""
    read = stream.read(real_file(ICE))
    with netCDF4.Dataset(real_file(ICE)) as file:
        x, y = (axis.ravel()[read["source_index"]] for axis in np.meshgrid(file["xgrid"][:], file["ygrid"][:]))
    lon, lat = pyproj.Proj("EPSG:3411")(x, y, inverse=True)
    np.testing.assert_allclose([read["lat"], (read["lon"] - lon + 180) % 360], [lat, 0 * lat + 180], atol=0.01)


@pytest.mark.parametrize(
    ("pattern", "options", "side"),
    [
        ("ghrsst-l2p/SS_VIIRS*", {}, "below"),
        ("ghrsst-l2p/SS_VIIRS*", {"variables": "satellite_zenith_angle"}, None),
        ("ghrsst-l2p/SS_AMSR2*", {}, None),
        ("other/OR_ABI-L2-LST*", {}, "below"),
    ],
)
def test_only_infrared_temperatures_have_their_outliers_below(real_file, pattern, options, side):
    assert stream.read(real_file(pattern), **options).attrs.get("outliers") == side
