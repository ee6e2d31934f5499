"""Choosing the format of an output, and writing it."""

from pathlib import Path
from typing import Any

import xarray as xr

from stream.formats.publish import publishing
from stream.settings.output import Format, OutputSettings
from stream.writers.cf import write_cf
from stream.writers.csv import write_csv
from stream.writers.ioda import check_ioda, write_ioda

_WRITERS = {"cf": write_cf, "ioda": write_ioda, "csv": write_csv}


def write(dataset: xr.Dataset, path: str | Path, settings: OutputSettings | None = None, **overrides: Any) -> None:
    """Write a thinned dataset, or any other on `obs`, so that the file appears whole or not at all.

    `settings` is the [output] table, and `overrides` are changes to it, such as `format="ioda"`.
    """
    chosen = OutputSettings.checked(dict(settings or ()) | overrides)
    with publishing(path) as temporary:
        _WRITERS[_format(path, chosen)](dataset, temporary, chosen)


def write_in_place(dataset: xr.Dataset, path: Path, settings: OutputSettings) -> None:
    """Write straight to `path`, for a caller that publishes the file itself."""
    _WRITERS[_format(path, settings)](dataset, path, settings)


def check_writable(observations: xr.Dataset, settings: OutputSettings) -> None:
    """Refuse before the thinning what the format would refuse after it."""
    if settings.format == "ioda":
        check_ioda(observations)


def _format(path: str | Path, settings: OutputSettings) -> Format:
    return settings.format or ("csv" if Path(path).suffix.lower() == ".csv" else "cf")
