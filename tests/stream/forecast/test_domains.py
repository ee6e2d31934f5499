import numpy as np
import pytest

import stream
from kernelcore.errors import DataError
from stream.forecast import sample_forecast
from stream.settings.input import InputSettings
from stream.simulator.wrf import simulate_wrf
from tests.support.forecasts import backgrounds, gridded, observed, saved, sea, true_sst, true_wind


def wrf(path, number, step_km, warmer=0.0, **keys):
    domain = simulate_wrf((45, 0), size=12, step_km=step_km, **keys).assign_attrs(GRID_ID=number)
    domain["SST"].values[:] = true_sst(domain["XLAT"].values, domain["XLONG"].values) + warmer
    return saved(domain, path)


@pytest.mark.parametrize("nest", ["a_nest", "wrfout_d02"])
def test_a_row_takes_the_finest_nest_that_covers_its_place_and_time(tmp_path, nest):
    parent = wrf(tmp_path / "wrfout_d01", 1, 45, duration="3h")
    inner = wrf(tmp_path / nest, 2, 15, warmer=5)
    lon = [0, 2, 0, 9]
    rows, settings = sea(45, lon, [0.5, 0.5, 2.5, 0.5]), InputSettings(forecast=tmp_path)
    found = sample_forecast(rows, settings)
    expected = true_sst(45, lon) + np.array([5, 0, 0, np.nan])
    np.testing.assert_allclose(found.observations["sea_surface_temperature_background"], expected, atol=0.01)
    assert [found.observations.attrs[key] for key in ("forecast_grid_km", "background_missing")] == [15, 1]
    assert sample_forecast(rows, settings, found.files).observations.identical(found.observations)

    outer = sample_forecast(rows.isel(obs=[1, 2]), settings)
    assert ([file.name for file in outer.files], outer.is_late) == (["wrfout_d01"], False)
    assert outer.observations.attrs["forecast_grid_km"] == 45

    aloft = observed(45, [0, 2], 0.5, pressure=50_000)
    each_alone = np.c_[backgrounds(aloft, inner)[:, 0], backgrounds(aloft, parent)[:, 1]]
    np.testing.assert_array_equal(backgrounds(aloft, tmp_path), each_alone)


def test_each_nest_has_its_own_members_and_an_ensemble_comes_before_a_single_run(tmp_path):
    for member in (1, 2):
        wrf(tmp_path / f"mem{member}" / "wrfout_d01", 1, 45, warmer=member)
        wrf(tmp_path / f"mem{member}" / "wrfout_d02", 2, 15, warmer=10 * member)
    wrf(tmp_path / "mem1" / "wrfout_d03", 3, 5, warmer=-7)
    saved(gridded(hours=(0, 1)), tmp_path / "global.nc")
    lon = np.array([0, 2, 50])
    found = stream.add_forecast(sea(45, lon), InputSettings(forecast=tmp_path))
    warmer = found["sea_surface_temperature_members"].values - true_sst(45, lon)[:, None]
    np.testing.assert_allclose(warmer, [[10, 20], [1, 2], [0, np.nan]], atol=0.01)
    np.testing.assert_allclose(found["sea_surface_temperature_background"] - true_sst(45, lon), [15, 1.5, 0], atol=0.01)


def test_tiles_serve_together_and_one_that_lacks_the_time_is_waited_for(tmp_path):
    def tile(number, hours):
        saved(gridded(hours=hours, lon=np.arange(0.0, 41, 2) + 40 * number), tmp_path / f"atmf.tile{number}.nc")

    rows = observed(10, [10, 50, 90], 1.5)
    for number, hours in enumerate([(0, 2), (0, 2), (0, 1)]):
        tile(number, hours)
    assert sample_forecast(rows, InputSettings(forecast=tmp_path), live=True).is_late
    tile(2, (0, 1, 2))
    np.testing.assert_allclose(backgrounds(rows, tmp_path), true_wind(10, [10, 50, 90]) + 1.5, atol=0.02)


def test_wrf_output_that_is_split_by_process_is_no_ensemble(tmp_path):
    whole = simulate_wrf((45, 0), size=12)
    for number, start in enumerate((0, 6)):
        patch = whole.isel(west_east=slice(start, start + 6), west_east_stag=slice(start, start + 7))
        saved(
            patch.assign_attrs({"WEST-EAST_PATCH_START_UNSTAG": start + 1}), tmp_path / "split" / f"wrfout_000{number}"
        )
    rows = observed(45, [-2, 2], 0.5)
    expected = backgrounds(rows, saved(whole, tmp_path / "wrfout"))
    np.testing.assert_allclose(backgrounds(rows, tmp_path / "split"), expected, atol=0.01)


def test_grids_that_follow_each_other_are_one_forecast(tmp_path):
    saved(gridded(2, hours=(0, 1)), tmp_path / "early.nc")
    saved(gridded(3, hours=(3, 6)), tmp_path / "late.nc")
    assert backgrounds(sea(10, 20, 2), tmp_path).item() == pytest.approx(true_sst(10, 20) + 2, abs=0.01)


def test_of_grids_that_are_as_fine_the_latest_run_serves(tmp_path):
    earlier = gridded(hours=(0, 2, 4))
    earlier["field2"].values += 5
    saved(earlier, tmp_path / "a.nc")
    saved(gridded(hours=(2, 4), lon=np.arange(-180.0, 180, 2)), tmp_path / "b.nc")
    assert backgrounds(sea(10, 20, 3), tmp_path).item() == pytest.approx(true_sst(10, 20) + 3, abs=0.01)


def test_the_grid_files_of_several_tiles_are_refused(tmp_path):
    grids = [wrf(tmp_path / f"grid{number}", number, 45) for number in (1, 2)]
    with pytest.raises(DataError, match="takes only one grid"):
        backgrounds(sea(45, 0), grids[0], forecast_grid=grids)
