"""The search beside FROLS, LP-SVR beside `linprog`, the free run beside a `predict` loop, and the commands."""

import argparse
import functools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.svm import SVR

from benchmarks.timing import race
from identification import NARX
from kernelcore import Columns, LinearProgramme, Sum, Wavelet
from tests.support import narx_peers, records
from tests.support.plants import laboratory_record
from tests.support.real_data import DATA
from tests.support.records import simulated
from tests.support.systems import plant_record

C, EPSILON = 5.0, 0.04
PARTS = ("search", "programme", "run", "commands", "long")

# What a user would write in place of `tsvr identify`, without the plot and the saved model.
PEER_SCRIPT = """
import sys, numpy
from tests.support import narx_peers
from tests.support import records
u, y = numpy.loadtxt(sys.argv[1], delimiter=",", skiprows=1).T
cut = len(y) * 7 // 10
narx_peers.svr(records.Record((u[:cut], y[:cut]), (u[cut - 3 :], y[cut - 3 :]), 3, [1, 2, 3], [1, 2]))
"""


# A child starts with its parent's peak memory, so a small process stands in between.
METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def measured(*command: object) -> tuple[str, float, float]:
    """What a program prints, its seconds, and its peak memory in MB."""
    printed = subprocess.check_output([sys.executable, "-c", METER, *map(str, command)], text=True)
    *_, seconds, memory = printed.split()
    return printed, float(seconds), float(memory)


def programme(name: str, record: records.Record, rounds: int) -> None:
    record, rows = narx_peers.standardised(record), narx_peers.training_rows(record)
    x, y = narx_peers.regressors(record, *record.train, rows), record.train[1][rows]
    groups = np.split(np.arange(x.shape[1]), [len(record.y_lags)])
    gram = Sum([Columns(Wavelet(), group) for group in groups])(x)

    def path() -> None:
        warm = LinearProgramme(gram, y)
        for value in np.geomspace(0.1, 100, 10):
            warm.solve(value, EPSILON)

    start = time.perf_counter()
    optimum = narx_peers.dense_programme(gram, y, C, EPSILON)
    dense = time.perf_counter() - start
    contenders = {"one": lambda: LinearProgramme(gram, y).solve(C, EPSILON), "path": path}
    if rounds > 1:
        contenders["dense"] = lambda: narx_peers.dense_programme(gram, y, C, EPSILON)
    seconds, solution = {"dense": dense} | race(contenders, rounds), contenders["one"]()
    print(
        f"{name}, {len(y)} samples: linprog {seconds['dense']:.2f} s, LP-SVR {seconds['one']:.3f} s "
        f"({seconds['dense'] / seconds['one']:.0f}x), ten values of C {seconds['path']:.2f} s; "
        f"optima differ by {abs(solution.objective / optimum - 1):.0e}, duality gap {solution.gap:.0e}"
    )


def search(name: str, record: records.Record) -> None:
    """Fit and run. FROLS tries degrees 1 to 3, on the usual lags or on the ten of each signal that NARX looks at."""
    ten = list(range(1, 11))
    contenders = {
        "NARX, lags given": lambda: records.fitted_run(NARX(record.y_lags, record.u_lags), record)[0],
        "FROLS, lags given": lambda: narx_peers.frols(record)[0],
        "NARX, lags found": lambda: records.fitted_run(NARX(), record)[0],
        "FROLS, lags found": lambda: narx_peers.frols(record._replace(y_lags=ten, u_lags=ten))[0],
    }
    errors = {}

    def scored(contender: str) -> None:
        errors[contender] = record.score(contenders[contender]())

    seconds = race({contender: functools.partial(scored, contender) for contender in contenders}, rounds=3)
    for contender in contenders:
        print(f"{name}, {contender}: {seconds[contender]:.2f} s, RMSE {errors[contender]:.3g}")


def free_runs() -> None:
    """The peer has as many support vectors as it likes, since its time is nearly all overhead."""
    record = simulated("pendulum", 0)
    (u, y), rows = plant_record("pendulum", 1, 3000), narx_peers.training_rows(record)
    peer = SVR(C=10).fit(narx_peers.regressors(record, *record.train, rows), record.train[1][rows])
    wavelet = {"solver": "lp", "C": C, "epsilon": EPSILON}
    models = {
        "automatic": {},
        "wavelet, closed form": {"kernel": Wavelet(), **wavelet},
        "wavelet, 21 translates": {"kernel": Wavelet((-2, -1), "psi", shifts=(-10, 10)), **wavelet},
    }
    for name, settings in models.items():
        model = NARX(record.y_lags, record.u_lags, **settings).fit(*record.train)
        seconds = race(
            {
                "loop": lambda: narx_peers.free_run(
                    record, lambda x: peer.predict(x[None])[0], u, y, np.arange(3, 3000)
                ),
                "ours": lambda model=model: model.simulate(u, y[:3]),
            },
            rounds=3,
        )
        loop, ours = (1e6 * seconds[key] / len(u) for key in ("loop", "ours"))
        stepper = model.stepper(u[:3], y[:3])
        stepping = race({"stepper": lambda stepper=stepper: [stepper.step(level) for level in u[3:503]]}, rounds=1)
        print(f"stepper, {name}: {1e6 * stepping['stepper'] / 500:.0f} us a step")
        print(f"free run, {name}, {model.n_support_} SV: {ours:.2f} us a step, loop {loop:.0f} us ({loop / ours:.0f}x)")


def commands(folder: Path, sizes: list[int]) -> None:
    for samples in sizes:
        table, model = folder / f"{samples}.csv", folder / "model.json"
        pd.DataFrame(dict(zip("uy", plant_record("pendulum", 2, samples), strict=True))).to_csv(table, index=False)
        identify = ["-m", "tsvr", "identify", table, "--output", "y", "-o", model]
        programs = {
            "identify": [*identify, "--y-lags", 3, "--u-lags", 2],
            "identify, no lags": identify,
            "predict": ["-m", "tsvr", "predict", model, table, "-o", folder / "run.csv"],
        }
        if samples <= 1000:  # beyond, it takes hours
            programs["script around SVR"] = ["-c", PEER_SCRIPT, table]
            measured(sys.executable, *identify)
        for name, words in programs.items():
            _, seconds, memory = measured(sys.executable, *words)
            print(f"{samples:,} rows, {name}: {seconds:.1f} s, {memory:.0f} MB")


def whole_silverbox(folder: Path) -> None:
    record, table = records.silverbox(10**6), folder / "silverbox.csv"
    signals = np.hstack([record.train, np.array(record.test)])
    pd.DataFrame(signals.T, columns=["u", "y"]).to_csv(table, index=False)
    (config := folder / "lp.toml").write_text(f"solver = 'lp'\nC = {C}\nepsilon = 0.01\nkernel = {{name = 'wavelet'}}")
    identify = [sys.executable, "-m", "tsvr", "identify", table, "--output", "y", "-o", folder / "model.json"]
    identify += ["--y-lags", 3, "--u-lags", "0-2", "--test-rows", f"{len(record.train[1])}:"]
    for name, options in (("automatic", []), ("wavelet LP-SVR", ["--config", config])):
        printed, seconds, memory = measured(*identify, *options)
        _, error, *_, size = next(line for line in printed.splitlines() if line.startswith("NARX")).split()
        print(
            f"Silverbox, {len(record.train[1]):,} rows, {name}: {seconds:.1f} s, {memory:.0f} MB, {error} mV, {size} SV"
        )


def main(parts: tuple[str, ...] = PARTS) -> None:
    if "search" in parts:
        search("simulated Wiener-Hammerstein", laboratory_record("Wiener-Hammerstein", 0))
        if DATA.is_dir():
            search("tanks", records.tanks())
    if "programme" in parts:
        programme("simulated pendulum", simulated("pendulum", 0), 3)
        if DATA.is_dir():
            programme("arm", records.arm(), 3)
            programme("Silverbox", records.silverbox(2003), 1)
    if "run" in parts:
        free_runs()
    with tempfile.TemporaryDirectory() as folder:
        if "commands" in parts:
            commands(Path(folder), [1000, *[100_000] * ("long" in parts)])
        if "long" in parts and DATA.is_dir():
            whole_silverbox(Path(folder))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    main(tuple(parser.parse_args().parts))
