"""`tsvr status`."""

import json
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from tsvr.printing.terminal import printable

_STATES = {True: "running", False: "not running", None: "unknown"}


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The output folder of a replay or a watch.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with the folder's settings.")] = False,
) -> None:
    """Show what has been done in an output folder, and what has failed.

    Example: tsvr status thinned
    """
    from stream.ledger.status import status

    facts = status(folder)
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    print(f"state         {_STATES[facts['running']]}")
    for table, last in (("granules", "last_published"), ("observations", ""), ("windows", "last_window_end")):
        told = [f"{count:,} {name.replace('_', ' ')}" for name, count in facts[table].items() if count]
        print(f"{table:<14}{', '.join(told) or 'none'}" + (f"; latest {facts[last]}" if facts.get(last) else ""))
    for name, product in facts["products"].items():
        print(printable(f"product       {name}: {_describe(product)}"))
        for variable, figures in product["departures"].items():
            print(printable(f"  departures  {variable}: {_describe_departures(figures)}"))
    for loss in facts["lost"]:
        print(printable("lost          {file}; give {source} again to make it anew".format(**loss)))
    for source in facts["not_in_windows"]:
        print(printable(f"no windows    {source} was thinned before there were any; give it again to add its rows"))
    for failure in facts["failures"]:
        print(printable("failed        {source}: {reason} (attempt {attempts}, {at})".format(**failure)))


def _describe(product: dict[str, Any]) -> str:
    if not product["last_published"]:
        return "no granule yet"
    idle = timedelta(seconds=round(product["idle_seconds"]))
    return f"{product['granules']:,} thinned; latest {product['last_published']}, {idle} ago"


def _describe_departures(figures: dict[str, Any]) -> str:
    stages = (stage for stage in ("input", "kept") if stage in figures)
    told = "; ".join("{} mean {mean:+.3g}, RMS {rms:.3g}".format(stage, **figures[stage]) for stage in stages)
    return f"{told} ({figures['units']})" if figures["units"] else told
