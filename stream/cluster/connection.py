"""A client of a `distributed` scheduler."""

from collections.abc import Callable, Iterable
from typing import Any, Self

from distributed import Client

from stream.settings.cluster import ClusterSettings


class Connection:
    def __init__(self, settings: ClusterSettings) -> None:
        self._client = Client(settings.scheduler, scheduler_file=settings.scheduler_file, set_as_default=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def map(self, function: Callable[[Any], Any], items: Iterable[Any], /) -> Iterable[Any]:
        return self._client.gather(self._client.map(function, list(items), pure=False))
