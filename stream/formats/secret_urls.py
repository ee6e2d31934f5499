"""Keeping the query and the login of a URL, which are often credentials, out of all that is shown or stored."""

import hashlib
import re
import urllib.parse
from typing import Any, Self, TypeVar

from kernelcore.errors import DataError

Place = TypeVar("Place")

# Off the web a question mark may be a glob's wildcard, so there it begins a query only if `name=` follows.
_START_OF_QUERY = re.compile(r"https?://[^?]*\?|\?(?=[\w.%-]+=)", re.IGNORECASE)
# On the web a user's name alone may be a token. Elsewhere it may be a part of the address, such as a container.
_LOGIN = re.compile(r"(?:(?<=http://)|(?<=https://))[^/\s]*@|(?<=://)[^/\s]*:[^/\s]*@", re.IGNORECASE)
_MARK = r"\?hidden-[0-9a-f]{16}"
_QUERY_IN_TEXT = re.compile(rf"(https?:/[^\s?]*)(?!{_MARK})\?\S+|\?[\w.%-]+=\S*", re.IGNORECASE)
_SHORTEST_SECRET = 6  # characters; a shorter value, such as the 1 of `version=1`, is too common to be struck out


class SecretUrl(str):
    """A URL whose text is safe to show and to store, while `reveal` gives the address to ask.

    In the text a digest stands for the query and the login, so URLs that differ only in those are still told apart.
    Text that is made from it, or read back from a file, is an ordinary string and has no secret.

    >>> url = hide("https://example.org/orbit.nc?token=abc")
    >>> print(url)
    https://example.org/orbit.nc?hidden-b59ad67a488a0910
    >>> reveal(url)
    'https://example.org/orbit.nc?token=abc'
    """

    address: str

    def __new__(cls, address: str) -> Self:
        digest = hashlib.sha256(address.encode(errors="backslashreplace")).hexdigest()[:16]
        url = super().__new__(cls, f"{_public_part(address)}?hidden-{digest}")
        url.address = address
        return url

    def __str__(self) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.address,)


def hide(place: Place) -> Place | str:
    """A `SecretUrl` for a URL with a query or a login. Anything else is handed back."""
    if isinstance(place, str) and "://" in place and not _is_marked(place) and _public_part(place) != place:
        return SecretUrl(place)
    return place


def lacks_secret(url: str) -> bool:
    """Whether a URL is only the text of a `SecretUrl`, and so cannot be opened."""
    return _is_marked(url) and not isinstance(url, SecretUrl)


def reveal(url: str) -> str:
    """The whole address, which is for the library that makes the request and for nothing else."""
    if lacks_secret(url):
        raise DataError("the query of this URL is not at hand; give the whole URL again")
    return url.address if isinstance(url, SecretUrl) else url


def without_secrets(text: str, address: str = "") -> str:
    """A library's message, less the secrets of the address that it was given, and those of any URL that it quotes.

    >>> without_secrets("403 for https://example.org/a.nc?sig=abc after a redirection")
    '403 for https://example.org/a.nc after a redirection'
    """
    for secret in sorted(_secrets_of(address), key=len, reverse=True):
        text = text.replace(secret, "" if secret.startswith("?") else "...")
    return _QUERY_IN_TEXT.sub(r"\1", _LOGIN.sub("", text))


def _is_marked(url: str) -> bool:
    return bool(re.search(rf"{_MARK}\Z", url))


def _public_part(address: str) -> str:
    query = _START_OF_QUERY.search(address)
    return _LOGIN.sub("", address[: query.end() - 1] if query else address)


def _secrets_of(address: str) -> set[str]:
    """The query, and each value of it and of the login, as a server may quote them."""
    start = _START_OF_QUERY.search(address)
    query = address[start.end() :] if start else ""
    values = [part.partition("=")[2] or part for part in query.split("&")]
    values += [part for login in _LOGIN.findall(address) for part in login.rstrip("@").split(":")]
    spellings = {spell(value) for value in values for spell in (str, urllib.parse.unquote, urllib.parse.unquote_plus)}
    return {value for value in spellings if len(value) >= _SHORTEST_SECRET} | ({f"?{query}"} if query else set())
