"""Putting one window together. Nothing is fitted here."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from stream.windows.calendar import time_text
from stream.windows.pieces import Piece
from thinning.observations import DIMENSION, category_names
from thinning.points.categories import MISSING
from thinning.points.spacing import enforce_spacing
from thinning.settings import Settings

# What holds for every granule of a series. The other attributes describe a single granule.
_SHARED = ("product", "platform", "categories", "height_m", "institution", "license", "thinning_settings")


def assemble(pieces: Sequence[Piece], begin: int, end: int, settings: Settings) -> xr.Dataset:
    """The rows in `(begin, end]`, given in seconds since 1970. Where pieces overlap, the earlier in the list wins.

    There must be at least one piece, to give an empty window its columns.
    """
    shares = []
    for number, piece in enumerate(pieces):
        time = piece.rows["time"].values
        wanted = (time > np.datetime64(begin, "s")) & (time <= np.datetime64(end, "s"))
        for earlier in (other.coverage for other in pieces[:number]):
            if earlier.repeats(piece.coverage, same_platform="platform" in piece.rows.attrs):
                wanted &= False if earlier.contains(piece.coverage) else ~earlier.holds(piece.rows)
        if wanted.any():
            shares.append(piece.rows.isel({DIMENSION: wanted}))

    window = _concatenate(shares) if shares else pieces[0].rows.isel({DIMENSION: slice(0)})
    window.attrs = {name: window.attrs[name] for name in _SHARED if name in window.attrs}
    # Automatic spacings differ a little from granule to granule. The smallest costs no granule a point of its own.
    spacing = min((km for share in shares if (km := float(share.attrs.get("min_spacing_km", 0))) > 0), default=0.0)
    if spacing:
        window = enforce_spacing(window, spacing, settings)
    window = window.isel({DIMENSION: np.argsort(window["time"].values, kind="stable")})
    return window.assign_attrs(
        window_begin=time_text(begin), window_end=time_text(end), granule_count=len(shares), min_spacing_km=spacing
    )


def _concatenate(shares: list[xr.Dataset]) -> xr.Dataset:
    """A column that only some granules have is missing in the rows of the others."""
    texts = {name for share in shares for name, column in share.coords.items() if column.dtype.kind in "UO"}
    shares = [_spelt_out(share, texts) for share in shares]
    coordinates = list(dict.fromkeys(name for share in shares for name in share.coords))
    return xr.concat([share.reset_coords() for share in shares], DIMENSION, data_vars="all").set_coords(coordinates)


def _spelt_out(share: xr.Dataset, texts: set) -> xr.Dataset:
    """Ids that are codes in one granule may all be plain numbers in another. Those become text as they were typed."""
    for name in texts & {name for name, column in share.coords.items() if column.dtype.kind in "fiu"}:
        numbers = share[name].values
        missing = np.isnan(numbers) | ((numbers == MISSING) & (name in category_names(share)))
        words = np.where(missing, "", [str(number).removesuffix(".0") for number in numbers])
        share = share.assign_coords({name: share[name].copy(data=words)})
    return share
