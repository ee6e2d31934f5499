"""Run every contender at every fraction, and show the outcome as a table and a figure."""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.cycling.contenders import OURS, RIVALS, UNTHINNED
from benchmarks.cycling.experiment import Experiment
from benchmarks.cycling.satellite import WINDS_PER_CYCLE

FRACTIONS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4)
_COLOURS = {OURS: "#1f77b4", "superobs": "#2ca02c", "box thinning": "#d62728"}


class Results(NamedTuple):
    """RMS errors in m/s. The tables have a row for each fraction kept and a column for each contender."""

    analysis: pd.DataFrame
    forecast: pd.DataFrame
    unthinned: float  # of the analysis, with every wind


def run_all(experiment: Experiment, our_fractions: list[float]) -> Results:
    """The rivals run at all of `FRACTIONS` too, to find how many points they need to draw level."""
    rows = []
    for name in (OURS, *RIVALS):
        for keep in our_fractions if name == OURS else sorted({*FRACTIONS, *our_fractions}):
            print(f"{experiment.case}: {name} at {keep:.0%}", file=sys.stderr)
            rows.append({"name": name, "keep": keep} | experiment.errors(name, keep)._asdict())
    table = pd.DataFrame(rows).pivot(index="keep", columns="name")
    return Results(table["analysis"], table["forecast"], experiment.errors(UNTHINNED, 1.0).analysis)


def fraction_to_match(results: Results, error: float) -> float:
    """The fraction at which the better rival's analysis error falls to `error`; NaN outside the fractions tried."""
    curve = results.analysis[list(RIVALS)].min(axis=1).cummin()[::-1]
    return float(np.exp(np.interp(np.log(error), np.log(curve), np.log(curve.index), left=np.nan, right=np.nan)))


def as_markdown(results: Results) -> str:
    lines = [
        f"| Kept | Winds | {OURS} | {' | '.join(RIVALS)} | Gain | Gain of the forecast | Points to draw level |",
        "| ---: " * (6 + len(RIVALS)) + "|",
    ]
    for keep, errors in results.analysis.dropna().iterrows():
        rival = errors[list(RIVALS)].idxmin()
        forecast = results.forecast.loc[keep]
        times = fraction_to_match(results, errors[OURS]) / keep
        cells = [
            f"{keep:.0%}",
            f"{keep * WINDS_PER_CYCLE:,.0f}",
            *(f"{errors[name]:.3f}" for name in (OURS, *RIVALS)),
            f"{errors[rival] / errors[OURS]:.2f}",
            f"{forecast[rival] / forecast[OURS]:.2f}",
            f"{times:.1f} times" if np.isfinite(times) else "outside the range tried",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join([*lines, "", f"With every wind, the analysis error is {results.unthinned:.3f} m/s."])


def draw(results: Results) -> Figure:
    """Analysis error against points kept. An arrow shows how many more the rivals need to match tsvr at 2%."""
    figure = Figure((8, 4.4), layout="constrained")
    axes = figure.subplots()
    for name, colour in _COLOURS.items():
        errors = results.analysis[name].dropna()
        axes.plot(errors, "o-", color=colour, linewidth=2.6 if name == OURS else 1.5, markersize=5, label=name)
    axes.axhline(results.unthinned, color="0.4", linestyle=":", label=f"all {WINDS_PER_CYCLE:,} winds")

    marked = 0.02
    ours = results.analysis[OURS].get(marked, np.nan)
    if (level := fraction_to_match(results, ours)) > 1.2 * marked:
        axes.annotate("", (level, ours), (marked, ours), arrowprops={"arrowstyle": "->", "color": "0.15", "shrinkA": 4})
        words = f"{level / marked:.1f} times the points"
        axes.annotate(words, (marked, ours), (10, 4), textcoords="offset points")

    fractions = results.analysis.index
    axes.set(xscale="log", xlabel="Winds kept in each cycle", ylabel="RMS error of the analysis (m/s)")
    axes.set_xticks(fractions, [f"{keep * WINDS_PER_CYCLE:,.0f}\n{keep:.0%}" for keep in fractions])
    axes.minorticks_off()
    axes.set_ylim(bottom=0.8 * results.unthinned)
    axes.set_title("Thinning in an idealised cycling forecast system")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.92")
    axes.legend(frameon=False)
    return figure
