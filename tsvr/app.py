"""Gathers the commands, and turns errors into one line and an exit status."""

import atexit
import gc
import importlib
import sys
from typing import Annotated

import typer

from kernelcore.errors import DataError, UsageError
from tsvr.printing.notes import note

PANELS = {
    "One file": ("thin", "restore", "info", "compare", "plot", "simulate"),
    "Archives and feeds": ("replay", "watch", "status", "submit"),
    "Identification": ("identify", "predict", "select"),
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for panel, names in PANELS.items():
    for name in names:
        app.command(name, rich_help_panel=panel)(importlib.import_module(f"tsvr.commands.{name}").command)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("tsvr"))
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Thin satellite observations for data assimilation, and identify nonlinear systems."""


def main() -> None:
    # Collecting while the libraries load, and again at exit, would be a quarter of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="tsvr")
    except (DataError, UsageError, OSError, MemoryError) as error:
        note(str(error) or "out of memory")
        sys.exit(2 if isinstance(error, UsageError) else 1)
