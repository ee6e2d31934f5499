"""Measuring what a granule has observed. This needs the numerical libraries, which a driver seldom loads."""

import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from stream.ledger.identity import INDEX_BITS, Extent
from stream.readers.granule import read
from stream.windows.coverage import group_hashes, stretches
from stream.windows.pieces import Piece
from thinning.observations import DIMENSION, value_names
from thinning.points.geometry import to_xyz
from thinning.settings import Settings

_ORIGIN_KM = 1 << INDEX_BITS - 1  # added to every coordinate, so that no index of a cube is negative
_WIDEST_STEP_KM = 128  # rows that are farther apart than this are places of their own


class Detail(NamedTuple):
    """The most that an extent looks at, and holds."""

    rows: int  # whose positions are used
    cubes: int
    kinds: int | None


TO_STORE = Detail(rows=8192, cubes=512, kinds=64)  # about a kilobyte in the ledger
TO_COMPARE = Detail(rows=1 << 20, cubes=1 << 15, kinds=None)


def extent_of(parts: list[xr.Dataset], layers: Settings | None, detail: Detail = TO_STORE) -> Extent:
    """The extent of the rows of a granule, which has one part for each kind of observation.

    Layers and categories count only if the settings for `layers` are given.
    """
    platform = str(parts[0].attrs.get("platform", ""))
    if not (parts := [rows for rows in parts if rows.sizes.get(DIMENSION)]):
        return Extent([], platform, is_empty=True)
    kinds = {zlib.crc32(name.encode(errors="replace")) for rows in parts for name in value_names(rows)}
    if layers:
        kinds.update(each >> 32 for rows in parts for each in group_hashes(rows, layers).tolist())
    return Extent(_stretches(parts), platform, False, sorted(kinds)[: detail.kinds], len(kinds), *_cubes(parts, detail))


def extents_of_output(root: Path, parts: list[tuple[str, str | None]]) -> list[Extent]:
    """The extent of the kept rows of each part of a granule, from its piece or its file, unless both are gone."""
    extents = []
    for file, piece in parts:
        if piece and (root / piece).exists():
            extents.append(extent_of([Piece.load(root / piece).rows], None))
        elif (root / file).exists():
            extents.append(extent_of([read(root / file)], None))
    return extents


def _stretches(parts: list[xr.Dataset]) -> list[tuple[int, int]]:
    if not (times := [rows.variables["time"].values.ravel() for rows in parts if "time" in rows.variables]):
        return []
    time = np.concatenate(times)
    return list(map(tuple, stretches(time[~np.isnat(time)]).astype("datetime64[s]").astype(np.int64).tolist()))


def _cubes(parts: list[xr.Dataset], detail: Detail) -> tuple[list[int], int]:
    """The numbers and the edge of the smallest cubes that are few enough, and no finer than the rows' own spacing."""
    stride = sum(rows.sizes[DIMENSION] for rows in parts) // detail.rows | 1  # odd, as an image's width seldom is
    lat, lon = (np.concatenate([rows.variables[name].values[::stride] for rows in parts]) for name in ("lat", "lon"))
    is_placed = (np.abs(lat) <= 90) & np.isfinite(lon)
    indices = (to_xyz(lat[is_placed], lon[is_placed]) + _ORIGIN_KM).astype(np.int64)
    km = 1
    while True:
        x, y, z = (indices // km).T
        cubes = pd.unique(x << 2 * INDEX_BITS | y << INDEX_BITS | z)
        is_too_fine = km < _WIDEST_STEP_KM and len(cubes) > max(0.75 * len(indices), 1)  # most rows are alone in theirs
        if len(cubes) <= detail.cubes and not is_too_fine:
            return np.sort(cubes).tolist(), km
        km *= 2
