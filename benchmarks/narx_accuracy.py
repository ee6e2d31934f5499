"""Free-run error of the automatic NARX recipe beside its peers, on the measured records and on simulated plants."""

import argparse
import time

import numpy as np
import pandas as pd
from scipy.stats import gmean

from identification import NARX
from tests.support import narx_peers
from tests.support.real_data import DATA
from tests.support.records import RECORDS, Record, fitted_run, simulated
from tests.support.systems import PLANTS, plant_record

CONTENDERS = {
    "ARX": narx_peers.arx,
    "FROLS": narx_peers.frols,
    "SVR": narx_peers.svr,
    "NARX": lambda record: fitted_run(NARX(record.y_lags, record.u_lags), record),
    "NARX, no lags": lambda record: fitted_run(NARX(), record),
}


def report(records: dict[str, Record]) -> None:
    errors, sizes, seconds = (
        pd.DataFrame(index=list(records), columns=list(CONTENDERS), dtype=float) for _ in range(3)
    )
    for name, record in records.items():
        for contender, run in CONTENDERS.items():
            start = time.perf_counter()
            outputs, sizes.loc[name, contender] = run(record)
            seconds.loc[name, contender] = time.perf_counter() - start
            errors.loc[name, contender] = np.nan_to_num(record.score(outputs), nan=np.inf)
    errors.loc["geometric mean"] = gmean(errors)
    sizes.loc["all"], seconds.loc["all"] = sizes.sum(), seconds.sum()
    print("\nFree-run RMSE", errors.to_string(float_format="{:.4g}".format), sep="\n")
    print("\nSupport vectors", sizes.iloc[:, 2:].astype(int).to_string(), sep="\n")
    print("\nSeconds to tune, fit and run", seconds.to_string(float_format="{:.2f}".format), sep="\n")


def main(parts: tuple[str, ...] = ("measured", "simulated")) -> None:
    NARX().fit(*plant_record("sine", 0, 100))  # loads the compiled code
    if "measured" in parts and DATA.is_dir():
        report({name: load() for name, load in RECORDS.items()})
    if "simulated" in parts:
        report({name: simulated(name, 100) for name in PLANTS})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["measured", "simulated"])
    main(tuple(parser.parse_args().parts))
