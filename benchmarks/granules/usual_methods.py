"""Superob, box, random, Poisson-disc and Barnes thinning beside what a user would run instead: one core, warm."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pyresample
import xarray as xr
from pyresample.kd_tree import resample_gauss
from scipy.spatial import cKDTree
from threadpoolctl import threadpool_limits

import stream
import thinning
from benchmarks.granules.thin import inputs
from benchmarks.peers.bucket import GLOBE, KM, bucket_mean
from benchmarks.peers.svr_per_cell import WINDS
from benchmarks.timing import race
from thinning.points.geometry import to_xyz


def gaussian_mean(observations: xr.Dataset) -> np.ndarray:
    """One pass of Barnes's two."""
    swath = pyresample.SwathDefinition(observations["lon"].values, observations["lat"].values)
    winds = np.stack([observations[name].values for name in WINDS], axis=1)
    with warnings.catch_warnings(action="ignore"):  # that it may leave out neighbours, which only saves it time
        return resample_gauss(swath, winds, GLOBE, 1200 * KM, [600 * KM] * 2, neighbours=48, reduce_data=False)


def one_of_each_box(observations: xr.Dataset) -> pd.DataFrame:
    rows = observations[list(WINDS)].to_dataframe().sample(frac=1, random_state=0)
    band = np.floor(rows.lat * 111.2 / KM)
    column = np.floor(rows.lon * 111.2 / KM * np.cos(np.radians((band + 0.5) * KM / 111.2)))
    return rows.assign(band=band, column=column).drop_duplicates(["band", "column"])


def greedy_disc(observations: xr.Dataset) -> list[int]:
    tree = cKDTree(to_xyz(observations["lat"], observations["lon"]))
    kept, blocked = [], np.zeros(tree.n, bool)
    for row in np.random.default_rng(0).permutation(tree.n):
        if not blocked[row]:
            kept.append(row)
            blocked[tree.query_ball_point(tree.data[row], KM)] = True
    return kept


PEERS = {
    "superob": ("pyresample bucket mean", bucket_mean),
    "box": ("pyresample bucket mean", bucket_mean),
    "random": ("pandas", one_of_each_box),
    "poisson": ("a loop on SciPy's tree", greedy_disc),
    "barnes": ("pyresample Gaussian", gaussian_mean),
}


def main() -> None:
    granules = inputs() | {"synthetic day": stream.simulate(duration="1D", grid_step=20)[list(WINDS)]}
    with threadpool_limits(1):
        for name, observations in granules.items():
            rows = observations.sizes["obs"]
            print(f"{name}, {rows:,} observations, at {KM:g} km")
            for method, (peer, run) in PEERS.items():
                ours = partial(thinning.thin, observations, method=method)
                contenders = {"ours": partial(ours, resolution=KM), "keep": ours, "peer": partial(run, observations)}
                ms = {way: 1e3 * seconds for way, seconds in race(contenders, 5 if rows < 1e6 else 3).items()}
                print(
                    f"  {method:<8}{ms['ours']:8.1f} ms {ms['peer'] / ms['ours']:5.1f}x {peer:<23}{ms['peer']:8.1f} ms"
                    f"   at keep 0.1:{ms['keep']:8.1f} ms"
                )


if __name__ == "__main__":
    main()
