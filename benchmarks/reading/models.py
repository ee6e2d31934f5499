"""Backgrounds from a WRF file and from a mesh, beside what a user would write with xwrf or SciPy.

`python -m benchmarks.reading.models [wrf] [mesh]`. The WRF file has two times of 400 by 400 cells on 40 levels, plain
or compressed, and the mesh 650,000 cells. tsvr forgets all that it knows before each first granule.
"""

import functools
import itertools
import sys
import tempfile
import time
from pathlib import Path

import netCDF4
import numpy as np
import pyproj
import xarray as xr
import xwrf  # noqa: F401 - adds the accessor
from scipy.interpolate import LinearNDInterpolator, RegularGridInterpolator
from scipy.spatial import cKDTree

from benchmarks.reading.forecast import by_tsvr, by_tsvr_afresh
from benchmarks.timing import race
from stream import simulate
from stream.forecast.grids.points import grid_of_points
from stream.simulator.wrf import simulate_wrf
from tests.support.forecasts import START, frame, globe_mesh, observed, true_wind

CENTRE, SIZE, STEP_KM = (45.0, -100.0), 400, 9.0
OTHER_VARIABLES = 150  # which nobody reads, but a real file has about as many


def first_granule(path: Path, rows: xr.Dataset) -> np.ndarray:
    grid_of_points.cache_clear()
    return by_tsvr_afresh(path, rows)


def to_earth(u: np.ndarray, v: np.ndarray, rows: xr.Dataset) -> np.ndarray:
    turn = np.sin(np.radians(CENTRE[0])) * np.radians(rows["lon"].values - CENTRE[1])
    return np.stack([u * np.cos(turn) + v * np.sin(turn), v * np.cos(turn) - u * np.sin(turn)])


def at_pressure(profiles: np.ndarray, pressures: np.ndarray, rows: xr.Dataset) -> np.ndarray:
    """The arrays are (row, level), from the ground up."""
    levels, wanted, each = np.log(pressures), np.log(rows["pressure"].values), np.arange(len(pressures))
    above = (levels > wanted[:, None]).sum(axis=1)
    share = (wanted - levels[each, above - 1]) / (levels[each, above] - levels[each, above - 1])
    return (1 - share) * profiles[each, above - 1] + share * profiles[each, above]


def by_xwrf(path: Path, rows: xr.Dataset) -> np.ndarray:
    with xr.open_dataset(path) as stored:
        is_aloft = "pressure" in rows
        wrf = stored[["Times", "XLAT", "XLONG", *(("U", "V", "P", "PB") if is_aloft else ("U10", "V10"))]]
        wrf = wrf.xwrf.postprocess()
        wrf = wrf.xwrf.destagger() if is_aloft else wrf
        chart = pyproj.Proj(wrf["wrf_projection"].item())
        x, y = (xr.Variable("obs", each) for each in chart(rows["lon"].values, rows["lat"].values))
        names = ["U", "V", "air_pressure"] if is_aloft else ["U10", "V10"]
        times = rows["time"].variable.astype(wrf["Time"].dtype)
        found = wrf[names].reset_coords(drop=True).interp(Time=times, x=x, y=y).transpose("obs", ...)
    u, v, *pressure = (found[name].values for name in names)
    return to_earth(*((at_pressure(each, *pressure, rows) for each in (u, v)) if is_aloft else (u, v)), rows)


def by_scipy(path: Path, rows: xr.Dataset) -> np.ndarray:
    """The quickest that a user could well write: it knows the projection, the times and the names."""
    with netCDF4.Dataset(path) as wrf:
        wrf.set_auto_mask(False)
        chart = pyproj.Proj(proj="lcc", lat_1=wrf.TRUELAT1, lat_0=wrf.CEN_LAT, lon_0=wrf.STAND_LON, R=6_370_000)
        axis = wrf.DX * (np.arange(SIZE) - (SIZE - 1) / 2)
        x, y = chart(rows["lon"].values, rows["lat"].values)
        points = np.stack([(rows["time"].values - START) / np.timedelta64(1, "h"), y, x], axis=1)

        def at_rows(values: np.ndarray) -> np.ndarray:
            return RegularGridInterpolator(([0, 1], axis, axis), values)(points)

        if "pressure" not in rows:
            return to_earth(at_rows(wrf["U10"][:]), at_rows(wrf["V10"][:]), rows)
        u, v = wrf["U"][:], wrf["V"][:]
        fields = (u[..., 1:] + u[..., :-1]) / 2, (v[:, :, 1:] + v[:, :, :-1]) / 2, wrf["P"][:] + wrf["PB"][:]
        u, v, pressure = (at_rows(np.moveaxis(field, 1, -1)) for field in fields)
        return to_earth(at_pressure(u, pressure, rows), at_pressure(v, pressure, rows), rows)


def wrf(folder: Path) -> None:
    plain, compressed = folder / "plain", folder / "compressed"
    wrfout = simulate_wrf(CENTRE, size=SIZE, step_km=STEP_KM, levels=40)
    unused = wrfout["SST"].assign_attrs(FieldType=104, MemoryOrder="XY ", description="unused", stagger="")
    # WRF's netCDF-4 has chunks of one time, and of half of each other dimension.
    packing = {
        name: {"zlib": True, "complevel": 2, "chunksizes": (1, *((size + 1) // 2 for size in field.shape[1:]))}
        for name, field in wrfout.drop_vars("Times").items()
    }
    wrfout = wrfout.assign({f"UNUSED{number}": unused for number in range(OTHER_VARIABLES)})
    wrfout.to_netcdf(plain)
    wrfout.to_netcdf(compressed, encoding=packing)
    lat, lon, hours, pressure = np.random.default_rng(0).uniform([32, -116, 0, 2e4], [57, -84, 1, 9e4], (50_000, 4)).T
    cases = {"10 m": observed(lat, lon, hours), "model levels": observed(lat, lon, hours, pressure=pressure)}
    print(f"50,000 winds, in ms{'xwrf':>17}{'SciPy':>8}{'first':>8}{'later':>8}")
    for path, (case, rows) in itertools.product((plain, compressed), cases.items()):
        ways = {"xwrf": by_xwrf, "SciPy": by_scipy, "first": first_granule, "later": by_tsvr}
        for peer in (by_xwrf, by_scipy):
            assert np.abs(peer(path, rows) - by_tsvr(path, rows)).max() < 0.02
        seconds = race({name: functools.partial(way, path, rows) for name, way in ways.items()}, rounds=4)
        print(f"  {f'{path.name}, {case}':26}" + "".join(f"{1000 * each:8.0f}" for each in seconds.values()))


def by_inverse_distance(path: Path, rows: xr.Dataset) -> np.ndarray:
    with netCDF4.Dataset(path) as mesh:
        mesh.set_auto_mask(False)
        tree = cKDTree(frame(np.degrees(mesh["latCell"][:]), np.degrees(mesh["lonCell"][:]))[0])
        distances, cells = tree.query(frame(rows["lat"].values, rows["lon"].values)[0], 3)
        return np.stack([np.average(mesh[name][:][cells], 1, 1 / distances) for name in ("u10", "v10")])


def mesh(folder: Path) -> None:
    path = folder / "history.nc"
    lat, lon = globe_mesh(650_000)
    fields = (*np.radians([lat, lon]), *true_wind(lat, lon).astype(np.float32))
    names = ("latCell", "lonCell", "u10", "v10")
    xr.Dataset({name: ("nCells", field) for name, field in zip(names, fields, strict=True)}).to_netcdf(path)
    rows = simulate()
    assert np.abs(by_tsvr(path, rows) - true_wind(rows["lat"].values, rows["lon"].values)).max() < 0.01
    ways = {"SciPy's tree": by_inverse_distance, "first granule": first_granule, "later granule": by_tsvr}
    seconds = race({name: functools.partial(way, path, rows) for name, way in ways.items()}, rounds=3)
    start = time.perf_counter()
    LinearNDInterpolator(np.stack([lat, lon], axis=1), fields[2])(rows["lat"].values, rows["lon"].values % 360)
    seconds["SciPy's triangulation"] = time.perf_counter() - start
    print("an orbit on the mesh, in ms")
    for name, each in seconds.items():
        print(f"  {name:22}{1000 * each:8.0f}")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for part in (wrf, mesh):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(Path(scratch))


if __name__ == "__main__":
    main()
