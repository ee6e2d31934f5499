"""What a user would write with ecCodes alone: the scene nearest the centre of each box, as BUFR or as netCDF.

`python -m benchmarks.peers.radiances_script INPUT OUTPUT KM`. It takes ecCodes' quickest ways: no descriptions of the
elements, all the values of a message in one call, and Planck's law only for the scenes that are kept.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import eccodes
import numpy as np

BESIDE = ("year", "month", "day", "hour", "minute", "second", "fieldOfViewNumber", "satelliteZenithAngle")
BESIDE += ("bearingOrAzimuth", "solarZenithAngle", "solarAzimuth", "latitude", "longitude")


def messages(path: Path) -> Iterator[tuple[int, int]]:
    """Each handle, with its number of subsets."""
    with path.open("rb") as file:
        while (handle := eccodes.codes_bufr_new_from_file(file)) is not None:
            eccodes.codes_set(handle, "skipExtraKeyAttributes", 1)
            yield handle, eccodes.codes_get(handle, "numberOfSubsets")
            eccodes.codes_release(handle)


def nearest_the_centres(lat: np.ndarray, lon: np.ndarray, km: float) -> np.ndarray:
    row = (lat + 90) * 111.2 / km
    column = (
        lon % 360 / 360 * np.maximum(1, np.round(40_030 / km * np.cos(np.radians((row // 1 + 0.5) * km / 111.2 - 90))))
    )
    order = np.argsort(np.hypot(row % 1 - 0.5, column % 1 - 0.5))
    return np.sort(order[np.unique((row // 1 * 1e6 + column // 1)[order], return_index=True)[1]])


def to_bufr(source: Path, target: Path, km: float) -> None:
    places = []
    for handle, size in messages(source):
        eccodes.codes_set(handle, "unpack", 1)
        places.append([np.broadcast_to(eccodes.codes_get_array(handle, key), size) for key in BESIDE[-2:]])
    kept, first = nearest_the_centres(*np.hstack(places), km), 0
    with target.open("wb") as file:
        for handle, size in messages(source):
            if len(subsets := kept[(kept >= first) & (kept < first + size)] - first + 1):
                eccodes.codes_set(handle, "unpack", 1)
                eccodes.codes_set_array(handle, "extractSubsetList", subsets.tolist())
                eccodes.codes_set(handle, "doExtractSubsets", 1)
                file.write(eccodes.codes_get_message(handle))
            first += size


def to_netcdf(source: Path, target: Path, km: float) -> None:
    import netCDF4

    tables, names = [], None
    for handle, size in messages(source):
        eccodes.codes_set(handle, "unpack", 1)
        if names is None:
            names = np.array(eccodes.codes_get_array(handle, "expandedAbbreviations"))
        tables.append(eccodes.codes_get_array(handle, "numericValues").reshape(size, -1))
    beside = [(names == key).argmax() for key in BESIDE]
    columns = np.concatenate([table[:, beside] for table in tables])
    kept = nearest_the_centres(columns[:, -2], columns[:, -1], km)
    rows = [row for table in tables for row in table]
    scenes = np.array([rows[scene] for scene in kept])
    kelvins = scenes[:, names == "brightnessTemperature"][:, :15]
    if "scaledIasiRadiance" in names:
        ends, scales = (scenes[0, names == key][:5] for key in ("endChannel", "channelScaleFactor"))
        channels = np.arange(1, 8462)
        radiances = scenes[:, names == "scaledIasiRadiance"][:, :8461] / 10 ** scales[ends.searchsorted(channels)]
        per_metre = 64_475.0 + 25 * channels
        kelvins = (
            1.4387769e-2
            * per_metre
            / np.log1p(1.191043e-16 * per_metre**3 / np.where(radiances > 0, radiances, np.nan))
        )
    with netCDF4.Dataset(target, "w") as file:
        file.createDimension("Location", len(kept))
        file.createDimension("Channel", kelvins.shape[1])
        file.createVariable("ObsValue/brightnessTemperature", "f4", ("Location", "Channel"))[:] = kelvins.clip(0)
        for key, column in zip(BESIDE, columns[kept].T, strict=True):
            file.createVariable(f"MetaData/{key}", "f4", ("Location",))[:] = column


def run(source: Path, target: Path, km: float) -> None:
    (to_bufr if target.suffix == ".bufr" else to_netcdf)(source, target, km)


if __name__ == "__main__":
    run(Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]))
