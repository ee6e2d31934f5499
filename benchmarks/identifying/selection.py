"""The selectors beside lasso, mutual information and forests, and their speed beside scikit-learn's stepwise search."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import SequentialFeatureSelector, mutual_info_regression
from sklearn.linear_model import LassoCV
from sklearn.neighbors import KNeighborsRegressor

from benchmarks.identifying.narx_speed import measured
from benchmarks.timing import race
from identification import LocalSelector, RecursiveSelector, StepwiseSelector
from tests.support.systems import (
    LOCALITY_POINTS,
    LOCALITY_TRUTH,
    OPERATING_POINTS,
    RELEVANT,
    locality_example,
    selection_example,
)

RUNS = 100
PARTS = ("recovery", "speed", "commands")

PEER_SCRIPT = """
import sys, pandas
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.neighbors import KNeighborsRegressor
table = pandas.read_csv(sys.argv[1])
SequentialFeatureSelector(KNeighborsRegressor(), n_features_to_select=3).fit(table.drop(columns="y").values, table.y)
"""


def top_three(scores: np.ndarray) -> np.ndarray:
    return scores >= np.sort(scores)[-3]


def choices(table: np.ndarray, y: np.ndarray, example: str) -> dict[str, np.ndarray]:
    """The rankings are told how many variables matter, so they have no answer for noise."""
    masks = {
        "stepwise": StepwiseSelector().fit(table, y).get_support(),
        "local": LocalSelector(OPERATING_POINTS[example]).fit(table, y).get_support(),
        "recursive": RecursiveSelector(OPERATING_POINTS[example]).fit(table, y).get_support(),
        "lasso": LassoCV().fit(table, y).coef_ != 0,
    }
    if example != "noise":
        masks["mutual information, top three"] = top_three(mutual_info_regression(table, y, random_state=0))
        masks["random forest, top three"] = top_three(
            RandomForestRegressor(random_state=0).fit(table, y).feature_importances_
        )
    return masks


def recovery() -> None:
    counts = {}
    for example in OPERATING_POINTS:
        truth = np.isin(np.arange(8), [] if example == "noise" else RELEVANT)
        runs = [choices(*selection_example(example, seed), example) for seed in range(RUNS)]
        counts[example] = {method: sum((run[method] == truth).all() for run in runs) for method in runs[0]}
    print(f"Runs of {RUNS} that return exactly the true set")
    print(pd.DataFrame(counts).to_string(na_rep="-", float_format="{:.0f}".format))
    for kind in (LocalSelector, RecursiveSelector):
        masks = np.array([kind(LOCALITY_POINTS).fit(*locality_example(seed)).local_support_ for seed in range(RUNS)])
        print(f"locality, {kind.__name__}: {(masks == LOCALITY_TRUTH).all(axis=2).sum(axis=0)} at the two points")


def speed() -> None:
    """The peer is told the size, takes no backward or pair steps, and stops there."""
    peer = SequentialFeatureSelector(KNeighborsRegressor(), n_features_to_select=3)
    for samples, variables in ((500, 8), (2000, 20), (5000, 50), (20_000, 50)):
        table, y = selection_example("A", 0, samples, variables)
        fits = {"ours": StepwiseSelector(), "peer": peer}
        seconds = race(
            {name: lambda one=one, given=(table, y): one.fit(*given) for name, one in fits.items()},
            5 if samples < 1000 else 1,
        )
        ours, theirs = seconds["ours"], seconds["peer"]
        print(f"{samples:,} x {variables}: stepwise {ours:.3f} s, scikit-learn {theirs:.3f} s ({theirs / ours:.1f}x)")
    for samples in (5000, 10_000, 20_000, 40_000, 80_000):
        table, y = selection_example("A", 1, samples, 50)
        fits = {kind.__name__: kind() for kind in (StepwiseSelector, LocalSelector, RecursiveSelector)}
        seconds = race({name: lambda one=one, given=(table, y): one.fit(*given) for name, one in fits.items()}, 1)
        print(f"{samples:,} x 50: " + ", ".join(f"{name} {time:.2f} s" for name, time in seconds.items()))


def commands(folder: Path) -> None:
    for samples, variables in ((500, 8), (20_000, 50)):
        table, y = selection_example("A", 2, samples, variables)
        pd.DataFrame(table).add_prefix("x").assign(y=y).to_csv(file := folder / "table.csv", index=False)
        select = ["-m", "tsvr", "select", file, "--target", "y", "--plot", folder / "plot.png"]
        for name, words in (("tsvr select", select), ("script around scikit-learn", ["-c", PEER_SCRIPT, file])):
            _, seconds, memory = measured(sys.executable, *words)
            print(f"{samples:,} x {variables}, {name}: {seconds:.1f} s, {memory:.0f} MB")


def main(parts: tuple[str, ...] = PARTS) -> None:
    if "recovery" in parts:
        recovery()
    if "speed" in parts:
        speed()
    if "commands" in parts:
        with tempfile.TemporaryDirectory() as folder:
            commands(Path(folder))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    main(tuple(parser.parse_args().parts))
