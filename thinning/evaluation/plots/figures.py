"""Whole figures, each a stack of rows of panels."""

from collections.abc import Callable, Sequence
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from thinning.evaluation.plots.charts import error_histogram, weight_histogram
from thinning.evaluation.plots.maps import Globe
from thinning.evaluation.plots.panels import Look, Panels
from thinning.evaluation.plots.scene import Scene
from thinning.evaluation.plots.style import WIDTH_INCHES, labelled, styled

Row = Callable[[Any, Panels], None]  # fills a subfigure

_ROW_INCHES = 3.3
_SQUARE_OVERVIEW_INCHES = 5.0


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

    Where there is a background, the departures from it are drawn too.

    Parameters
    ----------
    variable
        What to colour by. By default the wind, as speed and arrows, or else the first variable.
    centre, width
        Latitude and longitude of the close-up, and its km across. By default it shows where the field varies most.
    diagnostics
        Add the contours and the histograms of the errors and the weights.

    Examples
    --------
    >>> import numpy as np, xarray as xr, thinning
    >>> lat, lon = np.mgrid[0:10:0.25, 0:10:0.25].reshape(2, -1)
    >>> waves = xr.Dataset({"wave": ("obs", np.sin(lat) * np.cos(lon))}, {"lat": ("obs", lat), "lon": ("obs", lon)})
    >>> figure = thinning.plot(thinning.thin(waves), waves)
    >>> figure.axes[0].get_title()
    'Before: 1,600 observations'
    """
    return draw(Scene(kept, observations, variable, centre, width), diagnostics)


def draw(scene: Scene, diagnostics: bool) -> Figure:
    """The figure that `plot` describes, of a scene."""
    rows = before_and_after(scene) + [diagnosis] * diagnostics if scene.has_observations else [_kept_alone]
    return stack(Panels(scene), rows, title=str(scene.kept.attrs.get("title", ""))[:120])


def before_and_after(scene: Scene) -> list[Row]:
    """The rows that set a thinning beside its observations."""
    return [_overviews, _close_ups, _departures] if scene.has_departures else [_overviews, _close_ups]


@styled
def stack(panels: Panels, rows: Sequence[Row], title: str = "") -> Figure:
    """Make a figure of some rows, from top to bottom."""
    tall = () if isinstance(panels.scene.overview, Globe) else (_overviews, error_overview)
    heights = [_SQUARE_OVERVIEW_INCHES if row in tall else _ROW_INCHES for row in rows]
    figure = Figure((WIDTH_INCHES, sum(heights) + 0.3 * bool(title)), layout="constrained")
    for part, row in zip(figure.subfigures(len(rows), 1, False, height_ratios=heights).flat, rows, strict=True):
        row(part, panels)
    if title:
        figure.suptitle(title, weight="bold")
    return figure


def diagnosis(figure: Any, panels: Panels) -> None:
    """A row of the contours, and the histograms of the errors and the weights."""
    contours, errors, weights = figure.subplots(1, 3)
    panels.contours(contours)
    error_histogram(errors, panels.scene)
    weight_histogram(weights, panels.scene)


def error_overview(figure: Any, panels: Panels) -> None:
    """A row with a map of all the errors."""
    axes = figure.add_subplot(projection=panels.scene.overview.projection)
    panels.all_errors(axes)
    _colour_bar(axes, panels.error_size_look, panels.scene.quantity, panels.scene.unit)


def _overviews(figure: Any, panels: Panels) -> None:
    scene = panels.scene
    before, after = figure.subplots(1, 2, subplot_kw={"projection": scene.overview.projection})
    panels.all_observations(before)
    panels.all_kept(after)
    _colour_bar(after, panels.field_look, scene.quantity, scene.unit)


def _close_ups(figure: Any, panels: Panels) -> None:
    scene = panels.scene
    observed, kept, restored, errors = figure.subplots(1, 4)
    panels.observations(observed)
    panels.kept_points(kept)
    panels.restored(restored)
    panels.errors(errors)
    _colour_bar(restored, panels.field_look, scene.quantity, scene.unit)
    _colour_bar(errors, panels.error_look, scene.quantity, scene.unit)
    figure.supxlabel(f"Close-up, {scene.caption()}", size=9)


def _departures(figure: Any, panels: Panels) -> None:
    scene = panels.scene
    grid = figure.add_gridspec(1, 3, width_ratios=[2 if isinstance(scene.overview, Globe) else 1, 1, 1])
    panels.all_departures(figure.add_subplot(grid[0], projection=scene.overview.projection))
    panels.observed_departures(figure.add_subplot(grid[1]))
    _kept_departures(figure.add_subplot(grid[2]), panels)


def _kept_departures(axes: Any, panels: Panels) -> None:
    panels.kept_departures(axes)
    quantity = "length of the departure" if panels.scene.shows_wind else "departure"
    _colour_bar(axes, panels.departure_look, quantity, panels.scene.unit)


def _kept_alone(figure: Any, panels: Panels) -> None:
    scene = panels.scene
    grid = figure.add_gridspec(1, 4)
    panels.all_kept(figure.add_subplot(grid[:2], projection=scene.overview.projection))
    close_up = figure.add_subplot(grid[2])
    panels.kept_points(close_up)
    _colour_bar(close_up, panels.field_look, scene.quantity, scene.unit)
    if scene.has_departures:
        _kept_departures(figure.add_subplot(grid[3]), panels)
    else:
        weight_histogram(figure.add_subplot(grid[3]), scene)
    figure.supxlabel(f"Close-up, {scene.caption()}", size=9)


def _colour_bar(axes: Any, look: Look, quantity: str, unit: str) -> None:
    axes.figure.colorbar(look.colours, cax=axes.inset_axes((1.03, 0.05, 0.03, 0.9)), label=labelled(quantity, unit))
