"""Naming at once everything that a file lacks of what its profile needs."""

from collections.abc import Iterable

from kernelcore.errors import DataError
from stream.formats.tables import listing
from stream.readers.columns.columns import split_level
from stream.readers.columns.conventions import Conventions
from stream.readers.recipe.time_columns import is_fixed_time
from stream.settings.input import InputSettings
from stream.settings.profile import Profile, Quantity, Rule, is_off


def refuse_incomplete(
    file: Conventions, profile: Profile, settings: InputSettings, chosen: dict[str, Quantity]
) -> None:
    """`profile` is the product's own. What the settings name instead is checked where it is used."""

    def absent(sources: Iterable[object]) -> list[str]:
        names = dict.fromkeys(split_level(source)[0] for source in sources if isinstance(source, str))
        return [name for name in names if not file.resolve(name)]

    quantities = chosen.values()
    needs_flags = settings.screen and not settings.allow_missing_flags and not _is_empty(file, chosen)
    rules = [*profile.reject, *(rule for each in quantities for rule in each.reject)] if needs_flags else []
    time = () if settings.time or is_off(profile.time) or is_fixed_time(profile.time) else profile.time
    needs = [
        ("latitude", [None if settings.lat else profile.lat], "name it with --lat"),
        ("longitude", [None if settings.lon else profile.lon], "name it with --lon"),
        ("time", time, "name what it has with --time, or give --time none for a snapshot"),
        ("wind direction", [each.direction for each in quantities], "give --wind SPEED,DIRECTION"),
        (
            "quality flag",
            [Rule.parse(rule).source for rule in rules],
            "give --allow-missing-flags to use its values unscreened",
        ),
        ("bias-corrected", [each.source for each in quantities if each.uncorrected], "give --bias 0 to do without"),
        ("bias", [] if settings.bias else [each.bias for each in quantities], "give --bias 0 to leave it in"),
    ]
    lacks = [f"the {what} {listing(names)}; {remedy}" for what, sources, remedy in needs if (names := absent(sources))]
    # An error is needed only by some formats, which would refuse the file once more.
    if lacks and not settings.error and (names := absent(each.error for each in quantities)):
        lacks.append(f"the error {listing(names)}; give --error if the output needs one")
    if lacks:
        raise DataError("lacks " + ". It also lacks ".join(lacks))


def _is_empty(file: Conventions, chosen: dict[str, Quantity]) -> bool:
    """A granule with no rows needs no flags."""
    source = file.resolve(next((str(each.speed or each.source) for each in chosen.values()), "lat"))
    return source is not None and 0 in file.variable(source).sizes.values()
