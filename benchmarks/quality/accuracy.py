"""The default method against superobbing and Barnes on every real product, as in docs/results/accuracy.md.

    python -m benchmarks.quality.accuracy [--splits N] [WORD ...]

With words, only the cases whose name holds one of them. A gain is the rival's RMSE over ours. The exit status is 1 if,
on any case, our error under the score that decides the verdict is more than 2% above superobbing's.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

import stream
import thinning
from tests.support.real_data import DATA
from thinning.evaluation.comparison.verdict import deciding_score, pooled
from thinning.observations import DIMENSION, value_names

FRACTIONS = (0.02, 0.05, 0.1, 0.25)
ALLOWED = 1.02
ORBIT = "ascat-25km/*45145*"
HEADLINE_CASES = ("ASCAT 45145", "ASCAT 45146", "ASCAT 76026")  # the whole orbits at 25 km
# For each deciding score, the columns of its table: their headings, rivals and scores.
COLUMNS = {
    "assimilated": {
        "Over superobs": ("superob", "assimilated"),
        "Over Barnes": ("barnes", "assimilated"),
        "Over superobs, full values kriged": ("superob", "withheld"),
    },
    "withheld": {
        "Over superobs": ("superob", "withheld"),
        "Over Barnes": ("barnes", "withheld"),
        "Over superobs, trusted less": ("superob", "noisy"),
    },
}


def product(pattern: str, **options: object) -> xr.Dataset:
    return stream.read(next(DATA.glob(pattern)), **options)


def noisy_orbit(noise: float) -> xr.Dataset:
    orbit = product(ORBIT)
    random = np.random.default_rng(1)
    for name in value_names(orbit):
        orbit[f"{name}_truth"] = orbit[name]
        orbit[name] = orbit[name].copy(data=random.normal(orbit[name].values, noise))
    return orbit


def ssmis() -> xr.Dataset:
    rows = np.load(DATA / "other/ssmis_swath.npz")["data"].astype(np.float64)
    lon, lat, kelvin = rows[rows.min(axis=1) > -1e9].T
    variables = {"brightness_temperature": (DIMENSION, kelvin, {"units": "K"})}
    return xr.Dataset(variables, {"lat": (DIMENSION, lat), "lon": (DIMENSION, lon)})


CASES: dict[str, Callable[[], xr.Dataset]] = {
    "ASCAT 45145": partial(product, ORBIT),
    "ASCAT 45146": partial(product, "ascat-25km/*45146*"),
    "ASCAT 76026": partial(product, "ascat-25km/*76026*"),
    "ASCAT coastal": partial(product, "ascat-coastal/*.gz"),
    "ASCAT 45145, part": partial(product, "ascat-edge-cases/SS_*"),
    "ASCAT 35024, part": partial(product, "ascat-edge-cases/*35024*"),
    "ASCAT 48037, no flags": partial(product, "ascat-edge-cases/*48037*", allow_missing_flags=True),
    "WindRAD June, C": partial(product, "other/FY3E*20220627*"),
    "WindRAD December, C": partial(product, "other/FY3E*20221212*", group="C_band"),
    "WindRAD December, Ku": partial(product, "other/FY3E*20221212*", group="Ku_band"),
    "WindRAD December, dual": partial(product, "other/FY3E*20221212*", group="Dual_band"),
    "Himawari-8 motion vectors": partial(product, "other/satwinds*"),
    "AMSR2 SST": partial(product, "ghrsst-l2p/*AMSR2*"),
    "VIIRS SST": partial(product, "ghrsst-l2p/*VIIRS*"),
    "SSMIS": ssmis,
    "TROPOMI methane": partial(product, "other/S5P*07407*", allow_missing_flags=True),
    "GOES-16 lightning": partial(product, "ioda/fed_obs*"),
    "GPM precipitation": partial(product, "other/GPM*", group="FS", variables="SLV/precipWater[157]", time="none"),
    "ASCAT 45145 + 0.5 m/s noise": partial(noisy_orbit, 0.5),
    "ASCAT 45145 + 1.5 m/s noise": partial(noisy_orbit, 1.5),
}


class Result(NamedTuple):
    name: str
    rows: int
    table: pd.DataFrame
    against: str

    @property
    def score(self) -> str:
        return deciding_score(self.table)

    def gains(self, rival: str, score: str) -> np.ndarray:
        """The rival's RMSE over ours, at each fraction."""
        errors = pooled(self.table, score, self.against).groupby("method").rmse.agg(list)
        return np.divide(errors[rival], errors["lssvr"])


def cell(gains: np.ndarray) -> str:
    """The gains at all fractions, with losses in bold."""
    return " / ".join(f"**{gain:.2f}**" if gain < 0.995 else f"{gain:.2f}" for gain in gains)


def print_table(results: list[Result], score: str) -> None:
    print(f"\nGains where the {score} score decides, at {' / '.join(f'{keep:.0%}' for keep in FRACTIONS)} kept\n")
    print(f"| Data | Observations | {' | '.join(COLUMNS[score])} |", "| --- | ---: | --- | --- | --- |", sep="\n")
    for result in results:
        if result.score == score:
            cells = (cell(result.gains(*column)) for column in COLUMNS[score].values())
            print(f"| {result.name} | {result.rows:,} | {' | '.join(cells)} |")


def print_headline(results: list[Result]) -> None:
    gains = [result.gains("superob", "assimilated") for result in results if result.name in HEADLINE_CASES]
    if gains:
        means = np.exp(np.log(gains).mean(axis=0))
        print(f"\nGeometric mean gain over superobs of departures, on {len(gains)} whole orbits: {cell(means)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--splits", type=int, default=3)
    asked = parser.parse_args()
    if not DATA.is_dir():
        print(f"skipped: the real data are not in {DATA}; set TSVR_DATA")
        return
    results = []
    for name, load in CASES.items():
        if not asked.words or any(word.lower() in name.lower() for word in asked.words):
            print(name, file=sys.stderr)
            data = load()
            table = thinning.compare(
                data, keep=FRACTIONS[0], fractions=FRACTIONS[1:], methods=["superob", "barnes"], splits=asked.splits
            )
            results.append(Result(name, data.sizes[DIMENSION], table, "observations"))
            if "truth" in set(table.against):
                results.append(Result(f"{name}, against the un-noised field", data.sizes[DIMENSION], table, "truth"))
    for score in COLUMNS:
        print_table(results, score)
    print_headline(results)
    lost = [result.name for result in results if result.gains("superob", result.score).min() < 1 / ALLOWED]
    sys.exit(f"more than 2% above superobbing: {'; '.join(lost)}" if lost else 0)


if __name__ == "__main__":
    main()
