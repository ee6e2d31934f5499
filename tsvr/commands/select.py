"""`tsvr select`."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kernelcore.errors import DataError, UsageError
from tsvr import records
from tsvr.clock import TimeFormatOption, TimeOption, find_clock, is_counter
from tsvr.printing import notes
from tsvr.printing.pictures import check_picture, save_picture

if TYPE_CHECKING:
    import numpy as np

    from identification.records import Pairs
    from identification.survey import AnySelector, Survey
    from stream.formats.tables import TextTable

_METHODS = ("stepwise", "local", "recursive")
_LEAST_ROWS = 20
_MOST_VARIABLES = 500
_MOST_LISTED = 30


def command(
    source: Annotated[str, typer.Argument(metavar="DATA", help="A table with a row for each sample.")],
    target: Annotated[str, typer.Option(metavar="NAME", help="The column to explain.")],
    variables: Annotated[
        list[str] | None, typer.Option("--var", metavar="NAME", help="A column to consider; by default all.")
    ] = None,
    ignored: Annotated[
        list[str] | None, typer.Option("--ignore", metavar="NAME", help="A column to leave out.")
    ] = None,
    lags: Annotated[
        str | None,
        typer.Option(
            "--lags",
            metavar="LAGS",
            help="Consider these lags of each column and of the target: 5 (for 0-5), 2-4 or 1,2,5.",
        ),
    ] = None,
    method: Annotated[str, typer.Option(metavar="NAME", help="stepwise (global), local or recursive.")] = "stepwise",
    points: Annotated[
        list[str] | None,
        typer.Option(
            "--at", metavar="NAME=VALUE,...", help="An operating point for a local method; the rest are means."
        ),
    ] = None,
    size: Annotated[int | None, typer.Option(min=1, metavar="N", help="Choose exactly so many, stepwise.")] = None,
    holdout: Annotated[
        float, typer.Option(min=0, max=0.9, metavar="SHARE", help="Of the rows, kept back for the goodness of fit.")
    ] = 0.2,
    time: TimeOption = None,
    time_format: TimeFormatOption = None,
    plot: Annotated[
        Path | None, typer.Option("--plot", "-o", metavar="FILE", help="By default DATA-selection.png, here.")
    ] = None,
) -> None:
    """Find the variables and lags that a target depends on, linearly or not.

    \b
    Examples:
      tsvr select trials.csv --target yield
      tsvr select plant.csv --target y --lags 5
      tsvr select trials.csv --target yield --method local --at heat=20 --at heat=80
    """
    plot = plot or Path(f"{Path(source).stem}-selection.png")
    check_picture(plot)
    if (method := method.lower()) not in _METHODS:
        raise UsageError(f"--method is one of {', '.join(_METHODS)}, not {method!r}")
    if points if method == "stepwise" else size:
        raise UsageError("--at is for the local and recursive methods, and --size for the stepwise one")
    wanted = records.parse_lags(lags, "--lags") if lags else 0
    delays = tuple(range(wanted + 1) if isinstance(wanted, int) else sorted(set(wanted)))

    import numpy as np

    from identification.plots import draw_selection
    from identification.records import Lags
    from identification.survey import survey
    from stream.formats.publish import check_target
    from stream.formats.tables import read_table

    check_target(plot, [source])
    table, in_time = read_table(source), any(delays)
    if len(table) < _LEAST_ROWS:
        raise DataError(f"{source} has {len(table)} row(s), but a selection needs {_LEAST_ROWS}")
    target, asked = table.find(target), records.find_columns(table, variables or [])
    clock, breaks, _ = (
        find_clock(table, [target, *asked], time, time_format) if in_time or time else (None, np.arange(0), None)
    )
    unwanted = {target, *records.find_columns(table, ignored or [])}
    columns, remarks = _usable(
        table, target, [name for name in asked or table.names if name not in unwanted], clock, in_time
    )
    grid = Lags(tuple(filter(None, delays)), (delays,) * (len(columns) - 1))
    if not 0 < len(grid.terms) <= _MOST_VARIABLES:
        raise DataError(
            "; ".join([f"there are {len(grid.terms)} variables, but it takes 1 to {_MOST_VARIABLES}", *remarks])
        )
    records.note_spikes(table, columns, values := records.numbers(table, columns))
    pairs = grid.pairs(np.insert(values, breaks, np.nan, axis=0))
    least = _LEAST_ROWS if method == "stepwise" else max(_LEAST_ROWS, 2 * (len(grid.terms) + 1))
    pairs, held_out, leave_out = _split(pairs, grid.depth, holdout, least, remarks)
    selecting = int(np.count_nonzero(~held_out))
    names = grid.names(columns) if in_time else columns[1:]
    sources = [columns[signal] for signal, _ in grid.terms]
    places = np.array([_point(text, table, sources, pairs.x) for text in points or [""]])

    with notes.computing():
        found = survey(_selector(method, places, size, leave_out, selecting), pairs.x, pairs.y, names, held_out)
        save_picture(draw_selection(found, target), plot)
    heading = (
        f"{target} against {len(names)} variable(s), on {selecting:,} rows and {len(pairs) - selecting:,} held out"
    )
    lines = [heading, *remarks, "", *_report(found, points or []), f"wrote {plot}"]
    notes.report(lines)


def _usable(
    table: TextTable, target: str, names: list[str], clock: str | None, in_time: bool
) -> tuple[list[str], list[str]]:
    """The target and the columns that can explain it, and a remark on each of the others and on missing values."""
    import numpy as np

    from identification.columns import redundant_columns
    from identification.records import complete

    reasons = {}
    for name in names:
        if name == clock:
            reasons[name] = "the time"
        elif not (table.is_numeric(name) or table.is_switch(name)):
            reasons[name] = "text"
        elif in_time and is_counter(table, name):
            reasons[name] = "it only counts the rows"
        elif np.isnan(table.numbers(name)).mean() > 0.5:
            reasons[name] = "mostly missing"
    columns = [target, *(name for name in names if name not in reasons)]
    values = records.numbers(table, columns)
    if (known := complete(values)).sum() >= _LEAST_ROWS:
        for column, original in redundant_columns(values[known]).items():
            reasons[columns[column]] = "constant" if original is None else f"a duplicate of {columns[original]}"
    if target in reasons:
        raise DataError(f"the target {target!r} is constant")
    counts = zip(columns, np.isnan(values).sum(axis=0), strict=True)
    missing = [f"{count:,} in {name}" for name, count in counts if count and name not in reasons]
    remarks = [f"left out {name}: {reason}" for name, reason in reasons.items()]
    remarks += [f"left out the rows with missing values: {', '.join(missing)}"] * bool(missing)
    return [name for name in columns if name not in reasons], remarks


def _split(pairs: Pairs, depth: int, holdout: float, least: int, remarks: list[str]) -> tuple[Pairs, np.ndarray, int]:
    """The rows to use, those of them to hold out, and how many neighbours in time to leave out. Adds to `remarks`."""
    import numpy as np

    from identification.columns import copied_rows, memory

    if not depth and (copies := copied_rows(pairs.x, pairs.y)).any():
        pairs = pairs[~copies]
        remarks.append(f"left out {copies.sum():,} row(s) that repeat an earlier one")
    if (selecting := len(pairs) - round(holdout * len(pairs))) < least:
        raise DataError("; ".join([f"only {selecting} complete rows to select on, not {least}", *remarks]))
    if depth:
        leave_out = min(max(2 * depth, 10), selecting // 8)
    elif leave_out := memory(pairs.x[:selecting], pairs.y[:selecting]):
        remarks.append("the rows look like signals in time, so the last are held out; --lags also tries past values")
    order = np.arange(len(pairs)) if leave_out else np.random.default_rng(0).permutation(len(pairs))
    return pairs, order >= selecting, leave_out


def _point(text: str, table: TextTable, sources: list[str], samples: np.ndarray) -> np.ndarray:
    """A value given for a column holds for all its lags."""
    import numpy as np

    point = samples.mean(axis=0)
    for setting in filter(None, text.split(",")):
        name, _, value = setting.rpartition("=")
        try:
            number = float(value)
        except ValueError:
            number = np.nan
        if not name or not np.isfinite(number) or table.find(name) not in sources:
            raise UsageError(f"--at takes NAME=VALUE for the variables under study, not {setting!r}")
        own = np.array(sources) == table.find(name)
        low, high = samples[:, own].min(), samples[:, own].max()
        if records.is_outside(np.array(number), low, high):
            raise DataError(f"--at {setting} lies outside the data, which run from {low:.4g} to {high:.4g}")
        point[own] = number
    return point


def _selector(method: str, points: np.ndarray, size: int | None, leave_out: int, rows: int) -> AnySelector:
    from identification import LocalSelector, RecursiveSelector, StepwiseSelector

    if method == "recursive":
        return RecursiveSelector(points, warm_up=rows)  # the first rows of a sorted table would misjudge its scale
    return LocalSelector(points) if method == "local" else StepwiseSelector(size, leave_out=leave_out)


def _report(found: Survey, points: list[str]) -> list[str]:
    import numpy as np

    listed = found.ranking[: max(_MOST_LISTED, len(found.chosen))]
    width = max(len("variable"), *(len(found.names[column]) for column in listed))
    measure = "importance" if hasattr(found.selector, "importances_") else "strength"
    lines = [f"rank  {'variable':{width}}  {measure:>10}"]
    for rank, column in enumerate(listed, start=1):
        mark = "  chosen" * (column in found.chosen)
        lines.append(f"{rank:4}  {found.names[column]:{width}}  {found.scores[column]:10.4f}{mark}")
    lines += [f"and {len(found.names) - len(listed)} more"] * (len(listed) < len(found.names))
    masks = [
        (f" at {point}", mask)
        for point, mask in zip(points, getattr(found.selector, "local_support_", []), strict=False)
    ]
    lines.append("")
    for label, mask in [*masks, ("", found.selector.support_)]:
        lines.append(f"chosen{label}: {', '.join(itertools.compress(found.names, mask)) or 'none'}")
    if np.isfinite(found.fit_before):
        lines.append(
            f"goodness of fit: {found.fit_before:.3f} with all variables, {found.fit_after:.3f} with those chosen"
        )
    return lines
