"""Listing the files of folders, globs and fsspec URLs without opening them."""

import contextlib
import fnmatch
import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from kernelcore.errors import DataError, UsageError
from stream.settings.feed import FeedSettings

# The names under which senders build a file before they rename it.
_UNFINISHED = (".*", "*.tmp", "*.part")
# A state folder may lie inside a feed, and each attempt at its ledger would change the ledger.
_LEDGERS = ("ledger-*.sqlite", "ledger-*.sqlite-journal")
_CHECKSUMS = ("*.md5", "*.sha1", "*.sha256", "*.sha512")
_SIDE_FILES = (
    *_CHECKSUMS,
    "readme*",
    "*.xml",
    "*.json",
    "*.toml",
    "*.md",
    "*.html",
    "*.log",
    "*.png",
    "*.jpg",
    "*.pdf",
)
_VERSION_KEYS = ("size", "ETag", "etag", "generation", "LastModified", "last_modified", "mtime", "modify", "created")


class Source(NamedTuple):
    path: str  # absolute, or a URL
    stamp: str  # changes when the content may have; empty for a file that was named and is not there

    @property
    def name(self) -> str:
        path = re.split(r"\?|::", self.path)[0] if is_url(self.path) else self.path
        return path.rpartition("/")[2]


def is_url(place: str) -> bool:
    return "://" in place


def normalise(place: str | Path) -> str:
    """One spelling for each place. Only the folders are resolved, so that a link keeps its own name."""
    place = str(place).removeprefix("file://")
    if is_url(place):
        if re.search(r"://[^/]*:[^/]*@", place):
            raise UsageError("a password in a URL would reach the logs and the ledger; set FSSPEC_<PROTOCOL>_PASSWORD")
        return place
    # Not pathlib, which raises on names that are too long, loops of links and unknown users.
    folder, name = os.path.split(place := os.path.expanduser(place))  # noqa: PTH111
    is_folder = os.path.isdir(place)  # noqa: PTH112
    return os.path.realpath(place) if is_folder else str(Path(os.path.realpath(folder), name))


def look_at(path: str) -> Source:
    """One file as it is now."""
    try:
        if not is_url(path):
            return Source(path, _local_stamp(Path(path).stat()))
        with remote(path) as (system, key):
            return Source(path, _remote_stamp(system.info(key)))
    except (FileNotFoundError, NotADirectoryError):
        return Source(path, "")


@contextlib.contextmanager
def remote(url: str) -> Iterator[tuple[Any, str]]:
    """The file system of a URL and the path in it. Whatever its library raises becomes an `OSError`."""
    import fsspec

    try:
        system, path = fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise UsageError(f"{url}: {error} (for S3, install tsvr[s3])") from None
    system.invalidate_cache()  # fsspec shares its instances, and they remember listings for ever
    try:
        yield system, path
    except (OSError, DataError, UsageError):
        raise
    except Exception as error:
        raise OSError(f"{url}: {error or type(error).__name__}") from None


class Lister:
    """Finds granules, passing over unfinished files, side files and the run's own folders."""

    def __init__(self, settings: FeedSettings, own_folders: Iterable[Path] = ()) -> None:
        self._own = tuple(f"{folder}/" for folder in own_folders)
        self._included = _matcher(settings.include or ("*",))
        unwanted = settings.exclude if settings.include else (*settings.exclude, *_SIDE_FILES)
        self._excluded = _matcher((*_UNFINISHED, *_LEDGERS, *unwanted))

    def is_own(self, path: str) -> bool:
        return not is_url(path) and f"{os.path.realpath(path)}/".startswith(self._own)

    def refuse_own(self, place: str) -> None:
        if self.is_own(place):
            raise UsageError(f"{place} is where this run writes; name another output folder")

    def wants(self, name: str) -> bool:
        return bool(self._included.match(name)) and not self._excluded.match(name)

    def list(self, place: str) -> Iterator[Source]:
        """The granules under a folder, those that match a glob, or a file that is named, whatever its name."""
        if is_url(place):
            yield from self._list_url(place)
        elif Path(place).is_dir():
            yield from self._walk(place)
        elif Path(place).is_file():
            yield look_at(place)
        elif Path(place).exists():
            raise UsageError(f"{place} is a device or pipe; name files, folders, globs or URLs")
        elif not glob.has_magic(place):
            raise FileNotFoundError(f"{place}: no such file or folder")
        else:
            root = _fixed_folder(place)
            for path in glob.iglob(place, recursive=True):  # noqa: PTH207 - Path.glob takes no absolute pattern
                *folders, name = path.removeprefix(root).split("/")
                if any(map(_is_staging, folders)) or self.is_own(path):
                    continue
                if Path(path).is_dir():
                    yield from () if _is_staging(name) else self._walk(normalise(path))
                elif self.wants(name) and Path(path).is_file():
                    yield look_at(normalise(path))

    def _walk(self, folder: str, above: frozenset[str] = frozenset()) -> Iterator[Source]:
        below = []
        with os.scandir(folder) as entries:
            for entry in entries:
                try:
                    if entry.is_dir():
                        below += [] if _is_staging(entry.name) else [os.path.realpath(entry.path)]
                    elif self.wants(entry.name) and not (entry.is_symlink() and self.is_own(entry.path)):
                        status = entry.stat()
                        # Some senders give a file no permissions until it is whole.
                        if stat.S_ISREG(status.st_mode) and stat.S_IMODE(status.st_mode):
                            yield Source(entry.path, _local_stamp(status))
                except OSError:
                    continue  # taken away since the listing, or a broken link
        above |= {folder}
        for path in below:
            if path not in above and not self.is_own(path):
                try:
                    yield from self._walk(path, above)
                except FileNotFoundError:
                    continue
                except PermissionError:
                    yield look_at(path)  # fails like a bad file, and so is reported

    def _list_url(self, url: str) -> Iterator[Source]:
        with remote(url) as (system, path):
            if system.isfile(path) and not (url.endswith("/") or "*" in path):
                yield look_at(url)
                return
            found = (system.glob if glob.has_magic(path) else system.find)(path, detail=True)
            if not found and not glob.has_magic(path) and not system.exists(path.partition("/")[0] or path):
                raise FileNotFoundError(f"{url}: no such file or folder")
        root = _fixed_folder(path) if glob.has_magic(path) else path
        # Some protocols keep the host out of their paths, so the start of the URL is taken from the URL itself.
        first, chain, rest = url.partition("::")
        prefix = first.removesuffix("/").removesuffix(path.strip("/"))
        for key, details in found.items():
            *folders, name = key.removeprefix(root).split("/")
            if details["type"] == "file" and name and self.wants(name) and not any(map(_is_staging, folders)):
                yield Source(prefix + key.lstrip("/") + chain + rest, _remote_stamp(details))


def _matcher(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)), re.IGNORECASE)


def _fixed_folder(pattern: str) -> str:
    """The folders before the first wildcard, which were named and so are not taken for staging folders."""
    return re.split(r"[*?[]", pattern)[0].rpartition("/")[0]


def _is_staging(folder: str) -> bool:
    return folder.startswith(".") or folder in ("tmp", "lost+found")


def _local_stamp(status: os.stat_result) -> str:
    """With the time of the last change of any kind, since rsync and cp can restore the time of modification."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _remote_stamp(details: dict[str, Any]) -> str:
    """The size and the best sign of a version that the store gives."""
    return " ".join([str(details[key]) for key in _VERSION_KEYS if details.get(key) is not None][:2]) or "unknown"
