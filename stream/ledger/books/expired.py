"""The ledger's memory of the contents whose granules retention has deleted, so that none is published a second time.

It keeps the first bytes of each digest, all in one value of bounded size.
"""

from collections.abc import Iterable

from stream.ledger.ledger import Ledger

MOST_REMEMBERED = 100_000  # contents; the oldest give way
_MARK_BYTES = 8  # so a new content is taken for an old one less than once in 10**13 times


def remember_expired(ledger: Ledger, digests: Iterable[str]) -> None:
    """Within a transaction: note that the granules of these contents are being deleted."""
    if marks := b"".join(map(_mark, digests)):
        marks = (ledger.value("SELECT marks FROM expired") or b"") + marks
        ledger.rows("DELETE FROM expired")
        ledger.insert("expired", marks=marks[-MOST_REMEMBERED * _MARK_BYTES :])


def has_expired(ledger: Ledger, digest: str) -> bool:
    """Whether this content is remembered as that of a deleted granule."""
    return _mark(digest) in (ledger.value("SELECT marks FROM expired") or b"")


def _mark(digest: str) -> bytes:
    return bytes.fromhex(digest)[:_MARK_BYTES]
