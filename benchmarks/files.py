"""Each reader and writer beside the bare library on the same variables, and the start-up of `tsvr thin`."""

import gzip
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import eccodes
import netCDF4
import numpy as np
import pandas as pd
import xarray as xr

import stream
import thinning
from benchmarks.timing import race
from stream.readers.granule import open_granule
from stream.readers.recipe.recipe import sources_of
from stream.settings.input import InputSettings
from tests.support.real_data import DATA

ORBIT = "ascat-25km/*45145*"
# name: (file, options, times that it is repeated to reach the size of an orbit)
PRODUCTS = {
    "ASCAT 25 km": (ORBIT, {}, 1),
    "ASCAT coastal, gzip": ("ascat-coastal/*.gz", {}, 1),
    "WindRAD": ("other/FY3E_WRADC*", {}, 1),
    "GHRSST AMSR2": ("ghrsst-l2p/*AMSR2*", {}, 1),
    "GHRSST VIIRS": ("ghrsst-l2p/*VIIRS*", {}, 1),
    "Jason-1": ("other/JA1*", {"variables": "swh_ku"}, 1),
    "TROPOMI": ("other/S5P*subset*", {"allow_missing_flags": True}, 1),
    "ASCAT BUFR": ("bufr/asel_139.bufr", {}, 200),
    "motion vectors BUFR": ("bufr/amv2_87.bufr", {}, 4),
    "ATMS BUFR": ("bufr/atms_201.bufr", {}, 30),
    "SSEC text": ("other/satwinds*", {}, 1),
}
LIBRARIES = "import dask.local, netCDF4, numba, numpy, pydantic, typer, xarray"


def bare_netcdf(path: Path, names: list[str]) -> list[np.ndarray]:
    memory = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else None
    with netCDF4.Dataset("memory" if memory else path, memory=memory) as file:
        return [unpacked(file[name]) for name in names]


def unpacked(variable: netCDF4.Variable) -> np.ndarray:
    if "Slope" in variable.ncattrs():  # not CF, so the library leaves it to the caller
        return np.ma.masked_equal(variable[:], variable.Fill_Value) * variable.Slope + variable.Intercept
    return variable[:]


def bare_bufr(path: Path, names: list[str]) -> list[np.ndarray]:
    """The selected wind lies in one of four slots, so all four are read."""
    ranks = {
        name: range(1, 5) if name.startswith("#index") else [name.split("#")[1] if "#" in name else 1] for name in names
    }
    parts: dict[str, list[np.ndarray]] = {f"#{k}#{name.split('#')[-1]}": [] for name in names for k in ranks[name]}
    with path.open("rb") as file:
        while (message := eccodes.codes_bufr_new_from_file(file)) is not None:
            eccodes.codes_set(message, "unpack", 1)
            subsets = eccodes.codes_get(message, "numberOfSubsets")
            for key, columns in parts.items():
                values = eccodes.codes_get_double_array(message, key)
                columns.append(values if len(values) == subsets else values.repeat(subsets))
            eccodes.codes_release(message)
    return [np.ma.masked_equal(np.concatenate(columns), eccodes.CODES_MISSING_DOUBLE) for columns in parts.values()]


def bare_text(path: Path, names: list[str]) -> pd.DataFrame:
    table = pd.read_csv(path, sep="," if path.suffix == ".csv" else r"\s+")
    return table.assign(time=pd.to_datetime(table["time"])) if "time" in names else table


def bare_reader(path: Path, options: dict) -> Callable[[], object]:
    with open_granule(path, InputSettings.checked(options)) as granule:
        names = list(filter(granule.columns.has, sources_of(granule.recipe)))
        bare = {"netcdf": bare_netcdf, "bufr": bare_bufr, "text": bare_text}[granule.columns.container.kind]
    return partial(bare, path, names)


def bare_write(dataset: xr.Dataset, path: Path, kind: str) -> None:
    """The same columns, neither synced nor renamed."""
    rows = dataset.drop_dims(set(dataset.dims) - {"obs"})
    if kind == "csv":
        rows.to_dataframe().to_csv(path, index=False)
    else:
        (dataset if kind == "cf" else rows).to_netcdf(path)


def report(name: str, ours: Callable[[], object], bare: Callable[[], object], rounds: int = 7) -> None:
    seconds = race({"ours": ours, "bare": bare}, rounds)
    print(
        f"{name:<26}{seconds['ours'] * 1e3:>9.1f}{seconds['bare'] * 1e3:>9.1f}{seconds['ours'] / seconds['bare']:>7.2f}"
    )


def readers(folder: Path) -> None:
    files = {}
    for name, (pattern, options, copies) in PRODUCTS.items():
        path = next(DATA.glob(pattern))
        if copies > 1:
            (folder / path.name).write_bytes(path.read_bytes() * copies)
        files[name] = (folder / path.name if copies > 1 else path, options)
    orbit = stream.read(next(DATA.glob(ORBIT)), error=1.5)
    for kind, name in {"cf": "cf.nc", "ioda": "ioda.nc", "csv": "orbit.csv"}.items():
        stream.write(orbit, folder / name, format=kind)
        files[f"an orbit as {kind}"] = (folder / name, {})
    stream.write(xr.concat([orbit] * 40, "obs"), folder / "day.nc")
    files["40 orbits as cf"] = (folder / "day.nc", {})
    for name, (path, options) in files.items():
        report(f"read {name}", partial(stream.read, path, InputSettings.checked(options)), bare_reader(path, options))


def writers(folder: Path) -> None:
    for name, pattern in {"25 km": ORBIT, "coastal": "ascat-coastal/*.gz"}.items():
        kept = thinning.thin(stream.read(next(DATA.glob(pattern)), error=1.5))
        for kind in ("cf", "ioda", "csv"):
            ours = partial(stream.write, kept, folder / "ours", format=kind)
            report(f"write {name} {kind}", ours, partial(bare_write, kept, folder / "bare", kind))


def start_up(folder: Path) -> None:
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    command = [sys.executable, "-m", "tsvr", "thin", str(next(DATA.glob(ORBIT))), "-o", str(folder / "thinned.nc")]
    report("tsvr thin", partial(run, command), partial(run, [sys.executable, "-c", LIBRARIES]), rounds=9)


def main(parts: tuple[str, ...] = ()) -> None:
    print(f"{'':<26}{'ours ms':>9}{'bare ms':>9}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        for part in (readers, writers, start_up):
            if not parts or part.__name__ in parts:
                part(Path(folder))


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
