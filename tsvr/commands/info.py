"""`tsvr info`."""

from typing import TYPE_CHECKING, Annotated

import typer

from tsvr import options

if TYPE_CHECKING:
    from stream import Settings


@options.with_settings(*options.INPUT)
def command(
    source: Annotated[str, typer.Argument(metavar="INPUT", help="Observations, or a thinned file.")],
    settings: "Settings",
) -> None:
    """Show what a file is recognised as, how it will be read and what its flags reject.

    \b
    Examples:
      tsvr info orbit.nc
      tsvr info swath.h5 --product my-profile.toml
    """
    from tsvr.printing.inspection import inspect
    from tsvr.printing.summary import as_text

    for line in inspect(source, settings):
        print(as_text([line]))
