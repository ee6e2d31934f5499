"""Figures of a validation and of a selection."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from identification.narx.validation import LEVEL

if TYPE_CHECKING:
    from identification.narx.residuals import Correlogram
    from identification.narx.responses import Responses
    from identification.narx.validation import Validation
    from identification.selection.local import LocalSelector
    from identification.selection.ranking import Ranking

# Names come from the user's file, so a dollar sign in them must stay a dollar sign.
_styled = mpl.rc_context({"font.size": 9, "axes.titlesize": 10, "text.parse_math": False})
_BLUE = "#0072b2"
_ORANGE = "#e69f00"
_RED = "#d55e00"
_GREY = "#999999"
_COLOURS = (_BLUE, _ORANGE, "#009e73", _RED, "#cc79a7", _GREY)
_MOST_INPUTS = len(_COLOURS)
_MOST_SAMPLES = 1500
_MOST_CROSSINGS = 150
_MOST_OUTPUTS = 6
_MOST_TESTS = 5
_MOST_BARS = 15
_MOST_MAPS = 4


@_styled
def draw_validation(validations: list[Validation], responses: Responses | None, title: str) -> Figure:
    """For each output: measured against simulated, the error, the tests of the residuals, and the responses."""
    shown = validations[:_MOST_OUTPUTS]
    heights = [7.0, 2.6] if responses else [7.0]
    figure = Figure((11, sum(heights) * len(shown)), layout="constrained")
    parts = figure.subfigures(len(heights) * len(shown), squeeze=False, height_ratios=heights * len(shown))[:, 0]
    if responses:
        for output, part in enumerate(parts[1::2]):
            _draw_responses(part, responses, output, shown[output].name)
    for part, validation in zip(parts[:: len(heights)], shown, strict=True):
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
    _draw_samples(above, rows, validation.measured, color="black", linewidth=1.6, label="measured")
    if validation.interval:
        label = f"{LEVEL:.0%} interval"
        above.fill_between(rows, *validation.interval, color=_BLUE, alpha=0.2, linewidth=0, label=label)
    for name, (run, one_step, _), colour in (("ARX", validation.linear, _ORANGE), ("NARX", validation.outputs, _BLUE)):
        if (outputs := one_step if run is None else run) is not None:
            label = f"{name}, " + ("one step ahead; its run diverged" if run is None else validation.run_name)
            above.plot(rows, outputs, color=colour, linewidth=1, label=label)
            _draw_samples(below, rows, outputs - validation.measured, color=colour, linewidth=1)
    below.sharex(above)
    if len(rows) > _MOST_SAMPLES and not _is_slow(validation.measured):
        above.set_xlim(rows[0], rows[_MOST_SAMPLES])
        title += f", the first {_MOST_SAMPLES:,}"
    above.set(title=title, ylabel=validation.name)
    above.legend(ncols=4, loc="upper right")
    above.margins(y=0.14)
    below.set(xlabel="sample", ylabel="simulated - measured")


def _draw_samples(axes: Axes, rows: np.ndarray, values: np.ndarray, **style: Any) -> None:
    """A line, with a dot for each value that has no neighbour to be joined to."""
    known = np.pad(np.isfinite(values), 1)
    alone = known[1:-1] & ~known[:-2] & ~known[2:]
    axes.plot(rows, values, marker="." if alone.any() else "", markersize=4, markevery=alone, **style)


def _draw_responses(part: SubFigure, responses: Responses, output: int, name: str) -> None:
    step, gain, phase = part.subplots(1, 3)
    for place, (source, level) in enumerate(list(responses.inputs.items())[:_MOST_INPUTS]):
        gains = responses.gains[:, output, place]
        style: dict[str, Any] = {"color": _COLOURS[place], "linewidth": 1.2}
        label = f"to {source[:30]}, around {level:.3g}"
        step.plot(responses.times, responses.steps[:, output, place], drawstyle="steps-post", label=label, **style)
        if gains.any():
            gain.loglog(responses.frequencies, np.abs(gains), **style)
            phase.semilogx(responses.frequencies, np.degrees(np.unwrap(np.angle(gains))), **style)
    unit = "unit of time" if responses.is_timed else "sample"
    step.set(title=f"Step response of {name[:30]}", xlabel="time" if responses.is_timed else "sample")
    step.set(ylabel="change, per unit of input")
    step.legend()
    gain.set(title="Gain", xlabel=f"radians per {unit}")
    phase.set(title="Phase", xlabel=f"radians per {unit}", ylabel="degrees")
    for axes in (step, gain, phase):
        axes.grid(color=_GREY, alpha=0.3)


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
