"""An output folder: one process at a time, and one set of settings for good."""

import contextlib
import json
import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from kernelcore.errors import DataError, UsageError
from stream.formats.publish import publishing
from stream.settings import Settings
from stream.windows.calendar import Calendar
from thinning.settings import DEFAULT_KEEP

FORMAT_VERSION = 1  # of everything in the state folder: this record, the ledger and the pieces
GRANULES, WINDOWS, STATE, PIECES = "granules", "windows", ".tsvr", ".tsvr/pieces"
RECORD = f"{STATE}/folder.json"
LOCK = f"{STATE}/lock"
_TEMPORARY = f".*.{'[0-9a-f]' * 12}.tmp"  # as `temporary_path` names them, and not those of whoever takes the output


def own_folders(root: Path) -> list[Path]:
    return [(root / name).resolve() for name in (GRANULES, WINDOWS, STATE)]


def template(root: Path, series: str) -> Path:
    """A piece that is kept for good, to give the empty windows of a series their columns."""
    return root / PIECES / f"{series}.npz"


def read_record(root: Path) -> dict[str, Any] | None:
    """The settings of the folder and the place of its ledger, or None if it is new."""
    record = None
    try:
        with contextlib.suppress(ValueError):
            record = json.loads((root / RECORD).read_bytes())
    except FileNotFoundError:
        return None
    match record:
        case {"format_version": int(version)} if version > FORMAT_VERSION:
            raise DataError(f"{root} was written by a newer tsvr (format {version}); upgrade to use it")
        case {"format_version": int(), "ledger": str(), "settings": dict()}:
            return record
    raise DataError(f"{root / RECORD} is damaged; restore it, or name another output folder")


def write_record(root: Path, record: dict[str, Any]) -> None:
    with publishing(root / RECORD) as temporary:
        temporary.write_text(json.dumps(record, indent=2) + "\n")


def new_record(root: Path, settings: Settings) -> dict[str, Any]:
    for name in (GRANULES, WINDOWS):
        if (root / name).is_dir() and any((root / name).iterdir()):
            raise UsageError(f"{root / name} holds files that no ledger accounts for; name another output folder")
    state = settings.feed.state_dir
    # A name of its own lets folders share a state folder, and a folder that was deleted start afresh.
    ledger = Path(state).resolve() / f"ledger-{secrets.token_hex(6)}.sqlite" if state else f"{STATE}/ledger.sqlite"
    return {"format_version": FORMAT_VERSION, "ledger": str(ledger), "settings": deciding_settings(settings)}


def deciding_settings(settings: Settings) -> dict[str, Any]:
    """The settings that affect results, by dotted key. Defaults are left out, so that a later release may add keys."""
    tables = settings.model_dump(include={"thinning", "input", "output"}, exclude_defaults=True)
    calendar = Calendar.of(settings.windows)
    tables |= {"feed": {"chunk": settings.feed.chunk}, "windows": calendar._asdict() if calendar else {}}
    values = {f"{table}.{key}": value for table, keys in tables.items() for key, value in keys.items()}
    idle = [("thinning.keep", DEFAULT_KEEP), ("output.format", "cf"), ("feed.chunk", None)]
    limits = ("input.max_observations", "input.max_unpacked_mb")
    # As text, in which a fill value of NaN equals itself.
    return {
        key: json.dumps(value, sort_keys=True)
        for key, value in values.items()
        if (key, value) not in idle and key not in limits
    }


@contextlib.contextmanager
def locked(root: Path) -> Iterator[None]:
    """The operating system holds the lock, so it ends with the process and is never stale."""
    if root.exists() and not root.is_dir():
        raise UsageError(f"{root} is a file; name a folder for the output")
    (root / STATE).mkdir(parents=True, exist_ok=True)
    try:
        # Half a second, because `tsvr status` takes the lock for a moment.
        lock = filelock.FileLock(root / LOCK).acquire(timeout=0.5)
    except filelock.Timeout:
        raise UsageError(f"another tsvr is writing to {root}; stop it, or name another output folder") from None
    with lock:
        yield


def is_in_use(root: Path) -> bool | None:
    """None where this user may not try the lock."""
    try:
        with filelock.FileLock(root / LOCK, blocking=False):
            return False
    except filelock.Timeout:
        return True
    except OSError:
        return None


def sweep(root: Path, older_than: float = 0.0) -> None:
    """Remove the temporary files of workers that were killed."""
    for name in (GRANULES, WINDOWS, PIECES):
        for path in (root / name).glob(_TEMPORARY):
            with contextlib.suppress(OSError):
                if not older_than or path.stat().st_mtime < time.time() - older_than:
                    path.unlink()
