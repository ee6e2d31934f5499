"""How the time and memory of `thinning.thin` grow: with the size of a granule, and on awkward input."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import xarray as xr

import thinning
from benchmarks.peers.svr_per_cell import WINDS
from benchmarks.timing import race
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


def _day(grid_step: float) -> xr.Dataset:
    starts = (f"2024-01-01T{hour:02}" for hour in range(24))
    return xr.concat([simulate(start=start, duration="1h", grid_step=grid_step)[[*WINDS]] for start in starts], "obs")


def _first_call(grid_step: float) -> tuple[float, int]:
    """Its seconds, and the peak bytes of the process, input and libraries included."""
    thinning.warm_up()
    return _timed(_day(grid_step)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def _timed(observations: xr.Dataset, **options) -> float:
    start = time.perf_counter()
    thinning.thin(observations, **options)
    return time.perf_counter() - start


def _restored_far_away(size: int) -> float:
    restore = partial(thinning.restore, thinning.thin(awkward("dense", size)), awkward("scattered", size))
    return race({"restore": restore}, rounds=2)["restore"]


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
    firsts = []
    for step in DAY_STEPS_KM:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            firsts.append(fresh.submit(_first_call, step).result())
    days = [_day(step) for step in DAY_STEPS_KM]
    best = race({str(day.sizes["obs"]): partial(thinning.thin, day) for day in days}, rounds=3)
    results = [(int(rows), seconds, first) for (rows, seconds), (first, _) in zip(best.items(), firsts, strict=True)]
    for (rows, seconds, first), (_, peak) in zip(results, firsts, strict=True):
        memory = f"{peak / 1e9:5.2f} GB  {peak / rows:4.0f} bytes each"
        print(f"{rows:>11,} observations  {seconds:6.2f} s, the first call {first:6.2f} s  {memory}")
    print("{:.1f}x the observations take {:.1f}x the time, the first call {:.1f}x".format(*np.divide(*results[::-1])))
    for kind, options in AWKWARD.items():
        thinning.warm_up(thinning.Settings(**options))
        small, large = (_timed(awkward(kind, size), **options) for size in AWKWARD_SIZES)
        print(f"{kind:<15} {small:6.2f} s, and {large / small:.1f}x that for 4x the observations")
    small, large = map(_restored_far_away, AWKWARD_SIZES)
    print(f"restoring a dense patch all over the globe {small:.3f} s, and {large / small:.1f}x that for 4x both")


if __name__ == "__main__":
    main()
