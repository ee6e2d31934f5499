"""What a linear model says of a set of variables."""

from collections.abc import Callable, Sequence

import numpy as np


def information_criterion(table: np.ndarray, target: np.ndarray) -> Callable[[Sequence[int]], float]:
    """The Bayesian information criterion of the least-squares fit on any columns of a table. Less is better."""
    both = np.column_stack([table, target])
    # The triangular factor has the same least-squares problems as the table, in a few rows.
    factor = np.asarray(np.linalg.qr(both - both.mean(axis=0), mode="r"))
    floor = 1e-20 * target.var() + 1e-300

    def criterion(columns: Sequence[int]) -> float:
        design = factor[:, list(columns)]
        residual = factor[:, -1] - design @ np.linalg.lstsq(design, factor[:, -1], rcond=1e-10)[0]
        return len(target) * np.log(residual @ residual / len(target) + floor) + len(columns) * np.log(len(target))

    return criterion
