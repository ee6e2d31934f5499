"""A quick screen of all pairs of variables, so that the pair step need try only a few."""

import itertools

import numpy as np
from scipy.stats import rankdata

_ROWS_PER_CELL = 16
_LEAST_BINS = 2
_MOST_BINS = 8


def promising_pairs(table: np.ndarray, effects: list[np.ndarray], count: int) -> list[tuple[int, int]]:
    """The pairs of columns that explain most of any of the `effects` beyond what the better of the two does alone.

    Each column is cut into quantiles, and an effect is explained by its mean in each cell of a pair's grid.
    """
    rows, columns = table.shape
    pairs = list(itertools.combinations(range(columns), 2))
    if len(pairs) <= count:
        return pairs
    bins = int(np.clip(np.sqrt(rows / _ROWS_PER_CELL), _LEAST_BINS, _MOST_BINS))
    places = ((rankdata(table, axis=0) - 0.5) * bins / rows).astype(int)
    members = np.eye(bins, dtype=np.float32)[places].reshape(rows, -1)
    sizes = members.T @ members
    scores = np.full((columns, columns), -np.inf)
    for effect in effects:
        scaled = ((effect - effect.mean()) / (effect.std() or 1.0)).astype(np.float32)
        sums = (members.T * scaled) @ members
        # A cell explains 1 by chance.
        cells = np.where(sizes > 0, sums**2 / np.maximum(sizes, 1) - 1, 0)
        explained = cells.reshape(columns, bins, columns, bins).sum(axis=(1, 3))
        alone = explained.diagonal()
        scores = np.maximum(scores, explained - np.maximum.outer(alone, alone))
    return [pairs[place] for place in np.argsort(-scores[np.triu_indices(columns, 1)], kind="stable")[:count]]
