"""What a task leaves for the driver: temporary files, and the facts about them that the ledger keeps."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from kernelcore.errors import DataError
from stream import pipeline
from stream.formats.publish import temporary_path
from stream.ledger import folder
from stream.ledger.tasks import Assembled, GranuleTask, LostPiecesError, OutputError, Part, Thinned, WindowTask
from stream.runs.receiving import Received
from stream.settings.products import general_error_use
from stream.windows.assembly import assemble
from stream.windows.calendar import Calendar, time_label
from stream.windows.pieces import Piece
from stream.windows.series import Series, product_of
from stream.writers.formats import write_in_place
from thinning.observations import DIMENSION
from thinning.result.misfits import overall_misfit

_MAX_WINDOWS = 10_000  # of one granule or chunk


class _Temporaries(contextlib.ExitStack):
    """Writes files in the staging folder, and removes them all if the task fails."""

    def __init__(self, root: Path) -> None:
        super().__init__()
        self._staging = root / folder.STAGING

    def write(self, writer: Callable[[Path], None]) -> Path:
        path = temporary_path(self._staging / "part")
        self.push(lambda failure, *_: path.unlink(missing_ok=True) if failure else None)
        try:
            self._staging.mkdir(exist_ok=True)
            writer(path)
        except OSError as error:
            raise OutputError(error.errno, error.strerror, str(self._staging)) from None
        return path


def write_granule(
    task: GranuleTask, received: Received, chunks: list[pipeline.Chunk], thinned: list[xr.Dataset]
) -> Thinned:
    """Write the kept rows of each chunk, and the pieces that windows are made from."""
    granule = received.granule
    assert granule
    observations = granule.observations
    calendar = Calendar.of(task.settings.windows)
    parts = []
    with _Temporaries(task.folder) as temporaries:
        for chunk, kept in zip(chunks, thinned, strict=True):
            file = temporaries.write(functools.partial(pipeline.write, granule, kept, in_place=True))
            label = "" if chunk.start is None else f"_{time_label(chunk.start)}"
            part = Part(label, file, kept.sizes[DIMENSION], _middle(chunk.observations))
            if calendar:
                piece = temporaries.write(Piece.of(chunk.observations, kept).save)
                part = part._replace(piece=piece, ends=_window_ends(calendar, chunk.observations, kept))
            parts.append(part)
        return Thinned(
            digests=received.digests,
            parts=tuple(parts),
            suffix=granule.settings.output.suffix,
            product=product_of(observations),
            series=Series.of(observations, task.settings.windows),
            extent=received.extent,
            read=observations.sizes[DIMENSION],
            misfit=tuple(overall_misfit(*thinned).items()),
            middle=parts[0].middle if len(parts) == 1 else _middle(observations),
            forecast=granule.forecast_files if granule.settings.input.forecast else None,
            is_forecast_late=granule.forecast_is_late,
            error_use=general_error_use(task.settings, observations),
            notes=tuple(str(observations.attrs.get("input_notes", "")).splitlines()),
        )


def write_window(task: WindowTask) -> Assembled:
    """Put a window together from its pieces, and write it."""
    settings = task.settings.for_product(task.product)
    pieces = _load_pieces(task.folder, task.pieces)
    if not pieces:
        rows, coverage = Piece.load(task.folder / task.template)
        pieces = [Piece(rows.isel({DIMENSION: slice(0)}), coverage)]
    begin = task.end - int(settings.windows.length or 0)
    together = bool(settings.windows.group_of(task.product))
    window = assemble(pieces, begin, task.end, settings.thinning, together=together)
    with _Temporaries(task.folder) as temporaries:
        file = temporaries.write(lambda path: write_in_place(window, path, settings.output))
    return Assembled(file, settings.output.suffix, window.sizes[DIMENSION])


def _load_pieces(root: Path, names: list[str]) -> list[Piece]:
    pieces = []
    lost = []
    for name in names:
        try:
            pieces.append(Piece.load(root / name))
        except DataError:
            lost.append(name)
    if lost:
        raise LostPiecesError(tuple(lost))
    return pieces


def _middle(rows: xr.Dataset) -> float | None:
    """The median time, in seconds since 1970."""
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
