"""The one way in which this project compiles a function."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import typeof_impl

from kernelcore.jit.cache import is_cached as is_cached
from kernelcore.jit.cache import our_locators

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough freedom to vectorise sums, while NaN and infinity keep their meaning.
_ANY_ORDER = {"reassoc", "contract", "nsz", "arcp"}
# Code that may be reordered is reordered anew in each caller, and which copy runs depends on whether it was compiled
# or loaded from disk. Thinning promises the same bits either way, so it may only fuse products with sums.
_WRITTEN_ORDER = {"contract"}
_IN_WRITTEN_ORDER = (  # modules
    "thinning.",
    "kernelcore.kernels.two_scales",
    "kernelcore.solvers.elimination",
    "kernelcore.solvers.kriging",
    "kernelcore.solvers.ridge",
    "kernelcore.solvers.smo",
)

# These wrap a constant argument, for whose very value Numba would otherwise compile the callee again.
any_int: Any = np.int64
any_bool: Any = np.bool_


def _dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    freedom = _WRITTEN_ORDER if function.__module__.startswith(_IN_WRITTEN_ORDER) else _ANY_ORDER
    options |= {"nogil": True, "error_model": "numpy", "fastmath": freedom, "no_cfunc_wrapper": True}
    return numba.njit(**options)(function)


class Compiled:
    """A function that is compiled on first use, in one form for Python and in another for compiled callers.

    Only the first needs a place on disk, and code to convert its arguments, which for a large named tuple takes
    longer to compile than the function does. The second becomes part of its caller.
    """

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        functools.update_wrapper(self, function)
        self.for_python = _dispatcher(function, **options)
        self.for_compiled = _dispatcher(function, no_cpython_wrapper=True, **options)
        with our_locators(), contextlib.suppress(RuntimeError):  # with nowhere to write, each process compiles
            self.for_python.enable_caching()

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.for_python(*arguments, **named)


@typeof_impl.register(Compiled)
def _as_seen_by_compiled_code(function: Compiled, context: Any) -> Any:
    return typeof_impl(function.for_compiled, context)


def compiled(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the machine code on disk where there is a writable place."""
    return cast(Function, Compiled(function))


def lean(function: Function) -> Function:
    """Like `compiled`, for a hot function that allocates nothing: it then counts no references to its arrays."""
    return cast(Function, Compiled(function, _nrt=False))


def inlined(function: Function) -> Function:
    """Compile a small helper that allocates nothing into its callers, so that their loops can be vectorised."""
    return cast(Function, _dispatcher(function, no_cpython_wrapper=True, forceinline=True, _nrt=False))
