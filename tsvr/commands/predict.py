"""`tsvr predict`."""

from __future__ import annotations

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kernelcore.errors import DataError, UsageError
from tsvr import records
from tsvr.clock import TimeFormatOption, TimeOption, find_clock
from tsvr.printing import notes

if TYPE_CHECKING:
    import numpy as np

    from identification import NARX
    from stream.formats.tables import TextTable


def command(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from tsvr identify or NARX.save.")],
    source: Annotated[str, typer.Argument(metavar="DATA", help="A table with the inputs, and perhaps the output.")],
    target: Annotated[
        Path | None,
        typer.Option("--to", "-o", metavar="OUT", help="The CSV file to write; by default standard output."),
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="NAME", help="The inputs in the model's order, if named otherwise."),
    ] = None,
    output: Annotated[str | None, typer.Option(metavar="NAME", help="The measured output, if named otherwise.")] = None,
    steps: Annotated[
        int | None,
        typer.Option(min=1, metavar="K", help="Predict K steps ahead of the measured output, not a free run."),
    ] = None,
    initial: Annotated[float | None, typer.Option(metavar="Y", help="Start from this output.")] = None,
    time: TimeOption = None,
    time_format: TimeFormatOption = None,
) -> None:
    """Run a saved model on new inputs.

    The free run starts from the first measured outputs if the table has them, and otherwise from rest.

    \b
    Examples:
      tsvr predict plant-model.json new.csv -o simulated.csv
      tsvr predict plant-model.json new.csv --steps 5
    """
    if steps and initial is not None:
        raise UsageError("--steps predicts from measured outputs, so it takes no --initial")
    if not math.isfinite(initial or 0):
        raise UsageError("--initial must be a finite number")

    import numpy as np

    from identification import NARX, goodness_of_fit, rmse
    from identification.narx.runs import run_along
    from stream.formats.publish import check_target, publishing
    from stream.formats.tables import read_table
    from stream.writers.csv import write_columns

    if target:
        check_target(target, [model_file, source])
    model, table = NARX.load(model_file), read_table(source)
    own_output, *own_inputs = model.model_.signal_names
    names = records.find_columns(table, inputs or own_inputs)
    if len(names) != len(own_inputs):
        raise UsageError(f"the model has {len(own_inputs)} input(s): {', '.join(own_inputs)}")
    has_output = bool(output or steps or own_output.lower() in map(str.lower, table.names))
    names = [table.find(output or own_output), *names] if has_output else names
    if len(set(names)) < len(names):
        raise UsageError(f"{names[0]!r} is the output, and cannot be an input too; name the output with --output")
    clock = find_clock(table, names, time, time_format)
    clock.check_step(source, model.model_.time_step, "the training data")
    values = records.numbers(table, names)
    u, y = values[:, has_output:], values[:, 0] if has_output else np.full(len(table), np.nan)

    with records.computing():
        predicted, scored, from_rest = run_along(
            model, u, y, clock.breaks, steps=steps, initial=initial, line_of=table.line
        )
    if from_rest:
        where = f"row {table.line(from_rest[0])}" + f" (and {len(from_rest) - 1:,} after it)" * (len(from_rest) > 1)
        notes.note(f"the run from {where} starts at rest, for want of {model.max_lag_} measured outputs")
    if np.isnan(predicted).all():
        raise DataError(f"{source}: no row has the inputs{' and the past outputs' * bool(steps)} that the model needs")
    _note_extrapolation(model, u, predicted)
    columns = dict(zip(names, values.T, strict=True)) | {f"{output or own_output}_predicted": predicted}
    if clock.name:
        columns = {clock.name: _as_read(table, clock.name)} | columns
    if target:
        with publishing(target) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
            write_columns(columns, file)
    else:
        write_columns(columns, sys.stdout)
    lines = [f"wrote {target}"] * bool(target)
    if (scored := scored & np.isfinite(y + predicted)).any():
        error, fit = rmse(y[scored], predicted[scored]), goodness_of_fit(y[scored], predicted[scored])
        share = f", fit {fit:.1%}" if np.isfinite(fit) else ""
        lines.insert(0, f"RMSE {error:#.4g}{share}, over {scored.sum():,} measured samples")
    for line in lines:
        print(line, file=sys.stdout if target else sys.stderr)


def _note_extrapolation(model: NARX, u: np.ndarray, predicted: np.ndarray) -> None:
    from identification.data.columns import is_outside

    for what, values, columns in (("an input", u, slice(1, None)), ("the prediction", predicted[:, None], slice(1))):
        if rows := int(is_outside(values, *model.model_.ranges[:, columns]).any(axis=1).sum()):
            notes.note(f"in {rows:,} row(s) {what} is well outside the range that the model was fitted on")


def _as_read(table: TextTable, name: str) -> np.ndarray:
    """Times in nanoseconds have more digits than a float holds."""
    exact = table.is_numeric(name) and not (table.numbers(name) > 2**53).any()
    return table.numbers(name) if exact else table.text(name)
