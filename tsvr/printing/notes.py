"""What the commands print. Names from a file cannot steer the terminal."""

import sys
from collections.abc import Iterable

from stream.formats.secret_urls import without_secrets
from tsvr.printing.terminal import printable

COMPILING = "compiling the solvers, which takes up to a minute the first time"


def report(lines: Iterable[str]) -> None:
    """Print results on standard output."""
    print(*map(printable, "\n".join(lines).split("\n")), sep="\n")


def note(text: str) -> None:
    """Print a remark on standard error."""
    print(printable(f"tsvr: {without_secrets(text)}"), file=sys.stderr)
