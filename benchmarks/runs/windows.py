"""How the CPU time of a window follows the number of its granules: `python -m benchmarks.runs.windows`.

The time is that of a worker's whole task: loading the pieces, finding overlaps, holding the spacing, and writing.
Exits 1 if ten times the granules cost more than 12 times the CPU.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import stream
import thinning
from stream.ledger.folder import PIECES
from stream.ledger.tasks import WindowTask
from stream.runs.results import write_window
from stream.simulator import EPOCH
from stream.windows.pieces import Piece

SIZES = (10, 100, 1000)
MOST_GROWTH = 12
ROUNDS = 3
SETTINGS = stream.Settings.load(None, {"windows.length": "3d", "output.format": "ioda"})


def swath(minutes_in: float) -> xr.Dataset:
    """Three minutes of winds at 25 km, about 2,000 observations."""
    return stream.simulate(start=EPOCH + pd.Timedelta(minutes=minutes_in), duration="3min", grid_step=25)


def consecutive(number: int) -> xr.Dataset:
    return swath(3 * number)


def overlapping(number: int) -> xr.Dataset:
    """Each repeats half of the one before, as two receiving stations' passes do."""
    return swath(1.5 * number)


def simultaneous(number: int) -> xr.Dataset:
    """Tiles of one image: they share their time, and no place."""
    rows = swath(0)
    lat, lon = np.divmod(np.arange(rows.sizes["obs"]), 45)
    return rows.assign_coords(
        lat=("obs", -50 + number // 100 * 10 + lat * 0.2),
        lon=("obs", -180 + number % 100 * 3.6 + lon * 0.08),
        time=("obs", np.full(len(lat), rows["time"].values[-1])),
    )


def cpu_seconds(granule: Callable[[int], xr.Dataset], folder: Path) -> list[float]:
    """The best of a few rounds for each size, taken in turns."""
    (folder / PIECES).mkdir(parents=True, exist_ok=True)
    names = [f"{PIECES}/{number}.npz" for number in range(max(SIZES))]
    for number, name in enumerate(names):
        rows = granule(number)
        Piece.of(rows, thinning.thin(rows)).save(folder / name)
    end = int(EPOCH.timestamp() + SETTINGS.windows.length) - 1
    best = dict.fromkeys(SIZES, np.inf)
    for _ in range(ROUNDS):
        for size in SIZES:
            started = time.process_time()
            write_window(WindowTask(end, "synthetic", names[:size], "", SETTINGS, folder)).temporary.unlink()
            best[size] = min(best[size], time.process_time() - started)
    return list(best.values())


def main() -> None:
    print(f"{'granules':14}" + "".join(f"{size:10,}" for size in SIZES) + "   growth for ten times")
    worst = 0.0
    for granule in (consecutive, overlapping, simultaneous):
        with tempfile.TemporaryDirectory() as scratch:
            seconds = cpu_seconds(granule, Path(scratch))
        growths = np.divide(seconds[1:], seconds[:-1])
        worst = max(worst, *growths)
        times = "".join(f"{each * 1000:7.0f} ms" for each in seconds)
        print(f"{granule.__name__:14}{times}   {', '.join(f'{growth:.1f}x' for growth in growths)}", flush=True)
    sys.exit(int(worst > MOST_GROWTH))


if __name__ == "__main__":
    main()
