"""Choosing the format of an output, and writing it.

A format's module has `write(dataset, path, settings)`. If there are datasets that the format cannot hold, it also has
`check(dataset, settings)`, which refuses them before the thinning.

A format whose row has `copies` is a list of records. Its module has `write(parts, path, originals)` instead, where each
part is a dataset with its settings, and also `excerpt(content, records)`. See `stream.originals`.
"""

import importlib
import mimetypes
import re
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from types import ModuleType
from typing import Any

import xarray as xr

from kernelcore.errors import UsageError
from stream.formats.outputs import DEFAULT_FORMAT, FORMATS
from stream.formats.publish import publishing
from stream.originals import Originals, cut_down
from stream.settings.output import OutputSettings
from stream.settings.run import Settings

Part = tuple[xr.Dataset, OutputSettings]  # rows that were thinned by themselves, and how to write them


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
        write_in_place([(dataset, chosen)], temporary, {})


def write_in_place(parts: Sequence[Part], path: Path, originals: Originals) -> None:
    """Write straight to `path`, whatever its name, for a caller that publishes the file itself."""
    for dataset, settings in parts:
        check_writable(dataset, settings)
    if settings.traits.copies:
        _module(settings).write(parts, path, originals)
    else:
        ((dataset, settings),) = parts
        _module(settings).write(dataset, path, settings)


def with_excerpts(
    datasets: Sequence[xr.Dataset], originals: Originals, settings: OutputSettings
) -> tuple[Sequence[xr.Dataset], Originals]:
    """Some thinned datasets, with their originals cut down to the records that are still to be written."""
    return cut_down(datasets, originals, _module(settings).excerpt) if originals else (datasets, {})


def check_writable(observations: xr.Dataset, settings: OutputSettings) -> None:
    """Refuse before the thinning what the format would refuse after it."""
    if check := getattr(_module(settings), "check", None):
        check(observations, settings)


def settle_format(path: str | Path, settings: OutputSettings) -> OutputSettings:
    """The settings with the format that `path` will have. A name that promises another format is refused."""
    name = Path(path).name.lower()
    implied = [each for each, row in FORMATS.items() if any(fnmatch(name, pattern) for pattern in row.file_names)]
    if not implied and _promises_a_format(name, settings):
        raise UsageError(
            f"{path}: that name is for no format that tsvr writes; end it in {settings.suffix}"
            + f", or choose one of {', '.join(FORMATS)} with --format" * (not settings.format)
        )
    if settings.format and implied and settings.format not in implied:
        raise UsageError(
            f"{path}: that name is for {implied[0]}, and the format is {settings.format}; end it in {settings.suffix}"
        )
    chosen = settings.format or next(iter(implied), DEFAULT_FORMAT)
    return OutputSettings.checked(dict(settings) | {"format": chosen})


def _promises_a_format(name: str, settings: OutputSettings) -> bool:
    """Without a stated format any suffix does, but for a number. With one, only a suffix that is well known."""
    if not settings.format:
        return bool(re.match(r"\.[a-z]", Path(name).suffix))
    kind, compression = mimetypes.MimeTypes().guess_type(name)  # Python's own table, which is the same everywhere
    return bool(compression) or kind not in (None, "application/octet-stream")


def _module(settings: OutputSettings) -> ModuleType:
    """Imported only now, since a format may need a library that is heavy or absent."""
    return importlib.import_module(f"stream.writers.{settings.format or DEFAULT_FORMAT}")
