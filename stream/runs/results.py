"""What a task leaves for the driver: temporary files, and the facts about them that the ledger keeps."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from kernelcore.errors import DataError
from stream import pipeline
from stream.formats.publish import sync, temporary_path
from stream.ledger import folder
from stream.ledger.tasks import Assembled, GranuleTask, OutputError, Part, Thinned, WindowTask
from stream.loading import Loaded
from stream.readers.recipe.products import GENERIC
from stream.windows.assembly import assemble
from stream.windows.calendar import Calendar, time_label
from stream.windows.pieces import Piece
from stream.writers.formats import write_in_place
from thinning.observations import DIMENSION, category_names, value_names

_MAX_SERIES_NAME = 120
_MAX_WINDOWS = 10_000  # of one granule or chunk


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


def write_granule(
    task: GranuleTask, digest: str, granule: Loaded, chunks: list[pipeline.Chunk], thinned: list[xr.Dataset]
) -> Thinned:
    """Write the kept rows of each chunk, and the pieces that windows are made from."""
    calendar = Calendar.of(task.settings.windows)
    parts = []
    with _Temporaries(task.folder) as temporaries:
        for chunk, kept in zip(chunks, thinned, strict=True):
            file = temporaries.write(folder.GRANULES, functools.partial(pipeline.write, granule, kept, in_place=True))
            label = "" if chunk.start is None else f"_{time_label(chunk.start)}"
            part = Part(label, file, kept.sizes[DIMENSION], _middle(chunk.observations))
            if calendar:
                piece = temporaries.write(folder.PIECES, Piece.of(chunk.observations, kept).save)
                part = part._replace(piece=piece, ends=_window_ends(calendar, chunk.observations, kept))
            parts.append(part)
        observations = granule.observations
        middle = parts[0].middle if len(parts) == 1 else _middle(observations)
        size = observations.sizes[DIMENSION]
        return Thinned(digest, tuple(parts), _series(observations), size, _misfit(thinned), middle)


def write_window(task: WindowTask) -> Assembled:
    """Put a window together from its pieces, and write it."""
    settings = task.settings
    pieces = [Piece.load(path) for path in task.pieces]
    if not pieces:
        rows, coverage = Piece.load(folder.template(task.folder, task.series))
        pieces = [Piece(rows.isel({DIMENSION: slice(0)}), coverage)]
    window = assemble(pieces, task.end - int(settings.windows.length or 0), task.end, settings.thinning)
    with _Temporaries(task.folder) as temporaries:
        file = temporaries.write(folder.WINDOWS, lambda path: write_in_place(window, path, settings.output))
    return Assembled(file, window.sizes[DIMENSION])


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
