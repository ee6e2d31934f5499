"""A Zarr store is a folder that counts as one file. This tells it from other folders, and sums it up."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

# One of these is at the top of a store, in format 3 or 2.
STORE_MARKS = ("zarr.json", ".zgroup", ".zarray")


def is_store(folder: str | Path) -> bool:
    """Whether a folder is a store, or by its name one whose description has yet to arrive."""
    # Not pathlib, which raises where it may not look.
    is_marked = any(os.path.isfile(Path(folder, mark)) for mark in STORE_MARKS)  # noqa: PTH113
    return is_marked or (Path(folder).suffix.lower() == ".zarr" and os.path.isdir(folder))  # noqa: PTH112


def group_by_store(keys: Iterable[str]) -> dict[str, list[str]]:
    """From a flat listing of files, as a bucket gives: the files of each store. Any other file stands for itself."""
    keys = list(keys)
    marked = {folder for folder, _, name in (key.rpartition("/") for key in keys) if name in STORE_MARKS}
    groups: dict[str, list[str]] = {}
    for key in keys:
        above = (key[:end] for end, letter in enumerate(key) if letter == "/")
        store = next((folder for folder in above if folder in marked or folder.lower().endswith(".zarr")), key)
        groups.setdefault(store, []).append(key)
    return groups


def store_stamp(folder: str | Path) -> str:
    """Text that changes whenever a file of the store does: their size, latest times of change, and number."""
    files = [path.stat() for path in _files(folder)]
    modified = max((file.st_mtime_ns for file in files), default=0)
    changed = max((file.st_ctime_ns for file in files), default=0)
    return f"{sum(file.st_size for file in files)} {modified} {changed} {len(files)}"


def store_digest(folder: str | Path) -> str:
    """The SHA-256 of a store's files and their names within it, which a copy of the store shares."""
    digest = hashlib.sha256()
    for path in _files(folder):
        with path.open("rb") as file:
            digest.update(os.fsencode(path.relative_to(folder)) + b"\0" + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _files(folder: str | Path) -> list[Path]:
    return sorted(path for path in Path(folder).rglob("*") if path.is_file())
