"""`tsvr thin`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tsvr import options
from tsvr.printing.progress import announce_compiling, progress_bar

if TYPE_CHECKING:
    from stream import Settings


@options.with_settings(*options.ALL)
def command(
    source: Annotated[str, typer.Argument(metavar="INPUT", help="A file or URL: netCDF, HDF5, BUFR, IODA or text.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="The file to write.")],
    settings: "Settings",
    settings_files: list[Path],
) -> None:
    """Thin one file of observations.

    \b
    Examples:
      tsvr thin orbit.nc -o thinned.nc
      tsvr thin orbit.nc -o winds.nc --resolution 100 --format ioda --error 1.5
      tsvr thin buoys.csv -o thinned.csv --var sst --keep 0.25
    """
    start = time.perf_counter()
    import stream
    import thinning
    from stream.formats.publish import check_target
    from stream.writers.formats import check_writable
    from tsvr.printing.summary import as_text, summarise

    check_target(output, [source, settings.cluster.scheduler_file, *settings_files])
    rows = stream.read_all_rows(source, settings.input) if settings.output.all_rows else None
    observations = stream.read(source, settings.input) if rows is None else stream.usable_rows(rows)
    check_writable(observations, settings.output)
    announce_compiling()
    with stream.open_executor(settings.cluster) as executor, progress_bar("Thinning") as advance:
        kept = thinning.thin(observations, settings.thinning, executor=executor, progress=advance)
    stream.write(kept if rows is None else stream.mark_rows(kept, rows), output, settings.output)
    print(as_text([*summarise(kept), ("wrote", f"{output} in {time.perf_counter() - start:.1f} s")]))
