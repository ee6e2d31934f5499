"""Choosing the format of an output, and writing it.

A format's module has `write(dataset, path, settings)`. If there are datasets that the format cannot hold, it also has
`check(dataset, settings)`, which refuses them before the thinning.
"""

import importlib
from fnmatch import fnmatch
from pathlib import Path
from types import ModuleType
from typing import Any

import xarray as xr

from kernelcore.errors import UsageError
from stream.formats.publish import publishing
from stream.settings.output import DEFAULT_FORMAT, FORMATS, OutputSettings
from stream.settings.run import Settings

_NOT_WRITTEN = (
    "bufr bufr_d bfr buf grib grib1 grib2 grb grb1 grb2 gb2 zarr hdf hdf4 h4 he4 he5 nc3 odb "
    "tsv tab json jsonl geojson xml yaml yml toml html md pdf png jpg jpeg svg tif tiff geotiff shp gpkg kml kmz "
    "xls xlsx ods npy npz mat pkl pickle feather arrow orc avro db sqlite fits gz bz2 xz zst zip tar tgz 7z"
)


def write(
    dataset: xr.Dataset, path: str | Path, settings: OutputSettings | Settings | None = None, **overrides: Any
) -> None:
    """Write a thinned dataset, or any other on `obs`, so that the file appears whole or not at all.

    `settings` is the [output] table or all the settings, and `overrides` are changes such as `format="ioda"`.

    >>> import tempfile
    >>> buoy = xr.Dataset({"sst": ("obs", [288.5])}, {"lat": ("obs", [54.0]), "lon": ("obs", [7.5])})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write(buoy, f"{folder}/buoy.csv")
    ...     Path(folder, "buoy.csv").read_text().split()
    ['lat,lon,sst', '54.0,7.5,288.5']
    """
    if isinstance(settings, Settings):
        settings = settings.for_product(dataset.attrs.get("product")).output
    chosen = settle_format(path, OutputSettings.checked(dict(settings or ()) | overrides))
    with publishing(path) as temporary:
        write_in_place(dataset, temporary, chosen)


def write_in_place(dataset: xr.Dataset, path: Path, settings: OutputSettings) -> None:
    """Write straight to `path`, whatever its name, for a caller that publishes the file itself."""
    check_writable(dataset, settings)
    _module(settings).write(dataset, path, settings)


def check_writable(observations: xr.Dataset, settings: OutputSettings) -> None:
    """Refuse before the thinning what the format would refuse after it."""
    if check := getattr(_module(settings), "check", None):
        check(observations, settings)


def settle_format(path: str | Path, settings: OutputSettings) -> OutputSettings:
    """The settings with the format that `path` will have. A name that promises another format is refused."""
    name = Path(path).name.lower()
    suffix = Path(name).suffix
    if suffix[1:] in _NOT_WRITTEN.split():
        raise UsageError(f"{path}: tsvr does not write {suffix} files; its formats are {', '.join(FORMATS)}")
    implied = [each for each, row in FORMATS.items() if any(fnmatch(name, pattern) for pattern in row.file_names)]
    if settings.format and implied and settings.format not in implied:
        raise UsageError(
            f"{path}: that name is for {implied[0]}, and the format is {settings.format}; end it in {settings.suffix}"
        )
    chosen = settings.format or next(iter(implied), DEFAULT_FORMAT)
    return OutputSettings.checked(dict(settings) | {"format": chosen})


def _module(settings: OutputSettings) -> ModuleType:
    """Imported only now, since a format may need a library that is heavy or absent."""
    return importlib.import_module(f"stream.writers.{settings.format or DEFAULT_FORMAT}")
