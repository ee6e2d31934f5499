"""`tsvr plot`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kernelcore.errors import UsageError
from tsvr import options
from tsvr.printing.pictures import check_picture, save_picture
from tsvr.printing.progress import announce_compiling

if TYPE_CHECKING:
    from stream import Settings


@options.with_settings(*options.INPUT)
def command(
    thinned: Annotated[str, typer.Argument(metavar="THINNED", help="A file from tsvr thin, in the cf format.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="A .png, .pdf, .svg, .jpg or .webp.")],
    settings: "Settings",
    settings_files: list[Path],
    source: Annotated[
        str | None, typer.Option("--input", metavar="INPUT", help="What was thinned, to show before and after.")
    ] = None,
    show: Annotated[str | None, typer.Option(metavar="NAME", help="By default wind speed, or the first.")] = None,
    centre: Annotated[
        str | None, typer.Option(metavar="LAT,LON", help="Of the close-up; by default the liveliest.")
    ] = None,
    width: Annotated[float | None, typer.Option(metavar="KM", help="Of the close-up.")] = None,
    diagnostics: Annotated[bool, typer.Option("--diagnostics", help="Add contours and histograms.")] = False,
    dpi: Annotated[int, typer.Option(min=30, max=600, metavar="N", help="The figure is 12 inches wide.")] = 125,
) -> None:
    """Draw a thinned file. With its input, draw before and after and print the accuracy.

    \b
    Examples:
      tsvr plot thinned.nc -o kept.png
      tsvr plot thinned.nc --input orbit.nc -o storm.png --centre=-55,170 --diagnostics
    """
    check_picture(output)
    middle = _lat_lon(centre) if centre else None

    import stream
    from stream.formats.publish import check_target
    from stream.restoring import positions_for
    from thinning.evaluation.plots.figures import draw
    from thinning.evaluation.plots.scene import Scene
    from tsvr.printing.scores import describe_accuracy
    from tsvr.printing.summary import as_text

    check_target(output, [thinned, source, *settings_files])
    kept = stream.open_thinned(thinned)
    reading = settings.for_product(kept.attrs.get("product")).input
    check_target(output, reading.forecast)
    observations = positions_for(kept, source, reading) if source else None
    announce_compiling()
    scene = Scene(kept, observations, show, middle, width)
    save_picture(draw(scene, diagnostics), output, dpi)
    accuracy = describe_accuracy(scene.restored, scene.observed) if source else []
    print(as_text([*accuracy, ("wrote", str(output))]))


def _lat_lon(text: str) -> tuple[float, float]:
    try:
        lat, lon = map(float, text.split(","))
    except ValueError:
        raise UsageError(f"--centre is LAT,LON in degrees north and east, such as -55,170, not {text!r}") from None
    return lat, lon
