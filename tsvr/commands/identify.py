"""`tsvr identify`."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from kernelcore.errors import DataError, UsageError
from tsvr import records
from tsvr.clock import TimeFormatOption, TimeOption, find_clock, is_counter
from tsvr.printing import notes
from tsvr.printing.pictures import check_picture, save_picture

if TYPE_CHECKING:
    import numpy as np

    from identification import NARX
    from identification.data.clock import Clock
    from tsvr.records import Table

_HOLDOUT = 0.3


class _Experiment(NamedTuple):
    """The signals of one file, the outputs first."""

    file: str
    table: Table
    names: list[str]
    clock: Clock
    is_test: bool


def command(
    sources: Annotated[
        list[str], typer.Argument(metavar="DATA...", help="Tables with a row for each sample, or .mat files.")
    ],
    outputs: Annotated[
        list[str], typer.Option("--output", metavar="NAME", help="The column to model; repeat for more.")
    ],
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
    kernel: Annotated[
        str | None, typer.Option(metavar="NAME", help="Search one family, such as wavelet or metric.")
    ] = None,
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
    test_outputs: Annotated[
        list[str] | None,
        typer.Option("--test-output", metavar="NAME", help="Or on other columns: of --test, or else of DATA."),
    ] = None,
    test_inputs: Annotated[
        list[str] | None, typer.Option("--test-input", metavar="NAME", help="The inputs that go with them.")
    ] = None,
    time: TimeOption = None,
    time_format: TimeFormatOption = None,
    model_file: Annotated[
        Path | None,
        typer.Option("--model", "-o", metavar="FILE", help="Where to save it; by default DATA-model.json, here."),
    ] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="By default a .png named as the model.")] = None,
) -> None:
    """Fit a nonlinear model to measured inputs and outputs, validate it beside a linear one, and save it.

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
    if (holdout is not None) + bool(test_rows) + bool(tests or test_outputs or test_inputs) > 1 or (
        no_input and inputs
    ):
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

    from identification.data.cleaning import clean
    from identification.narx.responses import responses
    from identification.narx.validation import validate
    from identification.plots import draw_validation
    from stream.formats.publish import check_target, publishing

    model = _unfitted(config, options)
    files = [*sources, *(tests or [])]
    for target in (model_file, plot):
        check_target(target, [*files, config])
    if len({Path(file).resolve() for file in files}) < len(files) and not test_outputs:
        raise UsageError("a file is given twice, so the model would be judged on the rows that it was fitted on")

    def experiment(file: str, outputs: list[str], inputs: list[str], *, is_test: bool) -> _Experiment:
        table = records.read_record(file, outputs)
        names = _signal_names(table, outputs, inputs)
        return _Experiment(file, table, names, find_clock(table, names, time, time_format), is_test)

    first = experiment(sources[0], outputs, inputs or [], is_test=False)
    outputs = records.find_columns(first.table, outputs)
    if not inputs and not no_input:
        first.names.extend(_only_input(first.table, [*outputs, first.clock.name]))
    inputs = first.names[len(outputs) :]
    experiments = [first, *(experiment(file, outputs, inputs, is_test=False) for file in sources[1:])]
    for file in tests or (sources if test_outputs or test_inputs else []):
        experiments.append(experiment(file, test_outputs or outputs, test_inputs or inputs, is_test=True))
    _check_tests(experiments, len(outputs))
    step = _time_step(experiments)

    share = 0.0 if experiments[-1].is_test else _HOLDOUT if holdout is None else holdout
    signals, held_out, breaks = _joined(experiments, share, test_rows)
    training = np.where(held_out[:, None], np.nan, signals)
    frames = [
        pd.DataFrame(part, columns=first.names)
        for part in np.split(training, np.sort(np.append(breaks, breaks + 1)))[::2]
    ]
    with records.computing():
        with records.fitting_progress() as progress:
            u, y = ([frame[names] for frame in frames] for names in (inputs, outputs))
            model.fit(u, y, time_step=step, progress=progress)
        training, signals = (
            clean(own, len(outputs), breaks, screen=model.settings.screen).table for own in (training, signals)
        )
        validations = validate(model, training, signals, held_out if held_out.any() else ~held_out)
        kind = "held-out" if held_out.any() else "training"
        with publishing(model_file) as temporary:
            model.save(temporary)
        save_picture(draw_validation(validations, responses(model), f"{validations[0].scored:,} {kind} samples"), plot)

    lines = [advice for validation in validations if (advice := validation.advice())]
    lines += [""] * bool(lines)
    lines += [f"fitted on {model.model_.pairs:,} samples{_gaps(training, len(outputs), len(sources))}", model.summary()]
    for validation in validations:
        whose = f" of {validation.name}" * (len(validations) > 1)
        lines += ["", f"on {validation.scored:,} {kind} samples{whose}:", *validation.report()]
    notes.report([*lines, "", f"wrote {model_file} and {plot}"])


def _signal_names(table: Table, outputs: list[str], inputs: list[str]) -> list[str]:
    """The file's spelling of the outputs and then the inputs."""
    outputs = records.find_columns(table, outputs)
    inputs = records.find_columns(table, inputs)
    if both := [name for name in outputs if name in inputs]:
        raise UsageError(f"{both[0]!r} is the output, and cannot be an input too")
    return outputs + inputs


def _check_tests(experiments: list[_Experiment], outputs: int) -> None:
    """Refuse test columns that do not match the training columns, or that are those columns."""
    fitted = {
        (Path(own.file).resolve(), name) for own in experiments if not own.is_test for name in own.names[:outputs]
    }
    for test in filter(lambda own: own.is_test, experiments):
        if len(test.names) != len(experiments[0].names):
            raise UsageError("give a --test-output for each output, and a --test-input for each input")
        if any((Path(test.file).resolve(), name) in fitted for name in test.names[:outputs]):
            raise UsageError("the model would be judged on the rows that it was fitted on; name other --test-output")


def _time_step(experiments: list[_Experiment]) -> float | None:
    """The sampling interval that the files with times share."""
    timed = [own for own in experiments if own.clock.step]
    for own in timed:
        own.clock.check_step(own.file, timed[0].clock.step, timed[0].file)
    return timed[0].clock.step if timed else None


def _joined(
    experiments: list[_Experiment], share: float, test_rows: str | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All the signals, which rows are held out, and the empty rows that were put between files and at jumps in time."""
    import numpy as np

    parts = []
    for _, table, names, clock, is_test in experiments:
        first, last = _held_out_rows(len(table), 1.0 if is_test else share, test_rows)
        values = records.numbers(table, names)
        records.note_spikes(table, names, values)
        places = clock.places(len(table) + 1)
        values = clock.on_grid(values)
        marked = np.column_stack([values, np.arange(len(values)) >= places[first]])[: places[last]]
        parts.append(np.insert(marked, [*places[clock.breaks[clock.breaks < last]], len(marked)], np.nan, axis=0))
    joined = np.vstack(parts)[:-1]
    return joined[:, :-1], joined[:, -1] == 1, np.flatnonzero(np.isnan(joined[:, -1]))


def _input_lags(text: str) -> list[int]:
    lags = records.parse_lags(text, "--u-lags")
    return (list(range(1, lags + 1)) or [0]) if isinstance(lags, int) else lags


def _unfitted(config: Path | None, options: dict[str, Any]) -> NARX:
    from identification import NARX

    settings: dict[str, Any] = {}
    if config:
        from stream.settings.toml import read_toml

        settings = read_toml(config)
    return NARX(
        **{"intervals": True} | settings | {name: value for name, value in options.items() if value is not None}
    )


def _only_input(table: Table, taken: Collection[str | None]) -> list[str]:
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


def _gaps(training: np.ndarray, outputs: int, files: int) -> str:
    """A remark if gaps split the training rows further than their files do."""
    from identification.data.records import bridge_outputs, unbroken_lengths

    stretches = int((unbroken_lengths(bridge_outputs(training, outputs)) == 1).sum())
    return f"; gaps leave {stretches:,} unbroken stretches" if stretches > files else ""
