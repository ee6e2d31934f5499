"""What a user would write for a geostationary disk: netCDF4, pyproj for the good pixels, and pyresample's bucket mean.

`python -m benchmarks.peers.disk_script INPUT OUTPUT SHARE`. About that share as many boxes as pixels are filled.
"""

import sys

import dask.array
import netCDF4
import numpy as np
import pyproj
import pyresample
import xarray as xr
from pyresample.bucket import BucketResampler

REACH = 8.3e6  # metres from the centre of the map to the limb


def read(path: str) -> tuple[np.ndarray, ...]:
    """The longitude, latitude and value of the good pixels, with only those navigated."""
    with netCDF4.Dataset(path) as file:
        kelvins = file["LST"][:]
        good = (file["DQF"][:] == 0).filled(False) & ~np.ma.getmaskarray(kelvins)
        mapping = vars(file["goes_imager_projection"])
        x, y = (file[axis][:].data * mapping["perspective_point_height"] for axis in "xy")
    system = pyproj.CRS.from_cf(mapping)
    lines, columns = np.nonzero(good)
    lon, lat = pyproj.Transformer.from_crs(system, system.geodetic_crs, always_xy=True).transform(x[columns], y[lines])
    on_the_disk = np.isfinite(lat)
    return lon[on_the_disk], lat[on_the_disk], kelvins.data[good][on_the_disk]


def run(source: str, target: str, share: str) -> None:
    lon, lat, kelvins = (dask.array.from_array(each, 1 << 22, name=False) for each in read(source))
    side = round((4 / np.pi * float(share) * lat.size) ** 0.5)
    projection = {"proj": "laea", "lon_0": -75, "lat_0": 0}
    extent = (-REACH, -REACH, REACH, REACH)
    area = pyresample.create_area_def("disk", projection, area_extent=extent, shape=(side, side))
    means = BucketResampler(area, lon, lat).get_average(kelvins).compute()
    xr.Dataset({"LST": (("y", "x"), means)}).to_netcdf(target)


if __name__ == "__main__":
    run(*sys.argv[1:])
