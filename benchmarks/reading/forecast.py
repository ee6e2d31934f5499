"""An orbit's background from a quarter-degree global forecast, beside xarray's `interp` on the same file.

`python -m benchmarks.reading.forecast`. The forecast has three hourly times, and the orbit 67,000 or 269,000 winds.
"""

import functools
import shutil
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr

import stream
from benchmarks.timing import race
from stream.settings.input import InputSettings
from tests.support.forecasts import grib_handle, regular_keys, write_grib
from thinning.observations import WIND


def write_forecasts(folder: Path) -> dict[str, Path]:
    forecast = stream.simulate_forecast(grid_step=0.25)
    forecast.to_netcdf(folder / "plain.nc")
    forecast.to_netcdf(folder / "packed.nc", encoding={name: {"zlib": True, "complevel": 1} for name in WIND})
    keys = regular_keys(forecast["lat"].values, forecast["lon"].values) | {"bitsPerValue": 16}
    messages = [
        grib_handle("regular_ll_sfc_grib2", field.values, **keys, shortName=short, step=hour)
        for name, short in zip(WIND, ("10u", "10v"), strict=True)
        for hour, field in enumerate(forecast[name])
    ]
    grib = write_grib(folder / "forecast.grib2", *messages)
    return {"netCDF": folder / "plain.nc", "compressed netCDF": folder / "packed.nc", "GRIB 2": grib}


def by_xarray(path: Path, orbit: xr.Dataset) -> np.ndarray:
    """As a user would. It gives NaN beyond the last longitude, which is not held against it."""
    with xr.open_dataset(path, **({"indexpath": ""} if path.suffix == ".grib2" else {})) as forecast:
        if path.suffix == ".grib2":
            names = {"valid_time": "time", "latitude": "lat", "longitude": "lon", "u10": WIND[0], "v10": WIND[1]}
            forecast = forecast.drop_vars("time").swap_dims(step="valid_time").drop_vars("step").rename(names)
        return interp(forecast, orbit)


def interp(forecast: xr.Dataset, orbit: xr.Dataset) -> np.ndarray:
    time, lat, lon = (orbit[name].variable for name in ("time", "lat", "lon"))
    found = forecast[list(WIND)].interp(time=time, lat=lat, lon=lon % 360)
    return np.stack([found[name].values for name in WIND])


def by_tsvr(path: Path, orbit: xr.Dataset) -> np.ndarray:
    found = stream.add_forecast(orbit, InputSettings(forecast=path))
    return np.stack([found[f"{name}_background"].values for name in WIND])


def by_tsvr_afresh(path: Path, orbit: xr.Dataset) -> np.ndarray:
    """A file that was touched is a new forecast, so nothing is remembered of it."""
    path.touch()
    return by_tsvr(path, orbit)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        paths = write_forecasts(Path(scratch))
        kept = Path(shutil.copy(paths["netCDF"], Path(scratch, "kept.nc")))
        in_memory = xr.load_dataset(kept).sortby("lat")
        for grid_step in (25, 12.5):
            orbit = stream.simulate(grid_step=grid_step)
            print(f"{orbit.sizes['obs']:,} winds{'xarray':>26}{'tsvr':>10}")
            cases = {
                f"first orbit, {kind}": ((by_xarray, path), (by_tsvr_afresh, path)) for kind, path in paths.items()
            }
            cases["later orbit, in memory"] = ((interp, in_memory), (by_tsvr, kept))
            for case, calls in cases.items():
                theirs, ours = (functools.partial(*call, orbit) for call in calls)
                assert np.nanmax(np.abs(theirs() - ours())) < 1e-4
                slow, fast = race({"xarray": theirs, "tsvr": ours}).values()
                print(f"  {case:31}{1000 * slow:4.0f} ms{1000 * fast:7.0f} ms{slow / fast:6.1f}x")


if __name__ == "__main__":
    main()
