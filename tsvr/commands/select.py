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

    from identification.selection.ranking import Ranking
    from tsvr.records import Table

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

    from identification.data.clock import NO_CLOCK
    from identification.data.records import Lags, Signals, complete
    from identification.plots import draw_selection
    from identification.selection.ranking import named_selector, rank_variables
    from identification.selection.rows import split_rows
    from stream.formats.publish import check_target

    check_target(plot, [source])
    table = records.read_record(source, [target])
    in_time = any(delays)
    if len(table) < _LEAST_ROWS:
        raise DataError(f"{source} has {len(table)} row(s), but a selection needs {_LEAST_ROWS}")
    target = table.find(target)
    asked = records.find_columns(table, variables or [])
    clock = find_clock(table, [target, *asked], time, time_format) if in_time or time else NO_CLOCK
    unwanted = {target, *records.find_columns(table, ignored or [])}
    columns, remarks = _usable(
        table, target, [name for name in asked or table.names if name not in unwanted], clock.name, in_time
    )
    grid = Lags(tuple(filter(None, delays)), (delays,) * (len(columns) - 1))
    if not 0 < len(grid.terms) <= _MOST_VARIABLES:
        raise DataError(
            "; ".join([f"there are {len(grid.terms)} variables, but it takes 1 to {_MOST_VARIABLES}", *remarks])
        )
    records.note_spikes(table, columns, values := records.numbers(table, columns))
    values = np.insert(values, np.append(clock.breaks, clock.lost), np.nan, axis=0)
    pairs = grid.pairs(Signals(values, complete(values)))
    least = _LEAST_ROWS if method == "stepwise" else max(_LEAST_ROWS, 2 * (len(grid.terms) + 1))
    split = split_rows(pairs, grid.depth, holdout)
    if split.copies:
        remarks.append(f"left out {split.copies:,} row(s) that repeat an earlier one")
    if split.selecting < least:
        raise DataError("; ".join([f"only {split.selecting} complete rows to select on, not {least}", *remarks]))
    if split.leave_out and not in_time:
        remarks.append("the rows look like signals in time, so the last are held out; --lags also tries past values")
    pairs = split.pairs
    names = grid.names(columns) if in_time else columns[1:]
    sources = [columns[signal] for signal, _ in grid.terms]
    places = np.array([_point(text, table, sources, pairs.x) for text in points or [""]])

    with records.computing():
        signals = [signal for signal, _ in grid.terms]
        found = rank_variables(named_selector(method, split, places, size), split, names, signals)
        save_picture(draw_selection(found, target), plot)
    heading = (
        f"{target} against {len(names)} variable(s), on {split.selecting:,} rows and {split.held_out.sum():,} held out"
    )
    lines = [heading, *remarks, "", *_report(found, points or []), f"wrote {plot}"]
    notes.report(lines)


def _usable(
    table: Table, target: str, names: list[str], clock: str | None, in_time: bool
) -> tuple[list[str], list[str]]:
    """The target and the columns that can explain it, and a remark on each of the others and on missing values."""
    import numpy as np

    from identification.data.columns import redundant_columns
    from identification.data.records import complete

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


def _point(text: str, table: Table, sources: list[str], samples: np.ndarray) -> np.ndarray:
    """Read an operating point. A value given for a column holds for all its lags."""
    import numpy as np

    from identification.data.columns import is_outside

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
        if is_outside(np.array(number), low, high):
            raise DataError(f"--at {setting} lies outside the data, which run from {low:.4g} to {high:.4g}")
        point[own] = number
    return point


def _report(found: Ranking, points: list[str]) -> list[str]:
    import numpy as np

    listed = found.order[: max(_MOST_LISTED, len(found.chosen))]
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
    for label, mask in [*masks, ("", np.isin(np.arange(len(found.names)), found.chosen))]:
        lines.append(f"chosen{label}: {', '.join(itertools.compress(found.names, mask)) or 'none'}")
    if found.overlooked:
        late = ", ".join(found.names[column] for column in sorted(found.overlooked))
        lines.append(f"the effect of {late} shows only once the target's own past is taken out")
    if np.isfinite(found.fit_before):
        lines.append(
            f"goodness of fit: {found.fit_before:.3f} with all variables, {found.fit_after:.3f} with those chosen"
        )
    return lines
