"""The gain of tsvr over the best tuned rival, in each kind of idealised forecast system.

    python -m benchmarks.quality.cycling [--case CASE ...] [--variance-factor X] [--figure cycling.png]

A gain is the rival's analysis error over tsvr's. The first run takes several minutes; the truth and the rivals' errors
are then kept in ~/.cache/tsvr-cycling.
"""

import argparse
import math
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.quality.cycling.cases import CASES
from benchmarks.quality.cycling.experiment import Experiment
from benchmarks.quality.cycling.results import Results, compare, draw, table_of_errors, table_of_gains


def main(arguments: list[str] | None = None) -> None:
    asked = _parse(arguments)
    results: Results = {}
    for name in asked.case:
        case = CASES[name]
        case = case._replace(experiment=replace(case.experiment, seed=asked.seed, cycles=asked.cycles))
        outcomes = results[case.title] = {}
        for keep in sorted(set(asked.keep)):
            outcomes[keep] = compare(case, keep, asked.variance_factor)
            print(f"{name}, keeping {keep}: gain {outcomes[keep].gain:.3f}", file=sys.stderr)
    print(table_of_gains(results), "The analysis errors, in m/s:", table_of_errors(results), sep="\n\n")
    if asked.figure:
        draw(results).savefig(asked.figure, dpi=125)


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    cases = "; ".join(f"{name}: {case.title}" for name, case in CASES.items()).replace("%", "%%")
    parser.add_argument("--case", nargs="+", choices=CASES, default=list(CASES), metavar="CASE", help=cases)
    parser.add_argument("--keep", type=float, nargs="+", default=(0.01, 0.02, 0.05), help="the fractions to keep")
    parser.add_argument("--variance-factor", type=float, default=1.0, help="multiplies the variances that tsvr writes")
    parser.add_argument("--seed", type=int, default=Experiment.seed, help="chooses the weather and the errors")
    parser.add_argument("--cycles", type=int, default=Experiment.cycles, help="the first fifth are not scored")
    parser.add_argument("--figure", type=Path, help="also draw the gains, to this file")
    asked = parser.parse_args(arguments)
    if asked.cycles < 1 or asked.seed < 0 or not all(0 < keep <= 1 for keep in asked.keep):
        parser.error("--cycles must be at least 1, --seed at least 0, and --keep above 0 and at most 1")
    if not 0 < asked.variance_factor < math.inf:
        parser.error("--variance-factor must be a number above 0")
    return asked


if __name__ == "__main__":
    main()
