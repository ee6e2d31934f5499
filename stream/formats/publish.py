"""Putting a file in place so that a reader sees all of it or none."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from kernelcore.errors import UsageError
from stream.formats.stores import is_store


def temporary_path(target: Path) -> Path:
    """A new name beside `target`, of the kind that feeds pass over."""
    return target.with_name(f".{target.name[:50]}.{secrets.token_hex(6)}.tmp")


def publish(temporary: Path, target: Path) -> None:
    """Rename a finished file into place, so that it survives a power cut."""
    sync(temporary)
    temporary.replace(target)
    sync(target.parent)


def move_into_place(finished: Path, target: Path) -> bool:
    """Rename a finished file, making the target's folder again if it was taken away. False if the file is gone."""
    while finished.exists():
        # The folder can be taken away again at any of these steps.
        with contextlib.suppress(FileNotFoundError):
            try:
                finished.replace(target)
            except FileNotFoundError:
                target.parent.mkdir(parents=True, exist_ok=True)
                continue
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                with publishing(target) as copy:  # its folder is on another file system
                    shutil.copyfile(finished, copy)
                finished.unlink()
            return True
    return False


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
    """Refuse an output that is one of the inputs, under any name, or lies inside one, or is not an ordinary file."""
    if "://" in str(target):
        raise UsageError(f"{target}: output goes to local files only")
    target = Path(target)
    sources = [Path(str(source).removeprefix("file://")) for source in inputs if source]
    for store in filter(is_store, sources):
        if store.resolve() in target.resolve().parents:
            raise UsageError(f"{target} lies inside the input {store}; name another output")
    if not target.exists():
        return
    if not target.is_file():
        raise UsageError(f"{target} is {'a folder' if target.is_dir() else 'a device or pipe'}; name a file to write")
    for source in sources:
        if source.exists() and target.samefile(source):
            raise UsageError(f"{target} is an input and would be overwritten; name another output")


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
