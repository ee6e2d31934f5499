"""What there is to draw of one thinning, and which part of it to enlarge."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import xarray as xr

import thinning
from kernelcore.errors import DataError, UsageError
from thinning.evaluation.comparison.scores import columns, departures, unit_of
from thinning.evaluation.comparison.sites import Sites, group_labels, milliseconds, point_of_row
from thinning.evaluation.plots.maps import Globe, Region, map_of_all
from thinning.observations import DIMENSION, WIND, category_names, value_names
from thinning.points.geometry import to_lat_lon, to_xyz
from thinning.result.restoration import settings_of

_CANDIDATES = 1500  # kept points that are tried as the centre of the close-up
_AROUND = 100  # kept points by which each candidate is judged
# A close-up is at least this many grid steps across, and this many spacings of the kept points.
_CLOSE_UP_STEPS = 48
_CLOSE_UP_SPACINGS = 16
_WIDEST_KM = 10_000.0


class Scene:
    """A thinned dataset and, if they are at hand, its observations and the field restored at them.

    The close-up shows one pass, layer and category: that of the kept point nearest its centre.
    """

    def __init__(
        self,
        kept: xr.Dataset,
        observations: xr.Dataset | None = None,
        variable: str | None = None,
        centre: tuple[float, float] | None = None,
        width: float | None = None,
    ) -> None:
        self.kept = kept
        self.settings = settings_of(kept)
        self.names = value_names(kept)
        if not kept.sizes[DIMENSION]:
            raise DataError("there is nothing to draw: no observation was kept")
        _check_close_up(centre, width)
        self.shown_names = self._choose_names(variable)
        self.shows_wind = len(self.shown_names) == len(WIND)
        self.quantity = "wind speed" if self.shows_wind else self.shown_names[0]
        self.unit = unit_of(kept[self.shown_names[0]])
        self.step = float(kept.attrs["grid_step_km"])
        self.has_model = "model_weight" in kept
        if self.has_model:
            thinning.restore(kept, at=kept)  # refuses a damaged model

        self.has_observations = observations is not None
        self.observed = self.restored = kept.isel({DIMENSION: slice(0)})
        if observations is not None:
            self.observed, self.restored = self._restore_at(observations)
        with_background = self.observed if self.has_observations else kept
        self.has_departures = bool(np.isfinite(departures(with_background, self.shown_names)).all(axis=1).any())

        self._kept_sites, observed_sites = Sites.of([kept, self.observed], self.settings, self.step)
        self._focus, self.close_up = self._choose_close_up(centre, width)
        self.kept_in_view = self._in_view(kept, self._kept_sites)
        self.observed_in_view = self._in_view(self.observed, observed_sites)

    def values(self, dataset: xr.Dataset) -> np.ndarray:
        """The quantity that the colours show, at each row of a dataset."""
        table = columns(dataset, self.shown_names)
        return np.hypot(*table.T) if self.shows_wind else table[:, 0]

    @cached_property
    def overview(self) -> Region | Globe:
        """The map that holds everything, and the whole of the close-up."""
        shown = self.observed if self.has_observations else self.kept
        lat, lon = self.close_up.outline()
        return map_of_all(np.r_[shown["lat"].values, lat], np.r_[shown["lon"].values, lon], self.step)

    def caption(self) -> str:
        """Say where the close-up is, and of which layer and categories."""
        parts = [str(self.close_up)]
        for name, labels in group_labels(self.kept, self.settings).items():
            if name in category_names(self.kept):
                parts.append(f"{name} {self.kept[name].values[self._focus]}")
            elif name == "pressure":
                top = labels[self._focus] * self.settings.layer_hpa
                parts.append(f"{top:g} to {top + self.settings.layer_hpa:g} hPa")
            else:
                level = self.kept[name]
                parts.append(f"{name} about {level.values[self._focus]:.4g} {unit_of(level)}".rstrip())
        return ", ".join(parts)

    def seeds(self) -> tuple[np.ndarray, np.ndarray]:
        """Latitude and longitude of the seeds of the cells in the close-up's pass, layer and category."""
        first, last = self.kept["model_time_span"].values.T - milliseconds(self.kept)[self._focus]
        same_pass = np.maximum(first, -last) <= 60_000 * self.settings.max_minutes_apart
        groups = self._kept_sites.groups
        same_group = groups[self.kept["model_layer_row"].values] == groups[self._focus]
        return to_lat_lon(self.kept["model_seed"].values[same_pass & same_group])

    def _choose_names(self, variable: str | None) -> list[str]:
        """The variable to show, or both components of the wind."""
        with_values = [name for name in self.names if np.isfinite(self.kept.variables[name].values).any()]
        if variable is None and with_values:
            return list(WIND) if set(with_values) >= set(WIND) else with_values[:1]
        if variable is None or variable not in with_values:
            raise UsageError(f"there is no variable {variable!r} to show; choose from {', '.join(with_values)}")
        return [variable]

    def _restore_at(self, observations: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset]:
        """The usable rows of the observations, and the thinned field at them."""
        if absent := [name for name in self.names if name not in observations]:
            raise DataError(f"the input has no {absent[0]}, so it is not what was thinned")
        observed = observations.isel({DIMENSION: point_of_row(observations, self.settings) >= 0})
        restored = thinning.restore(self.kept, at=observed)
        if not np.isfinite(self.values(restored) + self.values(observed)).any():
            raise DataError("the input lies nowhere near the thinned points in space and time")
        return observed, restored

    def _choose_close_up(self, centre: tuple[float, float] | None, width: float | None) -> tuple[int, Region]:
        """The kept row in focus and the region around it. Unless told where, look where the field varies most."""
        sites = self._kept_sites
        values = self.values(self.kept)
        candidates = np.flatnonzero(np.isfinite(values))
        candidates = candidates[:: 1 + len(candidates) // _CANDIDATES]
        around = sites[candidates].nearest(sites, _AROUND)
        tried_width = width or self._usual_width(around.km[:, 1:2])
        if centre:
            return int(np.linalg.norm(sites.xyz - to_xyz(*centre), axis=1).argmin()), Region(*centre, tried_width)
        inside = (around.km <= tried_width / 3) & np.isfinite(values[around.rows])
        variation = inside.sum(axis=1) * values[around.rows].std(axis=1, where=inside)
        focus = int(candidates[variation.argmax()])
        region = Region(float(self.kept["lat"][focus]), float(self.kept["lon"][focus]), tried_width)
        if width is None:
            # A layer of sparse data may be smaller than the usual close-up.
            alike = self.kept.isel({DIMENSION: self._meet_focus(sites, focus)})
            whole = map_of_all(alike["lat"].values, alike["lon"].values, 2 * self.step)
            if isinstance(whole, Region) and whole.width < region.width:
                region = replace(whole, width=float(f"{whole.width:.2g}"))
        return focus, region

    def _usual_width(self, km_to_next: np.ndarray) -> float:
        """A round number of km that shows both the observations' footprints and enough kept points."""
        known = km_to_next[np.isfinite(km_to_next)]
        spacing = float(np.median(known)) if len(known) else 0.0
        return float(f"{min(max(_CLOSE_UP_STEPS * self.step, _CLOSE_UP_SPACINGS * spacing), _WIDEST_KM):.2g}")

    def _meet_focus(self, sites: Sites, focus: int) -> np.ndarray:
        """Which sites are of the same pass, layer and category as a kept row."""
        return sites.meets(self._kept_sites.points[None, [focus]])[:, 0]

    def _in_view(self, dataset: xr.Dataset, sites: Sites) -> np.ndarray:
        framed = self.close_up.holds(dataset["lat"].values, dataset["lon"].values, margin=2 * self.step)
        return np.flatnonzero(framed & self._meet_focus(sites, self._focus))


def _check_close_up(centre: tuple[float, float] | None, width: float | None) -> None:
    on_globe = centre is None or (abs(centre[0]) <= 90 and abs(centre[1]) <= 360)
    if not on_globe or not (width is None or 0 < width <= _WIDEST_KM):
        raise UsageError(f"a close-up needs a centre on the globe and a width of up to {_WIDEST_KM:,.0f} km")
