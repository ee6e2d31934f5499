"""Channels: variables that are measured together, of which one may be bad at a place where the others are good."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from kernelcore.errors import DataError
from stream.formats.ioda_names import split_channel, with_channel
from stream.formats.tables import listing
from stream.readers.columns.columns import split_level
from stream.readers.columns.conventions import Conventions
from stream.readers.containers.container import Container
from stream.settings.profile import EvenSteps, Quantity, Rule, with_source

if TYPE_CHECKING:  # importing it needs ecCodes
    from stream.readers.containers.bufr.container import BufrContainer

_GHZ_OF_ONE_PER_CM = 29.979_245_8
_FIELD = re.compile(r"\{(?P<name>channel|index)(?P<shift>[-+]\d+)?(:(?P<width>0\d))?\}")
_BUFR_CHANNEL = re.compile(r"#\w+:(\d+)#.+")
_CHANNEL_DIMENSION = re.compile(r"(?i)(n|num|number_of)?_?(chan(nel)?|band)s?(_?(id|index|number|dim)|\d)?")


def expand_channels(name: str, quantity: Quantity, only: Collection[int] = ()) -> dict[str, Quantity]:
    """One quantity for each of its `channels`, with `{channel}` and `{index}` filled in, and its own wavenumber."""
    templates = {key: value for key, value in quantity if "{" in str(value)}

    def of_channel(index: int, channel: int) -> Quantity:
        own = {key: _filled(value, index, channel) for key, value in templates.items()}
        if quantity.frequency:
            own["wavenumber"] = quantity.frequency[index] / _GHZ_OF_ONE_PER_CM
        elif isinstance(steps := quantity.wavenumber, EvenSteps):
            own["wavenumber"] = steps.first + steps.step * (channel - 1)
        elif isinstance(quantity.wavenumber, tuple):
            own["wavenumber"] = quantity.wavenumber[index]
        return quantity.model_copy(update=own | {"channels": (), "frequency": ()})

    if not quantity.channels:
        return {name: quantity}
    listed = ((index, channel) for index, channel in enumerate(quantity.channels) if not only or channel in only)
    return {with_channel(name, channel): of_channel(index, channel) for index, channel in listed}


def wanted_channels(name: str, quantity: Quantity, wanted: Sequence[int], file: Conventions) -> dict[str, Quantity]:
    """As `expand_channels`. Those that are not wanted are spared, unless an error message will have to list them."""
    some = expand_channels(name, quantity, set(wanted))
    are_all_there = len(some) == len(wanted) and all(file.resolve(str(each.source)) for each in some.values())
    return some if are_all_there or not wanted else expand_channels(name, quantity)


def channels_held(quantity: Quantity, container: Container) -> list[int]:
    """Those of a quantity's channels that a file has."""
    sources = {channel: _filled(quantity.source, index, channel) for index, channel in enumerate(quantity.channels)}
    return [channel for channel, source in sources.items() if source and container.has(split_level(source)[0])]


def _filled(template: Any, index: int, channel: int) -> Any:
    if isinstance(template, tuple):
        return tuple(_filled(item, index, channel) for item in template)
    if not isinstance(template, str):
        return template

    def number(field: re.Match[str]) -> str:
        return format((index if field["name"] == "index" else channel) + int(field["shift"] or 0), field["width"] or "")

    return _FIELD.sub(number, template)


def with_stored_channels(name: str, quantity: Quantity, file: Conventions) -> dict[str, Quantity]:
    """A variable with a dimension of channels, or a BUFR element that repeats, stands for all its channels."""
    channels: tuple[int, ...] = ()
    source = file.resolve(quantity.source) if quantity.source else None
    if bufr := _as_bufr(file):
        for part in filter(bufr.repeats, filter(None, (quantity.speed, quantity.direction))):
            raise DataError(f"has {part} several times in a subset, and a wind is one; choose as in '#1#{part}'")
        channels, template = bufr.channels(source or ""), f"#channel:{{channel}}#{source}"
    elif source and file.container.family == "netcdf":
        channels, template = stored_channels(file, source), f"{source}[{{index}}]"
    if not channels:
        return {name: quantity}
    return expand_channels(name, quantity.model_copy(update={"source": template, "channels": channels}))


def notes_on_channels(file: Conventions) -> list[str]:
    return bufr.notes() if (bufr := _as_bufr(file)) else []


def _as_bufr(file: Conventions) -> "BufrContainer | None":
    return cast("BufrContainer", file.container) if file.container.kind == "bufr" else None


def stored_channels(file: Conventions, source: str) -> tuple[int, ...]:
    """The numbers of the channels of a variable that has a dimension for them: the file's, or else from 1."""
    dimensions = [(name, size) for name, size in file.spread(source) if _CHANNEL_DIMENSION.fullmatch(name)]
    if len(dimensions) != 1 or split_level(source)[1]:
        return ()
    ((dimension, size),) = dimensions
    for name in filter(None, map(file.resolve, ("channel_number", dimension, "channel"))):
        if file.variable(name).sizes == {dimension: size} and not file.variable(name).is_text:
            numbers = file.variable(name).load(())
            if len(set(numbers.tolist())) == size and ((numbers >= 0) & (numbers == np.rint(numbers))).all():
                return tuple(map(int, numbers))
    return tuple(range(1, size + 1))


def keep_channels(chosen: dict[str, Quantity], channels: tuple[int, ...]) -> dict[str, Quantity]:
    """The quantities of some channels, in the order asked for, which is the order of `--error`."""
    known = sorted({channel for name in chosen if (channel := split_channel(name)[1]) is not None})
    if absent := set(channels) - set(known):
        has = f"its channels are {listing(list(map(str, known)), 30)}" if known else "pick a level with --var 'NAME[0]'"
        raise DataError(f"has no channel {min(absent)}; {has}")
    rank = {channel: place for place, channel in enumerate((None, *channels))}
    kept = [name for name in chosen if split_channel(name)[1] in rank]
    return {name: chosen[name] for name in sorted(kept, key=lambda name: rank[split_channel(name)[1]])}


def channel_names(file: Conventions, variables: dict[str, Quantity]) -> tuple[str, ...]:
    """The variables that are named as channels or are levels of one source. A lone one is an ordinary variable."""
    stated = str(file.container.attributes.get("channel_variables", "")).split()
    sources = {name: split_level(each.source)[0] for name, each in variables.items() if each.source}
    uses = Counter(sources.values())
    names = [
        name
        for name, source in sources.items()
        if name in stated or split_channel(name)[1] is not None or uses[source] > 1
    ]
    return tuple(names) if len(names) > 1 else ()


def follow_channels(
    file: Conventions, channels: dict[str, Quantity], rules: Sequence[str], place: Iterable[str]
) -> tuple[dict[str, Quantity], tuple[str, ...]]:
    """Give each channel its own level of any flag, error, bias or background that has a value for every channel.

    `rules` are those of the whole file and `place` the sources of position and time. Returns the channels, and the
    rules that still judge whole rows.
    """
    of_rows = {dimension for source in place for dimension in file.spread(source)}
    judged = {rule: Rule.parse(rule).source for rule in rules}
    followed = {}
    for name, quantity in channels.items():
        if own := _source_of_channel(file, str(quantity.source), of_rows):
            quantity = _following(quantity, rules, own)
            judged = {rule: source for rule, source in judged.items() if own(source) == source}
        followed[name] = quantity
    return followed, tuple(judged)


def follow_lone_channel(
    file: Conventions, variables: dict[str, Quantity], rules: tuple[str, ...]
) -> tuple[dict[str, Quantity], tuple[str, ...]]:
    """As `follow_channels`, for one channel of BUFR that is read as an ordinary variable: its flags judge rows."""
    if not _as_bufr(file):
        return variables, rules
    followed, rules = follow_channels(file, variables, rules, ())
    own_rules = [rule for each in followed.values() for rule in each.reject]
    return {name: each.model_copy(update={"reject": ()}) for name, each in followed.items()}, (*rules, *own_rules)


def _source_of_channel(file: Conventions, measured: str, of_rows: set[tuple[str, int]]) -> Callable[[str], str] | None:
    """What turns a source that has a value for every channel into the one for the channel of `measured`."""
    if bufr := _as_bufr(file):
        if not (channel := _BUFR_CHANNEL.fullmatch(measured)):
            return None

        def of_channel(source: str) -> str:
            own = f"#channel:{channel[1]}#{source}"
            return own if bufr.repeats(source) and file.resolve(own) else source

        return of_channel
    levels, along = split_level(measured)[1], file.spread(measured) - of_rows
    if not len(levels) == len(along) == 1:
        return None
    return lambda source: f"{source}[{levels[0]}]" if _varies(file, source, along) else source


def _following(quantity: Quantity, rules: Sequence[str], own: Callable[[str], str]) -> Quantity:
    def own_rule(rule: str) -> str:
        return with_source(rule, own(Rule.parse(rule).source))

    sources = {key: getattr(quantity, key) for key in ("error", "bias", "pre_qc")}
    found: dict[str, Any] = {key: own(source) for key, source in sources.items() if isinstance(source, str)}
    found["background"] = tuple(map(own, quantity.background))
    found["reject"] = (*map(own_rule, quantity.reject), *(mine for rule in rules if (mine := own_rule(rule)) != rule))
    changed = {key: value for key, value in found.items() if value != getattr(quantity, key)}
    return quantity.model_copy(update=changed) if changed else quantity


def _varies(file: Conventions, source: str, along: frozenset[tuple[str, int]]) -> bool:
    return not split_level(source)[1] and along <= file.spread(source)
