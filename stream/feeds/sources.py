"""Listing the granules of folders, globs and fsspec URLs without opening them."""

import contextlib
import functools
import glob
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from kernelcore.errors import UsageError
from stream.feeds.names import Names, fixed_folder, is_entered
from stream.feeds.remote import RemoteLister, remote_stamp
from stream.feeds.seen import Seen
from stream.formats.secret_urls import SecretUrl, hide
from stream.formats.stores import is_store, store_stamp
from stream.formats.urls import is_url, remote, url_name
from stream.settings.feed import FeedSettings


class Source(NamedTuple):
    """One version of a file or Zarr store of a feed."""

    path: str  # absolute, or a URL, which is a `SecretUrl` if it has a query
    stamp: str  # changes when the content may have; empty for a file that was named and is not there

    @property
    def name(self) -> str:
        return url_name(self.path) if is_url(self.path) else self.path.rpartition("/")[2]

    @property
    def changed(self) -> int:
        """When a local file last changed in any way, in nanoseconds since 1970. The stamp of a URL does not say: 0."""
        return 0 if is_url(self.path) or not self.stamp else int(self.stamp.split()[2])


def normalise(place: str | Path) -> str:
    """One spelling for each place. Only the folders are resolved, so that a link keeps its own name."""
    place = place.address if isinstance(place, SecretUrl) else str(place)
    place = place.removeprefix("file://")
    if is_url(place):
        if re.search(r"://[^/]*:[^/]*@", place):
            raise UsageError("a password does not belong in a URL; set FSSPEC_<PROTOCOL>_PASSWORD")
        return hide(place)
    # Not pathlib, which raises on names that are too long, loops of links and unknown users.
    folder, name = os.path.split(place := os.path.expanduser(place))  # noqa: PTH111
    is_folder = os.path.isdir(place)  # noqa: PTH112
    return os.path.realpath(place) if is_folder else str(Path(os.path.realpath(folder), name))


def look_at(path: str) -> Source:
    """One file or Zarr store as it is now."""
    try:
        if is_url(path):
            with remote(path) as (system, key):
                return Source(path, remote_stamp(system.info(key)))
        status = Path(path).stat()
        is_whole_folder = stat.S_ISDIR(status.st_mode) and is_store(path)
        return Source(path, store_stamp(path) if is_whole_folder else _local_stamp(status))
    except (FileNotFoundError, NotADirectoryError):
        return Source(path, "")


class Lister:
    """Finds granules, passing over unfinished files, side files, the run's own folders and its forecast."""

    def __init__(self, settings: FeedSettings, own_folders: Iterable[Path] = (), forecasts: Iterable[str] = ()) -> None:
        self._own = tuple(f"{folder}/" for folder in own_folders)
        self._forecasts = [_within(normalise(place)) for place in forecasts]
        self._names = Names(settings)
        self._remote = RemoteLister(self._names)
        self._folders: set[str] = set()  # so that one that is gone is not taken for a glob, whatever its name

    def is_own(self, path: str) -> bool:
        return not is_url(path) and f"{os.path.realpath(path)}/".startswith(self._own)

    def refuse_own(self, place: str) -> None:
        if self.is_own(place):
            raise UsageError(f"{place} is where this run writes; name another output folder")

    def list(self, place: str, seen: Seen | None = None) -> Iterator[Source]:
        """The granules under a folder, those that match a glob, or one that is named, whatever its name.

        Raises an `OSError` if the place cannot be listed, which for a glob means the folder before its wildcards.
        A new `seen` is filled in, for glances.
        """
        return self._without_forecasts(self._list(place, seen or Seen()), place)

    def glance(self, place: str, seen: Seen, again: Iterable[str]) -> Iterator[Source]:
        """The granules of a local place that have new names since it was `seen`, and those at the paths `again`.

        It is far quicker than a listing, and leaves to the next listing whatever it misses or cannot look at.
        """
        found: dict[str, Source] = {}
        walks = [self._walk(folder, seen) for folder in seen.changed_folders()]
        if glob.has_magic(place) and place not in self._folders:
            walks.append(self._match(place, seen))
        for walk in walks:
            with contextlib.suppress(OSError):
                found |= {source.path: source for source in walk}
        for path in again:
            with contextlib.suppress(OSError):
                found[path] = look_at(path)
        # A folder may have turned out to be a store since it was seen.
        is_in_store = functools.cache(lambda folder: any(map(is_store, (folder, *Path(folder).parents))))
        granules = (each for each in found.values() if each.stamp and not is_in_store(each.path.rpartition("/")[0]))
        return self._without_forecasts(granules, place)

    def _without_forecasts(self, sources: Iterator[Source], place: str) -> Iterator[Source]:
        # A forecast folder that is the feed, or holds it, says nothing about which files are forecasts.
        forecasts = [is_within for is_within in self._forecasts if not is_within(place)]
        if not forecasts:
            return sources
        return (source for source in sources if not any(is_within(source.path) for is_within in forecasts))

    def _list(self, place: str, seen: Seen) -> Iterator[Source]:
        if is_url(place):
            yield from map(Source._make, self._remote.stamps(place).items())
        elif Path(place).is_file() or is_store(place):
            yield look_at(place)
        elif Path(place).is_dir():
            self._folders.add(place)
            yield from self._walk(place, seen)
        elif Path(place).exists():
            raise UsageError(f"{place} is a device or pipe; name files, folders, globs or URLs")
        elif glob.has_magic(place) and place not in self._folders:
            yield from self._match(place, seen)
        else:
            raise FileNotFoundError(f"{place}: no such file or folder")

    def _match(self, pattern: str, seen: Seen) -> Iterator[Source]:
        root = fixed_folder(pattern)
        os.scandir(root or "/").close()  # glob finds nothing where it cannot look
        resolved = functools.cache(os.path.realpath)
        taken: set[str] = set()  # whole folders, whose members `**` matches too
        for path in seen.new_matches(glob.iglob(pattern, recursive=True)):  # noqa: PTH207 - the pattern is absolute
            within = path.removeprefix(root).strip("/")
            if taken and not taken.isdisjoint(map(str, Path(path).parents)):
                continue
            if stamp := _plain_stamp(path):  # most matches are plain files, and take this quick way
                folder, _, name = path.rpartition("/")
                plain = f"{resolved(folder + '/').rstrip('/')}/{name}"
                if self._names.wants(within) and not plain.startswith(self._own):
                    yield Source(plain, stamp)
            elif not self.is_own(path):
                if Path(path).is_dir():
                    taken.add(path.rstrip("/"))
                if Path(path).is_file() or is_store(path):
                    if self._names.wants(within):
                        yield look_at(normalise(path))
                elif Path(path).is_dir() and all(map(is_entered, within.split("/"))):
                    yield from self._walk(normalise(path), seen)

    def _walk(self, folder: str, seen: Seen, above: frozenset[str] = frozenset()) -> Iterator[Source]:
        below = []
        for entry in seen.new_entries(folder):
            try:
                if entry.is_dir() and not is_store(entry.path):
                    below += [os.path.realpath(entry.path)] if is_entered(entry.name) else []
                elif self._names.wants(entry.name) and not (entry.is_symlink() and self.is_own(entry.path)):
                    status = entry.stat()
                    if stat.S_ISDIR(status.st_mode):
                        yield Source(normalise(entry.path), store_stamp(entry.path))
                    # Some senders give a file no permissions until it is whole.
                    elif stat.S_ISREG(status.st_mode) and stat.S_IMODE(status.st_mode):
                        yield Source(entry.path, _local_stamp(status))
            except OSError:
                continue  # taken away since the listing, or a broken link
        above |= {folder}
        for path in below:
            if path not in above and not self.is_own(path):
                try:
                    yield from self._walk(path, seen, above)
                except FileNotFoundError:
                    continue
                except PermissionError:
                    yield look_at(path)  # fails like a bad file, and so is reported


def _within(place: str) -> Callable[[str], object]:
    """A test of whether a path is, or lies under, what a file, a folder or a glob names."""
    from fsspec.utils import glob_translate

    place = place.rstrip("/")
    return re.compile(
        "|".join([rf"{re.escape(place)}(/|\Z)", glob_translate(place), glob_translate(f"{place}/**")])
    ).match


def _plain_stamp(path: str) -> str | None:
    """The stamp of a regular file, or None for a link, a folder or anything else."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return _local_stamp(status) if stat.S_ISREG(status.st_mode) else None


def _local_stamp(status: os.stat_result) -> str:
    """With the time of the last change of any kind, since rsync and cp can restore the time of modification."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
