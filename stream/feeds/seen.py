"""What a listing has seen of local folders, so that new names can be found without asking about every file."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_COARSEST_TICK = 2.0  # seconds, of a file system's clock


class _Folder(NamedTuple):
    stamp: tuple[int, int, int] | None  # None if the folder could change again within the same tick
    entries: set[int]  # a hash of each name and inode, so that a file renamed over another is new


class Seen:
    """Gives each name once. It is a short cut and proves nothing: it misses a file that is rewritten in place, and a
    network file system may give a folder's times from a cache."""

    def __init__(self) -> None:
        self._folders: dict[str, _Folder] = {}
        self._matches: set[int] = set()

    def new_entries(self, folder: str) -> Iterator[os.DirEntry[str]]:
        """What is in a folder, and was not when it was last read."""
        before = self._folders[folder].entries if folder in self._folders else set()
        status = os.stat(folder)  # noqa: PTH116 - pathlib is several times slower
        is_at_rest = abs(time.time() - status.st_ctime) > _COARSEST_TICK
        found = set()
        with os.scandir(folder) as entries:
            for entry in entries:
                found.add(key := hash((entry.name, entry.inode())))
                if key not in before:
                    yield entry
        self._folders[folder] = _Folder(_stamp(status) if is_at_rest else None, found)

    def new_matches(self, paths: Iterable[str]) -> Iterator[str]:
        """Those of a glob's paths that it has not matched before."""
        for path in paths:
            if (key := hash(path)) not in self._matches:
                self._matches.add(key)
                yield path

    def changed_folders(self) -> list[str]:
        """The folders that may have gained a name since they were last read."""
        changed = []
        for path, folder in self._folders.items():
            with contextlib.suppress(OSError):
                if _stamp(os.stat(path)) != folder.stamp:  # noqa: PTH116
                    changed.append(path)
        return changed


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_mtime_ns, status.st_ctime_ns
