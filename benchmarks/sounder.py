"""Reading a sounder of 600 channels, each with its own flags, against netCDF4 doing the same screen on whole arrays."""

import tempfile
from pathlib import Path

import netCDF4
import numpy as np

import stream
from benchmarks.timing import race

CHANNELS = 600


def write_sounder(path: Path, scans: int) -> Path:
    random = np.random.default_rng(0)
    shape = {"scan": scans, "view": 120, "channel": CHANNELS}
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


def bare(path: Path) -> tuple[np.ndarray, ...]:
    with netCDF4.Dataset(path) as file:
        kelvins = np.where(file["qc"][:] != 0, np.nan, file["tb"][:].filled(np.nan)).astype(float)
        usable = ~np.isnan(kelvins).all(axis=-1)
        return file["lat"][:][usable], file["lon"][:][usable], kelvins[usable]


def compare(path: Path) -> dict[str, float]:
    return race({"tsvr": lambda: stream.read(path, variables="tb", reject="qc != 0"), "bare": lambda: bare(path)}, 3)


def main() -> None:
    print(f"{'locations':>10} {'stream.read':>12} {'netCDF4':>9} {'ratio':>6}")
    for scans in (23, 230):  # three minutes of IASI, and half an hour
        with tempfile.TemporaryDirectory() as folder:
            best = compare(write_sounder(Path(folder, "sounder.nc"), scans))
        print(f"{scans * 120:>10,} {best['tsvr']:>10.2f} s {best['bare']:>7.2f} s {best['tsvr'] / best['bare']:>6.2f}")


if __name__ == "__main__":
    main()
