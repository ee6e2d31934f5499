"""The features that are timed, and an input of any size for each.

An input's maker takes a path without a suffix, and the size as a multiple of the usual one.
"""

import functools
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import eccodes
import numpy as np
import xarray as xr

import stream
from benchmarks.granules.thin import with_members
from benchmarks.reading.files import write_sounder
from stream.simulator import PERIOD
from tests.support.dart import records, write_sequence
from tests.support.disk import write_disk
from tests.support.hdf4 import write_hdf4
from tests.support.real_data import DATA
from thinning.observations import WIND

Maker = Callable[[Path, float], list[Path]]


class Feature(NamedTuple):
    make: Maker
    settings: Mapping[str, Any] = {}
    run_settings: Mapping[str, Any] = {}  # what a run needs besides, to do what `tsvr thin` does
    forecast: str | None = None


@functools.cache
def _simulated(size: float) -> xr.Dataset:
    return stream.simulate(duration=PERIOD * min(size, 1), grid_step=25 / max(size, 1) ** 0.5)


def orbit(size: float, *companions: str) -> xr.Dataset:
    """Part of an orbit of 67,000 winds, or a whole one on a finer grid."""
    return _simulated(size)[[name + suffix for name in WIND for suffix in ("", *companions)]].copy(deep=True)


def written(rows: xr.Dataset, path: Path, suffix: str = ".nc") -> list[Path]:
    stream.write(rows, path.with_suffix(suffix))
    return [path.with_suffix(suffix)]


def winds(*companions: str, suffix: str = ".nc") -> Maker:
    return lambda path, size: written(orbit(size, *companions), path, suffix)


def uneven_errors(path: Path, size: float) -> list[Path]:
    rows = orbit(size, "_background", "_error")
    for name in WIND:
        rows[f"{name}_error"] *= np.random.default_rng(0).uniform(0.5, 3, rows.sizes["obs"])
    return written(rows, path)


def granules(platforms: int, stretches: int) -> Maker:
    """The orbit's winds, dealt out to platforms and cut along the track. Each size falls into a window of its own."""

    def make(path: Path, size: float) -> list[Path]:
        rows = orbit(size, "_background")
        rows["time"] = rows["time"] + np.timedelta64(24 * round(np.log2(size)) + 1, "h")
        paths = []
        for platform in range(platforms):
            for places in np.array_split(np.arange(platform, rows.sizes["obs"], platforms), stretches):
                part = rows.isel(obs=places).assign_attrs(platform=f"number {platform}")
                paths += written(part, path.with_name(f"{path.name}-{len(paths)}"))
        return paths

    return make


def sounder(path: Path, size: float) -> list[Path]:
    """Usually three minutes of IASI."""
    return [write_sounder(path.with_suffix(".nc"), round(23 * size) or 1)]


def disk(path: Path, size: float) -> list[Path]:
    """Usually as many pixels as a mesoscale sector has."""
    return [write_disk(path.with_suffix(".nc"), round(500 * size**0.5))]


def image(path: Path, size: float) -> list[Path]:
    """Usually just large enough to be pooled as it is read."""
    return [write_disk(path.with_suffix(".nc"), round(1500 * size**0.5))]


def members(path: Path, size: float) -> list[Path]:
    return written(with_members(orbit(size, "_background"), 20), path)


def sequence(path: Path, size: float) -> list[Path]:
    """Usually 20,000 records for DART."""
    return [write_sequence(path.with_suffix(".out"), records("AIRS_TEMPERATURE", round(20_000 * size)))]


def bufr(path: Path, size: float) -> list[Path]:
    """Real motion vectors, copied to other longitudes and hours. Usually 18,000."""
    with (DATA / "bufr/amv2_87.bufr").open("rb") as source, path.with_suffix(".bufr").open("wb") as file:
        while (message := eccodes.codes_bufr_new_from_file(source)) is not None:
            eccodes.codes_set(message, "unpack", 1)
            lon = eccodes.codes_get_array(message, "#1#longitude")
            for copy in range(round(20 * size) or 1):
                hours, sector = divmod(copy, 6)
                eccodes.codes_set_array(message, "#1#longitude", lon + 60 * sector - 120)
                eccodes.codes_set(message, "#1#day", 1 + hours // 24)
                eccodes.codes_set(message, "#1#hour", hours % 24)
                eccodes.codes_set(message, "pack", 1)
                eccodes.codes_write(message, file)
            eccodes.codes_release(message)
    return [path.with_suffix(".bufr")]


def hdf4(path: Path, size: float) -> list[Path]:
    rows = orbit(size)
    arrays = {name: (rows[name].values.astype("f4"), rows[name].attrs) for name in ("lat", "lon", *WIND)}
    arrays["time"] = (rows["time"].values.astype("M8[s]").astype(float), {"units": "seconds since 1970-01-01"})
    return [write_hdf4(path.with_suffix(".hdf"), arrays, dimensions=["obs"])]


def zarr(path: Path, size: float) -> list[Path]:
    with warnings.catch_warnings(action="ignore"):  # that consolidated metadata is an extension
        orbit(size).to_zarr(path.with_suffix(".zarr"))
    return [path.with_suffix(".zarr")]


_WINDS = {"input.variables": list(WIND)}
_WINDOWS = {"windows.length": "6h", "windows.cutoff": "36500d", "windows.fill_gaps": 0}
_DART_TYPES = dict(zip(WIND, ("SAT_U_WIND_COMPONENT", "SAT_V_WIND_COMPONENT"), strict=True))
FEATURES = {
    "plain": Feature(winds()),
    "background": Feature(winds("_background")),
    "netcdf-forecast": Feature(winds(), forecast="netCDF"),
    "grib-forecast": Feature(winds(), forecast="GRIB 2"),
    "wrf-forecast": Feature(winds(), forecast="WRF"),
    "model-grid": Feature(winds("_background"), {"thinning.model_grid": 50}),
    "members": Feature(members),
    "errors": Feature(uneven_errors),
    "error-share": Feature(uneven_errors, {"thinning.error_share": 0.3}),
    "raw": Feature(uneven_errors, {"thinning.values": "raw"}),
    "instruments": Feature(
        granules(2, 1),
        {"thinning.min_spacing": 20},
        _WINDOWS | {"windows.together": [["synthetic"]]},
    ),
    "windows": Feature(granules(1, 4), _WINDOWS),
    "ioda": Feature(winds("_error"), {"output.format": "ioda"}),
    "dart": Feature(winds("_error"), {"output.format": "dart", "output.dart_types": _DART_TYPES}),
    "all-rows": Feature(winds("_error"), {"output.format": "ioda", "output.all_rows": True}),
    "sounder": Feature(sounder, {"input.variables": "tb", "input.reject": "qc != 0"}),
    "bufr": Feature(bufr),
    "bufr-to-bufr": Feature(bufr, {"output.format": "bufr"}),
    "dart-to-dart": Feature(sequence, {"output.format": "dart"}),
    "hdf4": Feature(hdf4, _WINDS),
    "zarr": Feature(zarr, _WINDS),
    "parquet": Feature(winds(suffix=".parquet"), {"output.format": "parquet"}),
    "csv": Feature(winds(suffix=".csv"), {"output.format": "csv"}),
    "projected": Feature(disk),
    "image": Feature(image, {"thinning.keep": 0.01}),
}
