"""The caller's side of another process that runs functions for it: the template, or a child."""

import math
import os
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from kernelcore.errors import DataError

_LOOK_EVERY = 0.25  # seconds between looks at whether a call's time counts
_DIED = "its process crashed or was killed, perhaps for lack of memory"


class Outcome(NamedTuple):
    """What a call returned or raised."""

    result: Any = None
    error: Exception | None = None
    is_sound: bool = True  # whether the process may be used again


class Process:
    """Functions are named as "module:function", so that the caller need not import their libraries.

    There are two private connections. One carries the calls. The other is the *lifeline*: the process ends as soon as
    that is closed or written to, and so cannot outlive its caller.
    """

    untimed = ""  # while there is a file of this name, the deadline of a call stands still

    def __init__(self, calls: Connection, lifeline: Connection) -> None:
        self._calls = calls
        self._lifeline = lifeline
        self._is_sound = True

    @property
    def is_usable(self) -> bool:
        """The process sends nothing on the lifeline, so that is readable only once it has died."""
        return self._is_sound and not self._lifeline.poll()

    def call(self, function: str, *arguments: Any, timeout: float | None = None) -> Any:
        """Give the result of a function, or raise its error."""
        self._send(function, *arguments)
        return self._receive(timeout)

    def _send(self, function: str, *arguments: Any) -> None:
        self._is_sound = False
        try:
            self._calls.send((function, arguments))
        except ConnectionError:
            raise ChildProcessError(_DIED) from None

    def _receive(self, timeout: float | None) -> Any:
        left = timeout or math.inf
        while not self._calls.poll(min(left, _LOOK_EVERY)):
            if not os.path.exists(self.untimed):  # noqa: PTH110 - pathlib takes "" for the present folder
                left -= _LOOK_EVERY
            if left <= 0:
                raise DataError(f"hung, or took more than {timeout:g} s (feed.timeout)")
        try:
            outcome: Outcome = self._calls.recv()
        except (EOFError, OSError):
            raise ChildProcessError(_DIED) from None
        self._is_sound = outcome.is_sound
        if outcome.error:
            raise outcome.error
        return outcome.result
