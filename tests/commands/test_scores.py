import numpy as np
import xarray as xr

from tsvr.printing.scores import describe_accuracy


def test_a_missing_channel_is_not_called_a_distant_observation():
    line = np.arange(5.0)
    observed = xr.Dataset({"a": ("obs", line), "b": ("obs", line)}, {"lat": ("obs", line), "lon": ("obs", line)})
    restored = observed.copy(deep=True)
    restored["a"][:3] = restored["b"][0] = np.nan
    far, lacking = (text for label, text in describe_accuracy(restored, observed) if label == "note")
    assert far.startswith("1 observations are too far")
    assert lacking.startswith("2 values are not scored")
