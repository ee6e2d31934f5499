"""Sharing downloads among caches, so that one that is slow or silent holds up only its own data."""

from collections.abc import Collection

PER_HOST = 8
_SHARED = 32  # downloads in all; beyond them only a host that has none gets one
_MOST = 128


def has_slot(host: str, running: Collection[str]) -> bool:
    """Whether a download from a host may start, given the host of each download that is running."""
    own = sum(each == host for each in running)
    return own < PER_HOST and len(running) < (_SHARED if own else _MOST)
