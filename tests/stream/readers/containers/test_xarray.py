import datetime

import dask.array
import numpy as np
import pytest
import xarray as xr
from pyresample.geometry import AreaDefinition, SwathDefinition

import stream
from kernelcore.errors import DataError, UsageError


@pytest.mark.parametrize(
    ("opener", "options"),
    [
        (xr.open_dataset, {}),
        (xr.open_dataset, {"decode_cf": False}),
        (xr.open_dataset, {"chunks": {"scan": 2}}),
        (xr.open_datatree, {}),
    ],
)
def test_a_dataset_reads_as_its_file(swath_file, swath_options, assert_same_observations, opener, options):
    with opener(swath_file, **options) as data:
        assert_same_observations(stream.read(data, **swath_options), stream.read(swath_file, **swath_options))


@pytest.mark.parametrize(
    ("pattern", "options"),
    [
        ("ascat-25km/*76026*", {}),
        ("ascat-edge-cases/*48037*", {"allow_missing_flags": True}),
        ("ghrsst-l2p/*AMSR2*", {}),
        ("other/S5P*SUB*", {"screen": False}),
        ("other/FY3E_WRADC*", {}),
        ("other/OR_ABI*", {}),
        ("ioda/fed*", {}),
    ],
)
def test_a_real_product_is_recognised_in_memory(real_file, assert_same_observations, pattern, options):
    with xr.open_datatree(real_file(pattern)) as data:
        assert_same_observations(stream.read(data, **options), stream.read(real_file(pattern), **options))


def test_values_that_were_changed_are_read_as_they_are(swath_file):
    with xr.open_dataset(swath_file) as file:
        sst = file.set_coords(["lat", "lon"])["sst"][1:].load()
    for changed in (sst - 273.15, sst.copy(data=sst.values + 0.004)):
        np.testing.assert_allclose(stream.read(changed)["sst"], changed.values.ravel(), rtol=1e-12)


def test_a_grid_of_any_shape_and_no_name():
    times = np.array(["2024-01-13T03", "2024-01-13T09"], "M8[s]")
    coordinates = {"time": times, "lon": [10.0, 350, 20], "lat": [1.0, 2], "member": ("lon", [7, 8, 9])}
    grid = xr.DataArray(np.arange(12.0).reshape(2, 3, 2), coordinates, ("time", "lon", "lat"))
    read = stream.read(grid)
    assert [read[name].values[9] for name in ("value", "time", "lon", "lat")] == [9, times[1], -10, 2]
    read["value"].values[:] = 0
    assert grid.sum() == 66
    assert stream.read(grid.stack(point=["lon", "lat"]))["value"].values.tolist() == list(range(12))


def test_only_what_is_needed_is_computed_and_only_within_the_limit():
    def fail():
        raise AssertionError("computed")

    unused = dask.array.from_delayed(dask.delayed(fail)(), (3,), float)
    data = xr.Dataset({"x": ("n", dask.array.ones(3)), "y": ("n", unused)}, {"lat": ("n", [1, 2, 3]), "lon": 0})
    assert stream.read(data, variables="x").sizes["obs"] == 3
    with pytest.raises(DataError, match=r"Dataset: holds more than 2 observations"):
        stream.read(data, variables="y", max_observations=2)


def test_any_other_object_is_told_what_is_taken():
    with pytest.raises(UsageError, match="ndarray: is not a path, a URL, a DataFrame"):
        stream.read(np.zeros(3))


START = datetime.datetime(2024, 1, 13, 3)
DISK = AreaDefinition("disk", "", "", "+proj=geos +h=35785831 +lon_0=9.5", 9, 9, (-5.57e6, -5.57e6, 5.57e6, 5.57e6))


def channel(area, values):
    about = {"name": "IR_108", "area": area, "start_time": START, "platform_name": "Meteosat-11", "sensor": {"seviri"}}
    return xr.DataArray(dask.array.from_array(values), dims=("y", "x"), attrs=about | {"units": "K"})


def test_a_geostationary_area_follows_a_slice():
    x, y = DISK.get_proj_vectors()
    image = channel(DISK, 200 + np.arange(81.0).reshape(9, 9)).assign_coords(x=x, y=y)
    whole = stream.read(image)
    assert whole.sizes["obs"] == np.isfinite(DISK.get_lonlats()[0]).sum() < 81
    assert (whole.attrs["platform"], whole["time"].values[0]) == ("Meteosat-11", np.datetime64(START))
    part = stream.read(image[4::-1, 4:].T)
    np.testing.assert_allclose([part[name].values[0] for name in ("IR_108", "lat", "lon")], [240, 0, 9.5], atol=1e-9)
    assert part["lat"].values[1] > 0
    with pytest.raises(DataError, match="slice the Scene"):
        stream.read(image.drop_vars(["x", "y"])[:4])


def test_a_swath_with_a_time_for_each_line():
    lat, lon = (xr.DataArray(dask.array.from_array(each * 1.0), dims=("y", "x")) for each in np.mgrid[:2, :3])
    lines = np.array(["2024-01-13T03:00:01", "2024-01-13T03:00:02"], "M8[ns]")
    read = stream.read(channel(SwathDefinition(lon, lat), 250 + lon.values).assign_coords(acq_time=("y", lines)))
    assert [read[name].values[5] for name in ("IR_108", "lat", "lon", "time")] == [252, 1, 2, lines[1]]


def test_a_real_satpy_scene(real_file):
    from satpy import Scene

    scene = Scene([str(real_file("other/OR_ABI*"))], reader="abi_l2_nc")
    scene.load(["LST"])
    read = stream.read(scene["LST"])
    pixel = read.isel(obs=int(np.flatnonzero(read["source_index"] == 21 * 500 + 212)[0]))
    np.testing.assert_allclose(
        [pixel[name] for name in ("lat", "lon", "LST")], [38.9189, -102.20416, 297.175], atol=2e-3
    )
    assert (read.sizes["obs"], read.attrs["platform"]) == (int(scene["LST"].count()), "GOES-16")
    xr.testing.assert_equal(stream.read(scene.to_xarray_dataset()), read)
    with pytest.raises(UsageError, match=r"scene\[NAME\]"):
        stream.read(scene)
