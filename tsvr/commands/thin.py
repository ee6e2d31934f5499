"""`tsvr thin`."""

import gc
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
    sources: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Files or URLs: netCDF, HDF, BUFR, DART, Zarr or tables.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="The file to write.")],
    settings: "Settings",
    settings_files: list[Path],
) -> None:
    """Thin observations into one file. Inputs of one kind share its budget and its spacing.

    \b
    Examples:
      tsvr thin orbit.nc -o thinned.nc
      tsvr thin orbit.nc -o winds.nc --resolution 100 --format ioda --error 1.5
      tsvr thin metop-b.nc metop-c.nc -o winds.nc --forecast gfs/ --min-spacing 75
      tsvr thin obs_seq.final -o obs_seq.out --var AIRS_TEMPERATURE --keep 0.5
      tsvr thin buoys.csv -o thinned.csv --var sst --keep 0.25
    """
    start = time.perf_counter()
    gc.set_threshold(100_000)  # at Python's 700, a tenth of the run goes on searching new objects for garbage
    from stream.formats.publish import check_target
    from stream.loading import load_for_file
    from stream.parallel.threads import local_cores
    from stream.pipeline import thin_file
    from thinning.first_run import share_compiling
    from tsvr.printing.kinds import summarise_file
    from tsvr.printing.summary import as_text

    check_target(output, [*sources, settings.cluster.scheduler_file, *settings_files])
    granule = load_for_file(sources, settings, output)
    announce_compiling()
    share_compiling(granule.observations, granule.settings.thinning, local_cores(settings.cluster))
    with progress_bar("Thinning") as advance:
        thinned = thin_file(granule, output, advance)
    print(as_text([*summarise_file(granule, thinned), ("wrote", f"{output} in {time.perf_counter() - start:.1f} s")]))
