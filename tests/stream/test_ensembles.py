"""`<name>_members` reaches the thinning through every step before it, and no thinned file."""

import numpy as np
import pytest
import xarray as xr

import stream
import thinning
from kernelcore.errors import DataError
from stream.all_rows import mark_rows, usable_rows
from stream.pipeline import cut
from stream.together import join
from thinning.intake import standardise
from thinning.observations import value_names


def ensemble(size, rows=200, units="K"):
    random = np.random.default_rng(size)
    coordinates = {
        "lat": ("obs", random.uniform(0, 10, rows)),
        "lon": ("obs", random.uniform(0, 10, rows)),
        "time": ("obs", np.datetime64("2020-01-01", "ns") + np.arange(rows) * np.timedelta64(1, "s")),
        "source_index": ("obs", np.arange(rows)),
        "member": np.arange(size),
    }
    members = (("obs", "member"), random.normal(size=(rows, size)), {"units": units})
    return xr.Dataset({"sst": ("obs", random.normal(size=rows), {"units": units}), "sst_members": members}, coordinates)


def test_the_mean_is_the_background_in_either_order_of_dimensions():
    given = ensemble(5)
    standard = standardise(given.transpose("member", "obs"))
    assert value_names(standard) == ["sst"]
    np.testing.assert_array_equal(standard["sst_members"], given["sst_members"])
    np.testing.assert_allclose(standard["sst_background"], given["sst_members"].values.mean(axis=1))


def test_members_on_another_dimension_are_refused():
    with pytest.raises(DataError, match="sst_members must be numbers on"):
        standardise(ensemble(5).rename(member="number"))


def test_joined_inputs_keep_what_members_they_have_in_the_units_of_the_first():
    plain, three, five = ensemble(2).drop_dims("member"), ensemble(3, units="degC"), ensemble(5)
    members = join([plain, three, five])["sst_members"].values
    assert np.isnan(members[:200]).all()
    assert np.isnan(members[200:400, 3:]).all()
    np.testing.assert_allclose(members[200:400, :3], three["sst_members"] + 273.15)
    np.testing.assert_array_equal(members[400:], five["sst_members"])


def test_chunks_have_the_members_of_their_rows():
    given = ensemble(4)
    parts = [part["sst_members"].values for _, part in cut(given, 60)]
    np.testing.assert_array_equal(np.concatenate(parts), given["sst_members"])


def test_no_thinned_file_has_members(tmp_path):
    rows = ensemble(4).assign_coords(reason=("obs", np.zeros(200, np.int8)))
    kept = thinning.thin(usable_rows(rows), method="superob", keep=0.2)
    assert "sst_background" in kept
    stream.write(mark_rows(kept, rows), tmp_path / "all.nc")
    with xr.open_dataset(tmp_path / "all.nc") as written:
        assert "member" not in {*kept.sizes, *written.sizes}
