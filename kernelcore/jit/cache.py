"""Where machine code is kept on disk, and when it is out of date.

Numba watches only the file that defines a function, so it misses an edit to a function that this one calls, or to a
constant that it reads. Our locators, which Numba lets a program choose, name the cached code after every source file.
"""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core import caching

_ROOT = Path(__file__).parents[2]


@functools.cache
def sources_digest(package: str) -> str:
    """A digest of all the source files of one of our packages, and of the kernel core beneath it."""
    paths = sorted({path for name in ("kernelcore", package) for path in (_ROOT / name).rglob("*.py")})
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:16]


def _digest_for(function: Callable[..., Any]) -> str:
    return sources_digest(function.__module__.partition(".")[0])


class _NamedBySources:
    """Puts the digest of the sources into the names of a function's cache files."""

    def __init__(self, function: Callable[..., Any], file: str) -> None:
        super().__init__(function, file)  # type: ignore[call-arg]
        self._disambiguator = f"{function.__code__.co_firstlineno}-{_digest_for(function)}"

    def get_disambiguator(self) -> str:
        return self._disambiguator


class InChosenFolder(_NamedBySources, caching.UserProvidedCacheLocator):
    """In the folder that NUMBA_CACHE_DIR names."""


class BesideTheSource(_NamedBySources, caching.InTreeCacheLocator):
    """In `__pycache__`, if that can be written."""


class InTheHome(_NamedBySources, caching.UserWideCacheLocator):
    """In the user's own cache folder."""


@contextlib.contextmanager
def our_locators() -> Iterator[None]:
    """Use our locators for the functions that are declared meanwhile, and leave other libraries theirs."""
    config: Any = numba.config
    theirs = config.CACHE_LOCATOR_CLASSES
    locators = (InChosenFolder, BesideTheSource, InTheHome)
    config.CACHE_LOCATOR_CLASSES = ",".join(f"{__name__}.{locator.__name__}" for locator in locators)
    try:
        yield
    finally:
        config.CACHE_LOCATOR_CLASSES = theirs


def cache_folder(function: Any) -> str | None:
    """Where the machine code of a compiled function is kept; None if there is nowhere to write."""
    return function.for_python.stats.cache_path


def is_cached(function: Any) -> bool:
    """Whether a compiled function is loaded or has machine code on disk, so that calling it will be quick."""
    if function.for_python.signatures:
        return True
    folder = cache_folder(function)
    return folder is not None and any(Path(folder).glob(f"*.{function.__name__}-*-{_digest_for(function)}.*.nbc"))
