"""What a child does with a task. It writes temporary files only, so a task can be run twice or not to its end."""

import contextlib
import hashlib
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import thinning
from kernelcore.errors import DataError, UsageError
from stream.all_rows import mark_rows, read_all_rows, usable_rows
from stream.feeds.sources import Source, is_url, look_at, remote
from stream.formats.publish import sync, temporary_path
from stream.ledger import folder
from stream.ledger.tasks import (
    LARGE,
    Assembled,
    ChangedError,
    GranuleTask,
    LargeError,
    OutputError,
    Part,
    Thinned,
    WindowTask,
)
from stream.parallel.executors import open_executor
from stream.parallel.isolation.child import Parent
from stream.pipeline import cut, times_of
from stream.readers.granule import read
from stream.readers.recipe.products import GENERIC
from stream.settings.cluster import ClusterSettings
from stream.windows.assembly import assemble
from stream.windows.calendar import Calendar, time_label
from stream.windows.pieces import Piece
from stream.writers.formats import check_writable, write_in_place
from thinning.observations import DIMENSION, category_names, value_names

_MAX_SERIES_NAME = 120
_MAX_WINDOWS = 10_000  # of one granule or chunk


def perform(task: GranuleTask | WindowTask, parent: Parent) -> Thinned | Assembled:
    with _Temporaries(task.folder) as temporaries:
        if isinstance(task, WindowTask):
            return _make_window(task, temporaries)
        return _thin_granule(task, parent, temporaries)


class _Temporaries(contextlib.ExitStack):
    """Writes files that are on disk for good, and removes them all if the task fails."""

    def __init__(self, root: Path) -> None:
        super().__init__()
        self._root = root

    def write(self, subfolder: str, writer: Callable[[Path], None]) -> Path:
        path = temporary_path(self._root / subfolder / "part")
        self.push(lambda failure, *_: path.unlink(missing_ok=True) if failure else None)
        try:
            path.parent.mkdir(exist_ok=True)
            writer(path)
            sync(path)
        except OSError as error:
            raise OutputError(error.errno, error.strerror, str(path.parent)) from None
        return path


def _thin_granule(task: GranuleTask, parent: Parent, temporaries: _Temporaries) -> Thinned:
    settings = task.settings
    with _unchanged(task.source), _fetched(task.source, settings.input.max_unpacked_mb) as path:
        with path.open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
        if digest in task.known:
            return Thinned(digest)
        every_row = read_all_rows(path, settings.input) if settings.output.all_rows else None
        observations = read(path, settings.input) if every_row is None else usable_rows(every_row)
    check_writable(observations, settings.output)
    calendar, size = Calendar.of(settings.windows), observations.sizes[DIMENSION]
    if calendar:
        times_of(observations)
    spread = task.cores > 1 and size >= LARGE
    if spread and task.place == "worker":
        raise LargeError
    chunks = list(cut(observations, settings.feed.chunk))
    plans = [thinning.plan(rows, settings.thinning) for _, rows in chunks]

    thinned, parts = _fit(plans, task, parent, spread), []
    for (start, rows), kept in zip(chunks, thinned, strict=True):
        dataset = kept if every_row is None else mark_rows(kept, every_row)
        file = temporaries.write(folder.GRANULES, lambda path: write_in_place(dataset, path, settings.output))  # noqa: B023
        part = Part("" if start is None else f"_{time_label(start)}", file, kept.sizes[DIMENSION], _middle(rows))
        if calendar:
            piece = temporaries.write(folder.PIECES, Piece.of(rows, kept).save)
            part = part._replace(piece=piece, ends=_window_ends(calendar, rows, kept))
        parts.append(part)
    middle = parts[0].middle if len(parts) == 1 else _middle(observations)
    return Thinned(digest, tuple(parts), _series(observations), size, _misfit(thinned), middle)


def _fit(plans: list[thinning.Plan], task: GranuleTask, parent: Parent, spread: bool) -> list[xr.Dataset]:
    if task.place == "driver":
        # A small granule travels once, whole. The cells of a large one go to all the workers, round by round.
        if spread and len(plans) < task.cores:
            return [thinning.fit(plan, executor=parent) for plan in plans]
        return list(parent.map(thinning.fit, plans))
    parent.take_turn()
    with open_executor(ClusterSettings(workers=task.cores if task.place == "local" else 1)) as threads:
        return [thinning.fit(plan, executor=threads) for plan in plans]


def _make_window(task: WindowTask, temporaries: _Temporaries) -> Assembled:
    settings = task.settings
    pieces = [Piece.load(path) for path in task.pieces]
    if not pieces:
        rows, coverage = Piece.load(folder.template(task.folder, task.series))
        pieces = [Piece(rows.isel({DIMENSION: slice(0)}), coverage)]
    window = assemble(pieces, task.end - int(settings.windows.length or 0), task.end, settings.thinning)
    file = temporaries.write(folder.WINDOWS, lambda path: write_in_place(window, path, settings.output))
    return Assembled(file, window.sizes[DIMENSION])


@contextlib.contextmanager
def _unchanged(source: Source) -> Iterator[None]:
    """Neither a result nor an error counts if the file moved under the reader, or since it was listed.

    A store may describe a file in one way when listing and in another when asked, so a URL is left to the next listing.
    """
    try:
        yield
    finally:
        if not is_url(source.path) and look_at(source.path) != source:
            raise ChangedError


@contextlib.contextmanager
def _fetched(source: Source, max_mb: int) -> Iterator[Path]:
    """A local file of the same name. Errors leave the name out, since they are listed under it."""
    with contextlib.ExitStack() as stack:
        path = Path(source.path)
        if is_url(source.path):
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), source.name or "granule")
            with remote(source.path) as (system, key):
                if (system.size(key) or 0) > max_mb << 20:
                    raise DataError(f"is larger than {max_mb:,} MB; the limit is input.max_unpacked_mb")
                system.get_file(key, str(path))
        elif path.exists() and not (path.is_file() or path.is_dir()):
            raise DataError("is a device or pipe")
        try:
            yield path
        except (DataError, UsageError) as error:
            raise DataError(str(error).removeprefix(f"{path}: ")) from None


def _middle(rows: xr.Dataset) -> float | None:
    if "time" not in rows.variables or not rows.sizes[DIMENSION]:
        return None
    sample = rows.variables["time"].values[:: 1 + rows.sizes[DIMENSION] // 1000]
    return float(np.sort(sample)[len(sample) // 2].astype("datetime64[ms]").astype(np.int64) / 1000)


def _window_ends(calendar: Calendar, *datasets: xr.Dataset) -> tuple[int, ...]:
    moments = np.concatenate([pd.unique(dataset.variables["time"].values) for dataset in datasets])
    whole = moments.astype("datetime64[s]")
    ends = calendar.ends_holding(pd.unique(whole.astype(np.int64) + (moments > whole)).tolist())
    if len(ends) > _MAX_WINDOWS:
        raise DataError(f"its times fall into {len(ends):,} windows, and the limit is {_MAX_WINDOWS:,}")
    return tuple(ends)


def _series(observations: xr.Dataset) -> str:
    """Granules of one series share their windows. A format that can hold anything is told apart by its columns."""
    words = [observations.attrs.get(key) for key in ("product", "platform", "sensor")]
    if words[0] in (GENERIC, "ioda"):
        for value in sorted(value_names(observations)):
            words += [value, observations[value].attrs.get("units")]
        words += ["pressure" * ("pressure" in observations.variables), *sorted(category_names(observations))]
    name = "_".join(re.sub(r"[\W_]+", "-", str(word).lower()).strip("-") for word in words if word).encode()
    if len(name) > _MAX_SERIES_NAME:
        name = name[:_MAX_SERIES_NAME] + b"-" + hashlib.sha256(name).hexdigest()[:8].encode()
    return name.decode(errors="ignore") or "observations"


def _misfit(thinned: list[xr.Dataset]) -> tuple[tuple[str, float], ...]:
    """The RMS misfit of each variable over the whole granule."""

    def column(name: str) -> np.ndarray:
        return np.concatenate([kept.variables[name].values for kept in thinned])

    counts = column("count")
    names = value_names(thinned[0]) if counts.sum() else []
    return tuple((name, float(np.average(column(f"{name}_misfit") ** 2, weights=counts)) ** 0.5) for name in names)
