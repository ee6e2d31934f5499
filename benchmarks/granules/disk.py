"""A synthetic geostationary full disk: reading against netCDF4 and pyproj, and thinning against pyresample.

Every contender runs in a process of its own, so that its peak memory is its own and no grid is navigated yet.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import netCDF4
import numpy as np
import pyproj

from tests.support.disk import write_disk

KEEP = 0.01


def read_bare(path: Path) -> tuple[np.ndarray, ...]:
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


def time_bare(path: Path) -> dict[str, float]:
    start = time.perf_counter()
    read_bare(path)
    return {"read": time.perf_counter() - start}


def time_reader(path: Path) -> dict[str, float]:
    from stream import read

    seconds = {}
    for label in ("read", "read again"):
        start = time.perf_counter()
        read(path)
        seconds[label] = time.perf_counter() - start
    return seconds


def time_thinning(path: Path) -> dict[str, float]:
    from tsvr.app import app

    output = path.with_name("kept.nc")
    start = time.perf_counter()
    app(["thin", str(path), "-o", str(output), "--keep", str(KEEP)], standalone_mode=False)
    with netCDF4.Dataset(output) as file:
        return {"thin": time.perf_counter() - start, "points": len(file["lat"])}


def time_buckets(path: Path) -> dict[str, float]:
    """Read, take the mean in equal-area boxes of which about as many are filled as tsvr keeps points, and write."""
    import dask.array
    import pyresample
    import xarray as xr
    from pyresample.bucket import BucketResampler

    start = time.perf_counter()
    lon, lat, kelvins = (dask.array.from_array(each, 1 << 22, name=False) for each in read_bare(path))
    reach = 8.3e6  # metres from the centre of the map to the limb
    side = round((4 / np.pi * KEEP * lat.size) ** 0.5)
    projection = {"proj": "laea", "lon_0": -75, "lat_0": 0}
    area = pyresample.create_area_def(
        "disk", projection, area_extent=(-reach, -reach, reach, reach), shape=(side, side)
    )
    means = BucketResampler(area, lon, lat).get_average(kelvins).compute()
    xr.Dataset({"LST": (("y", "x"), means)}).to_netcdf(path.with_name("means.nc"))
    return {"thin": time.perf_counter() - start, "points": int(np.isfinite(means).sum())}


CONTENDERS = {"bare": time_bare, "reader": time_reader, "pyresample": time_buckets, "tsvr": time_thinning}


def measure(contender: str, path: Path) -> None:
    figures = CONTENDERS[contender](path)
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(json.dumps(figures | {"GB": peak * 1024 / 1e9}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contenders", nargs="*", default=list(CONTENDERS), help=", ".join(CONTENDERS))
    parser.add_argument("--side", type=int, default=5424, help="pixels across the disk")
    parser.add_argument("--file", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.file:
        measure(arguments.contenders[0], arguments.file)
        return
    with tempfile.TemporaryDirectory() as folder:
        path = write_disk(Path(folder, "disk.nc"), arguments.side)
        for contender in arguments.contenders:
            command = [sys.executable, "-m", "benchmarks.granules.disk", contender, "--file", str(path)]
            figures = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
            spelt = {"GB": "peak {:.2f} GB", "points": "{:,} points"}
            print(
                f"{contender:<11}",
                ", ".join(spelt.get(key, key + " {:.1f} s").format(value) for key, value in figures.items()),
            )


if __name__ == "__main__":
    main()
