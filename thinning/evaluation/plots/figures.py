"""Whole figures."""

from collections.abc import Callable, Sequence
from typing import Any

import matplotlib as mpl
import pandas as pd
import xarray as xr
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter

from thinning.evaluation.comparison.table import METHODS
from thinning.evaluation.comparison.verdict import pooled
from thinning.evaluation.plots.maps import Globe
from thinning.evaluation.plots.panels import Panels, labelled
from thinning.evaluation.plots.scene import Scene
from thinning.observations import DIMENSION

Row = Callable[[Any, Panels], None]  # fills a subfigure

# Names and units come from the user's file, so a dollar sign in them must stay a dollar sign.
_styled = mpl.rc_context({"font.size": 9, "axes.titlesize": 10, "figure.titlesize": 11, "text.parse_math": False})
_WIDTH = 12.0  # inches
_CLOSE_UP_HEIGHT, _CHART_HEIGHT = 3.4, 3.0


@_styled
def plot(
    kept: xr.Dataset,
    observations: xr.Dataset | None = None,
    *,
    variable: str | None = None,
    centre: tuple[float, float] | None = None,
    width: float | None = None,
    diagnostics: bool = False,
) -> Figure:
    """Draw a thinned dataset: before and after if its observations are given, and otherwise the kept points alone.

    Parameters
    ----------
    variable
        What to colour by. By default the wind speed, or else the first variable.
    centre, width
        Latitude and longitude of the close-up, and its km across. By default it shows where the field varies most.
    diagnostics
        Add the contours and the histograms of the errors and the weights.
    """
    return draw(Scene(kept, observations, variable, centre, width), diagnostics)


@_styled
def draw(scene: Scene, diagnostics: bool) -> Figure:
    panels = Panels(scene)
    rows: list[Row] = [_kept_alone]
    if scene.observed.sizes[DIMENSION]:
        rows = [overviews, close_ups, *([diagnosis] if diagnostics else [])]
    return stack(panels, rows, title=str(scene.kept.attrs.get("title", ""))[:120])


@_styled
def stack(panels: Panels, rows: Sequence[Row], title: str = "") -> Figure:
    """A figure of some of the rows below."""
    overview = 3.3 if isinstance(panels.scene.overview, Globe) else 5.0
    heights = [overview if row in (overviews, error_overview) else _CLOSE_UP_HEIGHT for row in rows]
    figure = Figure((_WIDTH, sum(heights) + 0.3 * bool(title)), layout="constrained")
    for part, row in zip(figure.subfigures(len(rows), 1, False, height_ratios=heights).flat, rows, strict=True):
        row(part, panels)
    if title:
        figure.suptitle(title, weight="bold")
    return figure


def overviews(figure: Any, panels: Panels) -> None:
    before, after = figure.subplots(1, 2, subplot_kw={"projection": panels.scene.overview.projection})
    panels.all_observations(before)
    panels.all_kept(after)
    _colour_bar(after, panels.field_colours, panels.scene)


def close_ups(figure: Any, panels: Panels) -> None:
    observed, kept, restored, errors = figure.subplots(1, 4)
    panels.observations(observed)
    panels.kept_points(kept)
    panels.restored(restored)
    panels.errors(errors)
    _colour_bar(restored, panels.field_colours, panels.scene)
    _colour_bar(errors, panels.error_colours, panels.scene)
    figure.supxlabel(f"Close-up, {panels.scene.caption()}", size=9)


def diagnosis(figure: Any, panels: Panels) -> None:
    contours, errors, weights = figure.subplots(1, 3)
    panels.contours(contours)
    panels.error_histogram(errors)
    panels.weight_histogram(weights)


def error_overview(figure: Any, panels: Panels) -> None:
    axes = figure.add_subplot(projection=panels.scene.overview.projection)
    panels.all_errors(axes)
    _colour_bar(axes, panels.size_colours, panels.scene)


def _kept_alone(figure: Any, panels: Panels) -> None:
    grid = figure.add_gridspec(1, 4)
    overview, close_up = (
        figure.add_subplot(grid[:2], projection=panels.scene.overview.projection),
        figure.add_subplot(grid[2]),
    )
    panels.all_kept(overview)
    panels.kept_points(close_up)
    close_up.set_xlabel(panels.scene.caption(), size=8, wrap=True)
    _colour_bar(close_up, panels.field_colours, panels.scene)
    panels.weight_histogram(figure.add_subplot(grid[3]))


def _colour_bar(axes: Any, colours: ScalarMappable, scene: Scene) -> None:
    axes.figure.colorbar(
        colours, cax=axes.inset_axes((1.03, 0.05, 0.03, 0.9)), label=labelled(scene.quantity, scene.unit)
    )


@_styled
def error_curves(table: pd.DataFrame, unit: str) -> Figure:
    """Error against the fraction kept, for a table from `compare`."""
    against = "truth" if (table.against == "truth").any() else "observations"
    charts = [
        ("withheld", "observations", "At withheld observations"),
        ("withheld", "truth", "The same, against the truth"),
        ("assimilated", against, f"Optimal interpolation, against the {against}"),
        ("own", "observations", "Own reconstruction"),
    ]
    curves = {title: rows for score, reference, title in charts if len(rows := pooled(table, score, reference))}
    figure = Figure((_WIDTH, _CHART_HEIGHT + 0.6), layout="constrained")
    for axes, (title, rows) in zip(figure.subplots(1, len(curves)), curves.items(), strict=True):
        for method, line in rows.sort_values("kept").groupby("method"):
            style = {"linewidth": 2.4, "zorder": 3} if method == table.method.iloc[0] else {"linewidth": 1.1}
            number = METHODS.index(str(method))
            axes.plot(line.kept, line.rmse, f"C{number}-{'osD^vPX'[number]}", markersize=4, label=method, **style)
        axes.set(title=title, xlabel="kept", xscale="log")
        # One method's failure at a small count must not squash the rest.
        axes.set_ylim(0, 1.05 * min(rows.rmse.max(), 1.5 * rows.groupby("method").rmse.max().median()) or 1)
        axes.set_xticks([tick for tick in (0.001, 0.005, 0.02, 0.05, 0.1, 0.25, 0.5) if tick >= 0.9 * rows.kept.min()])
        axes.xaxis.set(
            major_formatter=PercentFormatter(1, decimals=None if rows.kept.min() < 0.006 else 0),
            minor_formatter=NullFormatter(),
        )
        axes.grid(color="0.9")
    figure.axes[0].set_ylabel(labelled("RMSE", unit))
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=7, frameon=False)
    return figure
