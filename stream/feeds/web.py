"""Listing a folder of a web server, whose index page gives names and nothing else."""

import fnmatch
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import Any, NamedTuple
from urllib.parse import urlsplit

_MAX_DEPTH = 12  # of folders, since a server may link in circles
_REQUESTS_AT_ONCE = 8
_AT_REST = 600.0  # seconds: a file that has not changed for this long is asked about only this often
_FEW = 20  # files; in so small a folder names are often reused, so each is asked about every time


def is_web(path: str) -> bool:
    """Whether a path is an HTTP or HTTPS URL."""
    return path.startswith(("http://", "https://"))


def is_folder(url: str, details: dict[str, Any]) -> bool:
    """Whether a URL is a folder: the server adds a final slash, or answers with an index page."""
    address = urlsplit(url)
    is_redirected = urlsplit(details.get("url", url)).path == address.path + "/"
    has_suffix = re.search(r"\.[a-z]\w*$", address.path, re.IGNORECASE)
    may_be_index = not has_suffix and (not address.query or address.path.endswith("/"))
    return is_redirected or (may_be_index and details.get("mimetype") == "text/html")


def walk(system: Any, folder: str, patterns: list[str], is_entered: Callable[[str], bool]) -> Iterator[str]:
    """The files under a folder. `patterns` are those that names must match in it, in its subfolders, and so on."""
    folder = folder.rstrip("/") + "/"
    for link in system.ls(folder, detail=False):
        name = link.removeprefix(folder).removeprefix("./")
        # Index pages also link to themselves in other orders, to their parent, and to the webmaster.
        if not name or re.match(r"[?#]|[a-z]+:", name) or ".." in name.split("/"):
            continue
        first = name.partition("/")[0].partition("?")[0]
        if patterns and not fnmatch.fnmatchcase(first, patterns[0]):
            continue
        if not name.endswith("/"):
            yield folder + name
        elif is_entered(first) and folder.count("/") < 3 + _MAX_DEPTH:
            try:
                yield from walk(system, folder + name, patterns[name.count("/") :], is_entered)
            except FileNotFoundError:
                continue  # taken away since its parent was listed


class _Answer(NamedTuple):
    stamp: str
    unchanged_since: float
    asked: float


class WebStamps:
    """Asks the server about each file, one request apiece, and remembers the answers of the latest listing."""

    def __init__(self, stamp_of: Callable[[dict[str, Any]], str]) -> None:
        self._stamp_of = stamp_of
        self._answers: dict[str, _Answer] = {}

    def of(self, system: Any, urls: list[str]) -> dict[str, str]:
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            answers = list(threads.map(lambda url: self._ask(system, url, may_rest=len(urls) > _FEW), urls))
        self._answers = dict(zip(urls, answers, strict=True))
        return {url: answer.stamp for url, answer in self._answers.items()}

    def _ask(self, system: Any, url: str, *, may_rest: bool) -> _Answer:
        now = monotonic()
        before = self._answers.get(url)
        if may_rest and before and before.asked - before.unchanged_since > _AT_REST > now - before.asked:
            return before
        try:
            stamp = self._stamp_of(system.info(url))
        except OSError:  # the worker that fetches the file will say why
            return before or _Answer("", now, now)
        return _Answer(stamp, before.unchanged_since if before and before.stamp == stamp else now, now)
