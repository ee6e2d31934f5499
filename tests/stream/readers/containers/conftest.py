import numpy as np
import pytest
import xarray as xr

from tests.stream.granules import LAT, LON, write_netcdf


@pytest.fixture(scope="session")
def swath_file(tmp_path_factory):
    """A packed swath in netCDF, with a fill value, a value out of range, flags, levels and a time for each scan."""
    scans, pixels = np.mgrid[:6, :5]
    sst = (700 + 37 * scans + 11 * pixels).astype("i2")
    sst[0, :2] = [-32768, 5001]
    packing = {"scale_factor": np.float32(0.01), "add_offset": np.float32(273.15), "_FillValue": np.int16(-32768)}
    variables = {
        "lat": ("scan pixel", scans / 4, LAT),
        "lon": ("scan pixel", pixels / 4, LON),
        "time": ("scan", 1e9 + np.arange(6) * 1.25, {"units": "seconds since 1981-01-01"}),
        "sst": ("scan pixel", sst, packing | {"units": "K", "valid_range": np.array([300, 5000], "i2")}),
        "quality": ("scan pixel", (68 + pixels).astype("u1"), {"scale_factor": np.float32(0.01)}),
        "flags": ("scan pixel", (scans == 3).astype("i2") * 4, {"_FillValue": np.int16(-1)}),
        "profile": ("level scan pixel", np.stack([scans * 1.0, scans + pixels * 0.5]).astype("f4"), {"_FillValue": 3}),
    }
    return write_netcdf(tmp_path_factory.mktemp("swath") / "swath.nc", variables)


@pytest.fixture
def swath_options():
    return {"variables": ["sst", "profile[1]"], "reject": ["flags & 4", "quality > 0.7"]}


@pytest.fixture(scope="session")
def assert_same_observations():
    """The same values, units and counts of rejected rows, whatever the input was called."""

    def check(one, other):
        assert one.sizes["obs"]
        xr.testing.assert_identical(one.assign_attrs(source_file=""), other.assign_attrs(source_file=""))

    return check
