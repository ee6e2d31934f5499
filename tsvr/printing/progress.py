"""What a command says on standard error while it works."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from tsvr.printing.notes import COMPILING, note


@contextlib.contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """Give a function that takes the fraction done. The bar is drawn on a terminal only, and cleared afterwards."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=1.0)
        yield lambda done: bar.update(task, completed=done)


def announce_compiling() -> None:
    """Warn that this run will be slow, if the solvers have not been compiled yet."""
    import thinning

    if not thinning.is_compiled():
        note(COMPILING)
