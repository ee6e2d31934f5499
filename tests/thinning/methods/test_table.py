import pytest

import thinning
from tests.thinning.fields import grid, winds
from thinning.method_table import METHODS, Method
from thinning.methods.baselines.baseline import as_method
from thinning.points.spacing import share_out


def _every_tenth(granule):
    kept = granule.points.rows.argsort()[::10]
    kept.sort()
    owners, gap = share_out(granule.points, kept)
    return granule.selection(kept, granule.points.values[kept], owners, gap, 0.0)


every_tenth = as_method(_every_tenth)


def test_a_new_method_needs_only_a_function_and_a_row(monkeypatch):
    monkeypatch.setitem(METHODS, "tenth", Method(f"{__name__}:every_tenth"))
    observations = winds(*grid(20, 20))
    kept = thinning.thin(observations, method="tenth")
    assert sorted(kept.source_index.values) == list(range(0, 400, 10))
    assert thinning.restore(kept, observations).u.notnull().all()


@pytest.mark.parametrize("method", METHODS)
def test_each_row_says_what_its_method_does(method):
    observations = winds(*grid(20, 20))
    kept = thinning.thin(observations, method=method)
    assert ("model_weight" in kept) == METHODS[method].has_model
    assert (kept.lat.values != observations.lat.values[kept.source_index]).any() == METHODS[method].averages
