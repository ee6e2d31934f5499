"""What the containers of arrays share: finding a variable by its path, and naming its dimensions."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from stream.readers.containers.container import Container, Variable


class CataloguedContainer(Container):
    """A container that lists its variables when it is opened, and describes each when it is first asked for."""

    def __init__(self, describers: Mapping[str, Callable[[], Variable]]) -> None:
        self._describers = describers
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
        return member(self._describers, name.lstrip("/"))


def member(members: Mapping[str, Any], name: str) -> Any:
    """The member of that name, or else the only one that has it in another letter case, or else None."""
    if name in members:
        return members[name]
    alike = [each for known, each in members.items() if known.lower() == name.lower()]
    return alike[0] if len(alike) == 1 else None


def dimension_sizes(names: Iterable[str | None], shape: Iterable[int]) -> dict[str, int]:
    """The size of each dimension. One without a name is known by its size, and a name that recurs gets a prime."""
    sizes: dict[str, int] = {}
    seen: Counter[str] = Counter()
    for given, size in zip(names, shape, strict=True):
        name = given or f"of size {size}"
        sizes[name + "'" * seen[name]] = size
        seen[name] += 1
    return sizes
