"""Getting the bytes of a granule that a feed has listed."""

import contextlib
import hashlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from kernelcore.errors import DataError, UsageError
from stream.feeds.sources import Source, is_url, remote


@contextlib.contextmanager
def fetched(source: Source, max_mb: int) -> Iterator[Path]:
    """A local file of the same name. Errors leave the name out, since they are listed under it."""
    with contextlib.ExitStack() as stack:
        path = Path(source.path)
        if is_url(source.path):
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), source.name or "granule")
            with remote(source.path) as (system, key):
                if (system.size(key) or 0) > max_mb << 20:
                    raise DataError(f"is larger than {max_mb:,} MB; the limit is input.max_unpacked_mb")
                system.get_file(key, str(path))
        elif path.exists() and not (path.is_file() or path.is_dir()):
            raise DataError("is a device or pipe")
        try:
            yield path
        except (DataError, UsageError) as error:
            raise DataError(str(error).removeprefix(f"{path}: ")) from None


def digest_of(path: Path) -> str:
    """What the ledger knows a granule's content by."""
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
