import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import thinning
from tests.thinning.fields import dataset
from thinning.points.clock import cut_sheets, milliseconds, number_sheets
from thinning.points.measurements import error_weights


@given(st.lists(st.integers(0, 60), max_size=40), st.integers(1, 20))
def test_each_row_gets_the_sheet_that_spans_its_clock(ticks, max_lag):
    clock = np.array(ticks, float)
    spans = cut_sheets(clock, max_lag)
    sheets, starts = number_sheets(clock, spans)
    np.testing.assert_array_equal(sheets, np.searchsorted(spans[1:, 0], clock, "right"))
    np.testing.assert_array_equal(starts, np.searchsorted(np.sort(sheets), np.arange(len(spans) + 1)))


@pytest.mark.parametrize("unit", ["ns", "us"])
def test_times_are_rounded_down_to_milliseconds_before_1970_too(unit):
    times = np.array([-1500, 2999, "NaT"], "datetime64[us]").astype(f"datetime64[{unit}]")
    np.testing.assert_array_equal(milliseconds(dataset([0] * 3, [0] * 3, coords={"time": times})), [-2, 2, np.nan])


@pytest.mark.parametrize(
    ("name", "levels", "categories"), [("pressure", [85_000, 82_000], "pressure"), ("height", [30_000, 30_200], "")]
)
def test_the_levels_of_a_profile_are_not_averaged(name, levels, categories):
    profile = dataset([5, 5], [7, 7], t=[1, 9], coords={name: levels}, attrs={"categories": categories})
    assert sorted(thinning.thin(profile, method="superob", resolution=100).t.values) == [1, 9]


def test_a_row_with_no_error_counts_as_poor_only_where_one_could_be_expected():
    nan = np.nan
    observations = dataset(
        range(5),
        range(5),
        t=[1, 1, 1, nan, 1],
        t_error=[2, 2, nan, nan, nan],
        coords={"platform": list("aaaab")},
        attrs={"categories": "platform", "instrument_categories": "platform"},
    )
    np.testing.assert_array_equal(error_weights(observations, np.ones(5, bool)), [1, 1, 0.25, 1, 1])
