"""The one way in which this project compiles a function."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough freedom to vectorise sums, while NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}

# Wraps a constant argument, for whose very value Numba would otherwise compile the callee again.
any_int: Any = np.int64


@functools.cache
def _compiled_sources_digest(package: str) -> str:
    root = Path(__file__).parents[2]
    sources = (path.read_bytes() for name in ("kernelcore", package) for path in sorted((root / name).rglob("*.py")))
    return hashlib.sha256(
        b"".join(text for text in sources if b"kernelcore.jit" in text or b"numba" in text)
    ).hexdigest()


class _Cache(FunctionCache):
    """Numba watches a function's own file only, and so would miss an edit to a function that it calls."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        digest = _compiled_sources_digest(function.__module__.partition(".")[0])
        self._cache_file._source_stamp = (self._cache_file._source_stamp, digest)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """As Numba's, which first imports its whole compiler and SciPy: a fifth of a short run. A miss does that."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def _cached(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    with contextlib.suppress(RuntimeError):  # nowhere to write: compile once a process
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def compiled(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the machine code on disk where there is a writable place."""
    return _cached(function)


def lean(function: Function) -> Function:
    """Like `compiled`, for a hot function that allocates nothing: it then counts no references to its arrays."""
    return _cached(function, _nrt=False)


def inlined(function: Function) -> Function:
    """Compile a small helper that allocates nothing into its callers, so that their loops can be vectorised."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "forceinline": True, "_nrt": False}
    return cast(Function, numba.njit(**_OPTIONS, **options)(function))


def is_cached(function: Any) -> bool:
    """Whether a compiled function is loaded or has machine code on disk, so that calling it will be quick."""
    cache = function._cache
    return bool(function.signatures or (isinstance(cache, _Cache) and cache._cache_file._load_index()))
