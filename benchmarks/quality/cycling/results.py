"""Run tsvr and its rivals in each case, and show the gains as tables and a figure.

A *gain* is the best rival's error over tsvr's, at the same count. Above 1, tsvr wins.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from benchmarks.quality.cycling import ours
from benchmarks.quality.cycling.cache import cached
from benchmarks.quality.cycling.cases import Case
from benchmarks.quality.cycling.experiment import Errors, Experiment
from benchmarks.quality.cycling.rivals import RIVALS

_IN_EVERY_TABLE = ("superobs", "box thinning", "largest departure")


class Outcome(NamedTuple):
    """The errors in one case at one fraction kept. Each rival's are those of its best tuning."""

    ours: Errors
    rivals: dict[str, Errors]

    @property
    def best_rival(self) -> str:
        return min(self.rivals, key=lambda name: self.rivals[name].analysis)

    @property
    def gain(self) -> float:
        return self.rivals[self.best_rival].analysis / self.ours.analysis

    @property
    def forecast_gain(self) -> float:
        return self.rivals[self.best_rival].forecast / self.ours.forecast


# By the title of a case, and then by the fraction kept.
Results = dict[str, dict[float, Outcome]]


def compare(case: Case, keep: float, variance_factor: float) -> Outcome:
    rivals = {
        name: min(rival_errors(case.experiment, name, keep, tuning) for tuning in tunings)
        for name, tunings in case.tunings.items()
    }
    settings = ours.settings_for(case.experiment)
    return Outcome(case.experiment.run(lambda swath: ours.tsvr(swath, keep, variance_factor, settings)), rivals)


def rival_errors(experiment: Experiment, name: str, keep: float, tuning: float) -> Errors:
    """A rival has the system's own background, whichever tsvr is given, and no use for the members."""
    if experiment.given != "nothing":
        experiment = replace(experiment, given="background")

    def run() -> np.ndarray:
        return np.array(experiment.run(lambda swath: RIVALS[name](swath, keep, tuning)))

    return Errors(*cached(f"{experiment} {name} {keep} {tuning}", run))


def table_of_gains(results: Results) -> str:
    kept = " / ".join(map(_percent, _fractions(results)))
    rows = [
        [
            title,
            *(f"{outcome.gain:.2f}" for outcome in outcomes.values()),
            " / ".join(f"{outcome.forecast_gain:.2f}" for outcome in outcomes.values()),
        ]
        for title, outcomes in results.items()
    ]
    gains = [f"Gain at {_percent(keep)}" for keep in _fractions(results)]
    return _markdown(["System", *gains, f"Gain of the forecast, {kept}"], rows)


def table_of_errors(results: Results) -> str:
    """The analysis errors in m/s."""
    rows = [
        [
            title,
            _percent(keep),
            f"{outcome.ours.analysis:.3f}",
            *(f"{outcome.rivals[name].analysis:.3f}" if name in outcome.rivals else "" for name in _IN_EVERY_TABLE),
            f"{outcome.best_rival}, {outcome.rivals[outcome.best_rival].analysis:.3f}",
        ]
        for title, outcomes in results.items()
        for keep, outcome in outcomes.items()
    ]
    return _markdown(["System", "Kept", "tsvr", *_IN_EVERY_TABLE, "Best rival"], rows)


def draw(results: Results) -> Figure:
    """A bar for each case and fraction, from 1 to the gain, so that a loss points to the left."""
    fractions = _fractions(results)
    figure = Figure((8, 1.3 + 0.16 * len(results) * len(fractions)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(fractions)
    colours = colormaps["Blues"](np.linspace(0.95, 0.4, len(fractions)))
    for number, (keep, colour) in enumerate(zip(fractions, colours, strict=True)):
        gains = np.array([outcomes[keep].gain for outcomes in results.values()])
        middles = np.arange(len(results)) + (number + 0.5) * height - 0.4
        bars = axes.barh(middles, gains - 1, height, left=1, color=colour, label=f"{_percent(keep)} kept")
        axes.bar_label(bars, [f"{gain:.2f}" for gain in gains], padding=3, fontsize=8)

    axes.axvline(1, color="0.15", linewidth=1)
    axes.set_yticks(range(len(results)), list(results))
    axes.tick_params(axis="y", length=0)
    axes.use_sticky_edges = False
    axes.margins(x=0.08, y=0.02)
    axes.invert_yaxis()
    axes.set_xlabel("Best tuned rival's analysis error over tsvr's (above 1, tsvr wins)")
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.suptitle("The gain in idealised cycling forecast systems")
    return figure


def _fractions(results: Results) -> list[float]:
    return list(next(iter(results.values())))


def _percent(fraction: float) -> str:
    return f"{100 * fraction:g}%"


def _markdown(headings: list[str], rows: list[list[str]]) -> str:
    alignment = ["---", *["---:"] * (len(headings) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (headings, alignment, *rows))
