"""Having lost files made again from their inputs, and telling when that has come to nothing."""

import contextlib
from collections.abc import Callable

from stream.feeds.sources import Source, look_at
from stream.formats.urls import is_url
from stream.ledger.books.granules import GranuleBook, Loss
from stream.ledger.books.windows import WindowBook
from stream.ledger.ledger import Ledger


class Losses:
    """A run tries once to make each lost file again. No window is started meanwhile, since it might lack rows."""

    def __init__(self, ledger: Ledger, granules: GranuleBook, windows: WindowBook | None) -> None:
        self.remaking: set[str] = set()  # the paths of the inputs that are being thinned again
        self._ledger = ledger
        self._granules = granules
        self._windows = windows
        self._known: set[Loss] = set()
        self._unnamed: set[Loss] = set()

    def new_inputs(self, *, are_named: bool = False) -> list[Source]:
        """The inputs that are within reach, of the files that have been lost since the last call."""
        if not self._known and not self._ledger.value("SELECT 1 FROM lost"):
            return []
        with self._ledger.transaction():
            if self._windows:
                self._windows.reopen_lost()
            losses = set(self._granules.losses())
            new = losses - self._known
            inputs = {source for loss in new for source in self._granules.inputs_of(loss)}
        self._known = losses
        self._unnamed = (self._unnamed & losses) | (set() if are_named else new)
        sources = list(filter(None, map(_as_it_is_now, sorted(inputs))))
        self.remaking.update(source.path for source in sources)
        return sources

    def given_up(self, is_pending: Callable[[str], bool]) -> list[Loss]:
        """The files that are still lost now that their inputs have been tried. Each is given once."""
        self.remaking = set(filter(is_pending, self.remaking))
        if self.remaking:
            return []
        losses = sorted(self._unnamed)
        self._unnamed.clear()
        return losses


def _as_it_is_now(source: Source) -> Source | None:
    """An input with its present stamp, or None if it is out of reach. A URL keeps the stamp of its listing."""
    with contextlib.suppress(OSError, ValueError):
        if (now := look_at(source.path)).stamp:
            return source if is_url(source.path) else now
    return None
