"""`tsvr restore`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tsvr import options
from tsvr.printing.progress import announce_compiling

if TYPE_CHECKING:
    from stream import Settings


@options.with_settings(*options.INPUT)
def command(
    thinned: Annotated[str, typer.Argument(metavar="THINNED", help="A file from tsvr thin, in the cf format.")],
    at: Annotated[str, typer.Option(metavar="INPUT", help="Observations, or a table of positions.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT", help="CF netCDF, or CSV if it ends in .csv.")
    ],
    settings: "Settings",
    settings_files: list[Path],
) -> None:
    """Rebuild the field of a thinned file, one row for each usable row of another file.

    \b
    Examples:
      tsvr restore thinned.nc --at orbit.nc -o restored.nc
      tsvr restore thinned.nc --at stations.csv -o restored.csv
    """
    import stream
    import thinning
    from stream.formats.publish import check_target
    from stream.readers.positions import read_positions
    from thinning.observations import DIMENSION
    from tsvr.printing.summary import as_text, rejected

    check_target(output, [thinned, at, *settings_files])
    kept = stream.open_thinned(thinned)
    positions = read_positions(at, kept, settings.input)
    announce_compiling()
    field = thinning.restore(kept, at=positions)
    stream.write(field.assign_attrs(title="Field restored from thinned observations"), output)
    blank = max(int(column.isnull().sum()) for column in field.data_vars.values())
    rows = f"{field.sizes[DIMENSION]:,} rows" + (
        f", {blank:,} of them too far from the data for a value" if blank else ""
    )
    print(as_text([("restored", rows), *rejected(positions), ("wrote", str(output))]))
