"""The one way in which this project compiles a function."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from kernelcore.jit.cache import is_cached as is_cached
from kernelcore.jit.cache import our_locators

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough freedom to vectorise sums, while NaN and infinity keep their meaning.
_ANY_ORDER = {"reassoc", "contract", "nsz", "arcp"}
# Code that may be reordered is reordered anew in each caller, and which copy runs depends on whether it was compiled
# or loaded from disk. Thinning promises the same bits either way, so it may only fuse products with sums.
_WRITTEN_ORDER = {"contract"}

# These wrap a constant argument, for whose very value Numba would otherwise compile the callee again.
any_int: Any = np.int64
any_bool: Any = np.bool_


def _dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    freedom = _WRITTEN_ORDER if function.__module__.startswith("thinning.") else _ANY_ORDER
    options |= {"nogil": True, "error_model": "numpy", "fastmath": freedom, "no_cfunc_wrapper": True}
    return numba.njit(**options)(function)


def _cached(function: Function, **options: Any) -> Function:
    dispatcher = _dispatcher(function, **options)
    with our_locators(), contextlib.suppress(RuntimeError):  # with nowhere to write, each process compiles
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def compiled(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the machine code on disk where there is a writable place."""
    return _cached(function)


def lean(function: Function) -> Function:
    """Like `compiled`, for a hot function that allocates nothing: it then counts no references to its arrays."""
    return _cached(function, _nrt=False)


def inlined(function: Function) -> Function:
    """Compile a small helper that allocates nothing into its callers, so that their loops can be vectorised."""
    return cast(Function, _dispatcher(function, no_cpython_wrapper=True, forceinline=True, _nrt=False))
