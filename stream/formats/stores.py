"""A Zarr store is a folder that counts as one file. This tells it from other folders, sums it up and checks it."""

import hashlib
import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import zarr

# One of these is at the top of a store, in format 3 or 2.
STORE_MARKS = ("zarr.json", ".zgroup", ".zarray")
DIMENSIONS = "_ARRAY_DIMENSIONS"  # where xarray names them in format 2
_FEWEST_JUDGED = 100  # values in a chunk; fewer may well be all zeros, as the first of a row of times is
_NEVER_ALL_ZERO = re.compile(r"(?i)degrees?_?(north|east)|(temperature|wind|speed|direction|pressure)$")
_USUAL_SHARE = 0.01  # a value that fills this much of the chunks that are there may fill a whole one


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


def lost_chunk(folder: Path, array: "zarr.Array", index: tuple[int | slice, ...]) -> str | None:
    """The name of a chunk that the array in `folder` must have lost, if that spoils its values at `index`.

    Zarr writes no chunk that is all zeros, as one of flags or of rain may be, and keeps no list of those it wrote.
    So a chunk counts as lost only where zero is a rare value in the others, or, if there are no others, for a
    quantity that is never zero throughout.
    """
    import numpy as np  # not above, since the driver of a run needs this module and no NumPy

    shape = array.shards or array.chunks
    about: dict[str, Any] = dict(array.attrs)
    # In format 2, xarray keeps `_FillValue` as the array's own fill value.
    is_zero_missing = about.get("_FillValue", array.fill_value if DIMENSIONS in about else None) == 0
    if array.dtype.kind not in "fiu" or array.fill_value or is_zero_missing:
        return None
    if min(math.prod(shape), array.size) < _FEWEST_JUDGED:
        return None
    counts = [math.ceil(size / step) for size, step in zip(array.shape, shape, strict=True)]
    keys = {place: array.metadata.encode_chunk_key(place) for place in np.ndindex(*counts)}
    if not (absent := [place for place, key in keys.items() if not (folder / key).is_file()]):
        return None
    is_written = np.ones(array.shape, bool)
    for place in absent:
        is_written[tuple(slice(n * step, (n + 1) * step) for n, step in zip(place, shape, strict=True))] = False
    values = np.asarray(array[(*index, ...)])
    written = values[is_written[(*index, ...)]]
    if written.size == values.size:
        return None
    if written.size:
        is_lost = np.count_nonzero(written == 0) < _USUAL_SHARE * written.size
    else:
        is_lost = bool(_NEVER_ALL_ZERO.search(f"{about.get('units', '')} {about.get('standard_name', '')}"))
    return keys[absent[0]] if is_lost else None


def _files(folder: str | Path) -> list[Path]:
    return sorted(path for path in Path(folder).rglob("*") if path.is_file())
