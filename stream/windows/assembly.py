"""Putting one window together. Nothing is fitted here."""

import collections
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from stream.formats.ioda_names import merged_header
from stream.together import concatenate, join
from stream.windows.calendar import time_text
from stream.windows.coverage import Coverage
from stream.windows.departures import set_departures, with_background
from stream.windows.overlaps import earlier_repeats
from stream.windows.pieces import Piece
from thinning.observations import DIMENSION
from thinning.points.spacing import enforce_spacing
from thinning.settings import Settings

_INSTRUMENT = ("product", "platform", "sensor")
# The attributes that hold for every granule of a series. The others describe a single granule.
_SHARED = (
    *_INSTRUMENT,
    "categories",
    "instrument_categories",
    "height_m",
    "institution",
    "license",
    "thinning_settings",
)


def assemble(
    pieces: Sequence[Piece], begin: int, end: int, settings: Settings, *, together: bool = False
) -> xr.Dataset:
    """The rows in `(begin, end]`, given in seconds since 1970. Where pieces overlap, the earlier in the list wins.

    There must be at least one piece, to give an empty window its columns. With `together` the pieces may be of several
    products and platforms, and each row says which.
    """
    taken = list(_shares(pieces, begin, end))
    shares = [share for share in taken if share.sizes[DIMENSION]]
    parts = shares or [pieces[0].rows.isel({DIMENSION: slice(0)})]
    window = join(parts) if together else concatenate(parts)
    window.attrs = {name: window.attrs[name] for name in _SHARED if name in window.attrs} | _gathered_attributes(parts)
    # Automatic spacings differ a little from granule to granule. The smallest costs no granule a point of its own.
    spacing = min((km for share in shares if (km := float(share.attrs.get("min_spacing_km", 0))) > 0), default=0.0)
    if spacing:
        window = enforce_spacing(window, spacing, settings)
    window = window.isel({DIMENSION: np.argsort(window["time"].values, kind="stable")})
    set_departures(window, _input_departures(pieces, taken, begin, end))
    return window.assign_attrs(
        window_begin=time_text(begin), window_end=time_text(end), granule_count=len(shares), min_spacing_km=spacing
    )


def _shares(pieces: Sequence[Piece], begin: int, end: int) -> Iterator[xr.Dataset]:
    """The rows of each piece that lie in the window and that no earlier piece of its instrument covers."""
    instruments = collections.defaultdict(list)
    for place, piece in enumerate(pieces):
        instruments[tuple(str(piece.rows.attrs.get(key, "")) for key in _INSTRUMENT)].append(place)
    repeated: dict[int, list[Coverage]] = {}
    for places in instruments.values():
        coverages = [pieces[place].coverage for place in places]
        found = earlier_repeats(coverages, same_platform="platform" in pieces[places[0]].rows.attrs)
        repeated |= {places[later]: [coverages[each] for each in earlier] for later, earlier in found.items()}
    for place, piece in enumerate(pieces):
        wanted = _is_during(piece.rows, begin, end)
        for earlier in reversed(repeated.get(place, ())):  # of a rolling file, the next version covers the most
            if wanted.any():
                wanted &= False if earlier.contains(piece.coverage) else ~earlier.holds(piece.rows)
        yield piece.rows if wanted.all() else piece.rows.isel({DIMENSION: wanted})


def _is_during(rows: xr.Dataset, begin: int, end: int) -> np.ndarray:
    time = rows.variables["time"].values
    return (time > np.datetime64(begin, "s")) & (time <= np.datetime64(end, "s"))


def _input_departures(
    pieces: Sequence[Piece], shares: list[xr.Dataset], begin: int, end: int
) -> list[tuple[dict[str, np.ndarray], float]] | None:
    """Each piece's sums over the window, and the share of its observations that no other piece has taken over."""
    inputs = []
    for piece, share in zip(pieces, shares, strict=True):
        if piece.departures is None and with_background(piece.rows):
            return None
        if piece.departures and (sums := piece.departures.during(begin, end)):
            inside = piece.rows.variables["count"].values[_is_during(piece.rows, begin, end)].sum()
            inputs.append((sums, share.variables["count"].values.sum() / inside if inside else 1.0))
    return inputs


def _gathered_attributes(parts: list[xr.Dataset]) -> dict[str, Any]:
    """The channels that any part has, each background that was used, and what IODA inputs said of themselves."""
    channels = [name for part in parts for name in str(part.attrs.get("channel_variables", "")).split()]
    backgrounds = {part.attrs.get("background_used") for part in parts}
    gathered = {"channel_variables": " ".join(dict.fromkeys(channels))}
    if backgrounds != {None}:
        gathered["background_used"] = "; ".join(sorted({str(each or "none") for each in backgrounds}))
    return {name: text for name, text in gathered.items() if text} | merged_header([part.attrs for part in parts])
