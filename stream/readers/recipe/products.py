"""Which product a file is, from its content."""

import functools
import re
from pathlib import Path

from kernelcore.errors import DataError, UsageError
from stream.readers.containers.container import Container
from stream.readers.recipe import ioda
from stream.settings.input import InputSettings, load_profile
from stream.settings.profile import Match, Profile

GENERIC = "generic"


@functools.cache
def built_in_profiles() -> dict[str, Profile]:
    paths = sorted((Path(__file__).parents[2] / "profiles").glob("*.toml"))
    return {path.stem: load_profile(path) for path in paths}


def choose_profile(container: Container, settings: InputSettings) -> Profile:
    """The profile that was asked for, or else the one that matches, or else one that says nothing."""
    profiles, product = built_in_profiles(), settings.product
    if isinstance(product, Profile):
        profile = product
    elif product is None:
        profile = next((each for each in profiles.values() if _matches(each.match, container)), Profile(name=GENERIC))
    elif product.lower() == GENERIC:
        profile = Profile(name=GENERIC)
    elif product.lower() in profiles:
        profile = profiles[product.lower()]
    else:
        raise UsageError(f"no product {product!r}; give a profile file, or one of {', '.join(profiles)}, {GENERIC}")
    if profile.match.container not in (None, container.kind):
        raise DataError(f"is {container.kind}, and the product {profile.name} comes as {profile.match.container}")
    if isinstance(product, Profile) and not _matches(product.match, container):
        raise DataError(f"does not hold what [match] in the profile {profile.name} asks for")
    return ioda.complete(profile, container, settings.max_observations) if profile is profiles["ioda"] else profile


def _matches(match: Match, container: Container) -> bool:
    stated = container.attributes
    return (
        match.container in (None, container.kind)
        and all(name in stated and re.search(pattern, str(stated[name])) for name, pattern in match.attributes.items())
        and all(map(container.has, match.variables))
    )
