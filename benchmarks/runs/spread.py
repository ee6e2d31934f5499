"""One large granule spread over a cluster of two one-thread workers, against the same in one process with its threads.

`python -m benchmarks.runs.spread [CASE ...] [SIZE ...] [WAY ...]`; by default all of each.
"""

import itertools
import logging
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import stream
import thinning
from benchmarks.commands.interfaces.features import orbit, written
from benchmarks.granules.thin import with_members
from benchmarks.timing import race
from tests.support.rig import TSVR, DaskProcesses, wait_until

CASES = {
    "plain": orbit,
    "background": lambda size: orbit(size, "_background"),
    "members": lambda size: with_members(orbit(size, "_background"), 10),
}
SIZES = {"0.67M": 10, "3M": 45}  # in orbits
WAYS = ("thin", "replay", "command")


def time_granule(path: Path, ways: list[str], address: str) -> dict[str, dict[str, float]]:
    """For each way, the seconds in one process and on the cluster."""
    outputs = (path.with_name(f"{number}.nc") for number in itertools.count())
    settings = stream.Settings.load(None, {"cluster.scheduler": address})
    rows = stream.read(path)

    def command(*flags: str) -> None:
        subprocess.run([*TSVR, "thin", path, "-o", next(outputs), *flags], check=True, stdout=subprocess.DEVNULL)

    with stream.open_executor() as threads, stream.open_executor(settings.cluster) as cluster:
        wait_until(lambda: cluster.workers == 2)
        contenders = {
            "thin": {
                "here": lambda: thinning.thin(rows, executor=threads),
                "cluster": lambda: thinning.thin(rows, executor=cluster),
            },
            "replay": {  # from file to file; only the cluster's side connects, and keeps a ledger
                "here": lambda: stream.write(thinning.thin(stream.read(path), executor=threads), next(outputs)),
                "cluster": lambda: stream.replay(path, next(outputs).with_suffix(""), settings),
            },
            "command": {"here": command, "cluster": lambda: command("--scheduler", address)},
        }
        return {way: race(contenders[way], rounds=3) for way in ways}


def main() -> None:
    if unknown := set(sys.argv[1:]) - {*CASES, *SIZES, *WAYS}:
        sys.exit(f"{unknown.pop()} is none of {', '.join([*CASES, *SIZES, *WAYS])}")
    cases, sizes, ways = ([name for name in names if name in sys.argv] or [*names] for names in (CASES, SIZES, WAYS))
    logging.disable(logging.WARNING)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no Dask process is left behind
    print(f"{'milliseconds':28}{'one process':>12}{'cluster':>12}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as scratch, DaskProcesses(Path(scratch)) as dask:
        dask.start_scheduler()
        dask.start_worker()
        dask.start_worker()
        for size, case in itertools.product(sizes, cases):
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                (path,) = written(CASES[case](SIZES[size]), Path(folder, "granule"))
                for way, seconds in time_granule(path, ways, dask.address).items():
                    here, there = 1000 * seconds["here"], 1000 * seconds["cluster"]
                    print(f"{case:12}{size:7}{way:9}{here:12,.0f}{there:12,.0f}{there / here:8.2f}", flush=True)


if __name__ == "__main__":
    main()
