"""One process at a time in an output folder. The operating system holds the locks, so they are never stale.

There are two. The lock on a file also shuts out other machines, but the file can be deleted. The lock on the state
folder itself cannot be deleted, but a network file system holds it on one machine only, or not at all.
"""

import contextlib
import errno
import fcntl
import os
import time
from pathlib import Path

import filelock

from kernelcore.errors import UsageError
from stream.ledger.folder import LOCK, STATE
from stream.ledger.tasks import OutputError

_PATIENCE = 0.5  # seconds, because `tsvr status` takes the locks for a moment


class FolderLock(contextlib.ExitStack):
    """Takes a folder for this process when it is made, and gives it up when it is closed."""

    def __init__(self, root: Path, patience: float = _PATIENCE) -> None:
        super().__init__()
        self._root = root
        self._file_lock = self.enter_context(contextlib.ExitStack())
        try:
            self._lock_state_folder(patience)
            self._lock_file(patience)
        except BaseException:
            self.close()
            raise

    def renew(self) -> None:
        """Lock the file again if it was deleted. A `UsageError` says that another machine came first."""
        if _inode(self._root / LOCK) == self._file_inode:
            return
        if not (self._root / STATE).is_dir():
            raise OutputError(errno.ENOENT, "The folder was moved or deleted", str(self._root / STATE))
        self._file_lock.close()
        try:
            self._lock_file(_PATIENCE)
        except OSError as error:
            raise OutputError(error.errno, error.strerror, error.filename) from None

    def _lock_state_folder(self, patience: float) -> None:
        descriptor = os.open(self._root / STATE, os.O_RDONLY)
        self.callback(os.close, descriptor)
        deadline = time.monotonic() + patience
        while True:
            try:
                return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise self._taken() from None
                time.sleep(0.05)
            except OSError:
                return None  # this file system cannot lock a folder

    def _lock_file(self, patience: float) -> None:
        self._file_inode: int | None = -1
        try:
            self._file_lock.enter_context(filelock.FileLock(self._root / LOCK, timeout=patience))
        except filelock.Timeout:
            raise self._taken() from None
        self._file_inode = _inode(self._root / LOCK)

    def _taken(self) -> UsageError:
        return UsageError(f"another tsvr is writing to {self._root}; stop it, or name another output folder")


def is_in_use(root: Path) -> bool | None:
    """Whether a run holds the folder, or None where this user may not try the lock."""
    try:
        with FolderLock(root, patience=0):
            return False
    except UsageError:
        return True
    except OSError:
        return None


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None
