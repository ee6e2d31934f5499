"""`tsvr compare`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kernelcore.errors import UsageError
from tsvr import options
from tsvr.printing.progress import announce_compiling, progress_bar

if TYPE_CHECKING:
    from stream import Settings

_CURVE = (0.02, 0.05, 0.1, 0.25, 0.5)  # fractions kept
_SCORING_SHARE = 0.8  # of the progress bar; the rest is drawing


@options.with_settings(*options.THINNING, *options.INPUT, *options.CLUSTER)
def command(
    source: Annotated[str, typer.Argument(metavar="INPUT", help="A file or URL of observations.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="REPORT", help="The HTML page to write.")],
    settings: "Settings",
    settings_files: list[Path],
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write every score as JSON.")] = None,
    splits: Annotated[int, typer.Option(min=1, max=100, metavar="N", help="Random splits to pool.")] = 1,
) -> None:
    """Score every thinning method on one file at equal count, and write the result as a page.

    \b
    Examples:
      tsvr compare orbit.nc -o report.html
      tsvr compare orbit.nc -o report.html --resolution 100 --splits 5 --json scores.json
    """
    start = time.perf_counter()
    import stream
    import thinning
    from stream.formats.publish import check_target, publishing
    from thinning.evaluation.comparison.verdict import verdict
    from thinning.evaluation.report.page import render, text_table
    from thinning.evaluation.report.record import as_json
    from tsvr.printing.summary import as_text

    for target in filter(None, (output, json)):
        check_target(target, [source, settings.cluster.scheduler_file, *settings_files])
    if json and json.resolve() == output.resolve():
        raise UsageError("--json and --output name the same file")
    observations = stream.read(source, settings.input)
    announce_compiling()
    with stream.open_executor(settings.cluster) as executor, progress_bar("Comparing") as advance:
        table = thinning.compare(
            observations,
            settings.thinning,
            fractions=_CURVE,
            splits=splits,
            executor=executor,
            progress=lambda done: advance(_SCORING_SHARE * done),
        )
        kept = thinning.thin(observations, settings.thinning, executor=executor)
        texts = {output: render(table, kept, observations, splits)} | ({json: as_json(table, kept)} if json else {})
    for target, text in texts.items():
        with publishing(target) as temporary:
            temporary.write_text(text, encoding="utf-8", errors="replace")
    wrote = f"{' and '.join(map(str, texts))} in {time.perf_counter() - start:.1f} s"
    print(*verdict(table), "", text_table(table), "", as_text([("wrote", wrote)]), sep="\n")
