"""Screening by the flags that CF's `ancillary_variables` ties to a measurement."""

from collections.abc import Collection

from kernelcore.errors import DataError
from stream.readers.columns.columns import split_level
from stream.readers.columns.conventions import Conventions
from stream.readers.columns.flags import is_measurement_with_codes, is_status_flag, rejecting_tests
from stream.settings.profile import Quantity


def with_ancillary_rules(
    file: Conventions, variables: dict[str, Quantity], judged: Collection[str]
) -> tuple[dict[str, Quantity], tuple[str, ...]]:
    """The quantities with a rule for each bad value of their flags, and notes that say so.

    The flags in `judged` are left alone, since the user has a rule on them.
    """
    rules: dict[str, list[str]] = {}  # by variable of the file, which may have thousands of channels
    notes = {}
    screened = {}
    for name, quantity in variables.items():
        measured = [split_level(each)[0] for each in (quantity.source, quantity.speed, quantity.direction) if each]
        for source in (each for each in measured if each not in rules):
            rules[source] = []
            for flag in (each for each in _ancillaries(file, source) if each not in judged):
                if tests := _tests(file, flag, source):
                    rules[source] += [f"{flag} {test}" for test in tests]
                    notes[flag] = f"rejected where {flag} says {', '.join(tests.values())}; --no-screen keeps those"
        own = tuple(dict.fromkeys(rule for source in measured for rule in rules[source]))
        screened[name] = quantity.model_copy(update={"reject": own}) if own else quantity
    return screened, tuple(notes.values())


def _ancillaries(file: Conventions, source: str) -> list[str]:
    """Those that the file has. CF looks for them in the variable's own group first."""
    group = source.rpartition("/")[0]
    names = file.attribute(source, "ancillary_variables").replace(",", " ").split()
    found = (file.resolve(f"{group}/{name}" if group else name) or file.resolve(name) for name in names)
    return [name for name in found if name and file.fits(name, source)]


def _tests(file: Conventions, flag: str, source: str) -> dict[str, str] | None:
    about = file.variable(flag).attributes
    if is_measurement_with_codes(flag, about):  # such as a standard error
        return None
    tests = rejecting_tests(about)
    if tests is None and is_status_flag(about):
        raise DataError(
            f"{source} has the flag {flag}, whose flag_meanings do not say which values are bad; "
            f"give a rule such as --reject '{flag} != 0', or --no-screen"
        )
    return tests
