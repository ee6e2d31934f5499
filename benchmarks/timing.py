"""What every benchmark shares: how contenders are timed."""

import os
import time
from collections.abc import Callable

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
