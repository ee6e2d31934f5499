"""How the time and memory of `thinning.thin` grow: with the size of a granule, and on awkward input."""

import multiprocessing
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import xarray as xr

import thinning
from benchmarks.baseline import WINDS
from stream.simulator import simulate

DAY_STEPS_KM = (20.0, 6.25)  # a day of orbits at these grid steps holds 1.5 and 15 million observations
AWKWARD_SIZES = (100_000, 400_000)
AWKWARD = {
    "dense": {},
    "duplicated": {},
    "collinear": {},
    "scattered": {},
    "clumped": {},
    "keep 0.001": {"keep": 0.001},
    "keep 0.9": {"keep": 0.9},
    "tolerance 1e-6": {"tolerance": 1e-6},
}


def _thin_a_day(grid_step: float) -> tuple[int, float, float, int]:
    """Observations, seconds, user seconds, and the peak bytes of the process, input and libraries included."""
    thinning.warm_up()
    hours = [
        simulate(start=f"2024-01-01T{hour:02}", duration="1h", grid_step=grid_step)[[*WINDS]] for hour in range(24)
    ]
    day = xr.concat(hours, "obs")
    del hours
    runs = []
    for _ in range(2):
        before = os.times().user
        runs.append((_timed(day), os.times().user - before))
    return day.sizes["obs"], *min(runs), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def _timed(observations: xr.Dataset, **options) -> float:
    start = time.perf_counter()
    thinning.thin(observations, **options)
    return time.perf_counter() - start


def awkward(kind: str, size: int) -> xr.Dataset:
    rng = np.random.default_rng(0)
    u, v = rng.random((2, size))
    lat, lon = {
        "dense": lambda: (0.01 * u, 0.01 * v),
        "duplicated": lambda: (np.round(10 * u), np.round(10 * v)),
        "collinear": lambda: (120 * u - 60, 120 * u),
        "scattered": lambda: (np.degrees(np.arcsin(2 * u - 1)), 360 * v),
        "clumped": lambda: np.array([u, v]) * 8.0 ** rng.integers(-2, 3, size),
    }.get(kind, lambda: (40 * u, 40 * v))()
    values = np.sin(30 * u) * np.cos(20 * v) + rng.normal(0, 0.05, size)
    return xr.Dataset({"value": ("obs", values)}, {"lat": ("obs", lat), "lon": ("obs", lon)})


def main() -> None:
    results = []
    for step in DAY_STEPS_KM:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            rows, seconds, user, peak = fresh.submit(_thin_a_day, step).result()
        results.append((rows, seconds, user))
        memory = f"{peak / 1e9:5.2f} GB  {peak / rows:4.0f} bytes each"
        print(f"{rows:>11,} observations  {seconds:6.2f} s ({user:.2f} user)  {memory}")
    print("{:.1f}x the observations take {:.1f}x the time ({:.1f}x user)".format(*np.divide(*results[::-1])))
    for kind, options in AWKWARD.items():
        thinning.warm_up(thinning.Settings(**options))
        small, large = (_timed(awkward(kind, size), **options) for size in AWKWARD_SIZES)
        print(f"{kind:<15} {small:6.2f} s, and {large / small:.1f}x that for 4x the observations")


if __name__ == "__main__":
    main()
