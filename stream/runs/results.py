"""What a task leaves for the driver: temporary files, and the facts about them that the ledger keeps."""

import collections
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
from stream.runs import figures
from stream.runs.receiving import Received
from stream.settings import Settings
from stream.settings.output import OutputSettings
from stream.settings.products import general_error_use
from stream.together import kind_of
from stream.windows.assembly import assemble
from stream.windows.calendar import Calendar, time_label
from stream.windows.pieces import Piece
from stream.windows.series import Series, product_of
from stream.writers.formats import with_excerpts, write_in_place
from thinning.observations import DIMENSION, observation_count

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
    kinds = [part.observations for part in granule.parts]
    calendar = Calendar.of(task.settings.windows)
    parts = []
    with _Temporaries(task.folder) as temporaries:
        for output in pipeline.outputs(granule, chunks, thinned):
            file = temporaries.write(functools.partial(pipeline.write, granule, output))
            label = "" if output.start is None else f"_{time_label(output.start)}"
            read = [chunk.observations for chunk in output.chunks]
            part = Part(label, file, sum(kept.sizes[DIMENSION] for kept in output.kept), _middle(read))
            if calendar:
                piece = temporaries.write(_piece(output, granule.settings.output, calendar).save)
                times = [rows.variables["time"].values for rows in (*read, *output.kept)]
                times += [original.passing_times for original in output.originals.values()]
                part = part._replace(piece=piece, ends=_window_ends(calendar, times))
            parts.append(part)
        return Thinned(
            digests=received.digests,
            parts=tuple(parts),
            suffix=granule.settings.output.suffix,
            product=product_of(observations),
            series=Series.of(
                observations, task.settings.windows, takes_any=bool(granule.settings.output.traits.copies)
            ),
            extent=received.extent,
            reach=received.reach,
            read=sum(map(observation_count, kinds)),
            misfit=tuple(figures.misfits(chunks, thinned).items()),
            departures=tuple(figures.departures(thinned)),
            background_ignored=next(filter(None, (kept.attrs.get("background_ignored") for kept in thinned)), None),
            middle=parts[0].middle if len(parts) == 1 else _middle(kinds),
            forecast=granule.forecast_files if granule.settings.input.forecast else None,
            forecast_fault=received.forecast_fault,
            error_use=general_error_use(task.settings, observations),
            notes=tuple(note for rows in kinds for note in str(rows.attrs.get("input_notes", "")).splitlines()),
        )


def _piece(output: pipeline.Output, settings: OutputSettings, calendar: Calendar) -> Piece:
    """What the windows need of one output file."""
    kept, originals = with_excerpts(output.kept, output.originals, settings)
    first, *others = (
        Piece.of(chunk.observations, rows, calendar) for chunk, rows in zip(output.chunks, kept, strict=True)
    )
    return first._replace(others=tuple(others), originals=originals)


def write_window(task: WindowTask) -> Assembled:
    """Put a window together from its pieces, and write it."""
    settings = task.settings.for_product(task.product)
    pieces = _load_pieces(task.folder, task.pieces)
    if not pieces:
        template = Piece.load(task.folder / task.template)
        pieces = [Piece(template.rows.isel({DIMENSION: slice(0)}), template.coverage)]
    begin = task.end - int(settings.windows.length or 0)
    together = bool(settings.windows.group_of(task.product))
    parts = []
    for alike in _by_kind(pieces, task.settings) if settings.output.traits.copies else [pieces]:
        own = task.settings.for_product(product_of(alike[0].rows)) if together else settings
        parts.append((assemble(alike, begin, task.end, own.thinning, together=together), own.output))
    originals = {key: each.during(begin, task.end) for piece in pieces for key, each in piece.originals.items()}
    with _Temporaries(task.folder) as temporaries:
        file = temporaries.write(lambda path: write_in_place(parts, path, originals))
    return Assembled(file, settings.output.suffix, sum(window.sizes[DIMENSION] for window, _ in parts))


def _by_kind(pieces: list[Piece], settings: Settings) -> list[list[Piece]]:
    """Sort the pieces into those that hold the same kind of observation, and are thinned and written alike."""
    kinds = collections.defaultdict(list)
    for piece in pieces:
        own = settings.for_product(product_of(piece.rows)).model_dump_json(include={"thinning", "output"})
        for part in (piece, *piece.others):
            kinds[kind_of(part.rows), own].append(part)
    return list(kinds.values())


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


def _middle(kinds: list[xr.Dataset]) -> float | None:
    """The median time of the most numerous kind of observation, in seconds since 1970."""
    rows = max(kinds, key=lambda rows: rows.sizes[DIMENSION])
    if "time" not in rows.variables or not rows.sizes[DIMENSION]:
        return None
    sample = rows.variables["time"].values[:: 1 + rows.sizes[DIMENSION] // 1000]
    return float(np.sort(sample)[len(sample) // 2].astype("datetime64[ms]").astype(np.int64) / 1000)


def _window_ends(calendar: Calendar, times: list[np.ndarray]) -> tuple[int, ...]:
    moments = np.concatenate([pd.unique(some) for some in times])
    whole = moments.astype("datetime64[s]")
    ends = calendar.ends_holding(pd.unique(whole.astype(np.int64) + (moments > whole)).tolist())
    if len(ends) > _MAX_WINDOWS:
        raise DataError(f"its times fall into {len(ends):,} windows, and the limit is {_MAX_WINDOWS:,}")
    return tuple(ends)
