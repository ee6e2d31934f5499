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
        Path, typer.Option("--output", "-o", metavar="OUT", help="CF netCDF, or as its suffix says: .csv or .parquet.")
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
    from stream.restoring import positions_for
    from stream.settings.output import OutputSettings
    from stream.writers.formats import settle_format
    from thinning.observations import DIMENSION, value_names
    from tsvr.printing.summary import as_text, rejected

    writing = settle_format(output, OutputSettings())
    check_target(output, [thinned, at, *settings_files])
    kept = stream.open_thinned(thinned)
    reading = settings.for_product(kept.attrs.get("product")).input
    check_target(output, reading.forecast)
    positions = positions_for(kept, at, reading)
    announce_compiling()
    field = thinning.restore(kept, at=positions)
    stream.write(field.assign_attrs(title="Field restored from thinned observations"), output, writing)
    blank = int(field[value_names(field)].to_dataarray().isnull().all("variable").sum())
    rows = f"{field.sizes[DIMENSION]:,} rows" + (
        f", {blank:,} of them too far from the data for a value" if blank else ""
    )
    print(as_text([("restored", rows), *rejected(positions), ("wrote", str(output))]))
