"""Which fields of a forecast are the background of a variable."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from stream.forecast.fields import DEPTH, HEIGHT, PRESSURE, SEA_TEMPERATURE, SURFACE, Entry, Field
from stream.formats.ioda_names import split_channel
from stream.formats.units import can_convert
from thinning.observations import WIND, value_names

# A forecast's sea temperature of any of these kinds will do for any other, and the earlier is preferred.
_SEA_TEMPERATURES = (
    SEA_TEMPERATURE,
    *(f"sea_surface_{kind}_temperature" for kind in ("foundation", "subskin", "skin")),
)
_USUAL_NAMES = {"sst": SEA_TEMPERATURE, "analysed_sst": SEA_TEMPERATURE, "u10": WIND[0], "v10": WIND[1]}
_WIND_HEIGHT = 10.0  # metres, of winds that state neither a height nor a pressure
_MOST_LISTED = 25


class Wanted(NamedTuple):
    """A variable of the observations, as far as that decides its background."""

    name: str
    standard_name: str
    units: str
    field: str | None  # what the user named, as FIELD or FIELD@LEVEL
    height: float | None  # in metres; NaN if the rows lie at several heights
    has_pressure: bool

    @property
    def is_wind(self) -> bool:
        return self.standard_name in WIND

    @property
    def is_sea_temperature(self) -> bool:
        return self.standard_name in _SEA_TEMPERATURES

    @property
    def is_radiance(self) -> bool:
        """Only an observation operator can simulate one from a forecast."""
        is_named_so = any(word in self.standard_name for word in ("brightness_temperature", "radiance"))
        return not self.field and (is_named_so or split_channel(self.name)[1] is not None)

    @property
    def is_expected(self) -> bool:
        """Whether a forecast that lacks it so far may be one that is still arriving."""
        return bool(self.field) or self.is_wind or self.is_sea_temperature


class Layer(NamedTuple):
    """A field, and for a wind along a grid's axis the other component, which is needed to turn it."""

    field: Field
    partner: Field | None = None


class Timeline(NamedTuple):
    """The fields of one variable."""

    times: np.ndarray  # ascending, in milliseconds since 1970; a single NaN if the forecast states no time
    layers: list[list[Layer]]  # for each time, by ascending level
    is_on_pressure: bool  # whether the rows' pressures choose between the layers; otherwise each time has one

    def lacks_levels(self, time: int, pressure: np.ndarray) -> bool:
        """Whether a valid time lacks a level that the forecast has at another, and that one of these rows needs."""
        levels = sorted({layer.field.level for layers in self.layers for layer in layers})
        is_absent = ~np.isin(levels, [layer.field.level for layer in self.layers[time]])
        return bool((np.interp(pressure, levels, is_absent, left=0, right=0) > 0).any())


def wanted_of(dataset: xr.Dataset, named: Mapping[str, str]) -> list[Wanted]:
    """The variables of observations or of a thinned dataset. `named` is the setting `forecast_variables`."""
    named = dict(named)
    if "," in named.get("wind", ""):
        named = dict(zip(WIND, named["wind"].split(",", 1), strict=True)) | named
    height = dataset.attrs.get("height_m")
    if height is None and "height" in dataset.variables:
        heights = np.unique(dataset["height"].values[dataset["height"].notnull().values])
        height = np.nan if len(heights) > 1 else next(iter(heights), None)
    # Scatterometer winds in NCEP's files have a nominal pressure beside their true height.
    has_pressure = "pressure" in dataset.variables and height != _WIND_HEIGHT
    wanted = []
    for name in value_names(dataset):
        attributes = dataset.variables[name].attrs
        standard_name = str(attributes.get("standard_name") or _USUAL_NAMES.get(name.lower(), name.lower()))
        units = str(attributes.get("units", ""))
        wanted.append(Wanted(name, standard_name, units, named.get(name), height, has_pressure))
    return wanted


def find_fields(wanted: Wanted, entries: Sequence[Entry]) -> list[Field]:
    """The fields that can be a variable's background, each at the first time of its entry. There may be none."""
    if wanted.field:
        name, _, level = (part.strip() for part in wanted.field.partition("@"))
        matches = [entry for entry in entries if entry.name == name]
        matches = matches or [entry for entry in entries if name.lower() in entry.aliases]
    else:
        level = ""
        matches = _by_standard_name(wanted.standard_name, entries)
    matches = [entry for entry in matches if entry.is_instant] or matches
    fields = [Field(entry, 0, place) for entry in matches for place in range(len(entry.levels))]
    if level:
        fields = [field for field in fields if _is_at(field, level)]
    if wanted.has_pressure and (on_pressure := [field for field in fields if field.entry.level_kind == PRESSURE]):
        fields = [field for field in on_pressure if field.level > 0]
    elif not wanted.field or len({_level_of(field) for field in fields}) > 1:
        fields = _at_the_surface(wanted, fields) or (fields if wanted.field else [])
        if len(levels := {_level_of(field): field for field in fields}) > 1:
            choices = _listing(f"{field.entry.name}@{_spelt(field)}" for field in levels.values())
            raise DataError(f"the forecast has several levels for {wanted.name}; give --forecast-var one of {choices}")
    for entry in {field.entry.units: field.entry for field in fields}.values():
        if entry.units and wanted.units and not can_convert(entry.units, wanted.units):
            raise DataError(
                f"the forecast's {entry.name} is in {entry.units}, which cannot be converted to the {wanted.units} of "
                f"{wanted.name}; name another field with --forecast-var"
            )
    return fields


def make_timeline(wanted: Wanted, found: list[Field], entries: Sequence[Entry], span: tuple[float, float]) -> Timeline:
    """The fields that are valid within a span of time. At each time, they are those of the latest whole run."""
    partners = _partners(found, entries)
    by_time: defaultdict[float, defaultdict[int, list[Layer]]] = defaultdict(lambda: defaultdict(list))
    for field in found:
        entry = field.entry
        times = milliseconds(entry.valid_times)
        is_timeless = len(times) == 1 and np.isnan(times[0])
        for place in np.flatnonzero(is_timeless | ((times >= span[0]) & (times <= span[1]))).tolist():
            layer = Layer(field._replace(time_index=place))
            if entry.follows_grid:
                if (partner := partners.get(_pairing(layer.field))) is None:
                    continue
                layer = layer._replace(partner=partner)
            by_time[np.inf if is_timeless else times[place]][entry.run_times[place].astype(np.int64)].append(layer)
    if len(by_time) > 1:
        by_time.pop(np.inf, None)  # a field without a time serves only where no other has one
    times = np.array(sorted(by_time))
    arrived = _arrived(_with_other_component(wanted, found, entries))
    layers = [_one_for_each_level(wanted, _latest_whole(by_time[time], arrived[time])) for time in times]
    is_on_pressure = wanted.has_pressure and found[0].entry.level_kind == PRESSURE
    return Timeline(np.where(np.isinf(times), np.nan, times), layers, is_on_pressure)


def milliseconds(times: np.ndarray) -> np.ndarray:
    """Since 1970, with NaN for no time."""
    return np.where(np.isnat(times), np.nan, times.astype("datetime64[ms]").view(np.int64))


def describe_entries(entries: Sequence[Entry]) -> str:
    """What a forecast holds, as `--forecast-var` would name it."""
    return _listing(f"{entry.name}@{entry.level_kind}" for entry in entries) or "no field on a grid"


def _by_standard_name(standard_name: str, entries: Sequence[Entry]) -> list[Entry]:
    """The entries with a standard name, or failing that with the nearest that will do for it."""
    for name in (standard_name, *(_SEA_TEMPERATURES if standard_name in _SEA_TEMPERATURES else ())):
        if matches := [entry for entry in entries if entry.standard_name == name]:
            return matches
    return []


def _at_the_surface(wanted: Wanted, fields: list[Field]) -> list[Field]:
    """The fields for rows that are not placed by pressure: at their own height, or else at the surface."""
    is_wind = wanted.is_wind or wanted.standard_name == "wind_speed"
    height = _WIND_HEIGHT if wanted.height is None and is_wind else wanted.height
    if is_wind and wanted.has_pressure:
        return []
    if at_height := [field for field in fields if _level_of(field) == (HEIGHT, height)]:
        return at_height
    if height is not None and not height <= _WIND_HEIGHT:
        return []
    # The air's temperature is that at 2 m. GRIB gives the ground's the same standard name.
    near = [field for field in fields if field.entry.level_kind == HEIGHT and 0 < field.level <= _WIND_HEIGHT]
    if near and not is_wind and not wanted.is_sea_temperature:
        return near
    if at_surface := [field for field in fields if field.entry.level_kind in (SURFACE, "meanSea")]:
        return at_surface
    if wanted.is_sea_temperature:
        shallowest = min((field.level for field in fields if field.entry.level_kind == DEPTH), default=None)
        return [field for field in fields if _level_of(field) == (DEPTH, shallowest)]
    return []


def _level_of(field: Field) -> tuple[str, float]:
    return field.entry.level_kind, field.level


def _spelt(field: Field) -> str:
    """A level as it is typed after the @: its kind, and a number that for a pressure is in hPa."""
    kind, level = _level_of(field)
    return kind if kind == SURFACE else f"{kind}:{level / 100 if kind == PRESSURE else level:g}"


def _is_at(field: Field, level: str) -> bool:
    """Whether a field is at a level that is given by its kind, its number or both."""
    spelt = _spelt(field).lower()
    return level.lower() in (spelt, *spelt.split(":"))


def _pairing(field: Field) -> tuple:
    """What the two components of one wind have in common."""
    entry = field.entry
    times = (entry.valid_times[field.time_index].item(), entry.run_times[field.time_index].item())
    return *times, *_level_of(field), entry.member, entry.is_instant


def _partners(found: list[Field], entries: Sequence[Entry]) -> dict[tuple, Field]:
    """The other components of the winds that lie along a grid's axes."""
    if not (components := {field.entry.standard_name for field in found if field.entry.follows_grid}):
        return {}
    others = [entry for entry in entries if entry.follows_grid and entry.standard_name not in components]
    if not others:
        raise DataError(
            f"the forecast's {found[0].entry.name} lies along its grid, and has no second component to turn it"
        )
    fields = (
        Field(entry, *place) for entry in others for place in np.ndindex(len(entry.valid_times), len(entry.levels))
    )
    return {_pairing(field): field for field in fields}


def _with_other_component(wanted: Wanted, found: list[Field], entries: Sequence[Entry]) -> list[Field]:
    """A variable's fields and, for a wind, those of its other component, so that both come from one run."""
    if not wanted.is_wind:
        return found
    levels = {_level_of(field) for field in found}
    winds = (entry for entry in entries if entry.standard_name in WIND and entry.is_instant)
    fields = (Field(entry, 0, place) for entry in winds for place in range(len(entry.levels)))
    return found + [field for field in fields if _level_of(field) in levels]


def _arrived(fields: list[Field]) -> dict[float, dict[int, set[tuple[str, float]]]]:
    """For each valid time and run, the standard names and levels that are there."""
    arrived: defaultdict[float, defaultdict[int, set[tuple[str, float]]]] = defaultdict(lambda: defaultdict(set))
    by_entry = defaultdict(list)
    for field in fields:
        by_entry[field.entry].append((field.entry.standard_name, field.level))
    for entry, held in by_entry.items():
        times = np.nan_to_num(milliseconds(entry.valid_times), nan=np.inf)
        for time, run in zip(times.tolist(), entry.run_times.astype(np.int64).tolist(), strict=True):
            arrived[time][run].update(held)
    return dict(arrived)


def _latest_whole(runs: Mapping[int, list[Layer]], arrived: Mapping[int, set[tuple[str, float]]]) -> list[Layer]:
    """The layers of the latest run. One with only a part of what another has for this time is still arriving."""
    return runs[max(run for run in runs if not any(arrived[run] < arrived[other] for other in runs))]


def _one_for_each_level(wanted: Wanted, layers: list[Layer]) -> list[Layer]:
    """From the fields of one run and time. Of copies in several files, the first by its path is taken."""
    chosen: dict[float, Layer] = {}
    for layer in layers:
        entry = layer.field.entry
        first = chosen.setdefault(layer.field.level, layer).field.entry
        if first.member != entry.member:
            raise DataError(f"the forecast has several ensemble members of {entry.name}; name the files of one")
        if first.source == entry.source and first.name != entry.name:
            raise DataError(
                f"the forecast's {first.name} and {entry.name} could each be {wanted.name}; choose with --forecast-var"
            )
    return [chosen[level] for level in sorted(chosen)]


def _listing(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _MOST_LISTED} more" if len(distinct) > _MOST_LISTED else ""
    return ", ".join(distinct[:_MOST_LISTED]) + more
