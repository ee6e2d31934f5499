"""Linear-programming SVR, through HiGHS: minimise |w|_1 + C sum max(0, |y - K w - F v| - epsilon) over w and v.

HiGHS is given the dual, in which a sample is a pair of bounded variables and a column of K is one ranged row:

    maximise y'a - epsilon |a|_1   subject to   |a| <= C,   |K'a| <= 1,   F'a = 0

w and v are the multipliers of the rows. At the optimum few rows bind, and a sample inside the tube has a = 0, so
HiGHS holds only a working set of each. The whole problem is priced between its runs.
"""

from dataclasses import dataclass

import highspy
import numpy as np

from kernelcore.errors import DataError, UsageError

_TOLERANCE = 1e-9
_OPTIONS: dict[str, bool | float | str] = {
    "output_flag": False,
    "presolve": "off",
    "solver": "simplex",
    "simplex_scale_strategy": 0,
    "primal_feasibility_tolerance": _TOLERANCE,
    "dual_feasibility_tolerance": _TOLERANCE,
    "small_matrix_value": 1e-12,  # HiGHS takes smaller entries for zero; this is the least that it allows
}
_LARGEST = 1e15  # well below the 1e20 that HiGHS takes for an infinite bound or cost
_ROWS_A_ROUND = 20
_SAMPLES_A_ROUND = 100
_PARALLEL = 0.98
_SLACK_ROW = 0.9
_PRUNING_ROUNDS = 100


@dataclass(frozen=True)
class LPSolution:
    """The optimum of LP-SVR. `gap` certifies it: no weights give an objective below objective (1 - gap)."""

    weights: np.ndarray
    free_weights: np.ndarray
    objective: float
    gap: float
    iterations: int  # of the simplex method


class LinearProgramme:
    """LP-SVR on `columns` (K: samples by candidates, any matrix) and, optionally, unpenalised `free` columns (F).

    Each call of `solve` starts from the basis of the one before, so a path along C or epsilon costs little more
    than its hardest point.

    Examples
    --------
    >>> LinearProgramme(np.eye(2), np.array([1.0, 0.0])).solve(C=10, epsilon=0.25).weights.tolist()
    [0.75, 0.0]
    """

    def __init__(self, columns: np.ndarray, y: np.ndarray, free: np.ndarray | None = None) -> None:
        self._columns = np.asarray(columns, dtype=np.float64)
        y = np.asarray(y, dtype=np.float64)
        self._free = np.empty((len(y), 0)) if free is None else np.asarray(free, dtype=np.float64)
        if self._columns.ndim != 2 or not self._columns.size or not len(self._columns) == len(self._free) == y.size:
            raise DataError(f"{self._columns.shape} kernel values do not fit targets of shape {y.shape}")
        # HiGHS's tolerances are absolute, so it gets K and y in units of their largest entries.
        self._kernel_unit, self._y_unit, _ = map(_largest_size, (self._columns, y, self._free))
        self._y = y.ravel() / self._y_unit
        self._iterations = 0
        self._highs = highspy.Highs()
        for name, value in _OPTIONS.items():
            _check(self._highs.setOptionValue(name, value))
        self._rows = np.empty(0, np.intp)  # the candidates that HiGHS holds, after the rows of F
        self._sides = np.empty(0, np.intp)  # its variables: n for the part of a[n] above zero, N + n for that below
        zeros = np.zeros(self._free.shape[1])
        _check(self._highs.addRows(len(zeros), zeros, zeros, *_packed(np.empty((len(zeros), 0)))))

    def solve(self, C: float, epsilon: float) -> LPSolution:
        if not (0 < C < np.inf and 0 <= epsilon < np.inf):
            raise UsageError("LP-SVR needs a positive C and an epsilon of at least 0")
        C *= self._kernel_unit
        epsilon = min(epsilon / self._y_unit, _LARGEST)
        self._iterations = 0
        if C > _LARGEST:
            raise DataError("C times the largest kernel value is above 1e15; scale the data or lower C")
        held = np.arange(len(self._sides), dtype=np.int32)
        costs = epsilon - np.concatenate([self._y, -self._y])
        _check(self._highs.changeColsCost(len(held), held, costs[self._sides]))
        _check(self._highs.changeColsBounds(len(held), held, np.zeros(len(held)), np.full(len(held), float(C))))
        rounds = 0
        while True:
            multipliers, dual = self._run()
            free_weights, weights = np.split(multipliers, [self._free.shape[1]])
            residual = self._y - self._free @ free_weights - self._columns[:, self._rows] @ weights / self._kernel_unit
            excess = np.concatenate([residual, -residual]) - epsilon
            load = np.abs(dual @ self._columns) / self._kernel_unit
            new_rows = self._violated_rows(load)
            new_sides = self._violated_sides(excess)
            if not len(new_rows) and not len(new_sides):
                break
            rounds += 1
            if rounds < _PRUNING_ROUNDS:  # sets that only grow cannot cycle
                self._prune(load[self._rows] < _SLACK_ROW, excess[self._sides] < -0.5 * epsilon - _TOLERANCE)
            self._add_sides(new_sides, costs[new_sides], C)
            self._add_rows(new_rows)
        all_weights = np.zeros(self._columns.shape[1])
        all_weights[self._rows] = weights
        objective = np.abs(weights).sum() + C * np.maximum(excess, 0).sum()
        bound = (self._y @ dual - epsilon * np.abs(dual).sum()) / load.max(initial=1.0)
        gap = abs(objective - bound) / objective if objective else 0.0
        unit = self._y_unit / self._kernel_unit
        return LPSolution(all_weights * unit, free_weights * self._y_unit, objective * unit, gap, self._iterations)

    def _run(self) -> tuple[np.ndarray, np.ndarray]:
        """Solve the working set, and give the multipliers of its rows and the dual variables a."""
        samples = len(self._y)
        if not len(self._sides):  # HiGHS reports no solution for a model without variables
            return np.zeros(self._highs.getNumRow()), np.zeros(samples)
        self._highs.run()
        if self._highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            self._highs.clearSolver()  # an inherited basis can be too ill-conditioned to go on from
            self._highs.run()
        if (status := self._highs.getModelStatus()) != highspy.HighsModelStatus.kOptimal:
            raise DataError(f"HiGHS stopped ({self._highs.modelStatusToString(status)}); scale the data or lower C")
        self._iterations += self._highs.getInfo().simplex_iteration_count
        solution = self._highs.getSolution()
        parts = np.bincount(self._sides, solution.col_value, 2 * samples)
        return -np.array(solution.row_dual), parts[:samples] - parts[samples:]

    def _violated_rows(self, load: np.ndarray) -> np.ndarray:
        """The most violated rows, less those nearly parallel to a worse one."""
        violation = load - 1
        violation[self._rows] = 0
        worst = _most_violated(violation, 10 * _ROWS_A_ROUND)
        directions = self._columns[:: 1 + len(self._y) // 256, worst]
        directions = directions / np.maximum(np.linalg.norm(directions, axis=0), 1e-300)
        open_ = np.ones(len(worst), bool)
        chosen: list[int] = []
        while open_.any() and len(chosen) < _ROWS_A_ROUND:
            chosen.append(first := int(open_.argmax()))
            open_ &= np.abs(directions[:, first] @ directions) < _PARALLEL
            open_[first] = False
        return worst[chosen]

    def _violated_sides(self, excess: np.ndarray) -> np.ndarray:
        violation = excess.copy()
        violation[self._sides] = 0
        return _most_violated(violation, max(_SAMPLES_A_ROUND, len(self._sides)))

    def _prune(self, rows: np.ndarray, sides: np.ndarray) -> None:
        """Drop slack rows and variables at zero, which leaves the basis optimal."""
        dropped = np.flatnonzero(rows).astype(np.int32) + self._free.shape[1]
        _check(self._highs.deleteRows(len(dropped), dropped))
        dropped = np.flatnonzero(sides).astype(np.int32)
        _check(self._highs.deleteCols(len(dropped), dropped))
        self._rows = self._rows[~rows]
        self._sides = self._sides[~sides]

    def _add_sides(self, sides: np.ndarray, costs: np.ndarray, C: float) -> None:
        samples, signs = self._samples_of(sides)
        block = np.hstack([self._free[samples], self._entries(samples, self._rows)]) * signs
        lower, upper = np.zeros(len(sides)), np.full(len(sides), float(C))
        _check(self._highs.addCols(len(sides), costs, lower, upper, *_packed(block)))
        self._sides = np.concatenate([self._sides, sides])

    def _add_rows(self, rows: np.ndarray) -> None:
        samples, signs = self._samples_of(self._sides)
        block = self._entries(samples, rows) * signs
        _check(self._highs.addRows(len(rows), -np.ones(len(rows)), np.ones(len(rows)), *_packed(block.T)))
        self._rows = np.concatenate([self._rows, rows])

    def _entries(self, samples: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        return self._columns[np.ix_(samples, candidates)] / self._kernel_unit

    def _samples_of(self, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below, samples = np.divmod(sides, len(self._y))
        return samples, 1.0 - 2 * below[:, None]


def _largest_size(values: np.ndarray) -> float:
    if not np.isfinite(size := np.maximum(values.max(initial=0), -values.min(initial=0))):
        raise DataError("kernel values and targets must be finite")
    return float(size) or 1.0


def _most_violated(violation: np.ndarray, count: int) -> np.ndarray:
    violated = np.flatnonzero(violation > _TOLERANCE)
    return violated[np.argsort(-violation[violated], kind="stable")[:count]]


def _packed(block: np.ndarray) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """The rows of a dense block as HiGHS's compressed vectors."""
    count, length = block.shape
    starts = np.arange(count, dtype=np.int32) * length
    indices = np.tile(np.arange(length, dtype=np.int32), count)
    return block.size, starts, indices, block.ravel()


def _check(status: highspy.HighsStatus) -> None:
    """Raise if HiGHS refused a call, which it tells by its status alone. A warning is for negligible entries."""
    if status == highspy.HighsStatus.kError:
        raise RuntimeError("HiGHS refused a change to the linear programme")
