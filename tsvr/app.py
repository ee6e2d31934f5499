"""Gathers the commands, and turns errors into one line and an exit status."""

import importlib
import pkgutil
import sys

import typer

from kernelcore.errors import DataError, UsageError
from tsvr import commands

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for module in pkgutil.iter_modules(commands.__path__):
    app.command(module.name)(importlib.import_module(f"{commands.__name__}.{module.name}").command)


@app.callback()
def _root() -> None:
    """Thin satellite observations for data assimilation, and identify nonlinear systems."""


def main() -> None:
    try:
        app(prog_name="tsvr")
    except (DataError, UsageError, OSError) as error:
        print(f"tsvr: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
