"""Each reader and writer beside the bare library on the same variables, and the start-up of `tsvr thin`."""

import gzip
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import eccodes
import netCDF4
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from pyhdf.HDF import HC, HDF
from pyhdf.SD import SD, SDC
from pyhdf.VS import VS

import stream
import thinning
from benchmarks.timing import race
from stream.readers.columns.columns import split_level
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
CONFIDENCES = {"windConfidence": 1, "qiWithoutForecast": 2}  # the place of each among those of a wind speed
LIBRARIES = "import dask.local, netCDF4, numba, numpy, pydantic, typer, xarray"


def bare_netcdf(path: Path, names: list[str]) -> list[np.ndarray]:
    memory = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else None
    with netCDF4.Dataset("memory" if memory else path, memory=memory) as file:
        return [unpacked(file[name]) for name in names]


def unpacked(variable: netCDF4.Variable) -> np.ndarray:
    if "Slope" in variable.ncattrs():  # not CF, so the library leaves it to the caller
        return np.ma.masked_equal(variable[:], variable.Fill_Value) * variable.Slope + variable.Intercept
    return variable[:]


def bufr_keys(name: str) -> list[str]:
    """The ecCodes keys that hold a variable in these files. The selected wind lies in one of four slots."""
    if name in CONFIDENCES:
        return ["#1#windSpeed" + "->percentConfidence" * CONFIDENCES[name]]
    chooser, _, element = name.partition("?")[0].lstrip("#").rpartition("#")
    ranks = range(1, 5) if chooser.startswith("index") else [chooser.rpartition(":")[2] or 1]
    return [f"#{rank}#{element}" for rank in ranks]


def bare_bufr(path: Path, names: list[str]) -> list[np.ndarray]:
    parts: dict[str, list[np.ndarray]] = {key: [] for name in names for key in bufr_keys(name)}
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


def bare_hdf4(path: Path, names: list[str]) -> list[np.ndarray]:
    """Of the wind solutions, only the first is read. The times are in the Vdata of NSCAT's layout."""
    arrays = SD(str(path))
    columns = []
    for name in set(names) & set(arrays.datasets()):
        array = arrays.select(name)
        about = array.attributes()
        stored = array[:, :, 0] if array.info()[1] == 3 else array[:]
        masked = np.ma.masked_outside(stored, *about["valid_range"])
        columns.append(about["scale_factor"] * (masked - about["add_offset"]))
    arrays.end()
    file = HDF(str(path))
    tables = VS(file)
    table = tables.attach("NSCAT L2")
    columns.append(pd.to_datetime([record[0].strip() for record in table[:]], format="%Y-%jT%H:%M:%S.%f"))
    table.detach()
    tables.end()
    file.close()
    return columns


def bare_zarr(path: Path, names: list[str]) -> list[np.ndarray]:
    """Masked and scaled, as netCDF4 does by itself."""
    group = zarr.open_group(path, mode="r")
    columns = []
    for array in map(group.__getitem__, names):
        masked = np.ma.masked_equal(array[...], array.attrs["_FillValue"])
        columns.append(masked * array.attrs["scale_factor"] if "scale_factor" in array.attrs else masked)
    return columns


def bare_parquet(path: Path, names: list[str]) -> pd.DataFrame:
    return pd.read_parquet(path, columns=names)


BARE_READERS = {
    "netcdf": bare_netcdf,
    "bufr": bare_bufr,
    "text": bare_text,
    "hdf4": bare_hdf4,
    "zarr": bare_zarr,
    "parquet": bare_parquet,
}


def bare_reader(path: Path, options: dict) -> Callable[[], object]:
    with open_granule(path, InputSettings.checked(options)) as granule:
        container = granule.columns.container
        names = dict.fromkeys(split_level(source)[0] for source in sources_of(granule.recipe))
        if granule.recipe.name == "ioda":  # whose other variables are all read too, to be written back
            names = dict.fromkeys(name for name in container.names() if "/" in name)
        return partial(BARE_READERS[container.kind], path, list(filter(container.has, names)))


def bare_write(dataset: xr.Dataset, path: Path, kind: str) -> None:
    """The same columns, neither synced nor renamed."""
    rows = dataset.drop_dims(set(dataset.dims) - {"obs"})
    if kind == "csv":
        rows.to_dataframe().to_csv(path, index=False)
    elif kind == "parquet":
        rows.to_dataframe().to_parquet(path, index=False)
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
    stream.write(xr.concat([orbit] * 40, "obs"), folder / "day.ioda")
    files["40 orbits as ioda"] = (folder / "day.ioda", {})
    for name, (path, options) in files.items():
        report(f"read {name}", partial(stream.read, path, InputSettings.checked(options)), bare_reader(path, options))


def repeat_hdf4(source: Path, path: Path, copies: int) -> None:
    """Write an NSCAT orbit over and over along the track, deflated as MODIS and QuikSCAT granules may be."""
    original = SD(str(source))
    longer = SD(str(path), SDC.WRITE | SDC.CREATE)
    for name, (dimensions, shape, kind, _) in original.datasets().items():
        if len(shape) > 1:
            array = longer.create(name, kind, (shape[0] * copies, *shape[1:]))
            for axis, dimension in enumerate(dimensions):
                array.dim(axis).setname(dimension)
            for key, (value, _, attribute_kind, _) in original.select(name).attributes(full=1).items():
                array.attr(key).set(attribute_kind, value)
            array.setcompress(SDC.COMP_DEFLATE, 4)
            array[:] = np.concatenate([original.select(name)[:]] * copies)
            array.endaccess()
    longer.Sensor_Name = "NSCAT"
    times = pd.date_range("1996-09-15", periods=original.datasets()["row"][1][0] * copies, freq="7400ms")
    original.end()
    longer.end()
    file = HDF(str(path), HC.WRITE)
    tables = VS(file)
    table = tables.create("NSCAT L2", [("Mean_Time", HC.CHAR8, 24)])
    table.write([[word[:21]] for word in times.strftime("%Y-%jT%H:%M:%S.%f")])
    table.detach()
    tables.end()
    file.close()


def containers(folder: Path) -> None:
    """Large files of the kinds that need an extra, and the objects of a notebook."""
    (folder / "orbit.hdf").write_bytes(gzip.decompress(next(DATA.glob("other/S2000415*")).read_bytes()))
    repeat_hdf4(folder / "orbit.hdf", folder / "nscat.hdf", 100)
    orbits = [xr.load_dataset(path, decode_cf=False) for path in sorted(DATA.glob("ascat-25km/*2015*"))]
    swath = xr.concat(orbits * 20, "NUMROWS")
    swath.to_netcdf(folder / "swath.nc")
    with warnings.catch_warnings(action="ignore"):  # that consolidated metadata is an extension
        swath.to_zarr(folder / "swath.zarr")
    stream.write(stream.read(folder / "swath.nc", error=1.5), folder / "rows.parquet")
    files = {
        "100 orbits as HDF4": "nscat.hdf",
        "40 orbits as Zarr": "swath.zarr",
        "40 orbits as Parquet": "rows.parquet",
    }
    for name, file in files.items():
        report(f"read {name}", partial(stream.read, folder / file), bare_reader(folder / file, {}))

    def through_xarray(flatten: Callable[[xr.Dataset], object]) -> None:
        with xr.open_dataset(folder / "swath.nc") as dataset:
            flatten(dataset)

    needed = ["time", "wind_speed", "wind_dir", "model_speed", "model_dir", "wvc_quality_flag"]
    ours = partial(through_xarray, stream.read)
    report("read 40 orbits as Dataset", ours, partial(through_xarray, lambda dataset: dataset[needed].to_dataframe()))


def write_sounder(path: Path, scans: int) -> Path:
    """600 channels, each with its own flags. One is flagged throughout."""
    random = np.random.default_rng(0)
    shape = {"scan": scans, "view": 120, "channel": 600}
    lat, lon = np.meshgrid(np.linspace(-60, 60, scans), np.linspace(-10, 10, 120), indexing="ij")
    kelvins = 250 + 20 * np.sin(lat / 9)[..., None] + random.standard_normal(tuple(shape.values()), "f4")
    flags = random.random(kelvins.shape, "f4") < 0.02
    flags[..., 300] = True
    with netCDF4.Dataset(path, "w") as file:
        for dimension, size in shape.items():
            file.createDimension(dimension, size)
        for name, values in {"lat": lat, "lon": lon, "tb": kelvins.astype("f4"), "qc": flags.astype("i1")}.items():
            file.createVariable(name, values.dtype, list(shape)[: values.ndim], "zlib", 1)[...] = values
    return path


def bare_sounder(path: Path) -> tuple[np.ndarray, ...]:
    with netCDF4.Dataset(path) as file:
        kelvins = np.where(file["qc"][:] != 0, np.nan, file["tb"][:].filled(np.nan)).astype(float)
        usable = ~np.isnan(kelvins).all(axis=-1)
        return file["lat"][:][usable], file["lon"][:][usable], kelvins[usable]


def sounders(folder: Path) -> None:
    for scans in (23, 230):  # three minutes of IASI, and half an hour
        path = write_sounder(folder / f"sounder-{scans}.nc", scans)
        ours = partial(stream.read, path, variables="tb", reject="qc != 0")
        report(f"read {scans * 120:,} soundings", ours, partial(bare_sounder, path), rounds=3)


def writers(folder: Path) -> None:
    for name, pattern in {"25 km": ORBIT, "coastal": "ascat-coastal/*.gz"}.items():
        kept = thinning.thin(stream.read(next(DATA.glob(pattern)), error=1.5))
        for kind in ("cf", "ioda", "csv", "parquet"):
            ours = partial(stream.write, kept, folder / "ours", format=kind)
            report(f"write {name} {kind}", ours, partial(bare_write, kept, folder / "bare", kind))


def start_up(folder: Path) -> None:
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    command = [sys.executable, "-m", "tsvr", "thin", str(next(DATA.glob(ORBIT))), "-o", str(folder / "thinned.nc")]
    report("tsvr thin", partial(run, command), partial(run, [sys.executable, "-c", LIBRARIES]), rounds=9)


def main(parts: tuple[str, ...] = ()) -> None:
    print(f"{'':<26}{'ours ms':>9}{'bare ms':>9}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        for part in (readers, containers, sounders, writers, start_up):
            if not parts or part.__name__ in parts:
                part(Path(folder))


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
