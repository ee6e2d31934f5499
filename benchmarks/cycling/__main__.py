"""Analysis error against points kept, for tsvr, superobs and box thinning, in an idealised forecast system.

    python -m benchmarks.cycling [--case CASE] [--seed N] [--figure cycling.png]

Errors are in m/s. A gain is the better rival's error over tsvr's. The first run takes a few minutes; the truth and the
rivals' errors are then kept in ~/.cache/tsvr-cycling.
"""

import argparse
from pathlib import Path

from benchmarks.cycling.experiment import CASES, Experiment
from benchmarks.cycling.results import FRACTIONS, as_markdown, draw, run_all


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    cases = "; ".join(f"{name}: {meaning}" for name, meaning in CASES.items()).replace("%", "%%")
    parser.add_argument("--case", choices=CASES, default=Experiment.case, help=cases)
    parser.add_argument("--seed", type=int, default=Experiment.seed, help="chooses the weather and the errors")
    parser.add_argument("--cycles", type=int, default=Experiment.cycles, help="the first fifth are not scored")
    parser.add_argument("--keep", type=float, nargs="+", default=FRACTIONS, help="the fractions at which to run tsvr")
    parser.add_argument("--figure", type=Path, help="also draw the errors, to this file")
    asked = parser.parse_args()
    if asked.cycles < 1 or asked.seed < 0 or not all(0 < keep <= 1 for keep in asked.keep):
        parser.error("--cycles must be at least 1, --seed at least 0, and --keep above 0 and at most 1")
    results = run_all(Experiment(asked.case, asked.seed, asked.cycles), sorted(set(asked.keep)))
    print(as_markdown(results))
    if asked.figure:
        draw(results).savefig(asked.figure, dpi=125)


if __name__ == "__main__":
    main()
