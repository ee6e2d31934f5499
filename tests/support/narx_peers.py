"""What a user would run instead of NARX. Each is tuned on the training rows, and gives its test run and its size."""

import itertools
import warnings
from collections.abc import Callable

import numpy as np
from scipy.optimize import linprog
from sklearn.svm import SVR

from tests.support.records import Record

FOLDS = 4


def regressors(record: Record, u: np.ndarray, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.column_stack([y[rows - lag] for lag in record.y_lags] + [u[rows - lag] for lag in record.u_lags])


def free_run(record: Record, step: Callable[[np.ndarray], float], u: np.ndarray, y: np.ndarray, rows: np.ndarray):
    run, y_lags, u_lags = y.copy(), np.array(record.y_lags), np.array(record.u_lags)
    for row in rows:
        run[row] = step(np.concatenate([run[row - y_lags], u[row - u_lags]]))
    return run


def training_rows(record: Record) -> np.ndarray:
    return np.arange(max(record.y_lags + record.u_lags), len(record.train[1]))


def _test_rows(record: Record) -> np.ndarray:
    return np.arange(record.lead, len(record.test[1]))


def standardised(record: Record) -> Record:
    centres, scales = np.mean(record.train, axis=1, keepdims=True), np.std(record.train, axis=1, keepdims=True)
    return record._replace(train=(record.train - centres) / scales, test=(record.test - centres) / scales)


def arx(record: Record) -> tuple[np.ndarray, int]:
    rows = training_rows(record)
    design = np.column_stack([regressors(record, *record.train, rows), np.ones(len(rows))])
    weights = np.linalg.lstsq(design, record.train[1][rows])[0]
    return free_run(record, lambda x: x @ weights[:-1] + weights[-1], *record.test, _test_rows(record)), 0


def _step_of(model: SVR) -> Callable[[np.ndarray], float]:
    """What `model.predict` gives, in a tenth of the time."""
    vectors, weights, bias = model.support_vectors_, model.dual_coef_[0], model.intercept_[0]
    return lambda x: bias + weights @ np.exp(-model.gamma * ((vectors - x) ** 2).sum(axis=1))


def svr(record: Record) -> tuple[np.ndarray, int]:
    """scikit-learn's, with C, epsilon and the width chosen by free-run error on contiguous folds."""
    scaled, rows = standardised(record), training_rows(record)
    u, y = scaled.train

    def fit(settings: tuple[float, float, float], rows: np.ndarray) -> SVR:
        C, epsilon, length = settings
        return SVR(C=C, epsilon=epsilon, gamma=0.5 / length**2).fit(regressors(record, u, y, rows), y[rows])

    def error(settings: tuple[float, float, float]) -> float:
        return sum(
            np.sum((free_run(record, _step_of(fit(settings, np.setdiff1d(rows, fold))), u, y, fold) - y) ** 2)
            for fold in np.array_split(rows, FOLDS)
        )

    model = fit(min(itertools.product((1, 10, 100), (0.01, 0.05), (1, 2, 4, 8)), key=error), rows)
    run = free_run(record, _step_of(model), *scaled.test, _test_rows(record))
    return run * record.train[1].std() + record.train[1].mean(), len(model.support_)


def frols(record: Record) -> tuple[np.ndarray, int]:
    """SysIdentPy's, with up to 20 terms by BIC, and the degree chosen by the free run on the last quarter."""
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    scaled = standardised(record)
    advance = int(0 in record.u_lags)  # its lags start at 1
    u_lags = [lag + advance for lag in record.u_lags]
    depth = max(record.y_lags + u_lags)

    def run(degree: int, train: np.ndarray, test: np.ndarray, lead: int) -> np.ndarray:
        model = FROLS(
            ylag=record.y_lags,
            xlag=u_lags,
            info_criteria="bic",
            n_info_values=20,
            basis_function=Polynomial(degree=degree),
            estimator=LeastSquares(),
        )
        with warnings.catch_warnings(action="ignore"):
            model.fit(X=np.roll(train[0], -advance)[:, None], y=train[1][:, None])
            start = lead - model.max_lag
            outputs = model.predict(X=np.roll(test[0], -advance)[start:, None], y=test[1][start:lead, None])
        return np.append(test[1][:start], outputs)

    cut = 3 * scaled.train.shape[1] // 4
    early, late = scaled.train[:, :cut], scaled.train[:, cut - depth :]
    with np.errstate(all="ignore"):
        errors = {degree: np.mean((run(degree, early, late, depth) - late[1]) ** 2) for degree in (1, 2, 3)}
    best = min(errors, key=lambda degree: np.nan_to_num(errors[degree], nan=np.inf))
    return run(best, scaled.train, scaled.test, record.lead) * record.train[1].std() + record.train[1].mean(), 0


def dense_programme(gram: np.ndarray, y: np.ndarray, C: float, epsilon: float, free: np.ndarray | None = None) -> float:
    """The optimum of LP-SVR, written out in full for `linprog`."""
    free = np.empty((len(y), 0)) if free is None else free
    model, slack = np.hstack([gram, -gram, free, -free]), -np.eye(len(y))
    costs = np.repeat([1, 0, C], [2 * gram.shape[1], 2 * free.shape[1], len(y)])
    return linprog(costs, np.block([[model, slack], [-model, slack]]), np.concatenate([y + epsilon, epsilon - y])).fun
