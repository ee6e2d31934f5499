"""Which product a file is, from its content."""

import functools
import re
from collections.abc import Iterable
from pathlib import Path

from kernelcore.errors import DataError, UsageError
from stream.readers.containers.container import Container
from stream.readers.containers.tables.dart import TypeTable
from stream.readers.recipe import dart, goes, ioda
from stream.settings import Settings
from stream.settings.input import InputSettings, load_profile
from stream.settings.profile import Match, Profile

GENERIC = "generic"


@functools.cache
def built_in_profiles() -> dict[str, Profile]:
    """The profiles that come with tsvr, by name."""
    paths = sorted((Path(__file__).parents[2] / "profiles").glob("*.toml"))
    return {path.stem: load_profile(path) for path in paths}


@functools.cache
def _generic_profile() -> Profile:
    return Profile(name=GENERIC)


def choose_product(container: Container, settings: InputSettings | Settings) -> tuple[Profile, InputSettings]:
    """The profile of a file, and the [input] table that applies to its product."""
    if isinstance(settings, InputSettings):
        return choose_profile(container, settings), settings
    profile = choose_profile(container, settings.input)
    own = settings.for_product(product_name(container, profile)).input
    is_same = (own.product, own.profiles) == (settings.input.product, settings.input.profiles)
    return profile if is_same else choose_profile(container, own), own


def product_name(container: Container, profile: Profile) -> str:
    """The name of the profile, or in a file that we wrote, of the product that it was made from."""
    stated = container.attributes
    return str(stated.get("product", profile.name)) if "tsvr_variables" in stated else profile.name


def choose_profile(container: Container, settings: InputSettings) -> Profile:
    """The profile that was asked for, or else the one that matches, or else one that says nothing."""
    users = {profile.name.lower(): profile for profile in settings.profiles}
    built_in = {name: profile for name, profile in built_in_profiles().items() if name not in users}
    named = built_in | users | {GENERIC: _generic_profile()}
    product = settings.product
    if isinstance(product, Profile):
        profile = product
    elif product is None:
        profile = _recognise(container, settings.profiles, built_in.values()) or named[GENERIC]
    elif product.lower() in named:
        profile = named[product.lower()]
    else:
        raise UsageError(f"no product {product!r}; give a profile file, or one of {', '.join(named)}")
    if profile.match.container not in (None, container.kind, container.family):
        raise DataError(f"is {container.kind}, and the product {profile.name} comes as {profile.match.container}")
    if isinstance(product, Profile) and not matches(product.match, container):
        raise DataError(f"does not hold what [match] in the profile {profile.name} asks for")
    if profile is built_in.get("goes-abi") or profile is built_in.get("goes"):
        return goes.complete(profile, container)
    if isinstance(container, TypeTable):
        return dart.complete(profile, container)
    is_ioda = profile.name == "ioda" and not profile.variables
    return ioda.complete(profile, container, settings.max_observations) if is_ioda else profile


def _recognise(container: Container, users: Iterable[Profile], built_in: Iterable[Profile]) -> Profile | None:
    """The user's profiles come first, so that they can take over a product."""
    found = [profile for profile in users if matches(profile.match, container)]
    if len(found) > 1:
        names = " and ".join(profile.name for profile in found)
        raise DataError(f"matches the profiles {names}; narrow their [match] tables, or choose with --product")
    return found[0] if found else next((profile for profile in built_in if matches(profile.match, container)), None)


def matches(match: Match, container: Container) -> bool:
    """Whether a file holds all that a table such as `[match]` asks for."""
    stated = container.attributes
    return (
        match.container in (None, container.kind, container.family)
        and all(name in stated and re.search(pattern, str(stated[name])) for name, pattern in match.attributes.items())
        and all(map(container.has, match.variables))
        and (
            not match.any_of
            or any(name[1:] in stated if name[:1] == ":" else container.has(name) for name in match.any_of)
        )
    )
