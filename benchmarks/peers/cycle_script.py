"""What a user would write for a cycle with xarray and pyresample: superobs of departures, one file for each product.

`python -m benchmarks.peers.cycle_script INCOMING FORECAST OUTPUT`. The distances and screens are config/cycle.toml's.
"""

import sys
from pathlib import Path

import dask
import dask.array
import numpy as np
import pyresample
import xarray as xr
from pyresample.bucket import BucketResampler

KM = {"ascat": 75, "amv-bufr": 100, "atms": 145, "iasi": 145, "ghrsst": 25}
FIELDS_OF_VIEW = {"atms": (7, 90), "iasi": (8, 111)}
EQUAL_AREA = (-17_367_530, -7_342_230, 17_367_530, 7_342_230)


def background(forecast: xr.Dataset, name: str, rows: xr.Dataset) -> np.ndarray:
    places = {"time": rows["time"].variable, "lat": rows["lat"].variable, "lon": rows["lon"].variable % 360}
    if "pressure" in rows:
        return forecast[f"{name}_aloft"].interp(places | {"level": np.log(rows["pressure"].variable / 100)}).values
    return forecast[name].interp(places).values


def departures(path: Path, forecast: xr.Dataset) -> xr.Dataset:
    rows = xr.load_dataset(path)
    if "qiWithoutForecast" in rows:
        rows = rows.isel(obs=((rows["qiWithoutForecast"] >= 85) & (rows["satelliteZenithAngle"] <= 68)).values)
    if "fieldOfViewNumber" in rows:
        first, last = FIELDS_OF_VIEW[rows.attrs["product"]]
        rows = rows.isel(obs=((rows["fieldOfViewNumber"] >= first) & (rows["fieldOfViewNumber"] <= last)).values)
    rows = rows[[name for name in rows.data_vars if not str(name).endswith("_background")]]
    return rows.assign({name: rows[name] - background(forecast, name, rows) for name in rows if name in forecast})


def superobs(rows: xr.Dataset, km: float) -> xr.Dataset:
    shape = (round(2e-3 * EQUAL_AREA[3] / km), round(2e-3 * EQUAL_AREA[2] / km))
    globe = pyresample.create_area_def("globe", "EPSG:6933", area_extent=EQUAL_AREA, shape=shape)
    start = rows["time"].values.min()
    columns = {name: rows[name].values for name in (*rows.data_vars, "pressure") if name in rows}
    columns["time"] = (rows["time"].values - start) / np.timedelta64(1, "s")
    lon, lat, *values = (
        dask.array.from_array(each, 1 << 20, name=False)
        for each in (rows["lon"].values, rows["lat"].values, *columns.values())
    )
    buckets = BucketResampler(globe, lon, lat)
    count, *sums = dask.compute(buckets.get_count(), *map(buckets.get_sum, values))
    filled = count > 0
    means = {name: total[filled] / count[filled] for name, total in zip(columns, sums, strict=True)}
    means |= {name: centres[filled] for name, centres in zip(("lon", "lat"), globe.get_lonlats(), strict=True)}
    means["time"] = start + means["time"].astype("m8[s]")
    return xr.Dataset({name: ("Location", mean) for name, mean in means.items()})


def run(incoming: Path, forecast_path: Path, output: Path) -> None:
    forecast = xr.load_dataset(forecast_path)
    forecast = xr.concat([forecast, forecast.isel(lon=[0]).assign_coords(lon=[360.0])], "lon")
    forecast = forecast.assign_coords(level=np.log(forecast["level"])).sortby(["lat", "level"])
    (output / "windows").mkdir(parents=True)
    for product, km in KM.items():
        rows = xr.concat([departures(path, forecast) for path in sorted(incoming.glob(f"*_{product}_*"))], "obs")
        layers = [layer for _, layer in rows.groupby(rows["pressure"] // 10_000)] if "pressure" in rows else [rows]
        means = xr.concat([superobs(layer, km) for layer in layers], "Location")
        means = means.assign(
            {name: means[name] + background(forecast, name, means) for name in rows if name in forecast}
        )
        means.to_netcdf(output / "windows" / f"{product}.nc")


if __name__ == "__main__":
    run(*map(Path, sys.argv[1:]))
