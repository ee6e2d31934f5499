"""Channels: variables that are measured together, of which one may be bad at a place where the others are good."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from kernelcore.errors import DataError
from stream.formats.ioda_names import split_channel, with_channel
from stream.formats.tables import listing
from stream.readers.columns.columns import split_level
from stream.readers.columns.conventions import Conventions
from stream.settings.profile import Quantity, Rule

_CHANNEL_DIMENSION = re.compile(r"(?i)(n|num|number_of)?_?(chan(nel)?|band)s?(_?(id|index|number|dim)|\d)?")


def expand_channels(name: str, quantity: Quantity) -> dict[str, Quantity]:
    """One quantity for each of its `channels`, with `{channel}` and `{index}` filled in."""

    def fill(value: Any, index: int, channel: int) -> Any:
        if isinstance(value, tuple):
            return tuple(fill(item, index, channel) for item in value)
        if not isinstance(value, str):
            return value
        return (
            value.replace("{channel}", str(channel))
            .replace("{channel:02}", f"{channel:02}")
            .replace("{index}", str(index))
        )

    templates = {key: value for key, value in quantity if "{" in str(value)}
    return {
        with_channel(name, channel): quantity.model_copy(
            update={key: fill(value, index, channel) for key, value in templates.items()} | {"channels": ()}
        )
        for index, channel in enumerate(quantity.channels)
    } or {name: quantity}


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
        levels = split_level(str(quantity.source))[1]
        along = file.spread(str(quantity.source)) - of_rows
        if len(levels) == len(along) == 1:
            quantity = _at_level(file, quantity, rules, along, levels[0])
            judged = {rule: source for rule, source in judged.items() if not _varies(file, source, along)}
        followed[name] = quantity
    return followed, tuple(judged)


def _at_level(
    file: Conventions, quantity: Quantity, rules: Sequence[str], along: frozenset[tuple[str, int]], level: int
) -> Quantity:
    def source_at_level(source: Any) -> Any:
        return f"{source}[{level}]" if isinstance(source, str) and _varies(file, source, along) else source

    def rule_at_level(rule: str) -> str:
        source = Rule.parse(rule).source
        return rule.replace(source, source_at_level(source), 1)

    own = [*quantity.reject, *(rule for rule in rules if _varies(file, Rule.parse(rule).source, along))]
    return quantity.model_copy(
        update={key: source_at_level(getattr(quantity, key)) for key in ("error", "bias", "pre_qc")}
        | {"background": tuple(map(source_at_level, quantity.background)), "reject": tuple(map(rule_at_level, own))}
    )


def _varies(file: Conventions, source: str, along: frozenset[tuple[str, int]]) -> bool:
    return not split_level(source)[1] and along <= file.spread(source)
