"""Measuring when a granule was observed. This needs the numerical libraries, which a driver seldom loads."""

import contextlib
from pathlib import Path

import numpy as np
import xarray as xr

from kernelcore.errors import DataError, UsageError
from stream.ledger.identity import Extent
from stream.readers.granule import read
from stream.windows.coverage import stretches
from stream.windows.pieces import Piece
from thinning.observations import DIMENSION

_SAMPLES = 15


def extent_of(rows: xr.Dataset) -> Extent:
    """The extent of a granule's rows."""
    platform = str(rows.attrs.get("platform", ""))
    if "time" not in rows.variables:
        return Extent([], [], platform, is_empty=not rows.sizes.get(DIMENSION))
    time = rows.variables["time"].values.ravel()
    time = time[~np.isnat(time)]
    if not len(time):
        return Extent([], [], platform, is_empty=True)
    ordered = np.sort(time[:: 1 + len(time) // 1000])
    samples = ordered[(np.arange(_SAMPLES) * 2 + 1) * len(ordered) // (2 * _SAMPLES)]
    return Extent([(first, last) for first, last in _seconds(stretches(time))], _seconds(samples), platform)


def extent_of_output(root: Path, parts: list[tuple[str, str | None]]) -> Extent:
    """The extent of a granule as far as the files and pieces of its parts show it: one stretch, or else no times."""
    kept = []
    for file, piece in parts:
        with contextlib.suppress(OSError, DataError, UsageError):
            kept.append(extent_of(Piece.load(root / piece).rows if piece else read(root / file)))
    if not (timed := [extent for extent in kept if extent.stretches]):
        return Extent([], [], is_empty=bool(kept) and all(extent.is_empty for extent in kept))
    whole = (min(extent.stretches[0][0] for extent in timed), max(extent.stretches[-1][1] for extent in timed))
    return Extent([whole], [time for extent in timed for time in extent.samples])


def _seconds(times: np.ndarray) -> list:
    return times.astype("datetime64[s]").astype(np.int64).tolist()
