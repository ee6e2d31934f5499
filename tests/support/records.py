"""The five measured records, with their usual splits and lags."""

from typing import NamedTuple

import numpy as np

from tests.support.real_data import DATA
from tests.support.systems import PLANTS, plant_record

Signals = tuple[np.ndarray, np.ndarray]  # u, y


class Record(NamedTuple):
    """The first `lead` test samples may start a run, and are not scored."""

    train: Signals
    test: Signals
    lead: int
    y_lags: list[int]
    u_lags: list[int]

    def score(self, run: np.ndarray) -> float:
        with np.errstate(over="ignore"):  # a peer may diverge
            return float(np.sqrt(np.mean((run - self.test[1])[self.lead :] ** 2)))


def columns(name: str) -> np.ndarray:
    return np.loadtxt(DATA / "identification" / f"{name}.csv", delimiter=",", skiprows=1).T


def _split(signals: np.ndarray, train: slice, test: slice, lead: int, y_lags: list[int], u_lags: list[int]) -> Record:
    return Record(tuple(signals[:, train]), tuple(signals[:, test]), lead, y_lags, u_lags)


def furnace() -> Record:
    return _split(columns("gas_furnace"), slice(154), slice(154 - 50, 244), 50, [1, 2], [2, 3, 4])


def arm() -> Record:
    return _split(columns("robot_arm"), slice(512), slice(512 - 50, None), 50, [1, 2, 3], [1, 2])


def dryer() -> Record:
    return _split(columns("dryer"), slice(500), slice(500 - 50, None), 50, [1, 2, 3, 4], [1, 2, 3, 4, 5])


def tanks() -> Record:
    signals = columns("cascaded_tanks")
    return Record(tuple(signals[:2]), tuple(signals[2:]), 50, [1, 2, 3, 4], [1, 2, 3, 4])


def silverbox(rows: int = 1000) -> Record:
    """In millivolts, with the multisine test. The whole training set has 65,062 rows."""
    train = slice(40650, min(40650 + rows, 105712))
    return _split(1000 * columns("silverbox"), train, slice(105712, 127400), 50, [1, 2, 3], [0, 1, 2])


RECORDS = {"furnace": furnace, "arm": arm, "dryer": dryer, "tanks": tanks, "Silverbox": silverbox}


def simulated(name: str, seed: int) -> Record:
    u, y = plant_record(name, seed, 1500)
    return Record((u[:500], y[:500]), (u[450:], y[450:]), 50, PLANTS[name].y_lags, PLANTS[name].u_lags)


def fitted_run(model, record: Record) -> tuple[np.ndarray, int]:
    """Fit a NARX model, and give its free run on the test rows and its number of support vectors."""
    u, y = record.test
    return model.fit(*record.train).simulate(u, y[: record.lead]), model.n_support_
