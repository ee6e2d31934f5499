"""A plain bucket mean by pyresample: the least that any thinning could be asked to do."""

import dask
import dask.array
import pyresample
import xarray as xr
from pyresample.bucket import BucketResampler

from benchmarks.peers.svr_per_cell import WINDS

KM = 80.0
GLOBE = pyresample.create_area_def(
    "globe", "EPSG:6933", area_extent=(-17_367_530, -7_342_230, 17_367_530, 7_342_230), shape=(184, 434)
)  # equal-area boxes of 80 km


def bucket_mean(observations: xr.Dataset) -> tuple:
    lon, lat, *winds = (dask.array.from_array(observations[name].values, name=False) for name in ("lon", "lat", *WINDS))
    buckets = BucketResampler(GLOBE, lon, lat)
    return dask.compute(*map(buckets.get_average, winds), scheduler="synchronous")
