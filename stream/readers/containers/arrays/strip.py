"""Some lines of an image, which are read as if they were the whole file."""

import dataclasses
import threading
from typing import Any

import numpy as np

from stream.readers.containers.container import Container, Variable


class Strip(Container):
    """A container with one dimension cut short. Strips that share a `lock` may be read by different threads."""

    def __init__(self, whole: Container, dimension: str, lines: slice, lock: threading.Lock) -> None:
        self.kind, self.attributes, self.path = whole.kind, whole.attributes, whole.path
        self._whole = whole
        self._dimension = dimension
        self._lines = lines
        self._lock = lock

    def names(self) -> list[str]:
        with self._lock:
            return self._whole.names()

    def has(self, name: str) -> bool:
        with self._lock:
            return self._whole.has(name)

    def has_group(self, name: str) -> bool:
        with self._lock:
            return self._whole.has_group(name)

    def get(self, name: str) -> Variable | None:
        with self._lock:
            variable = self._whole.get(name)
        return None if variable is None else self._cut(variable)

    def _cut(self, variable: Variable) -> Variable:
        sizes = dict(variable.sizes)
        if self._dimension in sizes:
            sizes[self._dimension] = self._lines.stop - self._lines.start

        def load(index: Any) -> np.ndarray:
            parts = dict.fromkeys(sizes, slice(None)) | dict(zip(sizes, index, strict=False))
            if self._dimension in parts:
                lines = range(self._lines.start, self._lines.stop)[parts[self._dimension]]
                parts[self._dimension] = lines if isinstance(lines, int) else slice(lines.start, lines.stop, lines.step)
            with self._lock:
                return variable.load(tuple(parts.values()))

        return dataclasses.replace(variable, sizes=sizes, load=load)
