"""The pictures that are not maps: histograms, and curves of error."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter

from thinning.evaluation.comparison.scores import columns, pooled_unit
from thinning.evaluation.comparison.table import METHODS
from thinning.evaluation.comparison.verdict import pooled
from thinning.evaluation.plots.scene import Scene
from thinning.evaluation.plots.style import WIDTH_INCHES, labelled, styled

_MOST_HISTOGRAMS = 8  # in one panel
_MARKERS = "osD^vPX"


def error_histogram(axes: Axes, scene: Scene) -> None:
    unit = pooled_unit(scene.observed)
    errors = columns(scene.restored, scene.names) - columns(scene.observed, scene.names)
    _histograms(axes, scene.names, errors / unit.sizes)
    axes.set(title="Errors", xlabel=labelled("restored less observed", unit.name), ylabel="observations")


def weight_histogram(axes: Axes, scene: Scene) -> None:
    axes.set_title("Weights of the support vectors")
    if not scene.kept.sizes.get("model_term"):
        axes.text(0.5, 0.5, "none in this file", ha="center", transform=axes.transAxes)
        axes.set_axis_off()
        return
    unit = pooled_unit(scene.kept)
    _histograms(axes, scene.names, scene.kept["model_weight"].values / unit.sizes)
    axes.set(xlabel=labelled("weight", unit.name), ylabel="terms")


def _histograms(axes: Axes, names: list[str], table: np.ndarray) -> None:
    bound = np.abs(table[np.isfinite(table)]).max(initial=0) or 1.0
    for name, column in zip(names[:_MOST_HISTOGRAMS], table.T, strict=False):
        axes.stairs(*np.histogram(column, 81, (-bound, bound)), label=labelled(name, ""))
    axes.set_yscale("log")
    axes.legend(fontsize=7, loc="upper left", frameon=False)


@styled
def error_curves(table: pd.DataFrame, unit: str) -> Figure:
    """Draw the error of each method against the fraction kept, for a table from `compare`."""
    assimilated = pooled(table, "assimilated")
    charts = {
        "Analysis of departures": assimilated,
        "Analysis of departures, against the truth": pooled(table, "assimilated", "truth"),
        "Kriging of full values": pooled(table, "withheld"),
        "Kriging, against the truth": pooled(table, "withheld", "truth") if assimilated.empty else assimilated[:0],
        "Own reconstruction": pooled(table, "own"),
    }
    charts = {title: rows for title, rows in charts.items() if len(rows)}
    figure = Figure((WIDTH_INCHES, 3.6), layout="constrained")
    for axes, (title, rows) in zip(figure.subplots(1, len(charts)), charts.items(), strict=True):
        _curves(axes, rows, first=table.method.iloc[0])
        axes.set_title(title)
    figure.axes[0].set_ylabel(labelled("RMSE", unit))
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=7, frameon=False)
    return figure


def _curves(axes: Axes, rows: pd.DataFrame, first: str) -> None:
    for method, line in rows.sort_values("kept").groupby("method"):
        weight: dict = {"linewidth": 2.4, "zorder": 3} if method == first else {"linewidth": 1.1}
        number = METHODS.index(str(method))
        marker = _MARKERS[number % len(_MARKERS)]
        axes.plot(line.kept, line.rmse, f"C{number}", marker=marker, markersize=4, label=method, **weight)
    axes.set(xlabel="kept", xscale="log")
    # One method's failure at a small count must not squash the rest.
    axes.set_ylim(0, 1.05 * min(rows.rmse.max(), 1.5 * rows.groupby("method").rmse.max().median()) or 1)
    axes.set_xticks([tick for tick in (0.001, 0.005, 0.02, 0.05, 0.1, 0.25, 0.5) if tick >= 0.9 * rows.kept.min()])
    percent = PercentFormatter(1, decimals=None if rows.kept.min() < 0.006 else 0)
    axes.xaxis.set(major_formatter=percent, minor_formatter=NullFormatter())
    axes.grid(color="0.9")
