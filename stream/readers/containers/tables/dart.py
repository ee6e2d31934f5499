"""DART's observation sequence, which holds many types of observation. Each type is read as a table of its own."""

import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from kernelcore.errors import DataError, UsageError
from stream.formats import obs_seq
from stream.formats.tables import listing
from stream.originals import NO_RECORD, Original
from stream.readers.containers.container import Container, Variable, refuse_too_many
from stream.readers.containers.tables.frame import FrameContainer
from stream.settings.input import InputSettings
from stream.settings.profile import is_off
from thinning.companions import BACKGROUND, ERROR

_VERTICALS = {
    obs_seq.UNDEFINED: "undefined",
    obs_seq.SURFACE: "surface",
    obs_seq.MODEL_LEVEL: "level",
    obs_seq.PRESSURE: "pressure",
    obs_seq.HEIGHT: "height",
    obs_seq.SCALE_HEIGHT: "scale_height",
}
_MEMBER = re.compile(r"prior ensemble member\s*(\d+)")
# The types of DART's obs_def_ocean_mod whose height is a depth, counted downwards.
_IN_THE_SEA = re.compile(
    r"(ARGO|ADCP|FLOAT|DRIFTER|GLIDER|MOORING|BOTTLE|[TX]?CTD|STD|[DMX]BT|APB|FERRYBOX|BATS|HFRADAR)_.*|"
    r".*(SALINITY|_CURRENT_COMPONENT)"
)
_U = re.compile(r"(?<![^_])U(?![^_])")  # as a word of a type's name
# Among a record's extra lines, one of several whole numbers names the platform, sensor and channel of a radiance.
_INSTRUMENT_LINE = re.compile(rb"^[ \t]*+(-?\d++(?:[ \t]++-?\d++)++)[ \t]*+$", re.MULTILINE)


class Subset(NamedTuple):
    """The records that are thinned together: those of one type, or of a U and its V, on one vertical coordinate."""

    types: tuple[str, ...]
    vertical: int
    records: np.ndarray  # (row, type); NO_RECORD where a component lacks the other
    name: str  # by which --var chooses it alone


class SequenceContainer(Container):
    """The whole file. It has no variables of its own; its `tables` have."""

    kind = "dart"

    def __init__(self, path: Path, max_observations: int) -> None:
        self.attributes = {}
        self.sequence = obs_seq.parse(path.read_bytes())
        refuse_too_many(len(self.sequence.records), max_observations)
        self.time_shift = obs_seq.time_shift(self.sequence)
        self.fields = self.sequence.fields()
        self.fields[self.fields == obs_seq.MISSING] = np.nan
        self.places = self.sequence.places()
        if len(odd := np.flatnonzero(~np.isin(self.places[:, 3], list(_VERTICALS)))):
            raise DataError(f"record {odd[0] + 1} has the unknown vertical coordinate {self.places[odd[0], 3]:g}")
        # DART allows a little over, for a pole or a meridian that was rounded.
        if len(odd := np.flatnonzero((np.abs(self.places[:, :2]) > [2.001 * np.pi, 0.501 * np.pi]).any(axis=1))):
            raise DataError(f"record {odd[0] + 1} has a position that is not in radians")

    def names(self) -> list[str]:
        return []

    def get(self, name: str) -> Variable | None:
        return None

    def tables(self, settings: InputSettings, *, strict: bool) -> list["TypeTable"]:
        """A table for each type that the settings choose, which by default is all. If there is none, one without rows.

        A type that the file lacks is refused if `strict`. Otherwise it is noted, since other inputs may have it.
        """
        subsets = list(self._subsets())
        asked = [name.upper() for name in settings.variables]
        known = {name for subset in subsets for name in _names_of(subset)}
        absent = [] if is_off(asked) else [name for name in asked if name not in known]
        lack = f"has no type {listing(absent)} (--var)" if absent else ""
        if lack and strict:
            raise DataError(f"{lack}; it has {listing([subset.name for subset in subsets]) or 'none'}")
        chosen = [subset for subset in subsets if not asked or not _names_of(subset).isdisjoint(asked)]
        if len({subset.types for subset in chosen}) > 1:
            for key in filter(lambda key: getattr(settings, key), ("error", "bias", "bounds")):
                raise UsageError(f"one --{key} cannot serve several types, whose units differ; choose one with --var")
        nothing = Subset(("observation",), obs_seq.UNDEFINED, np.empty((0, 1), np.int64), "")
        return [TypeTable(self, subset, lack) for subset in chosen or [nothing]]

    def original(self, read: Sequence[Container]) -> Original:
        """The records that are in none of the tables pass through."""
        thinned = np.concatenate([table.subset.records.ravel() for table in read if isinstance(table, TypeTable)])
        passing = np.flatnonzero(~np.isin(np.arange(len(self.places)), thinned))
        return super().original(read)._replace(passing=passing, passing_times=self.times[passing])

    @functools.cached_property
    def times(self) -> np.ndarray:
        return (self.sequence.records["seconds"].to_numpy() + self.time_shift).astype("datetime64[s]")

    def _subsets(self) -> Iterator[Subset]:
        """All that can be thinned. An identity observation, which is of the model's own state, has no type."""
        kinds = self.sequence.records["kind"].to_numpy()
        found = pd.Series(kinds).groupby([kinds, self.places[:, 3].astype(int)]).indices
        records = {(self.sequence.types[kind], code): rows for (kind, code), rows in found.items() if kind >= 0}
        partners = {(name, code): (_U.sub("V", name), code) for name, code in records if _U.search(name)}
        partners = {u: v for u, v in partners.items() if v in records}
        for key in (key for key in records if key not in partners.values()):
            name, code = key
            has_other_verticals = sum(name == other for other, _ in records) > 1
            label = f"{name}:{_VERTICALS[code]}" if has_other_verticals else name
            if partner := partners.get(key):
                yield Subset((name, partner[0]), code, self._paired(records[key], records[partner]), label)
            else:
                yield Subset((name,), code, records[key][:, None], label)

    def _paired(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Match the components that have one place and time. Where several have, the first goes with the first."""

        def keyed(records: np.ndarray, name: str) -> pd.DataFrame:
            keys = pd.DataFrame(self.places[records, :3], columns=["lon", "lat", "level"])
            keys["time"] = self.times[records]
            return keys.assign(earlier=keys.groupby(list(keys), sort=False, dropna=False).cumcount(), **{name: records})

        pairs = keyed(u, "u").merge(keyed(v, "v"), how="outer")[["u", "v"]].fillna(NO_RECORD).to_numpy(np.int64)
        return pairs[pairs.max(axis=1).argsort()]


class TypeTable(FrameContainer):
    """A row for each observation or pair. Its values are in columns named as the types are."""

    kind = "dart"

    def __init__(self, file: SequenceContainer, subset: Subset, note: str) -> None:
        self.subset = subset
        self.note = note
        self.time_shift = file.time_shift
        self._file = file
        columns = self._place_columns()
        for component, name in enumerate(subset.types):
            columns |= self._value_columns(name, component)
        super().__init__(pd.DataFrame(columns | self._quality_columns(), copy=False))

    @property
    def family(self) -> str:
        return "text"

    def records(self, rows: np.ndarray) -> list[np.ndarray]:
        return list(self.subset.records[rows].T)

    def members(self, component: int) -> np.ndarray:
        """The prior of each member of the ensemble, as (row, member). A file need not have any."""
        copies = enumerate(map(_MEMBER.fullmatch, self._file.sequence.copies))
        by_number = {int(member[1]): copy for copy, member in copies if member}
        return self._at(self._file.fields[:, list(by_number.values())], component)

    def _at(self, column: np.ndarray, component: int) -> np.ndarray:
        """From a column over all the records, the part for one component. NaN in the rows that lack it."""
        records = self.subset.records[:, component]
        values = column[records]
        values[records == NO_RECORD] = np.nan
        return values

    def _place_columns(self) -> dict[str, np.ndarray]:
        records = self.subset.records.max(axis=1)
        lon, lat, level, code = self._file.places[records].T
        level = np.where(level == obs_seq.MISSING, np.nan, level)
        columns = {"lat": np.degrees(lat).clip(-90, 90), "lon": np.degrees(lon) % 360}
        columns["time"] = self._file.times[records]
        if self.subset.vertical == obs_seq.PRESSURE:
            columns["pressure (Pa)"] = level
        elif self.subset.vertical == obs_seq.HEIGHT:
            columns["depth (m)" if _IN_THE_SEA.fullmatch(self.subset.types[0]) else "height (m)"] = level
        else:
            columns |= {obs_seq.LEVEL: np.nan_to_num(level, nan=obs_seq.MISSING), obs_seq.LEVEL_KIND: code}
        endings = self._file.sequence.records["ending"].to_numpy()[records]
        # All the records of a type have the same kinds of line.
        if len(endings) and obs_seq.extra_lines(endings[0]):
            has_one = _instrument(endings[0])
            columns[obs_seq.INSTRUMENT] = np.array(list(map(_instrument, endings)) if has_one else [""] * len(endings))
        return columns

    def _value_columns(self, name: str, component: int) -> dict[str, np.ndarray]:
        sequence, fields = self._file.sequence, self._file.fields
        variance = self._at(sequence.records["variance"].to_numpy(), component)
        columns = {
            name: self._at(fields[:, sequence.copies.index(obs_seq.OBSERVATION)], component),
            ERROR.of(name): np.sqrt(np.where(variance > 0, variance, np.nan)),
        }
        if (prior := obs_seq.prior_mean_copy(sequence)) is not None:
            columns[BACKGROUND.of(name)] = self._at(fields[:, prior], component)
        elif (members := self.members(component)).shape[1]:
            columns[BACKGROUND.of(name)] = members.mean(axis=1)
        return columns

    def _quality_columns(self) -> dict[str, np.ndarray]:
        """Of a pair, the worse mark. A file that lacks a QC field has rejected nothing by it."""
        sequence = self._file.sequence
        places = {label: place for place, label in enumerate(sequence.qc_fields, len(sequence.copies))}
        columns = {}
        for name, label in {"data_qc": obs_seq.DATA_QC, "dart_qc": obs_seq.DART_QC}.items():
            columns[name] = np.zeros(len(self.subset.records))
            for component in range(len(self.subset.types)) if label in places else ():
                columns[name] = np.fmax(columns[name], self._at(self._file.fields[:, places[label]], component))
        return columns


def _instrument(ending: bytes) -> str:
    """The numbers by which a record's extra lines name an instrument and a channel, if they do."""
    return " ".join(b" ".join(_INSTRUMENT_LINE.findall(obs_seq.extra_lines(ending))).decode().split())


def _names_of(subset: Subset) -> set[str]:
    """What --var may call it, in capitals."""
    vertical = _VERTICALS[subset.vertical]
    return {name.upper() for each in subset.types for name in (each, f"{each}:{vertical}")}
