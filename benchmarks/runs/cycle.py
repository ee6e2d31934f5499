"""A whole cycle, files to files, beside a plain xarray and pyresample script that superobs the same departures.

`python -m benchmarks.runs.cycle [GRID_STEP]`. At the default of 12.5 km, six hours hold over 10 million observations,
and need about 2 GB of disk. Each contender is a process of its own, and may use every core.
"""

import sys
import tempfile
from pathlib import Path

import netCDF4

from benchmarks.timing import Cost, measure
from tests.support.rig import TSVR

ROOT = Path(__file__).parents[2]
ROUNDS = 2
OF_DEPARTURES = [f"--set=products.{name}.thinning.background=true" for name in ("ascat", "amv-bufr", "ghrsst")]


def rows_in(folder: Path, dimension: str) -> int:
    total = 0
    for path in folder.glob("*.nc"):
        with netCDF4.Dataset(path) as file:
            total += len(file.dimensions[dimension])
    return total


def main() -> None:
    grid_step = float(sys.argv[1]) if sys.argv[1:] else 12.5
    with tempfile.TemporaryDirectory() as scratch:
        incoming, forecast = Path(scratch, "incoming"), Path(scratch, "forecast.nc")
        six_hours = ["--start", "2024-01-01T03:00:01", "--granules", 12, "--duration", "1799s"]
        sizes = ["--grid-step", grid_step, "--forecast-step", grid_step / 50]
        measure(*TSVR, "simulate", "-o", incoming, "--mixed", "--forecast", forecast, *six_hours, *sizes)
        print(f"{rows_in(incoming, 'obs'):,} observations in {len(list(incoming.iterdir()))} files")
        replay = [*TSVR, "replay", "--config", ROOT / "config/cycle.toml", "--forecast", forecast]
        measure(*replay, *sorted(incoming.iterdir())[::12], "-o", Path(scratch, "warm"))
        contenders = {
            "script": [sys.executable, "-m", "benchmarks.peers.cycle_script", incoming, forecast],
            "tsvr": [*replay, incoming, "-o"],
            "tsvr-superob": [*replay, incoming, "--method", "superob", "--values", "fitted", *OF_DEPARTURES, "-o"],
        }
        costs: dict[str, list[Cost]] = {name: [] for name in contenders}
        for turn in range(ROUNDS):
            for name, command in contenders.items():
                costs[name].append(measure(*command, Path(scratch, f"{name}-{turn}")))
        for name, turns in costs.items():
            best = min(turns)
            kept = rows_in(Path(scratch, f"{name}-0", "windows"), "Location")
            ratio = min(costs["script"]).seconds / best.seconds
            times = f"{best.seconds:6.1f} s{ratio:6.2f}x{best.cpu_seconds:6.1f} s of CPU"
            print(f"{name:14}{times}{best.peak_mb:8,.0f} MB{kept:10,} kept")


if __name__ == "__main__":
    main()
