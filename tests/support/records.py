"""Measured records with their usual splits, and simulated plants in the same form."""

from typing import NamedTuple

import numpy as np
from scipy.io import loadmat

from tests.support.real_data import DATA
from tests.support.systems import PLANTS, plant_record

FOLDER = DATA / "identification"

Signals = tuple[np.ndarray, np.ndarray]  # u, y


class Record(NamedTuple):
    """A training and a test experiment. The first `lead` test samples may start a run, and are not scored."""

    train: Signals
    test: Signals
    lead: int
    y_lags: list[int]  # the lags that are usual for it, which the peers are given
    u_lags: list[int]

    def score(self, run: np.ndarray) -> float:
        """The RMSE of a run along the test experiment."""
        with np.errstate(over="ignore"):  # a peer may diverge
            return float(np.sqrt(np.mean((run - self.test[1])[self.lead :] ** 2)))


class Benchmark(NamedTuple):
    """The arguments of `NARX.fit`, and the tests of that one model by name."""

    train: tuple
    tests: dict[str, Record]


def columns(name: str) -> np.ndarray:
    return np.loadtxt(FOLDER / f"{name}.csv", delimiter=",", skiprows=1).T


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


def buck() -> Record:
    return Record(tuple(columns("buck_id")[1:]), tuple(columns("buck_valid")[1:]), 50, [1, 2], [1, 2])


def emps() -> Record:
    """In millimetres."""
    files = (loadmat(FOLDER / name) for name in ("DATA_EMPS.mat", "DATA_EMPS_PULSES.mat"))
    train, test = ((file["vir"].ravel(), 1000 * file["qm"].ravel()) for file in files)
    return Record(train, test, 20, [1, 2], [1, 2])


def silverbox(rows: int = 1000, test: slice = slice(105712, 127400)) -> Record:
    """In millivolts, by default with the multisine test. The whole training set has 65,062 rows."""
    return _split(1000 * columns("silverbox"), slice(40650, min(40650 + rows, 105712)), test, 50, [1, 2, 3], [0, 1, 2])


def whole_silverbox() -> Benchmark:
    tests = {"Silverbox, multisine": silverbox(10**6), "Silverbox, arrow": silverbox(10**6, slice(100, 40575))}
    return Benchmark(tests["Silverbox, arrow"].train, tests)


def drives() -> Benchmark:
    """The coupled electric drives: one model is fitted to the first 400 samples of both experiments."""
    file = loadmat(FOLDER / "DATAUNIF.MAT")
    tests = {}
    for number in (1, 2):
        signals = np.hstack([file[f"u1{number}"], file[f"z1{number}"]]).T
        tests[f"drives {number}"] = _split(signals, slice(400), slice(400, 500), 10, [1, 2, 3, 4], [1, 2, 3, 4])
    return Benchmark(tuple(zip(*(record.train for record in tests.values()), strict=True)), tests)


RECORDS = {"furnace": furnace, "arm": arm, "dryer": dryer, "tanks": tanks, "Silverbox": silverbox}


def simulated(name: str, seed: int) -> Record:
    u, y = plant_record(name, seed, 1500)
    return Record((u[:500], y[:500]), (u[450:], y[450:]), 50, PLANTS[name].y_lags, PLANTS[name].u_lags)


def fitted_run(model, record: Record) -> tuple[np.ndarray, int]:
    """Fit a NARX model, and give its free run on the test rows and its number of support vectors."""
    u, y = record.test
    return model.fit(*record.train).simulate(u, y[: record.lead]), model.n_support_
