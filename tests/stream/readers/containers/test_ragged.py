"""Each sample of a ragged array gets the position and the time of its own station or profile."""

import numpy as np
import pytest
import xarray as xr

import stream
from kernelcore.errors import DataError
from tests.stream.granules import LAT, LON, TIME, write_netcdf

SAMPLES = {"depth": ("obs", [0.0, 50, 0, 50, 100], {"units": "m"}), "t": ("obs", np.arange(5) + 0.5, {"units": "degC"})}


def stations(path, counts=(2, 0, 3), indices=(1, 0, 0)):
    variables = SAMPLES | {
        "lat": ("station", [10.0, 20.0], LAT),
        "lon": ("station", [1.0, 2.0], LON),
        "name": ("station letter", [[b"A", b"1"], [b"B", b"2"]], {}),
        "time": ("profile", [0.0, 1.0, 2.0], TIME),
        "index": ("profile", list(indices), {"instance_dimension": "station"}),
        "size": ("profile", list(counts), {"sample_dimension": "obs"}),
    }
    return write_netcdf(path, variables, {"featureType": "timeSeriesProfile"})


@pytest.mark.parametrize("opened", [str, xr.load_dataset])
def test_stations_with_profiles_with_levels(tmp_path, opened):
    read = stream.read(opened(stations(tmp_path / "a.nc")), carry="name")
    assert read["lat"].values.tolist() == [20, 20, 10, 10, 10]
    assert read["name"].values.tolist() == ["B2", "B2", "A1", "A1", "A1"]
    assert read["time"].dt.second.values.tolist() == [0, 0, 2, 2, 2]
    assert (read["depth"].values.tolist(), read.attrs["default_values"]) == (SAMPLES["depth"][1], "raw")


@pytest.mark.parametrize("fault", [{"counts": (2, 0, 4)}, {"counts": (2, 0, 2)}, {"indices": (2, 0, 0)}], ids=str)
def test_counts_or_indices_that_do_not_fit_are_refused(tmp_path, fault):
    with pytest.raises(DataError, match="ragged array is damaged"):
        stream.read(stations(tmp_path / "a.nc", **fault))
