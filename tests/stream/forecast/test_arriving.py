"""A run of the forecast that has arrived only in part."""

import numpy as np
import pytest

from stream.forecast import sample_forecast
from stream.settings.input import InputSettings
from tests.support.forecasts import backgrounds, grib_handle, observed, regular_keys, write_grib

GRID = regular_keys([30, 20, 10], [0, 10, 20])
WHOLE = [(name, level) for name in "uv" for level in (200, 500, 1000)]


def issue(path, run, valid_hours, fields):
    """Winds whose value is the hour of their run."""
    keys = GRID | {"dataTime": 100 * run, "typeOfLevel": "isobaricInhPa"}
    messages = (
        grib_handle("regular_ll_pl_grib2", np.full(9, run), **keys, step=hour - run, shortName=name, level=level)
        for hour in valid_hours
        for name, level in fields
    )
    write_grib(path, *messages)


def winds(*hectopascals):
    return observed(20, 10, 7, pressure=100.0 * np.array(hectopascals))


@pytest.mark.parametrize("part", [WHOLE[:2] + WHOLE[3:5], WHOLE[:3], WHOLE[:5], WHOLE[::2], WHOLE[3:]])
def test_a_new_run_takes_over_only_once_it_is_whole(tmp_path, part):
    issue(tmp_path / "old", 0, (6, 12), WHOLE)
    issue(tmp_path / "new-1", 6, (6, 12), part)
    assert backgrounds(winds(300, 800), tmp_path).tolist() == [[0, 0], [0, 0]]
    issue(tmp_path / "new-2", 6, (6, 12), set(WHOLE) - set(part))
    np.testing.assert_allclose(backgrounds(winds(300, 800), tmp_path), 6)


@pytest.mark.parametrize(
    ("levels", "pressure", "is_late"),
    [((200, 500), 800, True), ((200, 1000), 800, True), ((200, 500), 300, False), ((200, 500), 100, False)],
)
def test_with_no_whole_run_for_their_time_rows_wait_for_the_levels_that_they_need(tmp_path, levels, pressure, is_late):
    issue(tmp_path / "old", 0, (0, 6), WHOLE)
    issue(tmp_path / "new", 6, (6, 12), [field for field in WHOLE if field[1] in levels])
    assert sample_forecast(winds(pressure), InputSettings(forecast=tmp_path), live=True).is_late == is_late
