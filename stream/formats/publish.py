"""Putting a file in place so that a reader sees all of it or none."""

import contextlib
import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

from kernelcore.errors import UsageError


def temporary_path(target: Path) -> Path:
    """A new name beside `target`, of the kind that feeds pass over."""
    return target.with_name(f".{target.name[:50]}.{secrets.token_hex(6)}.tmp")


def publish(temporary: Path, target: Path) -> None:
    """Rename a finished file into place, so that it survives a power cut."""
    sync(temporary)
    temporary.replace(target)
    sync(target.parent)


@contextlib.contextmanager
def publishing(target: str | Path) -> Iterator[Path]:
    """Give a temporary path to write, which becomes `target` if the block succeeds."""
    check_target(target)
    target = Path(target).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary_path(target)
    try:
        yield temporary
        publish(temporary, target)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            error.filename = str(target)
        raise
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def check_target(target: str | Path, inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuse an output that is one of the inputs, under any name, or that is not an ordinary file."""
    if "://" in str(target):
        raise UsageError(f"{target}: output goes to local files only")
    target = Path(target)
    if not target.exists():
        return
    if not target.is_file():
        raise UsageError(f"{target} is {'a folder' if target.is_dir() else 'a device or pipe'}; name a file to write")
    for source in inputs:
        local = Path(str(source).removeprefix("file://"))
        if source and local.exists() and target.samefile(local):
            raise UsageError(f"{target} is an input and would be overwritten; name another output")


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
