"""Choosing what to thin, from the profile, the settings and the file."""

from collections.abc import Sequence
from typing import Any

from kernelcore.errors import DataError, UsageError
from stream.formats.ioda_names import split_channel
from stream.formats.tables import listing
from stream.formats.units import same_units
from stream.readers.columns.columns import split_level
from stream.readers.columns.conventions import Conventions
from stream.readers.columns.names import column_name
from stream.readers.recipe.channels import keep_channels, wanted_channels, with_stored_channels
from stream.settings.input import InputSettings
from stream.settings.profile import Profile, Quantity
from thinning.companions import BACKGROUND, ERROR, Companion
from thinning.observations import WIND


def choose_quantities(file: Conventions, profile: Profile, settings: InputSettings) -> dict[str, Quantity]:
    """The quantities by their names in the dataset, as the settings change them."""
    offered = {
        name: _corrected_or_not(each, file, settings)
        for name, each in _by_channel(profile, () if settings.variables else settings.channels, file).items()
        if any(map(file.resolve, filter(None, (each.speed, each.source, each.uncorrected))))
    }
    chosen: dict[str, Quantity] = {}
    if settings.wind:
        speed, direction = (file.resolve(f"ObsValue/{name}") or file.require(name, "--wind") for name in settings.wind)
        known = (each for each in offered.values() if each.direction and file.resolve(each.direction) == direction)
        same = next(known, Quantity())
        is_known = same.speed and file.resolve(same.speed) == speed
        chosen |= with_stored_channels("wind", same if is_known else Quantity(speed=speed, direction=direction), file)
    for name in settings.variables or (() if settings.wind else _default_names(file, profile, offered)):
        found = _look_up(name, offered, file)
        if not found and (source := file.require(name, "--var")) not in (each.source for each in chosen.values()):
            spelt = source.replace(split_level(source)[0], file.variable(source).name)
            found = {column_name(spelt, chosen, file.container.kind): _unlisted(source, file, offered)}
        for own_name, each in found.items():
            chosen |= with_stored_channels(own_name, each, file)
    if settings.channels:
        chosen = keep_channels(chosen, settings.channels)
    if sum(bool(each.speed) for each in chosen.values()) + bool(chosen.keys() & set(WIND)) > 1:
        raise UsageError("only one wind can be thinned at a time; choose with --var or --wind")
    _refuse_one_error_for_unlike_units(chosen, file, profile, settings)
    changes = _changes(chosen, settings)
    return {name: each.model_copy(update=changes[name]) if changes[name] else each for name, each in chosen.items()}


def _by_channel(profile: Profile, wanted: Sequence[int], file: Conventions) -> dict[str, Quantity]:
    quantities: dict[str, Quantity] = {}
    for name, quantity in profile.variables.items():
        has_source = quantity.speed or quantity.source
        with_source = quantity if has_source else quantity.model_copy(update={"source": name})
        quantities |= wanted_channels(name, with_source, wanted, file)
    return quantities


def _corrected_or_not(quantity: Quantity, file: Conventions, settings: InputSettings) -> Quantity:
    """`--bias` takes the place of the producer's correction."""
    if quantity.uncorrected and file.resolve(quantity.uncorrected):
        is_excused = settings.allow_missing_flags and not file.resolve(str(quantity.source))
        if settings.bias or is_excused:
            return quantity.model_copy(update={"source": quantity.uncorrected})
    return quantity


def _default_names(file: Conventions, profile: Profile, offered: dict[str, Quantity]) -> Sequence[str]:
    """What to thin when nothing was asked for, if that is beyond doubt."""
    if profile.variables and not offered:
        wanted = [each.speed or each.source or name for name, each in profile.variables.items()]
        raise DataError(f"has none of the variables of {profile.name} ({listing(wanted)}); choose with --var")
    if profile.default:
        return [profile.default]
    if not offered and (own := str(file.container.attributes.get("tsvr_variables", "")).split()):
        return own
    roles = (
        *profile.time,
        *profile.vertical,
        *profile.categories,
        *profile.carry,
        profile.lat,
        profile.lon,
        profile.pressure,
    )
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
    if name in offered:
        return {name: offered[name]}
    if name in WIND and (winds := {known: each for known, each in offered.items() if each.speed}):
        return winds
    source = file.resolve(name) or file.resolve(f"ObsValue/{name}")
    return {
        known: each
        for known, each in offered.items()
        if name == split_channel(known)[0]
        or (source and each.source and source in (found := file.resolve(each.source), split_level(found or "")[0]))
    }


def _unlisted(source: str, file: Conventions, offered: dict[str, Quantity]) -> Quantity:
    """A variable that the profile does not list. The speed of a listed wind keeps the wind's screen."""
    winds = (each for each in offered.values() if each.speed and file.resolve(each.speed) == source)
    return Quantity(source=source, error=_companion(file, source, ERROR), reject=next(winds, Quantity()).reject)


def _companion(file: Conventions, source: str, companion: Companion) -> str | None:
    """The variable that is named after a source, such as `sst_background`, at the source's level."""
    name = split_level(source)[0]
    found = file.resolve(companion.of(name))
    has_levels = found and file.spread(found) == file.spread(source)
    return f"{found}{source.removeprefix(name)}" if has_levels else found


def _refuse_one_error_for_unlike_units(
    chosen: dict[str, Quantity], file: Conventions, profile: Profile, settings: InputSettings
) -> None:
    if len(settings.error) != 1:
        return

    def units_of(quantity: Quantity) -> str:
        source = file.resolve(str(quantity.speed or quantity.source))
        return quantity.units or (file.attribute(source, profile.packing.units) if source else "")

    units = {name: stated for name, each in chosen.items() if (stated := units_of(each))}
    first = next(iter(units), "")
    if other := next((name for name in units if not same_units(units[name], units[first])), None):
        raise UsageError(
            f"one error (--error) cannot serve both {first} in {units[first]} and {other} in {units[other]}; give one "
            f"for each of {listing(list(chosen))}, by --error or as a list in [products.{profile.name}.input]"
        )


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


def resolve_quantity(name: str, quantity: Quantity, file: Conventions, settings: InputSettings) -> Quantity:
    """Give each source of a quantity its full name in the file, and drop an error or a background that is not there."""
    found: dict[str, Any] = {
        key: file.require(source, "--bias" if key == "bias" else "--var")
        for key in ("source", "speed", "direction", "bias", "plus", "pre_qc")
        if isinstance(source := getattr(quantity, key), str)
    }
    if isinstance(quantity.error, str):
        found["error"] = file.require(quantity.error, "--error") if settings.error else file.resolve(quantity.error)
    if settings.background_variables:
        found["background"] = tuple(file.require(source, "--background-var") for source in quantity.background)
    else:
        measured = (found[key] for key in ("source", "speed", "direction") if key in found)
        sources = tuple(map(file.resolve, quantity.background)) or tuple(
            _companion(file, source, BACKGROUND) for source in measured
        )
        found["background"] = sources if all(sources) else ()
    if quantity.speed:
        found["convention"] = quantity.convention or file.wind_convention(found["direction"])
        if not found["convention"]:
            raise DataError(f"does not say what {found['direction']} means; give --wind-convention from or towards")
        if quantity.bias:
            raise UsageError("a bias cannot be subtracted from a wind vector")
    elif file.is_direction(found["source"]):
        raise DataError(f"{name} is a direction, in which 359 is next to 1; give --wind SPEED,{found['source']}")
    changed = {key: value for key, value in found.items() if value != getattr(quantity, key)}
    return quantity.model_copy(update=changed) if changed else quantity
