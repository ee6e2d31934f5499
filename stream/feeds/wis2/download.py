"""Fetching and verifying one copy of the data.

Not through `stream.formats.urls`: fsspec reads a link as a chain of file systems, local ones included, and would offer
the user's own passwords and keys to whichever host a message names.
"""

import base64
import contextlib
import gzip
import hashlib
import http.client
import io
import re
import string
import time
import urllib.parse
import urllib.request
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from kernelcore.errors import DataError
from stream.feeds.wis2.hosts import Hosts
from stream.feeds.wis2.messages import Content, Copy, Integrity, server_of
from stream.formats.secret_urls import without_secrets

_SILENCE = 30.0  # seconds for which a server may send nothing
_BLOCK = 1 << 20


def download(copy: Copy, target: Path, hosts: Hosts, max_mb: int, timeout: float) -> None:
    """Write the data to a file.

    Raises a `DataError` if they are not what was announced, and a `ConnectionError` if they cannot be had just now.
    Any other `OSError` is the disk's.
    """
    size = 0
    with target.open("wb") as file, contextlib.closing(_blocks(copy, hosts, timeout)) as blocks:
        for block in blocks:
            if max(size := size + len(block), copy.length or 0) > max_mb << 20:
                raise DataError(f"is larger than {max_mb:,} MB; the limit is input.max_unpacked_mb")
            file.write(block)
            file.flush()  # the file's size shows that the server is sending
    if copy.content:
        _check_size(copy.content, size)
    if copy.integrity:
        _verify(target, copy.integrity)
    elif size < (copy.length or 0):
        raise DataError(f"has {size:,} of the {copy.length:,} bytes that were announced")


def origin(copy: Copy) -> str:
    """Where a copy comes from, for the log: without the password or the signature that its link may hold."""
    if not copy.href:
        return "the message's content"
    scheme, _, rest = copy.href.partition("?")[0].partition("://")
    return f"{scheme}://{rest.rpartition('@')[2]}"


def _blocks(copy: Copy, hosts: Hosts, timeout: float) -> Generator[bytes, None, None]:
    deadline = time.monotonic() + timeout
    silence = min(timeout, _SILENCE)
    try:
        with _unpacked(copy.content) if copy.content else _opened(str(copy.href), hosts, silence) as stream:
            # What has arrived, so that a server that trickles cannot outlast the deadline.
            while block := getattr(stream, "read1", stream.read)(_BLOCK):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"took more than {timeout:g} s (feed.timeout)")
                yield block
            if getattr(stream, "length", None):  # what HTTP promised and did not send
                raise EOFError("the transfer was cut short")
    except DataError:
        raise
    except Exception as error:
        if copy.content:
            raise DataError("cannot be decoded") from None
        if isinstance(error, ValueError | http.client.InvalidURL) and not isinstance(error, OSError):
            raise DataError("is not a valid link") from None  # whose own message would quote the link
        raise ConnectionError(without_secrets(str(error), str(copy.href)) or type(error).__name__) from None


def _unpacked(content: Content) -> Any:
    stream = io.BytesIO(_decoded(content))
    return gzip.open(stream) if content.encoding == "gzip" else stream


def _decoded(content: Content) -> bytes:
    if content.encoding in ("utf-8", "utf8"):
        return content.value.encode()
    if content.encoding in ("base64", "gzip"):
        return base64.b64decode("".join(content.value.split()), validate=True)
    raise DataError("has another encoding than utf-8, base64 or gzip")


def _check_size(content: Content, unpacked: int) -> None:
    """The size of gzipped content may be stated as that of the data or as that of the gzip stream."""
    if content.size not in (None, unpacked, len(_decoded(content))):
        raise DataError(f"has {unpacked:,} bytes, and {content.size:,} were announced")


class _HostCheck(urllib.request.BaseHandler):
    """Sees each request before it is sent, also one that follows a redirection."""

    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts

    def default_open(self, request: urllib.request.Request) -> None:
        # The host as urllib will read it: unquoted, and after any login.
        place = urllib.parse.unquote(urllib.parse.urlsplit(request.full_url).netloc).rpartition("@")[2]
        if not re.fullmatch(r"[\w.:\[\]-]+", place):
            raise ValueError
        server_of(f"//{place}")  # or port 65,616 would be taken for port 80
        self._hosts.check(urllib.parse.urlsplit(f"//{place}").hostname)


@contextlib.contextmanager
def _opened(href: str, hosts: Hosts, silence: float) -> Iterator[Any]:
    link = urllib.parse.urlsplit(href)
    if link.scheme == "sftp":
        server_of(href)
        hosts.check(link.hostname)
        with _sftp_client(link, silence) as client, client.open(urllib.parse.unquote(link.path)) as file:
            yield file
        return
    # A redirection is followed to HTTP, HTTPS and FTP only.
    request = urllib.request.Request(urllib.parse.quote(href, safe=string.punctuation))
    if link.username and link.scheme != "ftp":
        request.full_url = request.full_url.replace(link.netloc.rpartition("@")[0] + "@", "", 1)
        secret = urllib.parse.unquote(f"{link.username}:{link.password or ''}")
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(secret.encode()).decode()}")
    with urllib.request.build_opener(_HostCheck(hosts)).open(request, timeout=silence) as response:
        yield response


@contextlib.contextmanager
def _sftp_client(link: urllib.parse.SplitResult, silence: float) -> Iterator[Any]:
    try:
        import paramiko
    except ImportError:
        raise DataError("SFTP needs the package paramiko; install tsvr[wis2]") from None
    with paramiko.SSHClient() as client:
        # No secret of ours is sent, so the host need not be known.
        client.set_missing_host_key_policy(paramiko.AutoAddPolicy())
        user, password = (urllib.parse.unquote(text or "anonymous") for text in (link.username, link.password))
        client.connect(
            link.hostname, link.port or 22, user, password, timeout=silence, allow_agent=False, look_for_keys=False
        )
        with client.open_sftp() as files:
            files.get_channel().settimeout(silence)
            yield files


def _verify(path: Path, integrity: Integrity) -> None:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, integrity.method.replace("-", "_")).digest()
    stated = integrity.value.strip()
    if stated.rstrip("=") != base64.b64encode(digest).decode().rstrip("=") and stated.lower() != digest.hex():
        raise DataError(f"does not have the {integrity.method} digest that was announced")
