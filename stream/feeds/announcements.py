"""A feed that names its files, one a line, as LDM, posttroll and WIS2 clients can."""

import os
import queue
import threading
from collections.abc import Iterable, Iterator

_MAX_UNREAD = 10_000


class Announcements:
    """Lines that name files, read by a thread so that a silent sender blocks nothing. A fast one is made to wait."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines: queue.Queue[str | None] = queue.Queue(_MAX_UNREAD)
        self.ended = False
        threading.Thread(target=self._read, args=(lines,), name="announcements", daemon=True).start()

    def take(self) -> Iterator[str]:
        for _ in range(self._lines.qsize()):
            if (line := self._lines.get()) is None:
                self.ended = True
            else:
                yield line

    def _read(self, lines: Iterable[str]) -> None:
        try:
            for line in lines:
                if path := os.fspath(line).strip().removeprefix("\ufeff"):
                    self._lines.put(path)
        finally:
            self._lines.put(None)
