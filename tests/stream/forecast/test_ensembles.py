"""Members in one file, in a folder or along a dimension."""

import tracemalloc

import numpy as np
import pytest
import xarray as xr

import stream
from kernelcore.errors import DataError
from stream.forecast import sample_forecast
from stream.settings.input import InputSettings
from tests.stream.granules import write_netcdf
from tests.support.forecasts import grib_handle, gridded, observed, regular_keys, saved, sea, true_sst, write_grib

OFFSETS = [0.0, 1.0, 5.0]
ROWS = sea(0, 0, 3)
AT_THE_ROW = true_sst(0, 0) + 3


def members_at_the_row(place):
    """As offsets from the plain forecast; a single forecast gives one number."""
    found = stream.add_forecast(ROWS, InputSettings(forecast=place))
    mean = found["sea_surface_temperature_background"].item() - AT_THE_ROW
    if "sea_surface_temperature_members" not in found:
        return mean
    members = found["sea_surface_temperature_members"].transpose("obs", "member").values[0] - AT_THE_ROW
    assert members.mean() == pytest.approx(mean)
    return members.tolist()


def shifted(offset, hours=(0, 6)):
    with xr.set_options(keep_attrs=True):
        return gridded(30, hours) + offset


@pytest.mark.parametrize("pattern", ["mem{n}/f{hour:03}.nc", "wrfout_{hour:02}.{n:04}", "member{n}_{hour}h.nc"])
def test_numbered_files_are_members_in_the_order_of_their_numbers(tmp_path, pattern):
    for number, offset in zip((2, 9, 10), OFFSETS, strict=True):
        for hour in (0, 6):
            saved(shifted(offset, [hour]), tmp_path / pattern.format(n=number, hour=hour))
    saved(shifted(99, [0]), tmp_path / "a_summary.nc")
    assert members_at_the_row(tmp_path) == pytest.approx(OFFSETS)


@pytest.mark.parametrize("form", ["dimension", "last dimension", "realization", "labelled files", "zarr"])
def test_members_in_netcdf_and_zarr(tmp_path, form):
    forecast = xr.concat(map(shifted, OFFSETS), "member")
    if form == "labelled files":
        for number, name in enumerate(("control", "left", "right")):
            saved(forecast.isel(member=number).assign_coords(number=number), tmp_path / name)
    elif form == "zarr":
        forecast.to_zarr(tmp_path / "f.zarr", consolidated=False)
    elif form == "realization":
        labels = ("e", [3, 4, 5], {"standard_name": "realization"})
        saved(forecast.rename(member="e").assign_coords(which=labels), tmp_path / "f.nc")
    else:
        saved(forecast.transpose(..., "member") if "last" in form else forecast, tmp_path / "f.nc")
    assert members_at_the_row(tmp_path) == pytest.approx(OFFSETS)


def test_members_in_grib_leave_out_their_own_mean(tmp_path):
    def message(offset, hour, **keys):
        values = np.full(9, true_sst(0, 0) + hour + offset)
        grid = regular_keys([10, 0, -10], [0, 10, 20])
        return grib_handle("GRIB2", values, **grid, **keys, discipline=10, parameterCategory=3, step=hour)

    means = [message(2, hour, productDefinitionTemplateNumber=2, derivedForecast=0) for hour in (0, 6)]
    members = [
        message(OFFSETS[n], hour, productDefinitionTemplateNumber=1, perturbationNumber=n)
        for hour, order in ((0, (2, 0, 1)), (6, (1, 2, 0)))
        for n in order
    ]
    assert members_at_the_row(write_grib(tmp_path / "f", *means, *members)) == pytest.approx(OFFSETS, abs=1e-4)


def test_copies_other_grids_and_overlapping_files_are_not_members(tmp_path):
    run = {"forecast_reference_time": "2024-01-01"}
    saved(shifted(0, [0, 3]).assign_attrs(run), tmp_path / "d01_00.nc")
    saved(shifted(7, [3, 6]).assign_attrs(run), tmp_path / "d01_03.nc")
    saved(shifted(0, [0, 3]).assign_attrs(run), tmp_path / "latest.nc")
    saved(shifted(7, [0, 3]).assign_attrs(run).assign_coords(x=lambda grid: grid["x"] / 2), tmp_path / "d02_00.nc")
    assert members_at_the_row(tmp_path) == pytest.approx(0)


@pytest.mark.parametrize(
    "names",
    [
        ["ens_mean.nc", "ens_Spread.nc"],
        ["mean/f.nc", "deviation/f.nc"],
        ["prior/m1.nc", "prior/m2.nc", "prior/m3.nc", "posterior/m1.nc", "posterior/m2.nc"],
    ],
)
@pytest.mark.parametrize("label", [{}, {"number": 0}])
def test_files_that_claim_one_field_with_different_values_are_refused(tmp_path, names, label):
    for number, name in enumerate(names):
        saved(shifted(-10 * number).assign_coords(label if number else {}), tmp_path / name)
    with pytest.raises(DataError, match=r"hold different values .* name only") as refusal:
        members_at_the_row(tmp_path)
    assert all(f"/{name.partition('/')[0]}" in str(refusal.value) for name in names)
    assert members_at_the_row(tmp_path / names[0]) == pytest.approx(0)


def test_a_repacked_copy_is_no_rival_and_nor_is_a_run_that_is_not_used(tmp_path):
    for name, offset, run in (("mean", 50, "00"), ("spread", -280, "00"), ("new", 0, "12"), ("packed", 0.002, "12")):
        saved(shifted(offset).assign_attrs(forecast_reference_time=f"2023-12-31T{run}"), tmp_path / f"{name}.nc")
    assert members_at_the_row(tmp_path) == pytest.approx(0)


def test_an_ensemble_that_has_arrived_in_part_is_late_and_leaves_the_earlier_run_in_use(tmp_path):
    def issue(run, hour, numbers):
        for n in numbers:
            forecast = shifted(OFFSETS[n] + 100 * (run == "01"), [hour]).assign_attrs(
                forecast_reference_time=f"2023-12-31T{run}"
            )
            saved(forecast, tmp_path / f"{run}_m{n}_{hour}.nc")

    issue("00", 0, range(3))
    issue("00", 6, range(2))
    with pytest.raises(DataError, match=r"3 at 2024-01-01T00:00:00, and 2 at 2024-01-01T06"):
        members_at_the_row(tmp_path)
    assert sample_forecast(ROWS, InputSettings(forecast=tmp_path), live=True).is_late
    assert sample_forecast(sea(0, 0, 6), InputSettings(forecast=tmp_path), live=True).is_late
    issue("00", 6, [2])
    issue("01", 0, [0])
    assert not sample_forecast(ROWS, InputSettings(forecast=tmp_path), live=True).is_late
    assert members_at_the_row(tmp_path) == pytest.approx(OFFSETS)


def test_memory_does_not_grow_with_the_members(tmp_path):
    one = gridded(1)[["field0", "field1"]].astype("f4")
    peaks = []
    for count in (2, 12):
        path = saved(xr.concat([one] * count, "member"), tmp_path / f"{count}.nc")
        tracemalloc.start()
        stream.add_forecast(observed(0, 0), InputSettings(forecast=path))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + one.nbytes


@pytest.mark.parametrize(
    ("ours", "theirs", "shape"),
    [
        ("sea_surface_temperature", "seaSurfaceTemperature", ()),
        ("brightness_temperature_ch2", "brightnessTemperature", (2,)),
    ],
)
def test_jedis_groups_for_the_members_of_its_prior(tmp_path, ours, theirs, shape):
    steps = np.arange(40.0)
    measured = np.multiply.outer(280 + np.sin(steps), np.ones(shape))
    offsets = {"ObsValue": 0, "hofx0_10": 5, "hofx0_1": 0, "hofx0_2": 1, "hofx1_1": 0.1, "hofx_y_mean_xb0": 2.1}
    along = "Location" + " Channel" * len(shape)
    variables = {f"{group}/{theirs}": (along, measured + offset, {"units": "K"}) for group, offset in offsets.items()}
    places = {"latitude": steps / 10, "longitude": steps * 0}
    variables |= {f"MetaData/{name}": ("Location", values, {}) for name, values in places.items()}
    rows = stream.read(write_netcdf(tmp_path / "letkf.nc", variables), time="none")
    np.testing.assert_allclose(rows[f"{ours}_members"] - rows[ours], [OFFSETS] * 40)
    np.testing.assert_allclose(rows[f"{ours}_background"] - rows[ours], 2)
