"""The single panels of which the figures are made."""

import textwrap
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.spatial import cKDTree

from thinning.evaluation.comparison.scores import columns, pooled_unit
from thinning.evaluation.plots.maps import Region
from thinning.evaluation.plots.scene import Scene
from thinning.observations import DIMENSION

_PIXELS = 420
_MOST_DOTS = 150_000
_FULL, _THINNED = "#222222", "#d6481f"


class Raster:
    """The pixels of a close-up, and the nearest of some points to each."""

    def __init__(self, region: Region, lat: np.ndarray, lon: np.ndarray, count: int = 1) -> None:
        self.axis = np.linspace(-region.width / 2, region.width / 2, _PIXELS)
        points = np.nan_to_num(np.c_[region.project(lat, lon)], posinf=1e6)
        pixels = np.stack(np.meshgrid(self.axis, self.axis), axis=-1)
        self.distances, self.near = cKDTree(points).query(pixels, list(range(1, count + 1)))

    def nearest(self, values: np.ndarray, reach: float) -> np.ma.MaskedArray:
        return np.ma.masked_where(self.distances[..., 0] > reach, np.r_[values, 0][self.near[..., 0]])

    def smooth(self, values: np.ndarray, step: float) -> np.ma.MaskedArray:
        """Blended over about half a step, so that contours do not follow the edges of the footprints."""
        weights = np.exp(-2 * (self.distances / step) ** 2) + 1e-300 * np.isfinite(self.distances)
        with np.errstate(invalid="ignore"):
            blend = (weights * np.r_[values, 0][self.near]).sum(axis=-1) / weights.sum(axis=-1)
        return np.ma.masked_invalid(np.where(self.distances[..., 0] > step, np.nan, blend))


class Panels:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._observed, self._restored = scene.values(scene.observed), scene.values(scene.restored)
        self._errors = self._restored - self._observed
        shown = self._observed if len(self._observed) else scene.values(scene.kept)
        # Stray extremes are clipped, but not the storm that the close-up shows.
        span = np.r_[np.quantile(shown, [0.0005, 0.9995]), scene.values(scene.kept)[scene.kept_in_view]]
        low, high = span.min(), span.max()
        self.field_colours = ScalarMappable(Normalize(low, max(high, low + 1e-6 * max(abs(low), 1e-20))), "viridis")
        bound = np.nanquantile(np.abs(self._errors), 0.998) if len(self._errors) else 0.0
        self.error_colours = ScalarMappable(Normalize(-(bound or 1), bound or 1), "RdBu_r")
        self.size_colours = ScalarMappable(Normalize(0, bound or 1), "inferno_r")

    def all_observations(self, axes: Axes) -> None:
        self._overview(axes, self.scene.observed, self._observed, self.field_colours)
        axes.set_title(f"Before: {len(self._observed):,} observations")

    def all_kept(self, axes: Axes) -> None:
        kept = self.scene.kept
        self._overview(axes, kept, self.scene.values(kept), self.field_colours)
        share = kept.sizes[DIMENSION] / max(int(kept["count"].sum()), 1)
        axes.set_title(f"After: {kept.sizes[DIMENSION]:,} kept by {self.scene.settings.method} ({share:.1%})")

    def all_errors(self, axes: Axes) -> None:
        order = np.argsort(np.abs(self._errors))
        self._overview(
            axes, self.scene.observed.isel({DIMENSION: order}), np.abs(self._errors)[order], self.size_colours
        )
        axes.set_title("Size of the error, the largest on top")

    def observations(self, axes: Axes) -> None:
        self._footprints(axes, self._observed, self.field_colours, "Observed")

    def restored(self, axes: Axes) -> None:
        self._footprints(axes, self._restored, self.field_colours, "Restored from the kept points")

    def errors(self, axes: Axes) -> None:
        self._footprints(axes, self._errors, self.error_colours, "Restored less observed")

    def kept_points(self, axes: Axes) -> None:
        scene, region = self.scene, self.scene.close_up
        region.draw_frame(axes)
        lat, lon = (scene.kept[name].values[scene.kept_in_view] for name in ("lat", "lon"))
        if len(self._observed):
            outside = self._raster.distances[..., 0] > scene.step
        else:
            outside = Raster(region, lat, lon).distances[..., 0] > float(scene.kept.attrs["max_gap_km"])
        self._image(axes, np.ma.masked_where(outside, self._cell_edges()), cmap="Greys", vmin=-0.2, vmax=1.6)
        colours = self.field_colours.to_rgba(scene.values(scene.kept)[scene.kept_in_view])
        axes.scatter(*region.project(lat, lon), np.clip(4000 / (len(lat) + 1), 2, 22), colours, linewidths=0, zorder=3)
        axes.set_title("Kept points and Voronoi cells" if scene.has_model else "Kept points")

    def contours(self, axes: Axes) -> None:
        scene, raster = self.scene, self._raster
        scene.close_up.draw_frame(axes)
        full, thinned = (raster.smooth(v[scene.observed_in_view], scene.step) for v in (self._observed, self._restored))
        if full.count() and full.max() - full.min() > 1e-9 * np.abs(full).max():
            levels = MaxNLocator(7).tick_values(full.min(), full.max())
            lines = axes.contour(raster.axis, raster.axis, full, levels, colors=_FULL, linewidths=0.8, linestyles="-")
            axes.contour(raster.axis, raster.axis, thinned, levels, colors=_THINNED, linewidths=0.8, linestyles="-")
            axes.clabel(lines, fontsize=6, inline=False)
        keys = [Line2D([], [], color=_FULL, label="all observations"), Line2D([], [], color=_THINNED, label="thinned")]
        axes.legend(handles=keys, loc="upper right", fontsize=7)
        axes.set_title("Contours")

    def error_histogram(self, axes: Axes) -> None:
        unit, sizes = pooled_unit(self.scene.observed)
        errors = columns(self.scene.restored, self.scene.names) - columns(self.scene.observed, self.scene.names)
        self._histogram(axes, errors / sizes, labelled("restored less observed", unit), "observations")
        axes.set_title("Errors")

    def weight_histogram(self, axes: Axes) -> None:
        axes.set_title("Weights of the support vectors")
        if not self.scene.kept.sizes.get("model_term"):
            axes.text(0.5, 0.5, "none in this file", ha="center", transform=axes.transAxes)
            axes.set_axis_off()
        else:
            unit, sizes = pooled_unit(self.scene.kept)
            self._histogram(axes, self.scene.kept["model_weight"].values / sizes, labelled("weight", unit), "terms")

    def _histogram(self, axes: Axes, table: np.ndarray, label: str, counted: str) -> None:
        bound = np.nanmax(np.abs(table)) or 1.0
        for name, column in list(zip(self.scene.names, table.T, strict=True))[:8]:
            axes.stairs(*np.histogram(column, 81, (-bound, bound)), label=labelled(name, ""))
        axes.set(xlabel=label, ylabel=counted, yscale="log")
        axes.legend(fontsize=7, loc="upper left", frameon=False)

    def _overview(self, axes: Axes, dataset: xr.Dataset, values: np.ndarray, colours: ScalarMappable) -> None:
        chart, region = self.scene.overview, self.scene.close_up
        chart.draw_frame(axes)
        rows = np.arange(len(values))
        if len(rows) > _MOST_DOTS:
            # A sample, and all of the last rows, which lie on top.
            rows = rows[
                (np.random.default_rng(0).random(len(rows)) < _MOST_DOTS / len(rows)) | (rows >= len(rows) - 1000)
            ]
        # About one footprint across, in typographic points, and never too small to see.
        across = 1.3 * self.scene.step / chart.width * axes.bbox.width * 72 / axes.figure.dpi
        position = chart.project(dataset["lat"].values[rows], dataset["lon"].values[rows])
        axes.scatter(
            *position, np.clip(across, 1, 6) ** 2, colours.to_rgba(values[rows]), linewidths=0, rasterized=True
        )
        axes.plot(*chart.project(*region.outline()), ".", color=_THINNED, markersize=0.8, scalex=False, scaley=False)

    def _footprints(self, axes: Axes, values: np.ndarray, colours: ScalarMappable, title: str) -> None:
        self.scene.close_up.draw_frame(axes)
        image = self._raster.nearest(values[self.scene.observed_in_view], self.scene.step)
        self._image(axes, image, cmap=colours.cmap, norm=colours.norm)
        axes.set_title(title)

    def _image(self, axes: Axes, image: np.ndarray, **style: Any) -> None:
        half = self.scene.close_up.width / 2
        axes.imshow(image, origin="lower", extent=(-half, half, -half, half), zorder=1, **style)

    def _cell_edges(self) -> np.ndarray:
        edges = np.zeros((_PIXELS, _PIXELS))
        if self.scene.has_model:
            cells = Raster(self.scene.close_up, *self.scene.seeds()).near[..., 0]
            edges[1:, 1:] = (cells[1:, 1:] != cells[:-1, 1:]) | (cells[1:, 1:] != cells[1:, :-1])
        return edges

    @cached_property
    def _raster(self) -> Raster:
        lat, lon = (self.scene.observed[name].values[self.scene.observed_in_view] for name in ("lat", "lon"))
        return Raster(self.scene.close_up, lat, lon, count=6)


def labelled(quantity: str, unit: str) -> str:
    """A label short enough for the side of a panel."""
    words = textwrap.shorten(quantity.replace("_", " "), 32, placeholder="…")
    return f"{words} ({unit[:20]})" if unit else words
