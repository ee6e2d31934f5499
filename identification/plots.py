"""Figures of a validation and of a selection."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from identification.data.scores import correlations

if TYPE_CHECKING:
    from identification.narx.validation import Validation
    from identification.selection.local import LocalSelector
    from identification.selection.ranking import Ranking

# Names come from the user's file, so a dollar sign in them must stay a dollar sign.
_styled = mpl.rc_context({"font.size": 9, "axes.titlesize": 10, "text.parse_math": False})
_BLUE, _ORANGE, _GREY = "#0072b2", "#e69f00", "#999999"
_MOST_SAMPLES, _MOST_LAGS, _MOST_INPUTS = 1500, 25, 3
_MOST_BARS, _MOST_MAPS = 15, 4


@_styled
def draw_validation(validation: Validation, title: str) -> Figure:
    """Measured against simulated, the error, and the correlations of the one-step residuals."""
    output, *inputs = validation.model.model_.signal_names
    y, shown = validation.signals[:, 0], slice(_MOST_SAMPLES)
    below: list[Any] = ["residual", *(f"input{number}" for number in range(min(len(inputs), _MOST_INPUTS)))]
    figure = Figure((11, 7), layout="constrained")
    axes = figure.subplot_mosaic([["run"] * len(below), ["error"] * len(below), below], height_ratios=[2.2, 1, 1.2])
    rows = validation.rows[shown]
    axes["run"].plot(rows, y[shown], color="black", linewidth=1.6, label="measured")
    for name, outputs, colour in (("ARX", validation.linear, _ORANGE), ("NARX", validation.outputs, _BLUE)):
        if outputs:
            axes["run"].plot(
                rows, outputs.run[shown], color=colour, linewidth=1, label=f"{name}, {validation.run_name}"
            )
            axes["error"].plot(rows, (outputs.run - y)[shown], color=colour, linewidth=1)
    part = f", the first {_MOST_SAMPLES:,}" * (len(y) > _MOST_SAMPLES)
    axes["run"].set(title=title + part, ylabel=output)
    axes["run"].legend(ncols=3)
    axes["error"].sharex(axes["run"])
    axes["error"].set(xlabel="sample", ylabel="simulated - measured")

    residual, longest = y - validation.outputs.one_step, min(_MOST_LAGS, len(y) - 1)
    _correlogram(axes["residual"], residual, residual, np.arange(1, longest + 1), "itself")
    for panel, name, signal in zip(below[1:], inputs, validation.signals.T[1:], strict=False):
        _correlogram(axes[panel], residual, signal, np.arange(-longest, longest + 1), name)
    return figure


def _correlogram(axes: Axes, residual: np.ndarray, signal: np.ndarray, lags: np.ndarray, name: str) -> None:
    """The band holds 99% of the correlations of white noise."""
    band = 2.576 / np.sqrt(np.isfinite(residual).sum())
    axes.axhspan(-band, band, color=_GREY, alpha=0.25, linewidth=0)
    axes.vlines(lags, 0, correlations(residual, signal, lags), color=_BLUE)
    axes.set(title=f"One-step residual with {name}", xlabel="lag", ylabel="correlation")


@_styled
def draw_selection(found: Ranking, target: str) -> Figure:
    """The error curve (of a stepwise selection), the ranking, and where each of the first chosen variables matters."""
    figure = Figure((11, 7 if found.slopes else 3.8), layout="constrained")
    parts = figure.subfigures(2 if found.slopes else 1, squeeze=False)[:, 0]
    stepwise = hasattr(found.selector, "errors_")
    *curve, bars = parts[0].subplots(1, 1 + stepwise, squeeze=False)[0]
    if curve:
        errors, size = found.selector.errors_, len(found.chosen)
        curve[0].semilogy(np.maximum(errors, 1e-12), "o-", color=_GREY)
        curve[0].plot(size, max(errors[size], 1e-12), "o", color=_BLUE, markersize=10, label="chosen")
        curve[0].set(title=f"Leave-one-out error of {target}", xlabel="variables", ylabel="squared error / variance")
        curve[0].xaxis.set_major_locator(MaxNLocator(integer=True))
        curve[0].legend()
    top = found.order[:_MOST_BARS][::-1]
    colours = [_BLUE if column in found.chosen else _GREY for column in top]
    bars.barh(
        range(len(top)), found.scores[top], color=colours, tick_label=[found.names[column][:30] for column in top]
    )
    measure = "squared error / variance that it removes" if stepwise else "local slope, in standard errors"
    bars.set(title="Ranking; the chosen variables are blue", xlabel=measure)
    if found.slopes:
        panels = parts[1].subplots(1, min(len(found.chosen), _MOST_MAPS), squeeze=False)[0]
        for place, panel in enumerate(panels):
            _slope_map(panel, found.slopes, place, [found.names[column][:30] for column in found.chosen], target)
        panels[0].legend()
    return figure


def _slope_map(axes: Axes, local: LocalSelector, place: int, names: list[str], target: str) -> None:
    """A variable's local slope, against the variable along which that slope varies most smoothly."""
    slopes, matters = local.gradients_[:, place], local.local_support_[:, place]
    along = int(np.argmin(np.abs(np.diff(slopes[np.argsort(local.points_, axis=0)], axis=0)).sum(axis=0)))
    for rows, colour, label in ((matters, _BLUE, "matters"), (~matters, _GREY, "does not")):
        axes.plot(local.points_[rows, along], slopes[rows], ".", color=colour, label=label)
    axes.set(title=f"Where {names[place]} matters", xlabel=names[along], ylabel=f"slope of {target}")
