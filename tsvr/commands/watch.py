"""`tsvr watch`."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from tsvr import runs
from tsvr.options import Words, with_settings

if TYPE_CHECKING:
    from stream import Settings

_FEED = "A folder, glob, fsspec URL or WIS2 broker (mqtts://HOST); - reads paths on standard input."
_DAEMON = runs.flags(
    "Daemon",
    ("--topic", "feed.topics", Words, "TOPIC", "Subscribe to this topic of a WIS2 broker; repeat for several."),
    ("--settle", "feed.settle", str, "SECONDS", "Take a file once it has not changed for this long; 5 by default."),
    ("--poll", "feed.poll", str, "SECONDS", "Between listings; 0.5 for a folder and 10 for a URL by default."),
    ("--cutoff", "windows.cutoff", str, "LENGTH", "Take late data this long after a window's end; 24h by default."),
    ("--forecast-wait", "feed.forecast_wait", str, "LENGTH", "Then thin without a late forecast; 30min by default."),
    ("--retain", "feed.retain", str, "LENGTH", "Delete output this long after publishing it; never by default."),
    ("--metrics-port", "feed.metrics_port", int, "N", "Serve /metrics and /health on this port of loopback."),
)


@with_settings(*_DAEMON, *runs.SHARED)
def command(
    feed: Annotated[str, typer.Argument(metavar="FEED", help=_FEED)],
    output: runs.Output,
    settings: "Settings",
) -> None:
    """Thin a live feed as it arrives, until SIGTERM or Ctrl-C. Logs are JSON, on standard error.

    Example: tsvr watch /data/ascat -o thinned --window 6h --step 3h --metrics-port 9464
    """
    stop = runs.stop_on_signals()
    from stream.runs.watch import watch

    runs.log_as_json()
    # Unbuffered, because Python cannot exit while a thread is blocked on the lock of a buffered stdin.
    source = map(os.fsdecode, os.fdopen(0, "rb", buffering=0, closefd=False)) if feed == "-" else feed
    tally = watch(source, output, settings, stop=stop)
    if (tally.events["failed"] or tally.window_failures) and not stop.is_set():
        raise typer.Exit(1)
