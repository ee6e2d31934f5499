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

_SCORING_SHARE = 0.8  # of the progress bar; the rest is drawing


@options.with_settings(*options.THINNING, *options.INPUT, *options.CLUSTER)
def command(
    source: Annotated[str, typer.Argument(metavar="INPUT", help="A file or URL of observations.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="REPORT", help="The HTML page to write.")],
    settings: "Settings",
    settings_files: list[Path],
    against: Annotated[
        str | None, typer.Option(metavar="METHOD", help="What you do today, for the verdict; superob by default.")
    ] = None,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write every score as JSON.")] = None,
    splits: Annotated[
        int | None,
        typer.Option(min=1, max=100, metavar="N", help="Splits to pool; 1, or more for a small file."),
    ] = None,
) -> None:
    """Score every thinning method on one file at equal count, and write the result as a page.

    \b
    Examples:
      tsvr compare orbit.nc -o report.html
      tsvr compare orbit.nc -o report.html --resolution 100 --against box --json scores.json
    """
    start = time.perf_counter()
    import stream
    from stream.formats.publish import check_target, publishing
    from thinning.evaluation.report.findings import examine
    from thinning.evaluation.report.page import render
    from thinning.evaluation.report.record import as_json
    from tsvr.printing.scores import comparison_table
    from tsvr.printing.summary import as_text

    targets = [output, json] if json else [output]
    for target in targets:
        check_target(target, [source, settings.cluster.scheduler_file, *settings_files])
    if json and json.resolve() == output.resolve():
        raise UsageError("--json and --output name the same file")
    observations = stream.read(source, settings)
    settings = settings.for_product(observations.attrs.get("product"))
    for target in targets:
        check_target(target, settings.input.forecast)
    announce_compiling()
    with stream.open_executor(settings.cluster) as executor, progress_bar("Comparing") as advance:
        findings = examine(
            observations,
            settings.thinning,
            rival=against,
            splits=splits,
            executor=executor,
            progress=lambda done: advance(_SCORING_SHARE * done),
        )
        texts = {output: render(findings)} | ({json: as_json(findings)} if json else {})
    for target, text in texts.items():
        with publishing(target) as temporary:
            temporary.write_text(text, encoding="utf-8", errors="replace")
    wrote = f"{' and '.join(map(str, texts))} in {time.perf_counter() - start:.1f} s"
    print(*findings.verdict, "", comparison_table(findings), "", as_text([("wrote", wrote)]), sep="\n")
