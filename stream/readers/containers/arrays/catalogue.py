"""What the containers of arrays share: finding a variable by its path, and naming its dimensions."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from stream.readers.containers.container import Container, Variable


class CataloguedContainer(Container):
    """A container that lists its variables when it is opened, and describes each when it is first asked for."""

    def __init__(self, describers: Mapping[str, Callable[[], Variable]]) -> None:
        self._describers = describers
        self._find = finder(describers)
        self._variables: dict[Callable[[], Variable], Variable] = {}

    def names(self) -> list[str]:
        return list(self._describers)

    def has(self, name: str) -> bool:
        return self._describer(name) is not None

    def has_group(self, name: str) -> bool:
        return any(path.lower().startswith(f"{name.strip('/').lower()}/") for path in self._describers)

    def get(self, name: str) -> Variable | None:
        if (describe := self._describer(name)) is None:
            return None
        if describe not in self._variables:
            self._variables[describe] = describe()
        return self._variables[describe]

    def _describer(self, name: str) -> Callable[[], Variable] | None:
        return self._find(name.lstrip("/"))


def finder(members: Mapping[str, Any]) -> Callable[[str], Any]:
    """A function that gives the member of a name, or else the only one that has it in another letter case, or None."""
    in_lower_case: dict[str, Any] = {}
    for name, member in members.items():
        in_lower_case[name.lower()] = None if name.lower() in in_lower_case else member
    return lambda name: members[name] if name in members else in_lower_case.get(name.lower())


def dimension_sizes(names: Iterable[str | None], shape: Iterable[int]) -> dict[str, int]:
    """The size of each dimension. One without a name is known by its size, and a name that recurs gets a prime."""
    sizes: dict[str, int] = {}
    seen: Counter[str] = Counter()
    for given, size in zip(names, shape, strict=True):
        name = given or f"of size {size}"
        sizes[name + "'" * seen[name]] = size
        seen[name] += 1
    return sizes
