"""Where things lie in an output folder."""

import contextlib
import time
from pathlib import Path

GRANULES = "granules"
WINDOWS = "windows"
STATE = ".tsvr"
PIECES = f"{STATE}/pieces"
STAGING = f"{STATE}/staging"  # workers write here, so that whoever takes the output cannot take unfinished files
DOWNLOADS = f"{STATE}/wis2"
HELD = f"{STATE}/held"  # copies of the inputs that wait for a forecast
RECORD = f"{STATE}/folder.json"
KEY = f"{STATE}/key"  # see sealing.py
LOCK = f"{STATE}/lock"
_TEMPORARY = f".*.{'[0-9a-f]' * 12}.tmp"  # as `temporary_path` names them, and not those of whoever takes the output


def own_folders(root: Path) -> list[Path]:
    """The folders that a run writes to, and so must not read as inputs."""
    return [(root / name).resolve() for name in (GRANULES, WINDOWS, STATE)]


def template(series: str) -> str:
    """The piece that is kept for good, to give the empty windows of a series their columns."""
    return f"{PIECES}/{series}.npz"


def sweep(root: Path, older_than: float = 0.0) -> None:
    """Remove the temporary files of processes that were killed."""
    for name in (STAGING, GRANULES, WINDOWS, PIECES):
        for path in (root / name).glob(_TEMPORARY):
            with contextlib.suppress(OSError):
                if not older_than or path.stat().st_mtime < time.time() - older_than:
                    path.unlink()
