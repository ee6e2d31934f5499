"""Getting the bytes of a granule that a feed has listed."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from kernelcore.errors import DataError, UsageError
from stream.feeds.sources import Source
from stream.formats.urls import local_copy


@contextlib.contextmanager
def fetched(source: Source, max_mb: int) -> Iterator[Path]:
    """A local file or Zarr store of the same name. Errors leave the name out, since they are listed under it."""
    with local_copy(source.path, max_mb) as path:
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise DataError("is a device or pipe")
        try:
            yield path
        except (DataError, UsageError) as error:
            raise DataError(str(error).removeprefix(f"{path}: ")) from None
