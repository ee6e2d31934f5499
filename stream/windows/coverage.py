"""What a granule covers. Overlapping granules keep different points, so repeats are told by this and not by rows."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from thinning.observations import DIMENSION, category_names, level_names
from thinning.settings import Settings

# A longer pause ends a stretch, so that a granule with a hole leaves room for the one that fills it.
_LONGEST_PAUSE = np.timedelta64(60, "s")
_MAX_STRETCHES = 200
_TILE_STEPS = 4  # the edge of a tile in grid steps, so that a tile under the swath is seldom empty
_FALLBACK_TILE_KM = 100.0
_TILE_SECONDS = 300  # so that a long granule covers a place only when it passed over
_MIN_FINGERPRINTS = 4096
_FINGERPRINT_EVERY = 16  # observations, of a granule that has more


def stretches(time: np.ndarray) -> np.ndarray:
    """The first and last time of each run of observations, as rows in order."""
    ticks = time.view(np.int64)  # on which pandas is much quicker
    changes = np.flatnonzero(ticks[1:] != ticks[:-1])  # a scan shares one time
    moments = np.sort(pd.unique(np.concatenate([ticks.take(changes), ticks[-1:]])).view(time.dtype))
    if not len(moments):
        return moments.reshape(0, 2)
    pauses = np.diff(moments.astype("datetime64[ms]"))  # in nanoseconds, the pause before a wild time can overflow
    breaks = np.flatnonzero(pauses > _LONGEST_PAUSE)
    breaks = np.sort(breaks[np.argsort(pauses[breaks], kind="stable")][1 - _MAX_STRETCHES :])
    return np.stack([moments[np.r_[0, breaks + 1]], moments[np.r_[breaks, -1]]], axis=1)


def coverage_attributes(time: np.ndarray) -> dict[str, str]:
    """The stretches as attributes, in ISO 8601."""
    bounds = np.datetime_as_string(stretches(time), unit="s", timezone="UTC")
    if not len(bounds):
        return {}
    return {
        "time_coverage_start": str(bounds[0, 0]),
        "time_coverage_end": str(bounds[-1, 1]),
        "time_coverage_stretches": " ".join(f"{first}/{last}" for first, last in bounds),
    }


def group_hashes(rows: xr.Dataset, settings: Settings) -> np.ndarray:
    """A hash of each combination of layer and categories that the rows have."""
    groups = _groups(rows, settings.layer_hpa, settings.layer_percent)
    return pd.unique(_hashed(groups)) if groups else np.empty(0, np.uint64)


class Coverage(NamedTuple):
    """Stretches of time, and tiles: regional cuts of one orbit share their times but not their data."""

    stretches: np.ndarray
    tiles: np.ndarray
    tile_km: float
    layer_hpa: float
    fingerprints: np.ndarray
    layer_percent: float = 0.0  # 0 in a piece of format 1, whose tiles know no depth or height

    @classmethod
    def of(cls, observations: xr.Dataset, grid_step_km: float, layer_hpa: float, layer_percent: float) -> Self:
        """What the rows of a granule cover. The layers are as in `thinning.Settings`."""
        tile_km = _TILE_STEPS * grid_step_km if 0 < grid_step_km < np.inf else _FALLBACK_TILE_KM
        groups = _groups(observations, layer_hpa, layer_percent)
        return cls(
            stretches=stretches(observations["time"].values),
            tiles=np.sort(pd.unique(_tiles(observations, groups, tile_km))),
            tile_km=tile_km,
            layer_hpa=layer_hpa,
            fingerprints=_fingerprints(observations, groups),
            layer_percent=layer_percent,
        )

    def holds(self, rows: xr.Dataset) -> np.ndarray:
        """Which of the rows repeat what is covered."""
        held = self._during(rows["time"].values)
        if held.any():
            during = rows.isel({DIMENSION: held})
            groups = _groups(during, self.layer_hpa, self.layer_percent)
            # The time of a mean may lie just outside the tiles of its observations.
            near = [_tiles(during, groups, self.tile_km, shift) for shift in (-1, 0, 1)]
            held[held] = np.isin(near, self.tiles).any(axis=0)
        return held

    def contains(self, other: Self) -> bool:
        """Whether the other adds nothing. Unlike `holds`, this is exact for means, which lie between observations."""
        return bool(
            self.tile_km == other.tile_km
            and self._during(other.stretches[:, 0], other.stretches[:, 1]).all()
            and np.isin(other.tiles, self.tiles).all()
        )

    def meets(self, other: Self) -> bool:
        """Whether each of two granules begins before the other ends."""
        mine = self.stretches
        theirs = other.stretches
        return bool(len(mine) and len(theirs) and mine[0, 0] <= theirs[-1, 1] and theirs[0, 0] <= mine[-1, 1])

    def _during(self, first: np.ndarray, last: np.ndarray | None = None) -> np.ndarray:
        if not len(self.stretches):
            return np.zeros(len(first), bool)
        stretch = np.searchsorted(self.stretches[:, 0], first, side="right") - 1
        return (stretch >= 0) & ((first if last is None else last) <= self.stretches[stretch, 1])


def _tiles(rows: xr.Dataset, groups: list[np.ndarray], tile_km: float, shift: int = 0) -> np.ndarray:
    """A hash of each row's groups, its cube in space, and its span of time moved by `shift` spans."""
    from thinning.points.geometry import to_xyz

    keys = list(np.floor(to_xyz(rows["lat"].values, rows["lon"].values) / tile_km).astype(np.int64).T)
    keys.append(_seconds(rows) // _TILE_SECONDS + shift)
    return _hashed([*keys, *groups])


def _fingerprints(rows: xr.Dataset, groups: list[np.ndarray]) -> np.ndarray:
    """The lowest hashes of time and position: a sample in which two granules choose the same of what they share."""
    lat, lon = (np.rint(rows[name].values.astype(float) * 1e4).astype(np.int64) for name in ("lat", "lon"))
    hashes = np.sort(_hashed([_seconds(rows), lat, lon % 3_600_000, *groups]))
    return pd.unique(hashes[: max(_MIN_FINGERPRINTS, len(hashes) // _FINGERPRINT_EVERY)])


def _seconds(rows: xr.Dataset) -> np.ndarray:
    return rows["time"].values.astype("datetime64[s]").view(np.int64)


def _groups(rows: xr.Dataset, layer_hpa: float, layer_percent: float) -> list[np.ndarray]:
    """Each row's categories and layers, as the thinning has them."""
    from thinning.points.clock import group_columns

    if not layer_percent:
        rows = rows.drop_vars(set(level_names(rows)) - set(category_names(rows)))
        rows = rows.assign_attrs(categories=" ".join(name for name in category_names(rows) if name != "pressure"))
    columns = group_columns(rows, Settings.model_construct(layer_hpa=layer_hpa, layer_percent=layer_percent))
    categories = category_names(rows)
    return [each if name in categories else np.nan_to_num(each).astype(np.int64) for name, each in columns.items()]


def _hashed(keys: list[np.ndarray]) -> np.ndarray:
    """A hash of each row's keys."""
    return pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(keys))), index=False).to_numpy()
