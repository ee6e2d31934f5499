"""The ledger's memory of the inputs that have expired (see `retention`), so that none is published a second time.

A row of the table `expired` holds hashes of an input's content, path and stamp. The content makes a copy known under
any name, and the other two spare a file that stays in the feed from being opened. The hashes have 64 bits, so among a
million rows a new input is taken for an old one less than once in 10**13 times.
"""

import hashlib
from collections.abc import Callable, Iterable

from stream.feeds.sources import Source
from stream.ledger.ledger import Ledger, storable

MOST_REMEMBERED = 1_000_000  # rows, besides those of files that are still in the feed
HASH_BYTES = 8

Listing = Callable[[], Iterable[Source] | None]  # gives the files of a feed, or None if that cannot be told now


def remember_contents(ledger: Ledger, digests: Iterable[str]) -> None:
    """Within a transaction: note that these contents have expired."""
    statement = "INSERT INTO expired (content) SELECT ?1 WHERE NOT EXISTS (SELECT 1 FROM expired WHERE content = ?1)"
    ledger.run_for_each(statement, ((_shortened(digest),) for digest in digests))


def remember_input(ledger: Ledger, source: Source, digest: str | None) -> None:
    """Within a transaction: note that this version of a file has expired. Its path's earlier content stays known."""
    content = _shortened(digest) if digest else None
    path = _hashed(source.path)
    ledger.rows("UPDATE expired SET path = NULL, stamp = NULL WHERE path = ?", path)
    # The plus keeps SQLite from searching by the path, which very many rows may lack.
    ledger.rows("DELETE FROM expired WHERE content = ? AND +path IS NULL", content)
    ledger.rows("INSERT INTO expired (content, path, stamp) VALUES (?, ?, ?)", content, path, _hashed(source.stamp))


def has_expired(ledger: Ledger, digest: str) -> bool:
    """Whether this content is remembered as expired."""
    return bool(ledger.value("SELECT 1 FROM expired WHERE content = ? LIMIT 1", _shortened(digest)))


def is_expired_input(ledger: Ledger, source: Source) -> bool:
    """Whether this very version of a file is remembered as expired."""
    return ledger.value("SELECT stamp FROM expired WHERE path = ?", _hashed(source.path)) == _hashed(source.stamp)


def expired_at(ledger: Ledger, path: str) -> str | None:
    """The start of the digest of the expired content that was last at a path, if that is remembered."""
    content = ledger.value("SELECT content FROM expired WHERE path = ?", _hashed(path))
    return None if content is None else content.to_bytes(HASH_BYTES, signed=True).hex()


def forget_oldest(ledger: Ledger, listing: Listing) -> None:
    """Within a transaction: delete the rows before the latest million, except those of files that are in the feed."""
    oldest = ledger.rows("SELECT number, path FROM expired ORDER BY number DESC LIMIT -1 OFFSET ?", MOST_REMEMBERED)
    if oldest and (sources := listing()) is not None:
        listed = {_hashed(source.path) for source in sources}
        gone = ((number,) for number, path in oldest if path not in listed)
        ledger.run_for_each("DELETE FROM expired WHERE number = ?", gone)


def as_number(hashed: bytes) -> int:
    """The start of a hash as an integer, which SQLite stores in the least room."""
    return int.from_bytes(hashed[:HASH_BYTES], signed=True)


def _hashed(text: str) -> int:
    return as_number(hashlib.sha256(storable(text).encode()).digest())


def _shortened(digest: str) -> int:
    return as_number(bytes.fromhex(digest))
