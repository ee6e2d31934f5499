"""Choosing what to thin, from the profile, the settings and the file."""

from collections.abc import Sequence
from typing import Any

from kernelcore.errors import DataError, UsageError
from stream.formats.ioda_names import split_channel, with_channel
from stream.formats.tables import listing
from stream.readers.columns.columns import split_level
from stream.readers.columns.conventions import Conventions
from stream.readers.columns.names import column_name
from stream.settings.input import InputSettings
from stream.settings.profile import Profile, Quantity
from thinning.observations import WIND


def choose_quantities(file: Conventions, profile: Profile, settings: InputSettings) -> dict[str, Quantity]:
    """The quantities by their names in the dataset, each with sources that the file has."""
    offered = {name: each for name, each in _by_channel(profile) if file.resolve(each.speed or each.source or "")}
    chosen: dict[str, Quantity] = {}
    if settings.wind:
        speed, direction = (file.require(name, "--wind") for name in settings.wind)
        known = (each for each in offered.values() if each.direction and file.resolve(each.direction) == direction)
        same = next(known, Quantity())
        chosen["wind"] = same if same.speed == settings.wind[0] else Quantity(speed=speed, direction=direction)
    for name in settings.variables or (() if settings.wind else _default_names(file, profile, offered)):
        found = _look_up(name, offered, file)
        if not found and not any(each.source == file.resolve(name) for each in chosen.values() if each.source):
            source = file.require(name, "--var")
            spelt = source.replace(split_level(source)[0], file.variable(source).name)
            found = {column_name(spelt, chosen, file.container.kind): _with_companions(source, file, offered)}
        chosen |= found
    if settings.channels:
        chosen = _keep_channels(chosen, settings.channels)
    if sum(bool(each.speed) for each in chosen.values()) + bool(chosen.keys() & set(WIND)) > 1:
        raise UsageError("only one wind can be thinned at a time; choose with --var or --wind")
    changes = _changes(chosen, settings)
    return {
        name: _resolve(name, each.model_copy(update=changes[name]), file, settings) for name, each in chosen.items()
    }


def _by_channel(profile: Profile) -> list[tuple[str, Quantity]]:
    def fill(value: Any, channel: int) -> Any:
        if isinstance(value, tuple):
            return tuple(fill(item, channel) for item in value)
        if not isinstance(value, str):
            return value
        return value.replace("{channel}", str(channel)).replace("{index}", str(quantity.channels.index(channel)))

    quantities = []
    for name, quantity in profile.variables.items():
        if not quantity.speed and not quantity.source:
            quantity = quantity.model_copy(update={"source": name})
        for channel in quantity.channels:
            filled = {key: fill(value, channel) for key, value in quantity if key != "channels"}
            quantities.append((with_channel(name, channel), quantity.model_copy(update=filled | {"channels": ()})))
        if not quantity.channels:
            quantities.append((name, quantity))
    return quantities


def _default_names(file: Conventions, profile: Profile, offered: dict[str, Quantity]) -> Sequence[str]:
    """What to thin when nothing was asked for, if that is beyond doubt."""
    if profile.variables and not offered:
        wanted = [each.speed or each.source or name for name, each in profile.variables.items()]
        raise DataError(f"has none of the variables of {profile.name} ({listing(wanted)}); choose with --var")
    if not offered and (own := str(file.container.attributes.get("tsvr_variables", "")).split()):
        return own
    roles = (*profile.time, *profile.categories, *profile.carry, profile.lat, profile.lon, profile.pressure)
    names = list(offered) or file.candidates({name for name in (*roles, profile.priority) if name})
    parts_of_winds = {source for each in offered.values() if each.speed for source in (each.speed, each.direction)}
    names = [name for name in names if not offered or offered[name].source not in parts_of_winds]
    kinds = list(dict.fromkeys(split_channel(name)[0] for name in names))
    if len(kinds) == 1 or set(kinds) == set(WIND):
        return names
    if not names:
        raise DataError(f"has no variable to thin; it has {listing(file.container.names())}")
    wind = " (or --wind SPEED,DIRECTION)" if not offered and any(map(file.is_direction, names)) else ""
    raise DataError(f"has several variables; choose with --var{wind} from {listing(kinds)}")


def _look_up(name: str, offered: dict[str, Quantity], file: Conventions) -> dict[str, Quantity]:
    """The profile's quantities that go by a name: their own, their channels' common one, or their source's."""
    if name in WIND:
        winds = {known: each for known, each in offered.items() if each.speed}
        if winds and name not in offered:
            return winds
    source = file.resolve(name) or file.resolve(f"ObsValue/{name}")
    return {
        known: each
        for known, each in offered.items()
        if name in (known, split_channel(known)[0])
        or (source and each.source and source in (found := file.resolve(each.source), split_level(found or "")[0]))
    }


def _with_companions(source: str, file: Conventions, offered: dict[str, Quantity]) -> Quantity:
    """A variable that the profile does not list. The speed of a listed wind keeps the wind's screen."""
    winds = (each for each in offered.values() if each.speed and file.resolve(each.speed) == source)
    return Quantity(
        source=source,
        error=file.resolve(f"{source}_error"),
        background=tuple(filter(None, [file.resolve(f"{source}_background")])),
        reject=next(winds, Quantity()).reject,
    )


def _keep_channels(chosen: dict[str, Quantity], channels: tuple[int, ...]) -> dict[str, Quantity]:
    known = sorted({channel for name in chosen if (channel := split_channel(name)[1]) is not None})
    if absent := set(channels) - set(known):
        has = f"its channels are {listing(list(map(str, known)), 30)}" if known else "pick a level with --var 'NAME[0]'"
        raise DataError(f"has no channel {min(absent)}; {has}")
    # In the order asked for, which is the order of --error.
    rank = {channel: place for place, channel in enumerate((None, *channels))}
    kept = [name for name in chosen if split_channel(name)[1] in rank]
    return {name: chosen[name] for name in sorted(kept, key=lambda name: rank[split_channel(name)[1]])}


def _changes(chosen: dict[str, Quantity], settings: InputSettings) -> dict[str, dict[str, Any]]:
    """What the settings change in each quantity."""
    changes: dict[str, dict[str, Any]] = {name: {} for name in chosen}
    for key in ("error", "bias"):
        given = getattr(settings, key)
        if len(given) not in (0, 1, len(chosen)):
            raise UsageError(f"give one --{key} for all, or one for each of {listing(list(chosen))}")
        for name, value in zip(chosen, given * len(chosen), strict=False):
            changes[name][key] = value
    backgrounds = list(settings.background_variables)
    if backgrounds and len(backgrounds) != sum(2 if each.speed else 1 for each in chosen.values()):
        raise UsageError(
            f"give a --background-var for each of {listing(list(chosen))}; for a wind, speed and direction"
        )
    for name, quantity in chosen.items():
        if backgrounds:
            changes[name]["background"] = tuple(backgrounds.pop(0) for _ in range(2 if quantity.speed else 1))
        if settings.bounds:
            changes[name]["bounds"] = settings.bounds
        if settings.wind_convention:
            changes[name]["convention"] = settings.wind_convention
    return changes


def _resolve(name: str, quantity: Quantity, file: Conventions, settings: InputSettings) -> Quantity:
    found: dict[str, Any] = {
        key: file.require(source, "--bias; 0 for none" if key == "bias" else "--var")
        for key in ("source", "speed", "direction", "bias", "pre_qc")
        if isinstance(source := getattr(quantity, key), str)
    }
    if isinstance(quantity.error, str):
        found["error"] = file.require(quantity.error, "--error") if settings.error else file.resolve(quantity.error)
    if settings.background_variables:
        found["background"] = tuple(file.require(source, "--background-var") for source in quantity.background)
    else:
        sources = tuple(map(file.resolve, quantity.background))
        found["background"] = sources if all(sources) else ()
    if quantity.speed:
        found["convention"] = quantity.convention or file.wind_convention(found["direction"])
        if not found["convention"]:
            raise DataError(f"does not say what {found['direction']} means; give --wind-convention from or towards")
        if quantity.bias:
            raise UsageError("a bias cannot be subtracted from a wind vector")
    elif file.is_direction(found["source"]):
        raise DataError(f"{name} is a direction, in which 359 is next to 1; give --wind SPEED,{found['source']}")
    return quantity.model_copy(update=found)
