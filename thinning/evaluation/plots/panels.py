"""The maps of which the figures are made."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from thinning.evaluation.comparison.scores import columns, departures
from thinning.evaluation.plots.arrows import draw_arrows, key_speed
from thinning.evaluation.plots.raster import Raster
from thinning.evaluation.plots.scene import Scene
from thinning.evaluation.plots.style import ACCENT
from thinning.observations import DIMENSION, WIND

_MOST_DOTS = 150_000
_ALWAYS_DRAWN = 1000  # of the last rows, which lie on top
_INKED_WIDTH = 0.3  # packed into a square, the dots of a map are at least this share of its width across
_INK = "#222222"
_OUTLINE = "#e6007e"  # in none of the colour maps


class Shown(NamedTuple):
    """What a map shows at each row of a dataset."""

    lat: np.ndarray
    lon: np.ndarray
    values: np.ndarray  # for the colours
    winds: np.ndarray | None  # (row, 2), for the arrows

    def take(self, rows: np.ndarray) -> "Shown":
        winds = None if self.winds is None else self.winds[rows]
        return Shown(self.lat[rows], self.lon[rows], self.values[rows], winds)


class Look(NamedTuple):
    """The colours and the length of the arrows, which maps of one quantity share."""

    colours: ScalarMappable
    key_speed: float = 1.0


class Panels:
    """Each public method draws one map of a scene on the axes that it is given."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._observed = self._field(scene.observed)
        self._kept = self._field(scene.kept)
        self._restored = self._field(scene.restored)
        self._errors = self._observed._replace(values=self._restored.values - self._observed.values, winds=None)

        kept_in_view = self._kept.take(scene.kept_in_view)
        # Stray extremes are clipped, but not the storm that the close-up shows.
        everywhere = _finite((self._observed if scene.has_observations else self._kept).values)
        span = _finite(np.r_[np.quantile(everywhere, [0.0005, 0.9995]), kept_in_view.values])
        high = max(span.max(), span.min() + 1e-6 * max(abs(span.min()), 1e-20))
        self.field_look = _look(span.min(), high, "viridis", kept_in_view)
        bound = _bound(self._errors.values)
        self.error_look = _look(-bound, bound, "RdBu_r")
        self.error_size_look = _look(0, bound, "inferno_r")

    @cached_property
    def departure_look(self) -> Look:
        scene = self.scene
        bound = _bound(self._departures(scene.observed if scene.has_observations else scene.kept).values)
        in_view = self._departures(scene.kept).take(scene.kept_in_view)
        return _look(0, bound, "YlOrRd", in_view) if scene.shows_wind else _look(-bound, bound, "PuOr_r")

    def all_observations(self, axes: Axes) -> None:
        self._overview(axes, self._observed, self.field_look)
        axes.set_title(f"Before: {len(self._observed.values):,} observations")

    def all_kept(self, axes: Axes) -> None:
        kept = self.scene.kept
        self._overview(axes, self._kept, self.field_look)
        share = kept.sizes[DIMENSION] / max(int(kept["count"].sum()), 1)
        axes.set_title(f"After: {kept.sizes[DIMENSION]:,} kept by {self.scene.settings.method} ({share:.1%})")

    def all_errors(self, axes: Axes) -> None:
        sizes = self._errors._replace(values=np.abs(self._errors.values))
        self._overview(axes, sizes.take(np.argsort(sizes.values)), self.error_size_look)
        axes.set_title("Size of the error, the largest on top")

    def all_departures(self, axes: Axes) -> None:
        self._overview(axes, self._departures(self.scene.observed), self.departure_look)
        axes.set_title("Departures from the background")

    def observations(self, axes: Axes) -> None:
        self._footprints(axes, self._observed, self.field_look)
        axes.set_title("Observed")

    def restored(self, axes: Axes) -> None:
        self._footprints(axes, self._restored, self.field_look)
        axes.set_title("Restored from the kept points")

    def errors(self, axes: Axes) -> None:
        self._footprints(axes, self._errors, self.error_look)
        axes.set_title("Restored less observed")

    def observed_departures(self, axes: Axes) -> None:
        self._footprints(axes, self._departures(self.scene.observed), self.departure_look)
        axes.set_title("Observed less background")

    def kept_points(self, axes: Axes) -> None:
        self._dots(axes, self._kept, self.field_look)
        axes.set_title("Kept points and Voronoi cells" if self.scene.has_model else "Kept points")

    def kept_departures(self, axes: Axes) -> None:
        self._dots(axes, self._departures(self.scene.kept), self.departure_look)
        axes.set_title("Kept less background")

    def contours(self, axes: Axes) -> None:
        scene = self.scene
        scene.close_up.draw_frame(axes)
        full = self._raster.smooth(self._observed.values[scene.observed_in_view], scene.step)
        thinned = self._raster.smooth(self._restored.values[scene.observed_in_view], scene.step)
        if full.count() and full.max() - full.min() > 1e-9 * np.abs(full).max():
            grid = (self._raster.axis, self._raster.axis)
            levels = MaxNLocator(7).tick_values(full.min(), full.max())
            style: dict[str, Any] = {"levels": levels, "linewidths": 0.8, "linestyles": "-"}
            axes.clabel(axes.contour(*grid, full, colors=_INK, **style), fontsize=6, inline=False)
            axes.contour(*grid, thinned, colors=ACCENT, **style)
        keys = [Line2D([], [], color=_INK, label="all observations"), Line2D([], [], color=ACCENT, label="thinned")]
        axes.legend(handles=keys, loc="upper right", fontsize=7)
        axes.set_title("Contours")

    def _field(self, dataset: xr.Dataset) -> Shown:
        winds = columns(dataset, list(WIND)) if self.scene.shows_wind else None
        return Shown(dataset["lat"].values, dataset["lon"].values, self.scene.values(dataset), winds)

    def _departures(self, dataset: xr.Dataset) -> Shown:
        """A wind's departure is a vector, and is coloured by its length."""
        table = departures(dataset, self.scene.shown_names)
        place = (dataset["lat"].values, dataset["lon"].values)
        return Shown(*place, np.hypot(*table.T), table) if self.scene.shows_wind else Shown(*place, table[:, 0], None)

    def _overview(self, axes: Axes, shown: Shown, look: Look) -> None:
        """Draw a dot for each row on the map of everything, and outline the close-up."""
        chart = self.scene.overview
        chart.draw_frame(axes)
        if (rows := len(shown.values)) > _MOST_DOTS:
            drawn = np.random.default_rng(0).random(rows) < _MOST_DOTS / rows
            drawn[-_ALWAYS_DRAWN:] = True
            shown = shown.take(drawn)
        across = _dot_size(axes, self.scene.step / chart.width, len(shown.values))
        colours = look.colours.to_rgba(shown.values)
        axes.scatter(*chart.project(shown.lat, shown.lon), across**2, colours, linewidths=0, rasterized=True)
        outline = chart.project(*self.scene.close_up.outline())
        axes.plot(*outline, ".", color=_OUTLINE, markersize=1, scalex=False, scaley=False)

    def _footprints(self, axes: Axes, shown: Shown, look: Look) -> None:
        """Fill the close-up with a value for each observation."""
        self.scene.close_up.draw_frame(axes)
        shown = shown.take(self.scene.observed_in_view)
        image = self._raster.nearest(shown.values, self.scene.step)
        self._image(axes, image, cmap=look.colours.cmap, norm=look.colours.norm)
        self._arrows(axes, shown, look)

    def _dots(self, axes: Axes, shown: Shown, look: Look) -> None:
        """Draw the kept points of the close-up, over the cells."""
        region = self.scene.close_up
        region.draw_frame(axes)
        self._image(axes, self._cells, cmap="Greys", vmin=-0.2, vmax=1.6)
        shown = shown.take(self.scene.kept_in_view)
        size = np.clip(4000 / (len(shown.values) + 1), 2, 22)
        colours = look.colours.to_rgba(shown.values)
        axes.scatter(*region.project(shown.lat, shown.lon), size, colours, edgecolors="0.4", linewidths=0.2, zorder=3)
        if not self.scene.has_observations:
            self._arrows(axes, shown, look)

    def _arrows(self, axes: Axes, shown: Shown, look: Look) -> None:
        if shown.winds is not None:
            draw_arrows(axes, self.scene.close_up, shown.lat, shown.lon, shown.winds, look.key_speed, self.scene.unit)

    def _image(self, axes: Axes, image: np.ndarray, **style: Any) -> None:
        half = self.scene.close_up.width / 2
        axes.imshow(image, origin="lower", extent=(-half, half, -half, half), zorder=1, **style)

    @cached_property
    def _cells(self) -> np.ma.MaskedArray:
        """An image of where the close-up has data, with the edges of the Voronoi cells if there are any."""
        scene = self.scene
        if scene.has_observations:
            outside = self._raster.beyond(scene.step)
        else:
            kept = self._kept.take(scene.kept_in_view)
            outside = Raster(scene.close_up, kept.lat, kept.lon).beyond(float(scene.kept.attrs["max_gap_km"]))
        edges = Raster(scene.close_up, *scene.seeds()).edges() if scene.has_model else np.zeros(outside.shape)
        return np.ma.masked_where(outside, edges)

    @cached_property
    def _raster(self) -> Raster:
        observed = self._observed.take(self.scene.observed_in_view)
        return Raster(self.scene.close_up, observed.lat, observed.lon, count=6)


def _dot_size(axes: Axes, footprint: float, dots: int) -> float:
    """The width of a dot in typographic points: that of a footprint, or more where few dots would be hard to find.

    `footprint` is a share of the map's width.
    """
    points = axes.bbox.width * 72 / axes.figure.dpi
    easy_to_see = min(_INKED_WIDTH * points / np.sqrt(max(dots, 1)), 5)
    return float(np.clip(max(1.3 * footprint * points, easy_to_see), 1, 6))


def _look(low: float, high: float, colour_map: str, arrows: Shown | None = None) -> Look:
    colours = ScalarMappable(Normalize(low, high), colour_map)
    return Look(colours) if arrows is None or arrows.winds is None else Look(colours, key_speed(arrows.winds))


def _finite(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)]


def _bound(values: np.ndarray) -> float:
    """A size that nearly all of the values stay within, for the end of a colour scale."""
    sizes = np.abs(_finite(values))
    return (float(np.quantile(sizes, 0.998)) if len(sizes) else 0.0) or 1.0
