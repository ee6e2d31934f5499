"""How far the errors of a background reach, estimated from the departures of the observations from it."""

import numpy as np

from thinning.evaluation.comparison.sites import Sites

_ANCHORS = 2000  # observations that are paired with others
_PARTNERS = 12  # of each anchor, in each sample
_SPARSER = 6  # each sample of partners holds this many times fewer than the one before
_FEWEST_IN_SAMPLE = 50
_BINS = 24
_CLIPPED = 0.005  # the share of the departures at either end that is pulled in, so that a few cannot decide


def correlation(km: np.ndarray, length: float | np.ndarray) -> np.ndarray:
    """The Matern 3/2 function, which falls to about one half at `length`."""
    scaled = km * (3**0.5 / length)
    return (1 + scaled) * np.exp(-scaled)


def correlation_length(sites: Sites, departures: np.ndarray) -> float | None:
    """Fit the length of `correlation` to departures of shape (site, variable); None if they say nothing of it.

    The correlation of pairs of departures is binned by distance, and the curve is fitted with a free height, since
    noise that neighbours do not share lowers every bin alike.
    """
    present = np.isfinite(departures).any(axis=1)
    sites, scaled = sites[present], _standardised(departures[present])
    first, second, km = _pairs(sites)
    products = (scaled[first] * scaled[second]).sum(axis=1)
    squares = (scaled[first] ** 2 + scaled[second] ** 2).sum(axis=1) / 2
    if not squares.any():
        return None
    bins = np.digitize(km, np.geomspace(km.min(), km.max(), _BINS))
    pairs, total_km, total_products, total_squares = (np.bincount(bins, part) for part in (None, km, products, squares))
    filled = total_squares > 0
    measured = total_products[filled] / total_squares[filled]
    weights = pairs[filled]

    lengths = np.geomspace(km.min(), km.max(), 200)
    curves = correlation(total_km[filled] / weights, lengths[:, None])
    heights = np.clip((curves * measured) @ weights / (curves**2 @ weights + 1e-300), 0, 1)
    misfits = (heights[:, None] * curves - measured) ** 2 @ weights
    return float(lengths[misfits.argmin()])


def _standardised(departures: np.ndarray) -> np.ndarray:
    """Give each variable a mean of 0 and a spread of 1. A missing departure becomes 0."""
    scaled = np.zeros(departures.shape)
    for column, result in zip(departures.T, scaled.T, strict=True):
        present = np.isfinite(column)
        if present.any():
            clipped = np.clip(column[present], *np.quantile(column[present], [_CLIPPED, 1 - _CLIPPED]))
            if np.ptp(clipped) > 0:
                result[present] = (clipped - clipped.mean()) / clipped.std()
    return scaled


def _pairs(sites: Sites) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Both rows and the km of pairs at all distances: some anchors, and their neighbours in ever sparser samples."""
    sample = np.random.default_rng(0).permutation(len(sites))
    anchors = sample[-_ANCHORS:]
    found = [(anchors[:0], anchors[:0], np.empty(0))]
    while len(sample) >= _FEWEST_IN_SAMPLE:
        rows, km = sites[anchors].nearest(sites[sample], _PARTNERS)
        apart = np.isfinite(km) & (km > 0)
        found.append((anchors[apart.nonzero()[0]], sample[rows[apart]], km[apart]))
        sample = sample[: len(sample) // _SPARSER]
    first, second, km = map(np.concatenate, zip(*found, strict=True))
    return first, second, km
