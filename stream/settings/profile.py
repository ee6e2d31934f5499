"""A product profile: where a file keeps its observations, and what they mean."""

import functools
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from thinning.channel_numbers import ChannelNumbers
from thinning.settings import Kilometres, Positive, Table

DEPARTURE = "_departure"  # after a variable's name, in a rule: its value less its background


class Rule(NamedTuple):
    """A test that rejects the rows for which it holds, such as `flag & 0x70000`, `quality < 5` or `abs(lat) > 60`."""

    source: str
    operator: str
    operand: float | str
    is_absolute: bool = False  # the size is tested, whatever the sign

    @property
    def is_on_departure(self) -> bool:
        return self.source.lower().endswith(DEPARTURE)

    @classmethod
    @functools.lru_cache(1 << 14)
    def parse(cls, text: str) -> Self:
        """Read a rule from its text, or raise a `ValueError` that says how to write one."""
        parts = re.fullmatch(r"\s*((?:->|[^<>=!&])+?)\s*(&|[<>=!]=|<|(?<!-)>)\s*([^<>=!&]+?)\s*", text)
        if not parts:
            raise ValueError(f"{text!r} is not a rule; write NAME & MASK, or compare NAME by <, <=, >, >=, == or !=")
        source, operator, operand = parts.groups()
        if inner := re.fullmatch(r"(?i)abs\s*\(\s*(.+?)\s*\)", source):
            if operator[0] not in "<>":
                raise ValueError(f"{text!r} must compare abs(NAME) by <, <=, > or >=")
            return cls.parse(f"{inner[1]} {operator} {operand}")._replace(is_absolute=True)
        if operator in ("==", "!=") and re.fullmatch(r"\d+[eE]\d+", operand):  # an id, unless the column is of numbers
            return cls(source, operator, operand)
        for number in (lambda: int(operand, 0), lambda: (int if operator == "&" else float)(operand)):
            try:
                return cls(source, operator, number())
            except ValueError:
                continue
        if operator not in ("==", "!="):
            raise ValueError(f"{text!r} needs a {'whole ' * (operator == '&')}number after {operator}")
        return cls(source, operator, operand.strip("'\""))


def with_source(rule: str, source: str) -> str:
    """The text of a rule, for another variable."""
    parsed = Rule.parse(rule)
    start = rule.index("(") + 1 if parsed.is_absolute else 0
    return rule[:start] + rule[start:].replace(parsed.source, source, 1)


def is_off(names: Sequence[str]) -> bool:
    """Whether a key that names variables says "none" instead."""
    return [name.lower() for name in names] == ["none"]


def _checked_rule(text: str) -> str:
    Rule.parse(text)
    return text


def _checked_pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"{text!r} is not a regular expression: {error}") from None
    return text


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _split_at_commas(value: Any) -> Any:
    if not isinstance(value, str | int | float | list | tuple):
        return value
    return [word.strip() for item in _as_list(value) for word in re.split(r",(?![^[]*\])", str(item))]


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] >= bounds[1]:
        raise ValueError("give the lower bound first")
    return bounds


# One name or several, as a list or with commas between them.
Commas = BeforeValidator(_split_at_commas)
Names = Annotated[tuple[str, ...], Commas]
Rules = Annotated[tuple[Annotated[str, AfterValidator(_checked_rule)], ...], BeforeValidator(_as_list)]
Bounds = Annotated[tuple[float, float], Commas, AfterValidator(_ordered)]
NumberOrName = Annotated[float | str, Field(union_mode="left_to_right")]
Convention = Literal["from", "towards"]


class Match(Table):
    """What a file must hold to be this product. Attributes are searched with regular expressions."""

    container: Literal["netcdf", "hdf4", "zarr", "bufr", "text", "parquet", "dart"] | None = None
    attributes: dict[str, Annotated[str, AfterValidator(_checked_pattern)]] = Field(default_factory=dict)
    variables: Names = ()
    any_of: Names = ()  # variables, or `:attributes`, of which one is enough


class Packing(Table):
    """The names of the attributes that describe how numbers are stored."""

    scale: str = "scale_factor"
    offset: str = "add_offset"
    fill: str = "_FillValue"
    valid_range: str = "valid_range"
    units: str = "units"
    divide: bool | None = None  # by the scale; if not stated, an HDF4 scale such as 100 is refused as ambiguous


class EvenSteps(Table):
    """The wavenumbers of an interferometer's channels, per cm."""

    first: Positive  # that of channel 1
    step: Positive


class Scan(Table):
    """How a scanner's place in its scan, counted from 1, and its angle from the nadir follow from a column."""

    source: str
    first: float = 1  # the source's value at the start of the scan
    last: float | None = None  # at its end, if some producers count from one more
    views: int = Field(default=1, ge=1)  # so many of its values share a place
    nadir: float  # the place that looks straight down
    step: Positive | None = None  # degrees from one place to the next
    # Instead of a step: the satellite's height in metres, with which the angle follows from `zenith`.
    height: NumberOrName | None = None
    zenith: str = "satelliteZenithAngle"

    @model_validator(mode="after")
    def _need_one_geometry(self) -> Self:
        if (self.step is None) == (self.height is None):
            raise ValueError("give either step or height")
        return self


class Quantity(Table):
    """Something to thin: one variable, or a wind given as speed and direction."""

    source: str | None = None  # by default the quantity's own name
    speed: str | None = None
    direction: str | None = None
    convention: Convention | None = None
    background: Names = ()  # one variable, or an ensemble's members; for a wind, its speed and direction
    error: NumberOrName | None = None
    bias: NumberOrName | None = None  # subtracted
    plus: str | None = None  # a variable that is added, such as the mean from which the source is an anomaly
    uncorrected: str | None = None  # the same as the source, without the producer's bias correction
    bounds: Bounds | None = None
    reject: Rules = ()
    pre_qc: str | None = None  # a quality mark that is kept apart in the fit and written back to IODA
    channels: ChannelNumbers = ()  # one variable for each, with {channel} filled in
    wavenumber: Positive | str | tuple[Positive, ...] | EvenSteps | None = None  # per cm, or a variable in its units
    frequency: tuple[Positive, ...] = ()  # in GHz, one for each channel; instead of the wavenumber
    # The source is a radiance in these units, and becomes a brightness temperature.
    radiance: Literal["W m-2 sr-1 m", "W m-2 sr-1 cm", "mW m-2 sr-1 cm"] | None = None
    deviation: str | None = None  # the standard deviation of the clear pixels whose mean the source is
    units: str | None = None
    standard_name: str | None = None
    dart_type: str | None = Field(default=None, pattern=r"^[A-Za-z][A-Za-z0-9_]{0,30}$")  # of a single variable

    @model_validator(mode="after")
    def _refuse_half_a_wind(self) -> Self:
        if (self.speed is None) != (self.direction is None) or (self.speed and (self.source or self.plus)):
            raise ValueError("give either source, or both speed and direction")
        if self.speed and len(self.background) not in (0, 2):
            raise ValueError("the background of a wind is its speed and its direction")
        return self

    @model_validator(mode="after")
    def _refuse_half_a_spectrum(self) -> Self:
        if self.radiance and not (self.wavenumber or self.frequency):
            raise ValueError("a radiance needs its wavenumber")
        for listed in (self.wavenumber, self.frequency):
            if isinstance(listed, tuple) and len(listed) not in (0, len(self.channels)):
                raise ValueError(f"give a wavenumber or a frequency for each of the {len(self.channels)} channels")
        if isinstance(self.wavenumber, EvenSteps) and not self.channels:
            raise ValueError("wavenumbers in even steps need channels")
        return self


class Layout(Table):
    """The keys that a profile and the [input] table share. A name of "none" turns a column off."""

    group: Names = ()  # a file that has several of them needs one chosen
    lat: str | None = None
    lon: str | None = None
    west_positive: bool | None = None
    time: Names = ()
    time_units: str | None = None
    time_format: str | None = None
    pressure: str | None = None
    pressure_units: Literal["Pa", "hPa"] | None = None
    vertical: Names = ()  # a depth, height or other level; of several, the first that has values
    priority: str | None = None
    categories: Names = ()
    carry: Names = ()
    reject: Rules = ()
    fill: Annotated[tuple[NumberOrName, ...], Commas] = ()  # numbers, or in a table words, that mean missing


class Profile(Layout):
    """A product: how its files are recognised, and which of their variables mean what.

    >>> profile = Profile(name="buoys", reject="qc > 2", variables={"sst": {"source": "WTMP", "units": "degC"}})
    >>> profile.variables["sst"].source
    'WTMP'
    """

    name: str = "custom"
    description: str = ""
    match: Match = Match()
    packing: Packing = Packing()
    variables: dict[str, Quantity] = Field(default_factory=dict)
    default: str | None = None  # which of several variables is thinned unless another is asked for
    platform: str | None = None  # an attribute or variable that holds it, or "=" and the name itself
    grid_step: Annotated[Kilometres | str, Field(union_mode="left_to_right")] | None = None
    height: float | None = None  # metres above the surface
    scan: Scan | None = None
    spike_screen: bool = True
    outliers: Literal["both", "below", "above"] | None = None  # the side on which bad values lie
    outliers_if: Match = Match()  # the files for which that holds
    values: Literal["fitted", "raw"] = "fitted"

    @model_validator(mode="after")
    def _refuse_an_unlisted_default(self) -> Self:
        if self.default and self.default not in self.variables:
            raise ValueError(f"the default {self.default} is not one of the profile's variables")
        return self
