"""`tsvr identify`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kernelcore.errors import DataError, UsageError
from tsvr import records
from tsvr.clock import TimeFormatOption, TimeOption, find_clock, is_counter
from tsvr.printing import notes
from tsvr.printing.pictures import check_picture, save_picture

if TYPE_CHECKING:
    import numpy as np

    from identification import NARX
    from stream.formats.tables import TextTable

_HOLDOUT = 0.3


def command(
    sources: Annotated[list[str], typer.Argument(metavar="DATA...", help="Tables with a row for each sample.")],
    output: Annotated[str, typer.Option(metavar="NAME", help="The column to model.")],
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input", metavar="NAME", help="A column that drives it; repeat for more. By default the other one."
        ),
    ] = None,
    no_input: Annotated[bool, typer.Option("--no-input", help="Model the output from its own past alone.")] = False,
    y_lags: Annotated[
        str | None, typer.Option(metavar="LAGS", help="3 (for 1-3), 2-4 or 1,2,5. By default found.")
    ] = None,
    u_lags: Annotated[
        list[str] | None, typer.Option(metavar="LAGS", help="Likewise, and may hold 0. Once, or once for each input.")
    ] = None,
    solver: Annotated[str | None, typer.Option(metavar="NAME", help="lssvr (the default), lp or svr.")] = None,
    kernel: Annotated[str | None, typer.Option(metavar="NAME", help="Search one family, such as wavelet.")] = None,
    horizon: Annotated[
        int | None, typer.Option(metavar="N", help="Judge runs of N steps, for a plant that cannot run free.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Settings in TOML; options override them.")
    ] = None,
    holdout: Annotated[
        float | None,
        typer.Option(
            min=0, max=0.9, metavar="SHARE", help=f"Validate on this last part of each file; by default {_HOLDOUT}."
        ),
    ] = None,
    test_rows: Annotated[
        str | None,
        typer.Option(metavar="A:B", help="Or on the samples from A up to B, counted from 0, and fit those before."),
    ] = None,
    tests: Annotated[list[str] | None, typer.Option("--test", metavar="FILE", help="Or on another file.")] = None,
    time: TimeOption = None,
    time_format: TimeFormatOption = None,
    model_file: Annotated[
        Path | None,
        typer.Option("--model", "-o", metavar="FILE", help="Where to save it; by default DATA-model.json, here."),
    ] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="By default a .png named as the model.")] = None,
) -> None:
    """Fit a nonlinear model to measured inputs and an output, validate it beside a linear one, and save it.

    \b
    Examples:
      tsvr identify plant.csv --input u --output y
      tsvr identify day1.csv day2.csv --input valve --input heat --output level --y-lags 2 --u-lags 1-4 -o level.json
    """
    model_file = model_file or Path(f"{Path(sources[0]).stem}-model.json")
    plot = plot or model_file.parent / f"{model_file.stem}.png"
    check_picture(plot)
    if plot.resolve() == model_file.resolve():
        raise UsageError("the model and the plot need different files")
    if (holdout is not None) + bool(test_rows) + bool(tests) > 1 or (no_input and inputs):
        raise UsageError("give one of --holdout, --test-rows and --test, and one of --input and --no-input")
    options: dict[str, Any] = {
        "y_lags": y_lags and records.parse_lags(y_lags, "--y-lags"),
        "u_lags": [_input_lags(text) for text in u_lags or []] or None,
        "solver": solver and solver.lower(),
        "kernel": kernel and kernel.lower(),
        "horizon": horizon,
    }

    import numpy as np
    import pandas as pd

    from identification.narx.validation import validate
    from identification.plots import draw_validation
    from stream.formats.publish import check_target, publishing
    from stream.formats.tables import read_table

    model, files = _unfitted(config, options), [*sources, *(tests or [])]
    for target in (model_file, plot):
        check_target(target, [*files, config])
    if len({Path(file).resolve() for file in files}) < len(files):
        raise UsageError("a file is given twice, so the model would be judged on the rows that it was fitted on")
    tables = [read_table(file) for file in files]
    names = [tables[0].find(output), *records.find_columns(tables[0], inputs or [])]
    if names[0] in names[1:]:
        raise UsageError(f"{names[0]!r} is the output, and cannot be an input too")
    clocks = [find_clock(table, names, time, time_format) for table in tables]
    step, timed = next(
        ((clock.step, file) for clock, file in zip(clocks, files, strict=True) if clock.step), (None, "")
    )
    for clock, file in zip(clocks, files, strict=True):
        clock.check_step(file, step, timed)
    if not inputs and not no_input:
        names += _only_input(tables[0], [names[0], clocks[0].name])

    stretches = []
    for number, (table, clock) in enumerate(zip(tables, clocks, strict=True)):
        breaks = clock.breaks
        share = float(number >= len(sources)) if tests else _HOLDOUT if holdout is None else holdout
        first, last = _held_out_rows(len(table), share, test_rows)
        records.note_spikes(table, names, values := records.numbers(table, names))
        marked = np.column_stack([values, np.arange(len(table)) >= first])[:last]
        stretches.append(np.insert(marked, [*breaks[breaks < last], last], np.nan, axis=0))
    joined = np.vstack(stretches)[:-1]
    signals, held_out = joined[:, :-1], joined[:, -1] == 1
    training = np.where(held_out[:, None], np.nan, signals)

    frame = pd.DataFrame(training, columns=names)
    with records.computing():
        model.fit(frame[names[1:]], frame[names[0]], time_step=step)
        validation = validate(model, training, signals, held_out if held_out.any() else ~held_out)
        where = f"{validation.scored:,} {'held-out' if held_out.any() else 'training'} samples"
        with publishing(model_file) as temporary:
            model.save(temporary)
        save_picture(draw_validation(validation, where), plot)
    fitted = f"fitted on {model.model_.pairs:,} samples{_gaps(signals)}"
    lines = [fitted, model.summary(), "", f"on {where}:", validation.table(), "", f"wrote {model_file} and {plot}"]
    notes.report(lines)


def _input_lags(text: str) -> list[int]:
    lags = records.parse_lags(text, "--u-lags")
    return (list(range(1, lags + 1)) or [0]) if isinstance(lags, int) else lags


def _unfitted(config: Path | None, options: dict[str, Any]) -> NARX:
    from identification import NARX

    settings = {}
    if config:
        from stream.settings.toml import read_toml

        settings = read_toml(config)
    return NARX(**settings | {name: value for name, value in options.items() if value is not None})


def _only_input(table: TextTable, taken: list[str | None]) -> list[str]:
    from stream.formats.tables import listing

    others = [name for name in table.names if name not in taken]
    signals = [name for name in others if table.is_numeric(name) and not is_counter(table, name)]
    signals = signals or list(filter(table.is_switch, others))
    if others and len(signals) != 1:
        raise UsageError(f"name the inputs with --input, from {listing(signals or others)}, or give --no-input")
    return signals


def _held_out_rows(rows: int, share: float, span: str | None) -> tuple[int, int]:
    if span is None:
        return rows - round(share * rows), rows
    ends = re.fullmatch(r"(\d+):(\d*)", span.strip())
    if not ends:
        raise UsageError(f"--test-rows is A:B or A:, such as 154:244, not {span!r}")
    if not 0 < int(ends[1]) < int(ends[2] or rows) <= rows:
        raise DataError(f"--test-rows {span} must leave samples to fit and to test, and there are {rows}")
    return int(ends[1]), int(ends[2] or rows)


def _gaps(signals: np.ndarray) -> str:
    from identification.data.records import unbroken_lengths

    stretches = int((unbroken_lengths(signals) == 1).sum())
    return f"; the data are in {stretches:,} unbroken stretches" if stretches > 1 else ""
