"""The ledger's memory of the contents that have expired (see `retention`), so that none is published a second time.

A content is known by its *mark*, the first bytes of its digest. There are two lists of bounded length, in which the
oldest entries give way. "marks" has the marks alone. "paths" has, for each input whose row is gone, a hash of its path
and then the mark of what it held. So a touched file need not be fitted, and a reused name is known for one.
"""

import collections
import hashlib
from collections.abc import Iterable

from stream.ledger.ledger import Ledger, storable

MOST_REMEMBERED = 1_000_000  # entries in each list
_SHELVES = 64  # a list is spread over so many rows by the first byte of each entry, so that a look-up reads little
_MARK_BYTES = 8  # so a new content is taken for an old one less than once in 10**13 times
_PATH_BYTES = 8  # and a new path for a reused one as seldom


def remember_expired(ledger: Ledger, digests: Iterable[str]) -> None:
    """Within a transaction: note that these contents have expired."""
    _append(ledger, "marks", map(_mark, digests))


def has_expired(ledger: Ledger, digest: str) -> bool:
    """Whether this content is remembered as expired."""
    return _mark(digest) in _shelf(ledger, "marks", _mark(digest)[0])


def remember_paths(ledger: Ledger, digests: dict[str, str]) -> None:
    """Within a transaction: note the expired content at each of these paths, whose rows are being deleted."""
    remember_expired(ledger, digests.values())
    _append(ledger, "paths", (_hashed(path) + _mark(digest) for path, digest in digests.items()))


def expired_at(ledger: Ledger, path: str) -> str | None:
    """The start of the digest of the expired content that was last at a path, if that is still remembered."""
    hashed = _hashed(path)
    _, is_found, rest = _shelf(ledger, "paths", hashed[0]).rpartition(hashed)
    start = rest[:_MARK_BYTES].hex()
    return start if is_found and len(rest) >= _MARK_BYTES and has_expired(ledger, start) else None


def _append(ledger: Ledger, name: str, entries: Iterable[bytes]) -> None:
    """Add entries of one length to a list, unless it has them."""
    by_shelf = collections.defaultdict(list)
    for entry in dict.fromkeys(entries):
        by_shelf[entry[0] % _SHELVES].append(entry)
    for shelf, added in by_shelf.items():
        stored = _shelf(ledger, name, shelf)
        if new := b"".join(entry for entry in added if entry not in stored):
            room = MOST_REMEMBERED // _SHELVES * len(added[0])
            ledger.insert("remembered", list=name, shelf=shelf, entries=(stored + new)[-room:])


def _shelf(ledger: Ledger, name: str, first_byte: int) -> bytes:
    query = "SELECT entries FROM remembered WHERE list = ? AND shelf = ?"
    return ledger.value(query, name, first_byte % _SHELVES) or b""


def _hashed(path: str) -> bytes:
    return hashlib.sha256(storable(path).encode()).digest()[:_PATH_BYTES]


def _mark(digest: str) -> bytes:
    return bytes.fromhex(digest)[:_MARK_BYTES]
