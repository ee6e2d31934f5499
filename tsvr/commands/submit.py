"""`tsvr submit`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from kernelcore.errors import UsageError
from tsvr import runs
from tsvr.options import with_settings
from tsvr.printing.notes import note

if TYPE_CHECKING:
    from stream import Settings


@with_settings(*runs.REPLAY)
def command(
    inputs: runs.Inputs,
    output: runs.Output,
    settings: "Settings",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the job script and submit nothing.")] = False,
) -> None:
    """Send a whole replay, its driver included, to the batch system of the settings, so that you can log out.

    Example: tsvr submit archive/ -o thinned --config config/slurm.toml
    """
    if not (jobs := settings.cluster.jobs):
        raise UsageError("name the batch system in a [cluster.jobs] table, as config/slurm.toml does")
    from stream.feeds.sources import normalise
    from stream.formats.secret_urls import hide
    from stream.parallel.cluster.jobs import driver_script, submit
    from stream.runs.inputs import list_archive, open_lister

    words = [word for word in sys.argv[sys.argv.index("submit") + 1 :] if word != "--dry-run"]
    replay = [sys.executable, "-P", "-m", "tsvr", "replay"]
    script = driver_script(jobs, [*replay, *words])
    if dry_run:
        print(shown := driver_script(jobs, [*replay, *map(hide, words)]), end="")
        if shown != script:
            note("the queries of URLs are hidden here; the script that is submitted has them")
        return
    list_archive(list(map(normalise, inputs)), open_lister(output, settings))  # a typo shows now, not after the queue
    print(submit(jobs, script))
