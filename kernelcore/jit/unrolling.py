"""Stop LLVM from unrolling loops whose length it does not know.

Ours are a few vectors long, so that gains nothing, and it is a quarter of the time that compiling takes. The option
holds for the whole process, so it is set only once one of our functions has to be compiled, not when one is loaded.
"""

import functools

from llvmlite import binding
from numba.core import compiler


@functools.cache
def _stop_unrolling() -> None:
    binding.set_option("tsvr", "-unroll-runtime=false")


class WithoutUnrolling(compiler.Compiler):
    """Numba's own compiler, which sets that option first."""

    def define_pipelines(self) -> list:
        _stop_unrolling()
        return super().define_pipelines()
