"""What the commands that fill an output folder share: options, signals and logs."""

import logging
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Annotated, Any

import typer

from tsvr.options import ALL, Flag, Words
from tsvr.printing.terminal import printable

Output = Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="The folder for granules/ and windows/.")]
Inputs = Annotated[list[str], typer.Argument(metavar="INPUT...", help="Files, folders, globs or fsspec URLs.")]


def flags(panel: str, *rows: tuple[str, str, Any, str, str]) -> tuple[Flag, ...]:
    """The flags of one panel of the help, each given as its name, key, type, placeholder and text."""
    return tuple(Flag(name, key, kind, text, metavar, panel) for name, key, kind, metavar, text in rows)


SHARED = (
    *flags(
        "Windows",
        ("--window", "windows.length", str, "LENGTH", "Also write windows of observation time, such as 6h."),
        ("--step", "windows.step", str, "LENGTH", "From one window to the next; by default their length."),
        ("--offset", "windows.offset", str, "LENGTH", "Windows end this long after 00 UTC and each step from it."),
        ("--wait", "windows.wait", str, "LENGTH", "Publish a window this long after its end; 3h by default."),
    ),
    *flags(
        "Feed",
        ("--chunk", "feed.chunk", str, "LENGTH", "Cut granules into chunks, such as 3min, and thin each alone."),
        ("--include", "feed.include", Words, "PATTERN", "Take only files of such names, as in '*.nc.gz'."),
        ("--exclude", "feed.exclude", Words, "PATTERN", "Pass over files of such names."),
        ("--state-dir", "feed.state_dir", Path, "DIR", "Keep the ledger here and not in the output folder."),
        ("--timeout", "feed.timeout", str, "LENGTH", "Give up on a granule that hangs; 10min by default."),
    ),
    *ALL,
)
REPLAY = (*flags("Feed", ("--speed", "feed.speed", float, "X", "Publish at X times real time, not at once.")), *SHARED)


def stop_on_signals() -> threading.Event:
    """The first SIGTERM or Ctrl-C lets the work in flight finish. A second Ctrl-C ends at once, which is safe too."""
    stop = threading.Event()

    def ask_to_stop(number: int, _: object) -> None:
        if stop.is_set() and number == signal.SIGINT:
            os._exit(128 + number)
        # From another thread, since the interrupted code may be holding the event's lock.
        threading.Thread(target=stop.set).start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, ask_to_stop)
    return stop


def log_as_json() -> None:
    """One object a line on standard error, for everything from information up."""
    import structlog

    formatter = structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[
            structlog.processors.TimeStamper("iso", key="time"),
            structlog.stdlib.add_log_level,
            structlog.stdlib.ExtraAdder(),
            structlog.processors.format_exc_info,
        ],
        processor=structlog.processors.JSONRenderer(),
    )
    _log_to_standard_error(formatter, logging.INFO)


def log_as_text() -> None:
    """Warnings and errors, as lines for a person."""

    class Plain(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            facts = [getattr(record, key) for key in ("source", "window", "reason") if hasattr(record, key)]
            return printable(": ".join(["tsvr", record.getMessage(), *facts]))

    _log_to_standard_error(Plain(), logging.WARNING)


def _log_to_standard_error(formatter: logging.Formatter, level: int) -> None:
    class Current(logging.StreamHandler):
        """Follows `sys.stderr`, which a progress bar replaces in order to stay below the messages."""

        def emit(self, record: logging.LogRecord) -> None:
            self.stream = sys.stderr
            super().emit(record)

    handler = Current()
    handler.setFormatter(formatter)
    logging.getLogger().addHandler(handler)
    logging.getLogger("stream").setLevel(level)
    logging.captureWarnings(True)
