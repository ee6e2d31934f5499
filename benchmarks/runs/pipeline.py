"""The overlap of the two stages, and the paper's third experiment: `python -m benchmarks.runs.pipeline`."""

import itertools
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

import stream
import thinning
from benchmarks.timing import race
from stream.pipeline import cut
from tests.support.real_data import DATA
from thinning.observations import value_names

CHUNK = 180  # seconds
STEPS = 8  # chunks in a window


def overlap(orbit: xr.Dataset, count: int = 30) -> None:
    """The source waits, as for a network, so that stage one takes as long as stage two."""
    planned = thinning.plan(orbit)
    each = race({"plan": lambda: thinning.plan(orbit), "fit": lambda: thinning.fit(planned)})

    def source() -> Iterator[xr.Dataset]:
        for _ in range(count):
            time.sleep(max(each["fit"] - each["plan"], 0))
            yield orbit

    seconds = race(
        {
            "stage one alone": lambda: sum(1 for granule in source() if thinning.plan(granule)),
            "stage two alone": lambda: sum(1 for _ in range(count) if thinning.fit(planned).sizes),
            "pipeline": lambda: sum(1 for _ in stream.thin_stream(source())),
        },
        rounds=2,
    )
    slower = max(seconds["stage one alone"], seconds["stage two alone"])
    for name, taken in seconds.items():
        print(f"{name:16} {taken:5.2f} s  {taken / slower:.2f} of the slower stage")


class Cost(NamedTuple):
    """Of one way of keeping a window up to date."""

    mae: float  # of the restored components, against the observations of each window
    unrestored: float  # the share of observations that `restore` left missing
    fitted: int  # observations, over all steps
    seconds: float  # a step


def sliding(runs: list[xr.Dataset], settings: thinning.Settings) -> dict[str, Cost]:
    """Thin only what is new at each step, or thin the whole window again. Only full windows are scored."""
    new = []
    whole = []
    errors = []
    for run in runs:
        chunks = dict(cut(run, CHUNK))
        starts = range(min(chunks), max(chunks) + 1, CHUNK)
        pieces = {start: _errors(rows, settings) for start, rows in chunks.items()}
        for first, last in zip(starts, itertools.islice(starts, STEPS - 1, None), strict=False):
            if inside := [start for start in chunks if first <= start <= last]:
                whole.append(xr.concat([chunks[start] for start in inside], "obs"))
                new += [chunks[last]] if last in chunks else []
                errors.append([np.concatenate([pieces[start] for start in inside]), _errors(whole[-1], settings)])
    ways = {"new data only": new, "whole window": whole}
    seconds = race(
        {name: lambda sets=sets: [thinning.thin(one, settings) for one in sets] for name, sets in ways.items()}
    )
    return {
        name: Cost(np.nanmean(error), np.isnan(error).mean(), _rows(ways[name]), seconds[name] / len(whole))
        for name, error in zip(ways, map(np.concatenate, zip(*errors, strict=True)), strict=True)
    }


def _rows(datasets: list[xr.Dataset]) -> int:
    return sum(dataset.sizes["obs"] for dataset in datasets)


def _errors(observations: xr.Dataset, settings: thinning.Settings) -> np.ndarray:
    field = thinning.restore(thinning.thin(observations, settings), at=observations)
    return np.concatenate(
        [np.abs(field[name].values - observations[name].values) for name in value_names(observations)]
    )


def main() -> None:
    orbits = [stream.read(path) for path in sorted(DATA.glob("ascat-25km/*.nc"))] or [stream.simulate()]
    print(f"{len(orbits)} orbits of {orbits[0].attrs['product']}")
    overlap(orbits[0])
    for method in ("lssvr", "svr"):
        new, whole = (costs := sliding(orbits, thinning.Settings(method=method))).values()
        for name, cost in costs.items():
            print(
                f"{method:6}{name:14} MAE {cost.mae:.3f} ({cost.unrestored:.2%} not restored),"
                f" {cost.fitted:9,} fitted, {1e3 * cost.seconds:5.2f} ms a step"
            )
        print(f"{method:6}{whole.fitted / new.fitted:.1f}x fewer fitted, {whole.seconds / new.seconds:.1f}x faster")


if __name__ == "__main__":
    main()
