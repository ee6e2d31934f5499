"""What the commands print. Names from a file cannot steer the terminal."""

import contextlib
import sys
import warnings
from collections.abc import Iterable, Iterator

from tsvr.printing.terminal import printable

COMPILING = "compiling the solvers, which takes up to a minute the first time"


def report(lines: Iterable[str]) -> None:
    print(*map(printable, "\n".join(lines).split("\n")), sep="\n")


def note(text: str) -> None:
    print(printable(f"tsvr: {text}"), file=sys.stderr)


@contextlib.contextmanager
def computing() -> Iterator[None]:
    """Say why the first run is slow, and afterwards give each distinct warning as a note."""
    from identification.expansion import is_compiled

    if not is_compiled():
        note(COMPILING)
    with warnings.catch_warnings(record=True) as caught:
        yield
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        note(message)
