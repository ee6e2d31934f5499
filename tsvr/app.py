"""Gathers the commands, and turns errors into one line and an exit status."""

import importlib
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from kernelcore.errors import DataError, UsageError
from stream.formats.secret_urls import hide, without_secrets
from tsvr.printing.notes import note

PANELS = {
    "One file": ("thin", "restore", "info", "compare", "plot", "simulate"),
    "Archives and feeds": ("replay", "watch", "status", "submit"),
    "Identification": ("identify", "predict", "select"),
    "Installation": ("compile",),
}


def _without_type_of_switches(parameters: list[Any]) -> list[Any]:
    """Typer would show each switch, `--help` among them, as taking a <bool>."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = " "
    return parameters


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_type_of_switches(super().get_params(ctx))

    def invoke(self, ctx: Any) -> Any:
        """A command gets the URLs of its inputs in the form that is safe to print."""
        for parameter in self.params:
            if parameter.param_type_name == "argument" or parameter.metavar in ("INPUT", "FILE"):
                given = ctx.params.get(parameter.name)
                ctx.params[parameter.name] = list(map(hide, given)) if isinstance(given, list | tuple) else hide(given)
        return super().invoke(ctx)


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_type_of_switches(super().get_params(ctx))

    def invoke(self, ctx: Any) -> Any:
        """Typer's message about a wrong word quotes that word, which may be a URL."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(message := vars(error).get("message"), str):
                vars(error)["message"] = without_secrets(message)
            raise


app = typer.Typer(cls=_Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for panel, names in PANELS.items():
    for name in names:
        command = importlib.import_module(f"tsvr.commands.{name}").command
        app.command(name, cls=_Command, rich_help_panel=panel)(command)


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
    """Run the command that the arguments name."""
    try:
        app(prog_name="tsvr")
    except (DataError, UsageError, OSError, MemoryError) as error:
        note(str(error) or "out of memory")
        sys.exit(2 if isinstance(error, UsageError) else 1)
