"""A synthetic geostationary full disk thinned to 1%, from file to file, beside pyresample's bucket mean.

`python -m benchmarks.granules.disk [disk] [cloudy] [fourfold]`. Each contender is a process of its own, timed from its
start to its exit, best of three. The fourfold disk has four times the pixels, and is thinned to as many points as the
first and to 1%.
"""

import sys
import tempfile
from pathlib import Path

import netCDF4

from benchmarks.timing import measure
from tests.support.disk import write_disk
from tests.support.rig import TSVR

SIDE = 5424  # pixels, as in ABI's products at 2 km
ROUNDS = 3


def compare(path: Path, shares: list[float], with_peer: bool) -> None:
    output = path.with_name("kept.nc")
    contenders = {f"tsvr to {keep:.2%}": [*TSVR, "thin", path, "-o", output, "--keep", keep] for keep in shares}
    if with_peer:
        contenders["pyresample"] = [sys.executable, "-m", "benchmarks.peers.disk_script", path, output, shares[0]]
    costs: dict[str, list] = {name: [] for name in contenders}
    points = {}
    for _ in range(ROUNDS if with_peer else 1):
        for name, command in contenders.items():
            costs[name].append(measure(*command))
            with netCDF4.Dataset(output) as file:
                points[name] = file["LST"][:].count()
    for name, turns in costs.items():
        best, peak = min(turns), max(turn.peak_mb for turn in turns)
        ratio = f"{min(costs['pyresample']).seconds / best.seconds:6.2f}x" if with_peer else ""
        times = f"{best.seconds:6.1f} s{ratio}{best.cpu_seconds:6.1f} s of CPU"
        print(f"  {name:16}{times}{peak:8,.0f} MB{points[name]:10,} points", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "disk.nc")
        measure(*TSVR, "compile")
        for case in sys.argv[1:] or ("disk", "cloudy", "fourfold"):
            print(case)
            if case == "fourfold":
                compare(write_disk(path, 2 * SIDE), [0.0025, 0.01], with_peer=False)
            else:
                compare(write_disk(path, SIDE, cloud=0.4 * (case == "cloudy")), [0.01], with_peer=True)


if __name__ == "__main__":
    main()
