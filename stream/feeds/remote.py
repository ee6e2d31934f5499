"""Listing the granules at an fsspec URL, each with a stamp that changes when its content may have."""

import collections
import contextlib
import glob
import hashlib
import itertools
import re
from typing import Any

from stream.feeds import web
from stream.feeds.names import Names, fixed_folder, is_entered
from stream.formats.secret_urls import hide, reveal
from stream.formats.stores import group_by_store
from stream.formats.urls import remote

# What stores call the version of a file, best first.
_VERSIONS = ("ETag", "etag", "generation", "LastModified", "last_modified", "mtime", "modify", "created")
_WEB_VERSIONS = ("Content-MD5", "Digest", "Last-Modified")


def remote_stamp(details: dict[str, Any]) -> str:
    """The size and the best sign of a version that the store gives."""
    signs = [str(details[key]) for key in ("size", *_VERSIONS, *_WEB_VERSIONS) if details.get(key) is not None]
    return " ".join(signs[:2]) or "unknown"


class RemoteLister:
    """Lists URLs, and remembers what web servers said of their files."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._web_stamps: dict[str, web.WebStamps] = collections.defaultdict(lambda: web.WebStamps(remote_stamp))

    def stamps(self, url: str) -> dict[str, str]:
        """By URL: the granules under a folder, those that match a glob, or the one that is named.

        Raises an `OSError` if the server, the bucket or the folder is not there.
        """
        with remote(url) as (system, path):
            is_glob = glob.has_magic(path.partition("?")[0] if web.is_web(path) else path)
            if not is_glob and (details := _named_file(system, path, url)):
                return {hide(url): remote_stamp(details)}
        with remote(url, is_folder=True) as (system, path):
            root = fixed_folder(path) if is_glob else path.rstrip("/")
            if web.is_web(path):
                granules = self._wanted(_web_files(system, root, path if is_glob else None), root)
                stamps = self._web_stamps[path].of(system, list(itertools.chain(*granules.values())))
            else:
                stamps = _stored_files(system, root, path if is_glob else None)
                granules = self._wanted(list(stamps), root)
        found = {key: stamps[key] if files == [key] else _store_stamp(files, stamps) for key, files in granules.items()}
        if web.is_web(url):
            query = reveal(url).removeprefix(path)  # each file is asked for with it, unless its link has its own
            return {hide(key if "?" in key else key + query): stamp for key, stamp in found.items()}
        # Some protocols keep the host out of their paths, so the start of the URL is taken from the URL itself.
        # In a chain the path is in the first link that has one: caches, as in `simplecache::s3://...`, have none.
        caches, _, links = reveal(url).partition("://")
        caches, link, protocol = caches.rpartition("::")
        first, chain, rest = f"{protocol}://{links}".partition("::")
        inner = path.strip("/")
        prefix = first.rstrip("/").removesuffix(inner) if inner else first.removesuffix("/") + "/"
        prefix = caches + link + prefix
        return {hide(prefix + key.lstrip("/") + chain + rest): stamp for key, stamp in found.items()}

    def _wanted(self, files: list[str], root: str) -> dict[str, list[str]]:
        """The files of each granule that is taken: itself, or the members of a Zarr store."""
        return {
            key: members
            for key, members in group_by_store(files).items()
            if key == root or self._names.wants(key.removeprefix(root).partition("?")[0])
        }


def _named_file(system: Any, path: str, url: str) -> dict[str, Any] | None:
    """The details of the file at a path, or None if the path is a folder or nothing is there."""
    if reveal(url).endswith("/"):
        return None
    with contextlib.suppress(FileNotFoundError), remote(url):  # which tells a missing file from a missing server
        details = system.info(path)
        if details["type"] == "file" and not (web.is_web(path) and web.is_folder(path, details)):
            return details
    return None


def _stored_files(system: Any, root: str, pattern: str | None) -> dict[str, str]:
    """The stamp of each file under a folder, or of those that match a pattern or lie in a folder that does."""
    found = system.glob(pattern, detail=True) if pattern else system.find(root, detail=True)
    parents = {key.rpartition("/")[0] for key in found}
    for key, details in list(found.items()):
        if details["type"] == "directory" and key.rstrip("/") not in parents:
            found |= system.find(key, detail=True)
    # fsspec finds nothing where it cannot look. In a bucket, whose paths begin with its name, folders come and go.
    if not found and root:
        system.info(root.partition("/")[0] or root)
    return {key: remote_stamp(details) for key, details in found.items() if details["type"] == "file"}


def _web_files(system: Any, root: str, pattern: str | None) -> list[str]:
    from fsspec.utils import glob_translate

    if not pattern:
        return list(web.walk(system, root, [], is_entered))
    parts = pattern.removeprefix(root).strip("/").split("/")
    files = web.walk(system, root, list(itertools.takewhile(lambda part: part != "**", parts)), is_entered)
    # A folder that matches is taken whole.
    matches = re.compile("|".join(glob_translate(pattern.rstrip("/") + below) for below in ("", "/**"))).match
    return [file for file in files if matches(file.partition("?")[0])]


def _store_stamp(files: list[str], stamps: dict[str, str]) -> str:
    return hashlib.sha256(repr([(file, stamps[file]) for file in sorted(files)]).encode()).hexdigest()[:32]
