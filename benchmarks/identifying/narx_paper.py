"""The experiments of Lu, Sun and Butts (2016): fixed settings, six kernels, and LP against quadratic SVR."""

import tomllib
from pathlib import Path

import pandas as pd

from benchmarks.timing import race
from identification import NARX
from tests.support.real_data import DATA
from tests.support.records import RECORDS, fitted_run

CONFIG = Path(__file__).parents[2] / "config"
FAMILIES = ("wavelet", "gaussian", "polynomial", "inverse_multiquadric", "morlet", "bspline")


def main() -> None:
    if not DATA.is_dir():
        print(f"the measured records are not in {DATA}")
        return
    table = {}
    for name in ("furnace", "arm"):
        record, fixed = RECORDS[name](), tomllib.loads((CONFIG / f"narx-{name}.toml").read_text("utf-8"))
        models = {solver: NARX(**fixed | {"solver": solver}) for solver in ("lp", "svr")}
        seconds = race(
            {solver: lambda model=model, record=record: model.fit(*record.train) for solver, model in models.items()}, 3
        )
        for solver, model in models.items():
            run, size = fitted_run(model, record)
            print(f"{name}, fixed settings, {solver}: RMSE {record.score(run):.4f}, {size} SV, {seconds[solver]:.3f} s")
            for family in FAMILIES:
                model = NARX(
                    record.y_lags,
                    record.u_lags,
                    kernel=family,
                    structure="composite",
                    solver=solver,
                    linear=False,
                    average=1,
                )
                run, size = fitted_run(model, record)
                table.setdefault(f"{name}, {solver}", {})[family] = f"{record.score(run):.3f} ({size})"
    print("\nFree-run RMSE (support vectors), with the settings chosen on the training rows")
    print(pd.DataFrame(table).to_string())


if __name__ == "__main__":
    main()
