import numpy as np
import pytest

from kernelcore.errors import DataError
from stream.loading import load_for_file
from stream.settings import Settings
from tests.stream.granules import write_points


@pytest.mark.parametrize("output", ["out.ioda", "obs_seq.out"])
def test_the_errors_of_one_input_do_not_hide_that_another_has_none(tmp_path, output):
    sst = np.arange(4.0) + 290
    inputs = [write_points(tmp_path / "a.nc", sst=sst, sst_error=sst / 600), write_points(tmp_path / "b.nc", sst=sst)]
    with pytest.raises(DataError, match=r"b\.nc: \w+ needs an observation error"):
        load_for_file(inputs, Settings(), tmp_path / output)
