"""`thinning.thin`, warm, beside the scikit-learn baseline and a plain bucket mean."""

import importlib.util
from functools import partial

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

import stream
import thinning
from benchmarks.peers import svr_per_cell
from benchmarks.peers.bucket import bucket_mean
from benchmarks.peers.svr_per_cell import WINDS
from benchmarks.timing import race
from stream.settings.cluster import ClusterSettings
from tests.support.real_data import DATA
from thinning.companions import BACKGROUND, MEMBER, MEMBERS

ORBITS = {
    "ASCAT orbit 45145": "ascat-25km/*45145*",
    "ASCAT orbit 45146": "ascat-25km/*45146*",
    "ASCAT coastal orbit": "ascat-coastal/*.gz",
}
GIVEN_EPSILON = {"C": svr_per_cell.C, "epsilon": svr_per_cell.EPSILON, "unit": svr_per_cell.UNIT_KM}


def inputs() -> dict[str, xr.Dataset]:
    real = {name: stream.read(path) for name, pattern in ORBITS.items() for path in DATA.glob(pattern)}
    return real | {"synthetic 3 minutes": stream.simulate(duration="3min"), "synthetic orbit": stream.simulate()}


def with_members(observations: xr.Dataset, count: int) -> xr.Dataset:
    """A made-up ensemble around the background. Its content does not change the time."""
    noise = xr.DataArray(np.random.default_rng(0).normal(size=(observations.sizes["obs"], count)), dims=("obs", MEMBER))
    return observations.assign({MEMBERS.of(name): observations[BACKGROUND.of(name)] + noise for name in WINDS})


def peers(observations: xr.Dataset) -> dict:
    found = {"scikit-learn": lambda: svr_per_cell.support_vectors(observations)}
    if importlib.util.find_spec("sklearnex"):
        from sklearnex.svm import SVR

        found["scikit-learn-intelex"] = lambda: svr_per_cell.support_vectors(observations, svr=SVR)
    return found


def main() -> None:
    with stream.open_executor(ClusterSettings(workers=2)) as two, threadpool_limits(1):
        for name, observations in inputs().items():
            theirs = peers(observations)
            ways = {
                "lssvr, one core": {},
                "lssvr, two cores": {"executor": two},
                "svr, given epsilon": {"method": "svr", "cell_size": svr_per_cell.CELL_SIZE, "svr": GIVEN_EPSILON},
                "svr, keep 0.1": {"method": "svr"},
                "keep 0.02": {"keep": 0.02},
                "keep 0.25": {"keep": 0.25},
                "tolerance 1": {"tolerance": 1.0},
                "model grid 50": {"model_grid": 50},
                "the same, keep 0.02": {"model_grid": 50, "keep": 0.02},
            }
            ours = {way: partial(thinning.thin, observations, **options) for way, options in ways.items()}
            ours["20 members"] = partial(thinning.thin, with_members(observations, 20))
            # What two cores can give here at best: each thins a granule of its own.
            ours["two granules at once"] = partial(two.share, thinning.thin, [observations] * 2)
            kept = thinning.thin(observations)
            ours["restore"] = partial(thinning.restore, kept, observations)
            seconds = race(theirs | ours | {"bucket mean": partial(bucket_mean, observations)}, rounds=7)
            best, rows = min(seconds[peer] for peer in theirs), observations.sizes["obs"]
            print(f"{name}, {rows:,} observations")
            for way, time in seconds.items():
                print(f"  {way:<22}{time * 1e3:8.1f} ms {rows / time / 1e6:6.2f} million/s {best / time:6.1f}x")


if __name__ == "__main__":
    main()
