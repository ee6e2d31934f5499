"""How cloudy and how biased the kept scenes of a sounder are, and how good an analysis their measured values give."""

import sys

import numpy as np
import xarray as xr
from scipy.spatial.distance import cdist

import thinning
from tests.support.clouds import SKIES, Sky, Swath, swath_under
from thinning.points.geometry import to_xyz

RESOLUTION = 145
SEEDS = (11, 12, 13)
KM_PER_DEGREE = 111.2


def kept_rows(observations: xr.Dataset, **settings: object) -> np.ndarray:
    return thinning.thin(observations, **settings)["source_index"].values


def best_of_each_box(swath: Swath, merit: np.ndarray, count: int) -> np.ndarray:
    ranked = swath.observations.assign_coords(priority=("obs", merit))
    return kept_rows(ranked, method="box", keep=count / len(merit))


def by_forecast_error(swath: Swath, sky: Sky, count: int) -> np.ndarray:
    """Clear scenes first, and among them those where the forecast is worst. It is told the truth of both."""
    wrong = np.abs(swath.forecast_errors).mean(axis=1) * ~swath.is_cloudy
    return kept_rows(swath.observations.assign_coords(priority=("obs", wrong)), resolution=RESOLUTION)


def analysis_error(swath: Swath, sky: Sky, rows: np.ndarray) -> float:
    """Of an optimal interpolation that knows the true covariances and the bias, as a share of the forecast's error."""
    xyz = to_xyz(swath.observations["lat"].values, swath.observations["lon"].values)
    length = 2 * 12 * sky.step_degrees * KM_PER_DEGREE

    def covariance(some: np.ndarray | slice) -> np.ndarray:
        return sky.forecast_error**2 * np.exp(-cdist(xyz[some], xyz[rows], "sqeuclidean") / length**2)

    weights = np.linalg.solve(covariance(rows) + sky.noise**2 * np.eye(len(rows)), swath.departures[rows] - sky.bias)
    scored = slice(None, None, 13)
    return (
        float(np.sqrt(np.mean((covariance(scored) @ weights - swath.forecast_errors[scored]) ** 2)))
        / sky.forecast_error
    )


def scores(sky: Sky, seed: int) -> list[float]:
    swath = swath_under(sky, seed)
    ours = kept_rows(swath.observations, resolution=RESOLUTION)
    blind = kept_rows(swath.observations, resolution=RESOLUTION, background=False)
    clearest = best_of_each_box(
        swath, -np.abs(swath.departures[:, np.argmax(np.abs(sky.cooling))] - sky.bias), len(ours)
    )
    touched = swath.departures[:, np.argmax(np.abs(sky.cooling))]
    return [
        *(100 * swath.is_cloudy[rows].mean() for rows in (slice(None), ours, blind, clearest)),
        *(touched[rows].mean() - touched[~swath.is_cloudy].mean() for rows in (ours, blind)),
        *(analysis_error(swath, sky, rows) for rows in (ours, clearest, by_forecast_error(swath, sky, len(ours)))),
    ]


def main() -> None:
    print(f"Means over {len(SEEDS)} seeds, at {RESOLUTION} km. `Box` keeps the smallest departure of each box.\n")
    print(
        "| Sky | Cloudy of all, % | Cloudy of kept, % | Cloudy, no background, % | Cloudy, box, % | Bias, K "
        "| Bias, no background, K | Analysis error | Error, box | Error, by forecast error |"
    )
    print("| --- " * 10 + "|")
    for name, sky in SKIES.items():
        if name in sys.argv[1:] or not sys.argv[1:]:
            means = np.mean([scores(sky, seed) for seed in SEEDS], axis=0)
            cells = [f"{mean:.{1 if place < 4 else 2}f}" for place, mean in enumerate(means)]
            print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
