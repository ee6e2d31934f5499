"""A Markdown extension that fills in the reference pages from the code.

A page asks for the commands with the line `<!-- commands -->`, and for a package with `<!-- package NAME -->`.
"""

import html
import importlib
import inspect
import re
import textwrap
from typing import Any

import typer
from markdown import Extension, Markdown
from markdown.preprocessors import Preprocessor

from tsvr.app import app

_KEEP_LINES = "\b\n"  # how a command's help marks a paragraph that must not be wrapped
_BEFORE_OTHERS = 100  # a priority, so that the text that is filled in is read like the rest of the page
_NO_MEMBERS = "\n    options:\n      members: false"


class _Filling(Preprocessor):
    def run(self, lines: list[str]) -> list[str]:
        return _filled("\n".join(lines)).split("\n")


class _Reference(Extension):
    def extendMarkdown(self, md: Markdown) -> None:
        md.preprocessors.register(_Filling(md), "reference", _BEFORE_OTHERS)


makeExtension = _Reference  # the name by which Markdown finds it


def _filled(markdown: str) -> str:
    markdown = re.sub(r"^<!-- commands -->$", lambda _: _commands(), markdown, flags=re.MULTILINE)
    return re.sub(r"^<!-- package (\w+) -->$", lambda found: _package(found[1]), markdown, flags=re.MULTILINE)


def _package(package: str) -> str:
    """An instruction to mkdocstrings for each public name. Of a module, only the docstring is shown."""
    library = importlib.import_module(package)
    return "\n\n".join(
        f"::: {package}.{name}" + (_NO_MEMBERS if inspect.ismodule(getattr(library, name)) else "")
        for name in sorted(library.__all__, key=str.lower)
    )


def _commands() -> str:
    """A section for each command. A group of options that an earlier command has too becomes a link to it."""
    group: Any = typer.main.get_command(app)
    first_with: dict[str, str] = {}
    parts = []
    for name, command in group.commands.items():
        arguments = [each.metavar or each.name.upper() for each in command.params if _is_argument(each)]
        parts += [f"## tsvr {name}", f"```text\n{' '.join(['tsvr', name, *arguments])} [OPTIONS]\n```"]
        parts += map(_paragraph, command.help.split("\n\n"))
        for panel, table in _tables(command).items():
            if panel and first_with.setdefault(table, name) != name:
                parts.append(f"**{panel}:** the options of [`tsvr {first_with[table]}`](#tsvr-{first_with[table]}).")
            else:
                parts.append(f"| {panel or 'Option'} | Meaning |\n| --- | --- |\n{table}")
    return "\n\n".join(parts)


def _paragraph(text: str) -> str:
    if not text.startswith(_KEEP_LINES):
        return html.escape(text, quote=False)
    heading, _, lines = text.removeprefix(_KEEP_LINES).partition("\n")
    return f"{heading}\n\n```text\n{textwrap.dedent(lines)}\n```"


def _tables(command: Any) -> dict[str, str]:
    """The rows for each panel of `--help`. The common options come first, under the name ""."""
    shown = sorted((each for each in command.params if not each.hidden), key=lambda each: bool(each.rich_help_panel))
    rows: dict[str, list[str]] = {}
    for parameter in shown:
        rows.setdefault(parameter.rich_help_panel or "", []).append(_row(parameter))
    return {panel: "\n".join(lines) for panel, lines in rows.items()}


def _row(parameter: Any) -> str:
    spelling = parameter.metavar or parameter.name.upper()
    meaning = html.escape(parameter.help or "", quote=False).replace("|", r"\|")
    if not _is_argument(parameter):
        flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
        spelling = flags if parameter.is_flag else f"{flags} {spelling}"
        if parameter.required:
            meaning += " Required."
        elif parameter.show_default and not parameter.is_flag and parameter.default is not None:
            meaning += f" Default: `{parameter.default}`."
    return f"| `{spelling}` | {meaning} |"


def _is_argument(parameter: Any) -> bool:
    return parameter.param_type_name == "argument"
