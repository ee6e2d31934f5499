"""Settling how one file will be read, or saying which option is needed."""

import re
from typing import Any

from kernelcore.errors import DataError
from stream.formats.ioda_names import split_channel
from stream.formats.tables import listing
from stream.readers.columns.conventions import Conventions, leaf
from stream.readers.containers.container import Container
from stream.readers.recipe.ancillary import with_ancillary_rules
from stream.readers.recipe.channels import channel_names, follow_channels, follow_lone_channel, notes_on_channels
from stream.readers.recipe.grids import find_position
from stream.readers.recipe.lacks import refuse_incomplete
from stream.readers.recipe.levels import find_levels
from stream.readers.recipe.products import built_in_profiles, matches
from stream.readers.recipe.quantities import choose_quantities, resolve_quantity
from stream.readers.recipe.time_columns import find_time
from stream.settings.input import InputSettings
from stream.settings.profile import Layout, Profile, Quantity, Rule, is_off, with_source

_ADDED_TO = ("reject", "carry", "fill")
_SATELLITE_NAMES = ("satellite", "satellite_id", "satellite_identifier", "satelliteIdentifier", "sat_id")
_INSTRUMENT = re.compile(
    r"(?i)(sat|satellite|instrument|sensor|platform|satellite_?instrument)s?[_ ]?(id(entifier)?|name)?"
)


class Recipe(Profile):
    """A profile with nothing left open: each source in it is one that the file has.

    Its `reject` judges whole rows. Only channels keep rules of their own.
    """

    channel_variables: tuple[str, ...] = ()
    instruments: tuple[str, ...] = ()  # the categories that tell one satellite or instrument from another
    has_exact_levels: bool = False  # the depth or height was asked for as a category
    needs_pressure: bool = False  # it was asked for, and not merely found by its name
    holds_profiles: bool = False  # a file that we wrote says that its pressures are those of soundings
    stored_departures: tuple[str, ...] = ()  # columns that rules test, and that are named as departures are
    notes: tuple[str, ...] = ()  # for the user, on what was decided
    derived: dict[str, Any]  # the `Variable`s that are not stored as such: attributes and projected positions


def make_recipe(container: Container, profile: Profile, settings: InputSettings, *, values: bool = True) -> Recipe:
    """Lay the settings over a profile, and find what both leave open. With `values` false, read only places."""
    given = {key: value for key in Layout.model_fields if (value := getattr(settings, key)) not in (None, ())}
    given |= {key: getattr(profile, key) + given.get(key, ()) for key in _ADDED_TO}
    merged = profile.model_copy(update=given)
    container.declare_missing(merged.fill)
    file = Conventions(container, _choose_group(container, merged))
    if not profile.variables and not file.is_own and not is_off(merged.categories):
        merged = merged.model_copy(update={"categories": (*merged.categories, *_satellites(file, settings))})

    chosen = choose_quantities(file, merged, settings) if values else {}
    refuse_incomplete(file, profile, settings, chosen)
    variables = {name: resolve_quantity(name, each, file, settings) for name, each in chosen.items()}
    places = _places(file, merged, settings, variables)
    is_empty = 0 in file.variable(places["lat"]).sizes.values()
    if settings.require_background and not is_empty and not all(each.background for each in variables.values()):
        raise DataError("has no background to fit departures from; name it with --background-var")
    found = places | _labels(file, merged, settings) | _quality(file, profile, settings, variables, places)
    # The side of the outliers is that of the profile's own variables, and of no other that the file holds.
    are_its_own = not profile.variables or all(split_channel(name)[0] in profile.variables for name in variables)
    if not (are_its_own and matches(profile.outliers_if, container)):
        found["outliers"] = None
    found["needs_pressure"] = bool(merged.pressure or merged.vertical or file.is_own)
    return Recipe.model_construct(**dict(merged) | found, derived=file.derived)


def sources_of(recipe: Profile) -> list[str]:
    """Every name in a recipe that may be a variable of the file, with its level if it has one."""

    def of_quantity(each: Quantity) -> tuple[Any, ...]:
        flags = (Rule.parse(rule).source for rule in each.reject)
        measured = (each.source, each.plus, each.speed, each.direction, each.wavenumber, each.deviation)
        return (*measured, each.error, each.bias, each.pre_qc, *each.background, *flags)

    names = [recipe.lat, recipe.lon, recipe.pressure, recipe.priority, recipe.platform, recipe.grid_step]
    names += [*recipe.time, *recipe.vertical, *recipe.categories, *recipe.carry]
    names += [recipe.scan.source, recipe.scan.height, recipe.scan.zenith] if recipe.scan else []
    names += [Rule.parse(rule).source for rule in recipe.reject]
    names += [name for each in recipe.variables.values() for name in of_quantity(each)]
    return list(dict.fromkeys(name for name in names if isinstance(name, str)))


def _choose_group(container: Container, profile: Profile) -> str:
    present = [group for group in profile.group if container.has_group(group)]
    if len(present) > 1:
        raise DataError(f"has the groups {listing(present)}, which cover the same ground; choose one with --group")
    if profile.group and not present:
        groups = sorted({name.rpartition("/")[0] for name in container.names()} - {""})
        raise DataError(f"has no group {' or '.join(profile.group)} (--group); it has {listing(groups) or 'none'}")
    return present[0] if present else ""


def _satellites(file: Conventions, settings: InputSettings) -> list[str]:
    """The columns that say which satellite a row is from, in a file that no profile describes."""
    asked = {name.lower() for name in (*settings.variables, *settings.categories)}
    found = (name for name in _SATELLITE_NAMES if name.lower() not in asked and file.resolve(name))
    return [name for name in found if file.container.family != "netcdf" or file.spread(str(file.resolve(name)))]


def _places(
    file: Conventions, profile: Profile, settings: InputSettings, variables: dict[str, Quantity]
) -> dict[str, Any]:
    """The keys of the recipe that say where and when."""
    measured = [str(each.speed or each.source) for each in variables.values()]
    lat, lon = find_position(file, profile, next(iter(measured), None))
    beside = next(iter(measured), lat)
    levels = find_levels(file, profile, settings, beside, set(measured))
    return {"lat": lat, "lon": lon, "time": find_time(file, profile, beside)} | levels._asdict()


def _labels(file: Conventions, profile: Profile, settings: InputSettings) -> dict[str, Any]:
    """The keys of the recipe that describe rows. What was asked for must exist; what a profile names need not."""

    def sources(key: str, option: str, own: str) -> tuple[str, ...]:
        names = _listed(getattr(profile, key)) or tuple(own.split())
        asked = _listed(getattr(settings, key))
        found = (file.require(name, option) if name in asked else file.resolve(name) for name in names)
        return () if is_off(names) else tuple(dict.fromkeys(filter(None, found)))

    stated = file.container.attributes
    categories = sources("categories", "--category", str(stated.get("tsvr_categories", "")))
    platform = (file.resolve(profile.platform) or profile.platform) if profile.platform else None
    instruments = {platform, *str(stated.get("instrument_categories", "")).split()}
    return {
        "priority": next(iter(sources("priority", "--priority", "priority" if file.is_own else "")), None),
        "categories": categories,
        "carry": sources("carry", "--carry", str(stated.get("tsvr_carry", ""))),
        "platform": platform,
        "instruments": tuple(name for name in categories if name in instruments or _INSTRUMENT.fullmatch(leaf(name))),
    }


def _quality(
    file: Conventions, profile: Profile, settings: InputSettings, variables: dict[str, Quantity], places: dict[str, Any]
) -> dict[str, Any]:
    """The keys of the recipe that hold rules, sorted into those for whole rows and those for one channel."""

    def resolved(rules: tuple[str, ...]) -> tuple[str, ...]:
        """Those of the product's rules that apply, and whose flags the file has."""
        return tuple(filter(None, (_resolve_rule(file, rule) for rule in rules))) if settings.screen else ()

    notes: tuple[str, ...] = ()
    # A profile that is built in, or that has rules, has made its choice among the flags.
    has_chosen = profile.name in built_in_profiles() or profile.reject or any(q.reject for q in variables.values())
    if settings.screen and not has_chosen:
        judged = {str(file.resolve(Rule.parse(rule).source)) for rule in settings.reject}
        variables, notes = with_ancillary_rules(file, variables, judged)
    names = channel_names(file, variables)
    channels = {name: variables[name] for name in names}
    channels |= {
        name: each.model_copy(update={"reject": resolved(each.reject)})
        for name, each in channels.items()
        if each.reject
    }
    others = {name: each for name, each in variables.items() if name not in channels}
    rules = list(resolved((*profile.reject, *(rule for each in others.values() for rule in each.reject))))
    if file.is_own and file.container.has("kept"):  # written with all its rows
        rules.append("kept == 0")
    stored_departures = []
    for text in settings.reject:
        rule = Rule.parse(text)
        if rule.is_on_departure:
            if not file.resolve(rule.source):
                continue  # it is worked out once the rows have their background
            stored_departures.append(rule.source)
        rules.append(with_source(text, file.require(rule.source, "--reject")).strip())
    place = [source for source in (places["lat"], places["lon"], *places["time"]) if file.resolve(source)]
    channels, row_rules = follow_channels(file, channels, rules, place)
    without_rules = {name: each.model_copy(update={"reject": ()}) for name, each in others.items()}
    without_rules, row_rules = follow_lone_channel(file, without_rules, row_rules)
    variables = variables | without_rules | channels
    notes += tuple(notes_on_channels(file))
    found = {"variables": variables, "reject": row_rules, "channel_variables": names, "notes": notes}
    return found | {"stored_departures": tuple(stored_departures)}


def _resolve_rule(file: Conventions, rule: str) -> str | None:
    return with_source(rule, source).strip() if (source := file.resolve(Rule.parse(rule).source)) else None


def _listed(names: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names or ()
