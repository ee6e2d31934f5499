"""How much each scene looks like cloud, judged from the granule itself.

Cloud moves the channels that see it together, and all one way. So one weighted sum of the channels, the *cloud index*,
shows it best. The weights come from comparing the scenes that look clear with those that do not, in turns.

A scene is in doubt if its index lies to either side of the clear level. Doubting only the cloudy side would favour
scenes whose noise happens to lie on the other, and so bias what is kept. Cloud too thin to show in one scene gives
itself away by lying next to more.
"""

import re
from typing import NamedTuple

import numpy as np
import xarray as xr

from thinning.methods.scenes.spectra import Spectra, sample_of
from thinning.methods.scenes.surroundings import Surroundings

_TURNS = 3
_CLEAR, _CLOUDY = 2.0, 3.0  # standard deviations of the clear scenes' index
_CLEAR_SHARE = 0.07  # without a background, the clear level of an area is where this share of its scenes lies below
_SURELY_CLEAR, _WIDENINGS = (
    0.1,
    12,
)  # the share of all scenes from which the clear ones are found, and in how many steps
_ROUGHER = 1.5  # so many times as rough as clear scenes is a sign of cloud
_SKEWED = 3.0  # and so is a tail of this skewness
_LONG_TAILED = 9.0  # a kurtosis that the two levels of a clear sky and an opaque cloud do not reach
_HALF_NORMAL_MEDIAN = 0.6745
# The names that CF, BUFR and IODA have for the share of a scene that is cloudy, or clear, without case or underscores.
_CLOUDY_SHARE = re.compile(r"(total)?cloud(area)?(frac(tion)?|amount(insegment)?|cover(total)?)")
_CLEAR_SHARE_STATED = re.compile(r"(amountsegment)?cloudfree|clear(sky)?(area)?fraction|fractionofclearpixelsinfov")


class Verdict(NamedTuple):
    doubt: np.ndarray  # (scene,): 0 for a scene that gives no cause for any, and otherwise in standard deviations
    is_cloudy: np.ndarray  # (scene,)


def judge(spectra: Spectra, around: Surroundings, *, are_departures: bool, side: str | None) -> Verdict | None:
    """Judge each scene. `side` is "below" or "above" if it is known whether cloud cools or warms the channels.

    None if that is not known, and the scenes contradict each other on it.
    """
    components = spectra.components
    if not (towards_cloud := _towards_cloud(spectra, around, are_departures, side)):
        return None
    weights = np.eye(components.shape[1])[0] * towards_cloud
    some = sample_of(len(components))
    contrasts = (components if are_departures else components - around.level_of_area(components, 0.5))[some]
    excess = _excess(components @ weights, around, are_departures)
    for _ in range(_TURNS):
        clear, cloudy = contrasts[np.abs(excess[some]) < _CLEAR], contrasts[excess[some] > _CLOUDY]
        if min(len(clear), len(cloudy)) <= 2 * components.shape[1]:
            break
        weights = np.linalg.solve(_covariance(clear), cloudy.mean(axis=0) - clear.mean(axis=0))
        excess = _excess(components @ weights, around, are_departures)
    own = np.maximum(np.abs(excess) - _CLEAR, 0)
    beside = np.maximum(around.mean_of_neighbours(np.clip(excess - _CLEAR, 0, 2)) - 0.1, 0)
    # A second layer of cloud moves other channels, and shows in the steps between neighbours.
    roughness = _roughness(components, around)
    rough = np.clip(roughness / (np.quantile(roughness, 0.25) or 1.0) - _ROUGHER, 0, 1)
    return Verdict(own + beside + rough, excess > _CLOUDY)


def _roughness(components: np.ndarray, around: Surroundings) -> np.ndarray:
    """The standard deviation among each scene's neighbours, of all components together."""
    centred = components - components.mean(axis=0)
    squares = around.mean_of_neighbours((centred**2).sum(axis=1)) - (around.mean_of_neighbours(centred) ** 2).sum(
        axis=1
    )
    return np.sqrt(squares.clip(0))


def stated_cloud(observations: xr.Dataset, rows: np.ndarray) -> np.ndarray:
    """The product's own cloud fraction at some rows, from 0 to 1. Where it lacks one, the median of the others."""
    cover = np.full(len(rows), np.nan)
    for name, column in sorted(observations.coords.variables.items(), key=lambda item: str(item[0])):
        stated = column.attrs.get("standard_name") or column.attrs.get("ioda_name") or name
        words = re.sub(r"[\W_]", "", str(stated).rpartition("/")[2]).lower()
        is_clear = bool(_CLEAR_SHARE_STATED.fullmatch(words))
        if (is_clear or _CLOUDY_SHARE.fullmatch(words)) and column.ndim == 1 and column.dtype.kind in "fiu":
            share = np.where((column.values >= 0) & (column.values <= 100), column.values, np.nan)[rows]
            # IODA's converters do not all say that they mean percent.
            share /= 100 if column.attrs.get("units") in ("%", "percent") or (share > 1).any() else 1
            cover = np.where(np.isnan(cover), 1 - share if is_clear else share, cover)
    are_known = ~np.isnan(cover)
    return np.where(are_known, cover, np.median(cover[are_known]) if are_known.any() else 0.0)


def _towards_cloud(spectra: Spectra, around: Surroundings, are_departures: bool, side: str | None) -> float:
    """1 if cloud raises the first component, -1 if it lowers it, and 0 if there is no telling.

    Cloud cools infrared channels, but warms the microwave channels that see a cold sea. It is taken to
    warm them only if the warm scenes are plainly the rougher, or form a long tail. If both ends are rough and long,
    as where an orbit passes over sea, ice and land, neither is the clear one.
    """
    pattern = spectra.patterns[0]
    warmer = 1.0 if pattern[np.abs(pattern).argmax()] > 0 else -1.0
    warmth = warmer * spectra.components[:, 0]
    if side:
        return warmer if side == "above" else -warmer
    contrast = warmth - around.level_of_area(warmth, 0.5)
    by_warmth = np.argsort(contrast, kind="stable")
    coldest, warmest = by_warmth[: len(warmth) // 10 + 1], by_warmth[-(len(warmth) // 10 + 1) :]
    roughness = _roughness(warmth[:, None], around)
    warm, cold, usual = (np.quantile(some, 0.25) for some in (roughness[warmest], roughness[coldest], roughness))
    variance, third, fourth = (np.mean(contrast**power) for power in (2, 3, 4))
    are_both_rough = _ROUGHER * usual < min(warm, cold) and max(warm, cold) <= _ROUGHER * min(warm, cold)
    are_both_long = fourth > _LONG_TAILED * variance**2 and abs(third) <= _SKEWED * variance**1.5
    if are_both_rough and are_both_long and not are_departures:
        return 0.0
    are_rougher, is_skewed = warm > _ROUGHER * cold, third > _SKEWED * variance**1.5
    # Warm scenes that agree with the background better than most are holes in cold cloud.
    are_holes = are_departures and abs(warmth[warmest].max()) < abs(np.median(warmth)) / 2
    return warmer if (are_rougher or is_skewed) and not are_holes else -warmer


def _excess(index: np.ndarray, around: Surroundings, are_departures: bool) -> np.ndarray:
    """How far each scene's index lies above the clear level, in standard deviations of the clear scenes."""
    if not are_departures:
        index = index - around.level_of_area(index, _CLEAR_SHARE)
    # The clear scenes are found from the clear end, since an overcast sky may be the commonest. No cloud lies on their
    # clear side, so their spread is measured there.
    ordered = np.sort(index)
    clear = ordered[: int(_SURELY_CLEAR * len(ordered)) + 1]
    for _ in range(_WIDENINGS):
        level = clear[len(clear) // 2]
        spread = (level - clear[len(clear) // 4]) / _HALF_NORMAL_MEDIAN
        clear = ordered[: ordered.searchsorted(level + _CLEAR * spread, "right")]
    return (index - level) / (spread or np.abs(index - level).mean() / 10 or 1.0)


def _covariance(rows: np.ndarray) -> np.ndarray:
    """With a little added, since channels may be copies of each other. Noise is 1 in these units."""
    return np.cov(rows.T) + 0.01 * np.eye(rows.shape[1])
