"""Every example in the manual and in the docstrings runs, and every link leads somewhere."""

import doctest
import importlib
import inspect
import os
import re
import subprocess
import sys
import typing
from pathlib import Path
from unittest import mock

import pytest
from pydantic import BaseModel
from typer.testing import CliRunner

import stream
from stream.settings.forecast_model import ForecastModel
from stream.settings.profile import Profile
from tsvr.app import app

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
ARCHITECTURE = DOCS / "method" / "architecture.md"
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# A command with a here-document, or else a line with its continuations.
COMMAND = re.compile(r"^.*<<'END'\n(?:.*\n)*?END$|^(?:.*\\\n)*.+$", re.MULTILINE)
LIBRARIES = ("kernelcore", "thinning", "identification", "stream")
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for package in (*LIBRARIES, "tsvr")
    for path in sorted((ROOT / package).rglob("*.py"))
    if ">>> " in path.read_text()
]


def page_name(page):
    return page.relative_to(ROOT).as_posix()


def bash(script):
    result = subprocess.run(["bash", "-eo", "pipefail", "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}"
    return result.stdout


def run_command(command):
    """A plain `tsvr` command runs in this process, to save its start-up. The shell still expands its words."""
    if not command.startswith("tsvr ") or re.search(r"[|&;<>]", re.sub(r"'.*?'", "", command)):
        bash(command)
        return
    words = bash(rf"printf '%s\0' {command}").split("\0")[:-1]
    with mock.patch("sys.argv", words):  # which `submit` passes on to its job
        result = CliRunner().invoke(app, words[1:], catch_exceptions=False)
    assert result.exit_code == 0, f"{command}\n{result.output}"


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=page_name)
def test_the_examples_run_in_order(page, tmp_path, monkeypatch):
    """The examples of a page share a folder, and those in Python share their variables."""
    (tmp_path / "config").symlink_to(ROOT / "config")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    variables = {}
    for language, code in EXAMPLE.findall(page.read_text()):
        if language == "python":
            exec(code, variables)
        else:
            for command in COMMAND.findall(code):
                run_command(command)


@pytest.mark.parametrize("module", MODULES_WITH_EXAMPLES)
def test_the_examples_in_docstrings_give_what_they_show(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = doctest.testmod(importlib.import_module(module), optionflags=doctest.ELLIPSIS)
    assert results.attempted
    assert not results.failed


def has_example(thing):
    return ">>> " in (thing.__doc__ or "")


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_public_name_has_a_docstring_and_every_function_an_example(library):
    package = importlib.import_module(library)
    public = {name: getattr(package, name) for name in package.__all__}
    assert [name for name, thing in public.items() if not thing.__doc__] == []
    must_show = [name for name, thing in public.items() if inspect.isroutine(thing) or name == "Settings"]
    assert [name for name in must_show if not has_example(public[name])] == []


def tables_in(annotation):
    """The settings classes that a type is or holds, at any depth."""
    if annotation in (Profile, ForecastModel):  # a file of its own, whose parts no user builds in Python
        inner = []
    elif inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        yield annotation
        inner = [field.annotation for field in annotation.model_fields.values()]
    else:
        inner = typing.get_args(annotation)
    for each in inner:
        yield from tables_in(each)


def test_every_table_of_the_settings_has_an_example():
    tables = set(tables_in(stream.Settings))
    assert len(tables) > 5
    assert [table.__name__ for table in tables if not has_example(table)] == []


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_the_page_is_in_the_navigation_and_its_links_lead_somewhere(page):
    """The strict build of the site checks the anchors too."""
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
    if page.is_relative_to(DOCS):
        assert f"- {page.relative_to(DOCS).as_posix()}\n" in (ROOT / "mkdocs.yml").read_text()


def test_the_files_that_the_architecture_names_exist():
    paths = re.findall(r"`((?:tsvr|stream|thinning|identification|kernelcore)/[\w/.]*)`", ARCHITECTURE.read_text())
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []
