"""What every benchmark shares: how contenders are timed."""

import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil

# The peers' bytecode was cached when they were installed, so commands run from this checkout may cache theirs.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def race(contenders: dict[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """Best wall-clock seconds of each contender. They take turns, after one untimed call each."""
    best = dict.fromkeys(contenders, float("inf"))
    for turn in range(rounds + 1):
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            if turn:
                best[name] = min(best[name], time.perf_counter() - start)
    return best


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


def cpu_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def measure(*command: object) -> Cost:
    """The peak is that of the sum over the process and its children, with shared pages counted once."""
    started = time.perf_counter()
    cpu_before = cpu_of_children()
    peak = 0
    with psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, cwd=Path(__file__).parents[1]) as process:
        while process.poll() is None:
            try:
                peak = max(peak, sum(each.memory_full_info().pss for each in (process, *process.children(True))))
                process.wait(0.25)
            except (psutil.NoSuchProcess, psutil.TimeoutExpired):
                continue
    assert not process.returncode, command
    return Cost(time.perf_counter() - started, cpu_of_children() - cpu_before, peak / 1e6)
