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
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}

# These wrap a constant argument, for whose very value Numba would otherwise compile the callee again.
any_int: Any = np.int64
any_bool: Any = np.bool_


def _cached(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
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
    options: dict[str, Any] = {"no_cpython_wrapper": True, "forceinline": True, "_nrt": False}
    return cast(Function, numba.njit(**_OPTIONS, **options)(function))
