"""Opening fsspec URLs, and fetching what is there."""

import contextlib
import re
import tempfile
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kernelcore.errors import DataError, UsageError
from stream.formats.secret_urls import hide, reveal, without_secrets
from stream.formats.stores import STORE_MARKS

_GONE = (404, 410)  # HTTP statuses
_S3 = re.compile(r"(^|::)s3a?://")


def is_url(place: str | Path) -> bool:
    return "://" in str(place)


def url_name(url: str) -> str:
    """The last part of a URL's path."""
    path = url.partition("://")[2] or url  # past any cache, as in simplecache::s3://...
    return re.split(r"\?|::", path)[0].rstrip("/").rpartition("/")[2]


def file_name(place: str | Path) -> str:
    """The last part of a path, or of a URL's path."""
    return url_name(str(place)) if is_url(place) else Path(place).name


def fsspec_arguments(url: str, *, is_folder: bool = False) -> tuple[str, dict[str, Any]]:
    """The address and the options by which fsspec opens a URL.

    The query of a folder or a Zarr store on the web goes into the options, so that it is sent for each file within.
    """
    address = reveal(url)
    place, _, query = address.partition("?")
    if query and place.startswith(("http://", "https://")) and (is_folder or place.rstrip("/").endswith(".zarr")):
        return place, {"params": urllib.parse.parse_qsl(query, keep_blank_values=True)}
    return address, {}


@contextlib.contextmanager
def remote(url: str, *, is_folder: bool = False) -> Iterator[tuple[Any, str]]:
    """The file system of a URL and the path in it.

    Whatever its library raises becomes an `OSError`, which is a `FileNotFoundError` only if the server said so. No
    error holds the URL's query or login.
    """
    import fsspec

    url = hide(url)
    address = reveal(url)
    place, options = fsspec_arguments(url, is_folder=is_folder)
    try:
        system, path = fsspec.url_to_fs(place, **options)
    except (ImportError, ValueError) as error:
        lacks_s3 = isinstance(error, ImportError) and _S3.search(place)
        reason = "S3 needs s3fs: pip install 'tsvr[s3]'" if lacks_s3 else without_secrets(str(error), address)
        raise UsageError(f"{url}: {reason}") from None
    except Exception as error:  # some file systems connect, or open an archive, as they are made
        raise _as_os_error(error, url) from None
    system.invalidate_cache()  # fsspec shares its instances, and they remember listings for ever
    try:
        yield system, path
    except (DataError, UsageError) as error:
        raise type(error)(without_secrets(str(error), address)) from None
    except Exception as error:
        type(system).clear_instance_cache()  # or a connection that the server has dropped would be used for ever
        raise _as_os_error(error, url) from None


@contextlib.contextmanager
def local_copy(source: str | Path, max_mb: int) -> Iterator[Path]:
    """A temporary copy, under the same name, of the file or Zarr store at a URL. A local path is handed back."""
    if not is_url(source):
        yield Path(source)
        return
    with tempfile.TemporaryDirectory(prefix="tsvr-") as folder:
        name = url_name(str(source))
        copy = Path(folder, name if name.strip(".") else "granule")
        with remote(str(source)) as (system, path):
            _fetch(system, path, copy, max_mb)
        yield copy


def _as_os_error(error: Exception, url: str) -> OSError:
    failure = error.__cause__ if _is_failed_request(error.__cause__) else error
    if isinstance(failure, FileNotFoundError):
        return FileNotFoundError(f"{url}: no such file or folder")
    reason = without_secrets(str(failure), reveal(url)).removeprefix(f"{url}: ") or type(failure).__name__
    refusal = OSError(f"{url}: {reason}")
    refusal.errno = getattr(failure, "errno", None)  # a full disk is no fault of the file
    return refusal


def _is_failed_request(cause: BaseException | None) -> bool:
    """fsspec reports every failure of an HTTP request as a missing file, with the true one as its cause."""
    is_request = isinstance(cause, TimeoutError) or type(cause).__module__.startswith("aiohttp")
    return is_request and getattr(cause, "status", None) not in _GONE


def _fetch(system: Any, path: str, copy: Path, max_mb: int) -> None:
    from fsspec.callbacks import Callback

    def refuse_large(size: int) -> None:
        if size > max_mb << 20:
            raise DataError(f"is larger than {max_mb:,} MB; the limit is input.max_unpacked_mb")

    details = system.info(path)
    # A web server does not say what is a folder.
    if details["type"] == "directory" or path.rstrip("/").endswith(".zarr"):
        members = _store_members(system, path)
    else:
        members = {"": details | {"name": path}}
    refuse_large(sum(member.get("size") or 0 for member in members.values()))
    # The bytes are counted as they come too, since a server need not state a size.
    counter = Callback(hooks={"limit": lambda _total, received, **_: refuse_large(received)})
    for name, member in members.items():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        system.get_file(member["name"], str(copy / name), callback=counter)


def _store_members(system: Any, path: str) -> dict[str, dict[str, Any]]:
    """The details of each file of a store, by its path within the store."""
    root = path.rstrip("/") + "/"
    members = {key.removeprefix(root): details for key, details in system.find(root, detail=True).items()}
    if members.keys().isdisjoint(STORE_MARKS):
        raise DataError("is a folder, and its listing shows no Zarr store")
    return {name: details for name, details in members.items() if not name.startswith("/") and ".." not in name}
