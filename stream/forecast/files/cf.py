"""Forecasts in netCDF and Zarr, described by the CF conventions or by a model's own."""

import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stream.feeds.sources import Source
from stream.forecast.fields import HEIGHT, SURFACE, Decoded, Entry, refuse_too_large
from stream.forecast.files.arrays import Array, Header, playing
from stream.forecast.files.conventions import in_cf_terms, model_of, with_grid_file
from stream.forecast.files.levels import Levels, find_levels, formula_terms
from stream.forecast.files.planes import Plane, find_plane, in_order
from stream.forecast.files.times import Times, find_times, statistic_of
from stream.forecast.meaning import MEAN, SURFACE_PRESSURE, identified
from stream.formats.cf.roles import SIGNS
from stream.settings.forecast_model import ForecastModel

_GRIB_SURFACES = ("", "surface", "heightAboveGround", "meanSea", "unknown")


class _Layout(NamedTuple):
    """What the dimensions of a variable stand for."""

    plane: Plane
    grid_name: Hashable
    times: Times
    stacked: dict[str, int]  # the dimensions of the levels
    levels: Levels
    members: list[tuple[Hashable, dict[str, int]]]  # each one's label, and its place along their dimension if any


def list_entries(
    source: Source, header: Header, grid_file: Header | None, models: Sequence[ForecastModel], max_mb: int
) -> list[Entry]:
    """An entry for each gridded variable and member. No field is read."""
    model = model_of(header, models)
    header = in_cf_terms(header, model)
    if grid_file:
        header = with_grid_file(header, grid_file, model)
    return list(_File(source, header, model, max_mb).entries())


class _File:
    def __init__(self, source: Source, header: Header, model: ForecastModel, max_mb: int) -> None:
        self._source, self._header, self._model, self._max_mb = source, header, model, max_mb
        arrays = header.arrays.values()
        self._surface_pressures = {formula_terms(array).get("ps") for array in arrays}
        listed = {name for array in arrays for name in array.text("coordinates").split()}
        # A model's own positions may have a time too. Any other array of three dimensions is a field.
        self._coordinates = [
            array
            for array in arrays
            if len(array.sizes) < 3 or array.name in listed or array.text("standard_name") in ("latitude", "longitude")
        ]

    def entries(self) -> Iterator[Entry]:
        layouts: dict[Hashable, _Layout | None] = {}  # a model's hundreds of variables have only a few
        for variable in self._header.arrays.values():
            if not (variable.is_numeric and variable.sizes and all(variable.sizes.values())):
                continue
            statistic = statistic_of(variable, self._header)
            key = (*variable.sizes, variable.text("coordinates"), variable.text("grid_mapping"), statistic == MEAN)
            if key not in layouts:
                layouts[key] = self._layout(variable, statistic == MEAN)
            if (layout := layouts[key]) and variable not in (layout.plane.y, layout.plane.x):
                yield from self._describe(variable, layout, statistic)

    def _layout(self, variable: Array, is_mean: bool) -> _Layout | None:
        """None for a variable that is not a stack of fields."""
        listed = [*variable.sizes, *variable.text("coordinates").split()]
        beside = [array for array in self._coordinates if array.sizes.items() <= variable.sizes.items()]
        beside.sort(key=lambda array: (array.name not in listed, not array.sizes))
        if (plane := find_plane(variable, beside, self._header)) is None:
            return None
        beside = [array for array in beside if array.sizes.keys().isdisjoint(plane.sizes)]
        times = find_times(beside, self._header, self._model.run, is_mean)
        stacked = {each: size for each, size in variable.sizes.items() if each not in plane.sizes | times.sizes}
        members = _find_members(stacked, beside)
        stacked = {each: size for each, size in stacked.items() if each not in members[0][1]}
        levels = find_levels(variable, stacked, beside, self._header, self._model)
        domain = [str(self._header.attributes.get(key, "")) for key in self._model.domain]
        grid_name = (*plane.sizes.values(), *domain) if any(domain) else plane.corners()
        return _Layout(plane, grid_name, times, stacked, levels, members)

    def _describe(self, variable: Array, layout: _Layout, statistic: str) -> Iterator[Entry]:
        name, short_name = variable.name, variable.text("GRIB_shortName")
        stated = variable.text("standard_name").replace("unknown", "")
        level_kind, levels, hybrid = layout.levels
        if len(levels) == 1 and isinstance(height := variable.attributes.get("height"), float | int | np.number):
            level_kind, levels = HEIGHT, np.array([height], float)
        elif level_kind == SURFACE and variable.text("GRIB_typeOfLevel") not in _GRIB_SURFACES:
            level_kind = variable.text("GRIB_typeOfLevel")
        flag = {"0": "earth", "1": "grid"}.get(variable.text("GRIB_uvRelativeToGrid"))
        for label, member in layout.members:
            entry = Entry(
                source=self._source,
                name=name,
                aliases=frozenset(alias.lower() for alias in (name, stated, short_name, variable.text("GRIB_paramId"))),
                standard_name=SURFACE_PRESSURE if name in self._surface_pressures else stated,
                units=variable.text("units"),
                level_kind=level_kind,
                levels=levels,
                valid_times=layout.times.valid,
                run_times=layout.times.runs,
                grid_name=layout.grid_name,
                decode=functools.partial(_decode, variable, layout, member, self._max_mb),
                axes=flag if layout.plane.may_be_turned else "earth",  # type: ignore[arg-type]
                statistic=statistic,
                interval=layout.times.interval,
                hybrid=hybrid,
                member=label,
                is_of_the_sea=self._model.is_ocean,
            )
            yield identified(entry, short_name, f"{variable.text('long_name')}; {variable.text('level')}")


def _find_members(stacked: dict[str, int], beside: list[Array]) -> list[tuple[Hashable, dict[str, int]]]:
    """They lie along a dimension, or the file holds one and may say which."""
    axis = playing(
        "member", [array for array in beside if len(array.sizes) < 2 and array.sizes.keys() <= stacked.keys()]
    )
    named = [dimension for dimension in stacked if dimension.lower() in SIGNS["member"].names]
    dimension = next(iter([*(axis.sizes if axis else ()), *named]), None)
    labels = np.ravel(axis.read({})).tolist() if axis else []
    if dimension is None:
        return [(labels[0] if labels else None, {})]
    if len(set(labels)) != stacked[dimension]:
        labels = list(range(stacked[dimension]))
    return [(label, {dimension: place}) for place, label in enumerate(labels)]


def _decode(variable: Array, layout: _Layout, member: dict[str, int], max_mb: int, time: int, level: int) -> Decoded:
    refuse_too_large(layout.plane.size, max_mb)
    places = dict(member)
    for sizes, place in ((layout.times.sizes, time), (layout.stacked, level)):
        places |= zip(sizes, map(int, np.unravel_index(place, tuple(sizes.values()))), strict=True)
    return Decoded(layout.plane.grid(places), in_order(variable.field(places), variable, layout.plane).ravel())
