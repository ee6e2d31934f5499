"""Maps on which the date line and the poles are places like any other."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from thinning.evaluation.plots.coastlines import coastlines
from thinning.points.geometry import EARTH_KM, to_lat_lon, to_xyz, wrap_longitude

_GRATICULE: dict[str, Any] = {"color": "0.75", "linewidth": 0.4, "zorder": 0.5}
_COAST: dict[str, Any] = {"color": "0.3", "linewidth": 0.45, "zorder": 2}
_GRATICULE_LABEL: dict[str, Any] = {
    "size": 6,
    "color": "0.3",
    "ha": "center",
    "va": "center",
    "zorder": 4,
    "path_effects": [withStroke(linewidth=1.5, foreground="white")],
}
_WIDEST_REGION_KM = 14_000


@dataclass(frozen=True)
class Region:
    """A square `width` km across, on Lambert's equal-area projection about its centre."""

    lat: float
    lon: float
    width: float

    projection = None

    def project(self, lat: np.ndarray, lon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Kilometres to the right of and above the centre."""
        east, north, up = _local_axes(self.lat, self.lon) @ to_xyz(lat, lon).T
        stretch = np.sqrt(2 / np.maximum(1 + up / EARTH_KM, 1e-12))
        far_side = np.where(up < -0.99 * EARTH_KM, np.inf, 0)  # the antipode would land on the centre
        return stretch * east + far_side, stretch * north

    def project_vectors(self, lat: np.ndarray, lon: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Turn vectors of shape (position, eastward and northward) to the map's right and up, at the same length."""
        east, north, up = _local_axes(lat, lon)
        bearing = np.arctan2(*vectors.T)
        one_km_on = EARTH_KM * up + np.sin(bearing) * east + np.cos(bearing) * north
        way = np.subtract(self.project(*to_lat_lon(one_km_on.T)), self.project(lat, lon))
        return way * np.hypot(*vectors.T) / np.hypot(*way)

    def holds(self, lat: np.ndarray, lon: np.ndarray, margin: float = 0.0) -> np.ndarray:
        """Which positions lie on the map, or within `margin` km beyond its edges."""
        return np.abs(self.project(lat, lon)).max(axis=0) <= self.width / 2 + margin

    def outline(self) -> tuple[np.ndarray, np.ndarray]:
        """Latitudes and longitudes along the four edges."""
        along = np.linspace(-1, 1, 60)
        end = np.ones_like(along)
        return self.locate(*np.c_[[along, end], [along, -end], [end, along], [-end, along]] * self.width / 2)

    def locate(self, right: np.ndarray, above: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `project`."""
        x, y = right / EARTH_KM, above / EARTH_KM
        squares = x**2 + y**2
        shrink = np.sqrt(1 - squares / 4)
        return to_lat_lon(np.c_[x * shrink, y * shrink, 1 - squares / 2] @ _local_axes(self.lat, self.lon))

    def draw_frame(self, axes: Axes) -> None:
        """Set the axes to this region, and draw its coasts, parallels and meridians."""
        half = self.width / 2
        axes.set(xlim=(-half, half), ylim=(-half, half), aspect="equal", xticks=[], yticks=[])
        axes.plot(*_coasts_in(self), **_COAST)
        reach = np.degrees(self.width / EARTH_KM)
        lats = np.linspace(max(-90, self.lat - reach), min(90, self.lat + reach), 400)
        turn = 180 if abs(self.lat) + reach >= 90 else min(180, reach / np.cos(np.radians(abs(self.lat) + reach)))
        lons = np.linspace(self.lon - turn, self.lon + turn, 400)
        for lat in _round_angles(lats):
            self._draw_line(axes, np.full_like(lons, lat), lons, _angle(lat, "NS"), is_parallel=True)
        for lon in np.arange(-180, 180, 30) if turn == 180 else _round_angles(lons):
            self._draw_line(axes, lats, np.full_like(lats, lon), _angle(wrap_longitude(lon), "EW"), is_parallel=False)

    def _draw_line(self, axes: Axes, lat: np.ndarray, lon: np.ndarray, label: str, is_parallel: bool) -> None:
        line = np.array(self.project(lat, lon))
        axes.plot(*line, **_GRATICULE)
        inside = line[:, self.holds(lat, lon, -0.05 * self.width)]
        if not inside.size:
            return
        # A parallel is named at its left end, a meridian at the end farthest from a pole.
        end = inside[0].argmin() if is_parallel else 0 if self.lat >= 0 else -1
        place = inside[:, end]
        room = np.multiply([0.13, 0.05], self.width)
        if all((np.abs(place - text.get_position()) > room).any() for text in axes.texts):
            axes.text(place[0], place[1], label, **_GRATICULE_LABEL)

    def __str__(self) -> str:
        lat = _angle(round(self.lat, 1), "NS")
        lon = _angle(round(float(wrap_longitude(self.lon)), 1), "EW")
        return f"{self.width:,.0f} km across, around {lat} {lon}"


class Globe:
    """The whole Earth on Hammer's equal-area projection."""

    projection = "hammer"
    width = 36_000.0  # km on the scale of the map

    def project(self, lat: np.ndarray, lon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.radians(wrap_longitude(lon)), np.radians(lat)

    def draw_frame(self, axes: Any) -> None:
        """Draw the coasts, parallels and meridians."""
        axes.plot(*self.project(*coastlines(self.width)), **_COAST)
        axes.set_longitude_grid(60)
        axes.set_latitude_grid(30)
        axes.set_axisbelow(True)
        axes.grid(**_GRATICULE)
        axes.tick_params(labelsize=6, labelcolor="0.3")


def map_of_all(lat: np.ndarray, lon: np.ndarray, margin: float) -> Region | Globe:
    """The smallest map that shows every point, with some km to spare."""
    around = _about(*to_lat_lon(to_xyz(lat, lon).mean(axis=0)))
    points = np.array(around.project(lat, lon))
    if not np.abs(points).max() <= _WIDEST_REGION_KM / 2:
        return Globe()
    middle = (points.min(axis=1) + points.max(axis=1)) / 2
    around = _about(*around.locate(*middle))
    return replace(around, width=2.1 * float(np.abs(around.project(lat, lon)).max()) + 2 * margin)


@functools.lru_cache(maxsize=2)  # a figure has an overview and a close-up, each drawn several times
def _coasts_in(region: Region) -> np.ndarray:
    """The coasts in and just around a region, in its km. NaN parts one line from the next."""
    lat, lon = coastlines(region.width)
    lines = np.full((2, len(lat)), np.nan)
    near = np.abs(lat - region.lat) <= np.degrees(region.width / EARTH_KM) + 1
    lines[:, near] = region.project(lat[near], lon[near])
    drawn = np.abs(lines).max(axis=0) <= 0.55 * region.width + 100
    return np.where(drawn, lines, np.nan)[:, drawn | np.roll(drawn, 1)]


def _local_axes(lat: Any, lon: Any) -> np.ndarray:
    """The directions east, north and up at some positions, as (direction, x y z, position)."""
    lat, lon = np.radians([lat, lon])
    up = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    east = np.array([-np.sin(lon), np.cos(lon), np.zeros_like(lon)])
    return np.array([east, np.cross(up, east, axis=0), up])


def _about(lat: np.ndarray, lon: np.ndarray) -> Region:
    return Region(lat.item(), lon.item(), width=0.0)


def _round_angles(span: np.ndarray) -> np.ndarray:
    return np.asarray(MaxNLocator(8, steps=[1, 2, 3, 6, 10]).tick_values(span[0], span[-1]))


def _angle(degrees: Any, sides: str) -> str:
    return f"{abs(degrees):g}°{'' if round(abs(degrees), 6) in (0, 180) else sides[int(degrees < 0)]}"
