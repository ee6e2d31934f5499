"""The first `tsvr thin` after an install, which compiles the solvers, beside a warm one."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.timing import race
from tests.support.real_data import DATA


def tsvr(folder: Path, *arguments: str | Path) -> None:
    """Run a command whose machine code is kept in `folder`."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    subprocess.run([sys.executable, "-m", "tsvr", *arguments], env=environment, check=True, capture_output=True)


def _cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        orbit = next(DATA.glob("ascat-25km/*45145*"), None)
        if orbit is None:
            tsvr(folder, "simulate", "-o", folder)
            orbit = next(folder.glob("*.nc"))
        thin = partial(tsvr, folder, "thin", orbit, "-o", folder / "thinned.nc")
        cpu_before = _cpu_seconds()
        start = time.perf_counter()
        thin()
        first = time.perf_counter() - start
        cpu = _cpu_seconds() - cpu_before
        warm = race({"warm": thin}, rounds=3)["warm"]
    print(f"{orbit.name}\n  first {first:.1f} s ({cpu:.1f} s of CPU), warm {warm:.2f} s: {first / warm:.1f} times")


if __name__ == "__main__":
    main()
