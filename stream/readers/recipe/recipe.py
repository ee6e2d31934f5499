"""Settling how one file will be read, or saying which option is needed.

A recipe is a profile with nothing left open.
"""

from typing import Any

from kernelcore.errors import DataError
from stream.formats.tables import listing
from stream.readers.columns.columns import split_level
from stream.readers.columns.conventions import Conventions
from stream.readers.containers.container import Container
from stream.readers.recipe.quantities import choose_quantities
from stream.readers.recipe.time_columns import find_time
from stream.settings.input import InputSettings
from stream.settings.profile import Layout, Profile, Quantity, Rule

_ADDED_TO = ("reject", "carry", "fill")


def make_recipe(container: Container, profile: Profile, settings: InputSettings, *, values: bool = True) -> Profile:
    """With `values` false, the recipe reads only places."""
    given = {key: value for key in Layout.model_fields if (value := getattr(settings, key)) not in (None, ())}
    given |= {key: getattr(profile, key) + given.get(key, ()) for key in _ADDED_TO}
    merged = profile.model_copy(update=given)
    file = Conventions(container, _choose_group(container, merged))
    variables = choose_quantities(file, merged, settings) if values else {}
    first = next((each.speed or each.source for each in variables.values()), None)
    found: dict[str, Any] = {role: _find_position(file, role, getattr(merged, role), first) for role in ("lat", "lon")}
    beside = first or found["lat"]

    def optional(key: str, option: str, default: Any = ()) -> tuple[str, ...]:
        """What was asked for must exist; what only the profile names may be absent."""
        names = _listed(getattr(merged, key) or default)
        asked = _listed(getattr(settings, key))
        sources = (file.require(name, option) if name in asked else file.resolve(name) for name in names)
        return () if _is_off(names) else tuple(dict.fromkeys(filter(None, sources)))

    own = {key: str(container.attributes.get(f"tsvr_{key}", "")).split() for key in ("categories", "carry")}
    is_own = "tsvr_variables" in container.attributes
    pressure = () if merged.pressure or profile.variables else file.find("pressure", beside)
    found |= {
        "time": find_time(file, merged, beside),
        "pressure": next(iter(optional("pressure", "--pressure", pressure)), None),
        "priority": next(iter(optional("priority", "--priority", "priority" if is_own else None)), None),
        "categories": optional("categories", "--category", own["categories"]),
        "carry": optional("carry", "--carry", own["carry"]),
        "platform": (file.resolve(merged.platform) or merged.platform) if merged.platform else None,
    }
    if found["pressure"] in (each.source for each in variables.values()):
        found["pressure"] = None
    # A granule with no rows needs neither flags nor a background.
    empty = 0 in file.variable(found["lat"]).sizes.values()
    if settings.require_background and not empty and not all(each.background for each in variables.values()):
        raise DataError("has no background to fit departures from; name it with --background-var")
    rules = [*profile.reject, *(rule for each in variables.values() for rule in each.reject)] * settings.screen
    rules += ["kept == 0"] * (is_own and container.has("kept"))  # written with all its rows
    found["reject"] = _resolve_rules(file, rules, settings.reject, empty or settings.allow_missing_flags)
    found["variables"] = {name: each.model_copy(update={"reject": ()}) for name, each in variables.items()}
    return merged.model_copy(update=found)


def sources_of(recipe: Profile) -> list[str]:
    """Every name in a recipe that may be a variable of the file."""

    def of_quantity(each: Quantity) -> tuple[Any, ...]:
        return (each.source, each.speed, each.direction, each.error, each.bias, each.pre_qc, *each.background)

    names = [recipe.lat, recipe.lon, recipe.pressure, recipe.priority, recipe.platform, recipe.grid_step]
    names += [*recipe.time, *recipe.categories, *recipe.carry, *(Rule.parse(rule).source for rule in recipe.reject)]
    names += [name for each in recipe.variables.values() for name in of_quantity(each)]
    return list(dict.fromkeys(split_level(name)[0] for name in names if isinstance(name, str)))


def _listed(names: Any) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def _is_off(names: tuple[str, ...]) -> bool:
    return [name.lower() for name in names] == ["none"]


def _choose_group(container: Container, profile: Profile) -> str:
    present = [group for group in profile.group if container.has_group(group)]
    if len(present) > 1:
        raise DataError(f"has the groups {listing(present)}, which cover the same ground; choose one with --group")
    if profile.group and not present:
        groups = sorted({name.rpartition("/")[0] for name in container.names()} - {""})
        raise DataError(f"has no group {' or '.join(profile.group)} (--group); it has {listing(groups) or 'none'}")
    return present[0] if present else ""


def _find_position(file: Conventions, role: str, stated: str | None, beside: str | None) -> str:
    found = file.require(stated, f"--{role}") if stated else file.find(role, beside)
    if found is None:
        what = f"{'latitude' if role == 'lat' else 'longitude'}{f' for {beside}' if beside else ''}"
        raise DataError(f"has no {what}; name it with --{role}, from {listing(file.container.names())}")
    return found


def _resolve_rules(file: Conventions, products: list[str], users: tuple[str, ...], lenient: bool) -> tuple[str, ...]:
    resolved = []
    for text in dict.fromkeys([*products, *users]):
        name = Rule.parse(text).source
        source = file.require(name, "--reject") if text in users else file.resolve(name)
        if source:
            resolved.append(text.replace(name, source, 1).strip())
        elif not lenient:
            raise DataError(f"lacks the quality flag {name}; give --allow-missing-flags to use its values unscreened")
    return tuple(resolved)
