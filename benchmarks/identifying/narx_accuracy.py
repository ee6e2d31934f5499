"""Free-run error of the automatic NARX recipe on measured records and simulated plants, and beside its peers."""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from scipy.stats import gmean

from identification import NARX, DivergenceError, DivergenceWarning
from tests.support import narx_peers, records
from tests.support.plants import KEPT_APART, TUNING, laboratory_record
from tests.support.records import Benchmark, Record, fitted_run
from tests.support.systems import plant_record

PARTS = ("measured", "long", "simulated", "peers")
SEEDS = (100, 101, 102)

CONTENDERS = {
    "ARX": narx_peers.arx,
    "FROLS": narx_peers.frols,
    "SVR": narx_peers.svr,
    "NARX": lambda record: fitted_run(NARX(record.y_lags, record.u_lags), record),
}


def alone(name: str, record: Record) -> Benchmark:
    return Benchmark(record.train, {name: record})


def automatic(benchmarks: list[Benchmark]) -> pd.DataFrame:
    """Fit `NARX()` to each, and give a row for each test. The coverage is that of the 95% interval."""
    rows = []
    for train, tests in benchmarks:
        start = time.process_time()
        model = NARX().fit(*train)
        seconds = time.process_time() - start
        for name, record in tests.items():
            u, y = record.test
            try:
                with warnings.catch_warnings(action="ignore", category=DivergenceWarning):
                    run = model.simulate(u, y[: record.lead])
            except DivergenceError:
                run = np.full(len(y), np.inf)
            lower, upper = model.interval(run)
            coverage = np.mean(((lower <= y) & (y <= upper))[record.lead :])
            rows.append((name, record.score(run), coverage, model.n_support_, seconds))
    return pd.DataFrame(rows, columns=["record", "RMSE", "coverage", "support vectors", "seconds"]).set_index("record")


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}", table.to_string(float_format="{:.4g}".format), sep="\n", flush=True)


def simulated(names: list[str]) -> pd.DataFrame:
    """The geometric mean of the RMSE over the seeds, and the mean of the rest."""
    table = automatic([alone(name, laboratory_record(name, seed)) for name in names for seed in SEEDS])
    plants = table.groupby("record", sort=False)
    return plants.mean().assign(RMSE=plants.RMSE.agg(gmean))


def peers() -> pd.DataFrame:
    """Every contender is given the record's usual lags."""
    loaded = {name: load() for name, load in records.RECORDS.items()}
    errors = pd.DataFrame(index=list(loaded), columns=list(CONTENDERS), dtype=float)
    for name, record in loaded.items():
        for contender, run in CONTENDERS.items():
            errors.loc[name, contender] = np.nan_to_num(record.score(run(record)[0]), nan=np.inf)
    errors.loc["geometric mean"] = gmean(errors)
    return errors


def main(parts: tuple[str, ...] = PARTS) -> None:
    NARX().fit(*plant_record("sine", 0, 300))  # loads the compiled code
    has_records = records.FOLDER.is_dir()
    if "measured" in parts and has_records:
        short = [alone(name, getattr(records, name)()) for name in ("tanks", "furnace", "arm", "dryer", "buck")]
        show("Measured records", automatic([records.drives(), *short]))
    if "long" in parts and has_records:
        show(
            "Long measured records, in mm and mV", automatic([alone("EMPS", records.emps()), records.whole_silverbox()])
        )
    if "simulated" in parts:
        show("Simulated plants that the recipe was tuned on, with other seeds", simulated(list(TUNING)))
        show("Simulated plants that were kept apart", simulated(list(KEPT_APART)))
    if "peers" in parts and has_records:
        show("Free-run RMSE with the lags given", peers())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    main(tuple(parser.parse_args().parts))
