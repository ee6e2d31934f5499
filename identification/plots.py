"""Figures of a validation and of a selection."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from identification.narx.validation import LEVEL

if TYPE_CHECKING:
    from identification.narx.residuals import Correlogram
    from identification.narx.validation import Validation
    from identification.selection.local import LocalSelector
    from identification.selection.ranking import Ranking

# Names come from the user's file, so a dollar sign in them must stay a dollar sign.
_styled = mpl.rc_context({"font.size": 9, "axes.titlesize": 10, "text.parse_math": False})
_BLUE = "#0072b2"
_ORANGE = "#e69f00"
_RED = "#d55e00"
_GREY = "#999999"
_MOST_SAMPLES = 1500
_MOST_CROSSINGS = 150
_MOST_OUTPUTS = 6
_MOST_TESTS = 5
_MOST_BARS = 15
_MOST_MAPS = 4


@_styled
def draw_validation(validations: list[Validation], title: str) -> Figure:
    """For each output: measured against simulated, the error, and the tests of the one-step residuals."""
    shown = validations[:_MOST_OUTPUTS]
    figure = Figure((11, 7 * len(shown)), layout="constrained")
    for part, validation in zip(figure.subfigures(len(shown), squeeze=False)[:, 0], shown, strict=True):
        # The tests that fail come first, where there is no room for all.
        tests = sorted(validation.tests, key=lambda test: test.passes and len(validation.tests) > _MOST_TESTS)
        below = [f"test {number}" for number in range(min(len(tests), _MOST_TESTS))] or ["."]
        layout: Any = [["run"] * len(below), ["error"] * len(below), below]
        axes = part.subplot_mosaic(layout, height_ratios=[2.2, 1, 1.1 if tests else 0.01])
        _draw_runs(axes["run"], axes["error"], validation, title)
        for name, test in zip(below, tests, strict=False):
            _draw_test(axes[name], test)
        if tests:
            axes[below[0]].set(ylabel="correlation, one step ahead")
    return figure


def _draw_runs(above: Axes, below: Axes, validation: Validation, title: str) -> None:
    """A model whose run diverged is shown one step ahead."""
    rows = validation.rows
    above.plot(rows, validation.measured, color="black", linewidth=1.6, label="measured")
    if validation.interval:
        label = f"{LEVEL:.0%} interval"
        above.fill_between(rows, *validation.interval, color=_BLUE, alpha=0.2, linewidth=0, label=label)
    for name, (run, one_step, _), colour in (("ARX", validation.linear, _ORANGE), ("NARX", validation.outputs, _BLUE)):
        if (outputs := one_step if run is None else run) is not None:
            label = f"{name}, " + ("one step ahead; its run diverged" if run is None else validation.run_name)
            above.plot(rows, outputs, color=colour, linewidth=1, label=label)
            below.plot(rows, outputs - validation.measured, color=colour, linewidth=1)
    below.sharex(above)
    if len(rows) > _MOST_SAMPLES and not _is_slow(validation.measured):
        above.set_xlim(rows[0], rows[_MOST_SAMPLES])
        title += f", the first {_MOST_SAMPLES:,}"
    above.set(title=title, ylabel=validation.name)
    above.legend(ncols=4, loc="upper right")
    above.margins(y=0.14)
    below.set(xlabel="sample", ylabel="simulated - measured")


def _is_slow(signal: np.ndarray) -> bool:
    """Whether a long signal crosses its mean seldom enough to be drawn whole."""
    return int(np.diff(signal[np.isfinite(signal)] > np.nanmean(signal)).sum()) < _MOST_CROSSINGS


def _draw_test(axes: Axes, test: Correlogram) -> None:
    axes.axhspan(-test.limit, test.limit, color=_GREY, alpha=0.25, linewidth=0)
    axes.vlines(test.lags, 0, test.values, color=_BLUE if test.passes else _RED)
    axes.set(title=test.name[:70].replace(" with ", " with\n", 1), xlabel="lag")


@_styled
def draw_selection(found: Ranking, target: str) -> Figure:
    """The error curve (of a stepwise selection), the ranking, and where each of the first chosen variables matters."""
    figure = Figure((11, 7 if found.slopes else 3.8), layout="constrained")
    parts = figure.subfigures(2 if found.slopes else 1, squeeze=False)[:, 0]
    stepwise = hasattr(found.selector, "errors_")
    *curve, bars = parts[0].subplots(1, 1 + stepwise, squeeze=False)[0]
    if curve:
        errors = found.selector.errors_
        size = len(found.chosen) - len(found.overlooked)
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
    """Draw a variable's local slope against the variable along which that slope varies most smoothly."""
    slopes = local.gradients_[:, place]
    matters = local.local_support_[:, place]
    along = int(np.argmin(np.abs(np.diff(slopes[np.argsort(local.points_, axis=0)], axis=0)).sum(axis=0)))
    for rows, colour, label in ((matters, _BLUE, "matters"), (~matters, _GREY, "does not")):
        axes.plot(local.points_[rows, along], slopes[rows], ".", color=colour, label=label)
    axes.set(title=f"Where {names[place]} matters", xlabel=names[along], ylabel=f"slope of {target}")
