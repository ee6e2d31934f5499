import json
from pathlib import Path
from typing import Annotated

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
    for failure in facts["failures"]:
        print(printable("failed        {source}: {reason} (attempt {attempts}, {at})".format(**failure)))
