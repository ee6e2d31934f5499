"""What there is to draw of one thinning, and which part of it to enlarge."""

from functools import cached_property

import numpy as np
import xarray as xr

import thinning
from kernelcore.errors import DataError, UsageError
from thinning.evaluation.comparison.scores import unit_of
from thinning.evaluation.comparison.sites import Sites, group_labels, milliseconds, point_of_row
from thinning.evaluation.plots.maps import Globe, Region, map_of_all
from thinning.observations import DIMENSION, WIND, value_names
from thinning.points.geometry import to_lat_lon, to_xyz
from thinning.result.restoration import settings_of

_CANDIDATES, _AROUND = 1500, 100  # kept points tried as the centre of the close-up, and how many judge each
_CLOSE_UP_STEPS, _CLOSE_UP_SPACINGS, _WIDEST_KM = 48, 16, 10_000.0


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
        self.kept, self.names, self.settings = kept, value_names(kept), settings_of(kept)
        if not kept.sizes[DIMENSION]:
            raise DataError("there is nothing to draw: no observation was kept")
        if variable not in (None, *self.names):
            raise UsageError(f"there is no variable {variable!r} to show; choose from {', '.join(self.names)}")
        if (centre and not (abs(centre[0]) <= 90 and abs(centre[1]) <= 360)) or not 0 < (
            1 if width is None else width
        ) <= _WIDEST_KM:
            raise UsageError(f"a close-up needs a centre on the globe and a width of up to {_WIDEST_KM:,.0f} km")
        self._variable = variable or (None if set(self.names) >= set(WIND) else self.names[0])
        self.unit = unit_of(kept[self._variable or "eastward_wind"])
        self.quantity = self._variable or "wind speed"
        self.step = float(kept.attrs["grid_step_km"])
        self.has_model = "model_weight" in kept
        if self.has_model:
            thinning.restore(kept, at=kept)  # refuses a damaged model
        self.observed = self.restored = kept.isel({DIMENSION: slice(0)})
        if observations is not None:
            if absent := [name for name in self.names if name not in observations]:
                raise DataError(f"the input has no {absent[0]}, so it is not what was thinned")
            usable = point_of_row(observations, self.settings) >= 0
            self.observed = observations.isel({DIMENSION: usable})
            self.restored = thinning.restore(kept, at=self.observed)
            if not np.isfinite(self.restored[self.names[0]]).any():
                raise DataError("the input lies nowhere near the thinned points in space and time")
        self._kept_sites, observed_sites = Sites.of([kept, self.observed], self.settings, self.step)
        self._focus, self.close_up = self._choose_close_up(centre, width)
        self.kept_in_view = self._in_view(kept, self._kept_sites)
        self.observed_in_view = self._in_view(self.observed, observed_sites)

    def values(self, dataset: xr.Dataset) -> np.ndarray:
        """The quantity shown."""
        if self._variable:
            return dataset[self._variable].values
        return np.hypot(dataset["eastward_wind"].values, dataset["northward_wind"].values)

    @cached_property
    def overview(self) -> Region | Globe:
        shown = self.observed if self.observed.sizes[DIMENSION] else self.kept
        return map_of_all(shown["lat"].values, shown["lon"].values, self.step)

    def caption(self) -> str:
        """Where the close-up is, and of which layer and categories."""
        parts = [str(self.close_up)]
        for name, column in group_labels(self.kept, self.settings).items():
            if name == "pressure":
                layer, depth = column[self._focus], self.settings.layer_hpa
                parts.append(f"{layer * depth:g} to {(layer + 1) * depth:g} hPa")
            else:
                parts.append(f"{name} {self.kept[name].values[self._focus]}")
        return ", ".join(parts)

    def seeds(self) -> tuple[np.ndarray, np.ndarray]:
        """Latitude and longitude of the seeds of the cells in the close-up's pass, layer and category."""
        first, last = self.kept["model_time_span"].values.T - milliseconds(self.kept)[self._focus]
        same_pass = np.maximum(first, -last) <= 60_000 * self.settings.max_minutes_apart
        groups = self._kept_sites.groups
        same_group = groups[self.kept["model_layer_row"].values] == groups[self._focus]
        return to_lat_lon(self.kept["model_seed"].values[same_pass & same_group])

    def _choose_close_up(self, centre: tuple[float, float] | None, width: float | None) -> tuple[int, Region]:
        """Unless told where, look where the field varies most."""
        sites = self._kept_sites
        tried = np.arange(0, len(sites), 1 + len(sites) // _CANDIDATES)
        near, distances = sites[tried].nearest(sites, _AROUND)
        if width is None:
            apart = distances[:, 1:2][np.isfinite(distances[:, 1:2])]
            spacing = float(np.median(apart)) if len(apart) else 0.0
            width = float(f"{min(max(_CLOSE_UP_STEPS * self.step, _CLOSE_UP_SPACINGS * spacing), _WIDEST_KM):.2g}")
        if centre:
            return int(np.linalg.norm(sites.xyz - to_xyz(*centre), axis=1).argmin()), Region(*centre, width)
        values, inside = self.values(self.kept)[near], distances <= width / 3
        variation = inside.sum(axis=1) * values.std(axis=1, where=inside)
        focus = int(tried[variation.argmax()])
        return focus, Region(float(self.kept["lat"][focus]), float(self.kept["lon"][focus]), width)

    def _in_view(self, dataset: xr.Dataset, sites: Sites) -> np.ndarray:
        framed = self.close_up.holds(dataset["lat"].values, dataset["lon"].values, margin=2 * self.step)
        return np.flatnonzero(framed & sites.meets(self._kept_sites.points[None, [self._focus]])[:, 0])
