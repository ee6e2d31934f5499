"""`tsvr predict`."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kernelcore.errors import DataError, UsageError
from tsvr import records
from tsvr.clock import TimeFormatOption, TimeOption, find_clock
from tsvr.printing import notes
from tsvr.printing.terminal import printable

if TYPE_CHECKING:
    import numpy as np

    from identification import NARX
    from identification.data.clock import Clock
    from identification.narx.tables import Runs
    from tsvr.records import Table

_LEVEL = 0.95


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
    outputs: Annotated[
        list[str] | None, typer.Option("--output", metavar="NAME", help="The measured outputs, if named otherwise.")
    ] = None,
    steps: Annotated[
        int | None,
        typer.Option(min=1, metavar="K", help="Predict K steps ahead of the measured output, not a free run."),
    ] = None,
    initial: Annotated[
        list[float] | None, typer.Option(metavar="Y", help="Start from this output; once for each output.")
    ] = None,
    level: Annotated[
        float | None,
        typer.Option(
            min=0, max=0.999, metavar="SHARE", help="Of the prediction interval: 0.95 by default, 0 for none."
        ),
    ] = None,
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
    if steps and initial:
        raise UsageError("--steps predicts from measured outputs, so it takes no --initial")
    if not all(map(math.isfinite, initial or [])):
        raise UsageError("--initial must be a finite number")

    import numpy as np

    from identification import NARX
    from identification.narx.tables import run_along
    from stream.formats.publish import check_target, publishing
    from stream.writers.csv import write_columns

    if target:
        check_target(target, [model_file, source])
    model = NARX.load(model_file)
    count = model.model_.outputs
    if initial and len(initial) != count:
        raise UsageError(f"give --initial once for each of the model's {count} output(s)")
    table = records.read_record(source, [*(inputs or []), *(outputs or []), *model.model_.signal_names[::-1]])
    inputs = _named(table, inputs, model.model_.signal_names[count:], "input")
    if outputs or steps:
        outputs = measured = _named(table, outputs, model.model_.signal_names[:count], "output")
    else:
        known = set(map(str.lower, table.names))
        outputs = [table.find(own) if own.lower() in known else own for own in model.model_.signal_names[:count]]
        measured = [name for name in outputs if name in table.names]
    if both := [name for name in measured if name in inputs]:
        raise UsageError(f"{both[0]!r} is the output, and cannot be an input too; name the output with --output")
    clock = find_clock(table, measured + inputs, time, time_format)
    clock.check_step(source, model.model_.time_step, "the training data")
    u = records.numbers(table, inputs)
    y = np.full((len(table), count), np.nan)
    y[:, np.isin(outputs, measured)] = records.numbers(table, measured)

    places = clock.places(len(table))

    def line_of(place: int) -> int:
        return table.line(int(np.searchsorted(places, place)))

    with records.computing():
        runs = run_along(
            model, *_on_grid(clock, u, y), places[clock.breaks], steps=steps, initial=initial, line_of=line_of
        )
    if np.isnan(runs.outputs).all():
        raise DataError(f"{source}: no row has the inputs{' and the past outputs' * bool(steps)} that the model needs")
    _note_doubts(model, line_of, u, runs)
    results = {"predicted": runs.outputs} | _interval(model, runs.outputs, level, steps)
    columns = {clock.name: _as_read(table, clock.name)} if clock.name else {}
    columns |= {name: table.numbers(name) for name in measured + inputs}
    lines = []
    for place, name in enumerate(outputs):
        own = {kind: values[places, place] for kind, values in results.items()}
        columns |= {f"{name}_{kind}": values for kind, values in own.items()}
        if scores := _scores(np.where(runs.made[places], y[:, place], np.nan), own, level or _LEVEL):
            lines.append(f"{name}: " * (count > 1) + scores)
    if target:
        with publishing(target) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
            write_columns(columns, file)
        notes.report([*lines, f"wrote {target}"])
    else:
        write_columns(columns, sys.stdout)
        for line in lines:
            print(printable(line), file=sys.stderr)


def _named(table: Table, given: list[str] | None, own: list[str], what: str) -> list[str]:
    """The table's columns for the model's `own` inputs or outputs."""
    names = records.find_columns(table, given or own)
    if len(names) != len(own):
        raise UsageError(f"the model has {len(own)} {what}(s): {', '.join(own)}")
    return names


def _on_grid(clock: Clock, u: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The signals with the rows that the logger lost. Their inputs are filled in where that can be done."""
    import numpy as np

    from identification.data.cleaning import fill_inputs

    places = clock.places(len(u))
    signals = fill_inputs(clock.on_grid(np.hstack([y, u])), y.shape[1], places[clock.breaks] - 0.5)
    signals[places] = np.hstack([y, u])
    return signals[:, y.shape[1] :], signals[:, : y.shape[1]]


def _interval(model: NARX, predicted: np.ndarray, level: float | None, steps: int | None) -> dict[str, np.ndarray]:
    """The ends of the intervals. A model that has no errors from folds gives none, unless a level was asked for."""
    if level == 0:
        return {}
    try:
        lower, upper = model.interval(predicted, level or _LEVEL, steps=steps)
    except UsageError:
        if level:
            raise
        return {}
    return {"lower": lower, "upper": upper}


def _scores(y: np.ndarray, results: dict[str, np.ndarray], level: float) -> str | None:
    """How one output's results compare with its measured values, if it has any."""
    import numpy as np

    from identification.data.scores import coverage, goodness_of_fit, rmse

    if not (count := np.isfinite(y + results["predicted"]).sum()):
        return None
    fit = goodness_of_fit(y, results["predicted"])
    share = f", fit {fit:.1%}" if np.isfinite(fit) else ""
    line = f"RMSE {rmse(y, results['predicted']):#.4g}{share}, over {count:,} measured samples"
    if "lower" in results:
        line += f"; the {100 * level:g}% interval holds {coverage(y, results['lower'], results['upper']):.1%} of them"
    return line


def _note_doubts(model: NARX, line_of: Callable[[int], int], u: np.ndarray, runs: Runs) -> None:
    """Point out runs that start from rest, and signals beyond the training range."""
    import numpy as np

    from identification.data.columns import is_outside

    if runs.from_rest:
        later = len(runs.from_rest) - 1
        where = f"row {line_of(runs.from_rest[0])}" + f" (and {later:,} after it)" * bool(later)
        notes.note(f"the run from {where} starts at rest, for want of {model.max_lag_} measured outputs")
    output_ranges, input_ranges = np.hsplit(model.model_.ranges, [model.model_.outputs])
    for what, values, ranges in (("an input", u, input_ranges), ("the prediction", runs.outputs, output_ranges)):
        if rows := int(is_outside(values, *ranges).any(axis=1).sum()):
            notes.note(f"in {rows:,} row(s) {what} is well outside the range that the model was fitted on")


def _as_read(table: Table, name: str) -> np.ndarray:
    """The time column, as text if need be: times in nanoseconds have more digits than a float holds."""
    exact = table.is_numeric(name) and not (table.numbers(name) > 2**53).any()
    return table.numbers(name) if exact else table.text(name)
