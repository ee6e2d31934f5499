"""`tsvr compile`."""

import time
from typing import Any


def command() -> None:
    """Compile the solvers now, so that the first thinning starts at once.

    Run it when building an image, or before sending jobs to a cluster. The machine code is kept beside the package, or
    in NUMBA_CACHE_DIR if that is set, and serves processors of this machine's kind.
    """
    start = time.perf_counter()
    import thinning
    from thinning.evaluation.comparison import analysis
    from thinning.method_table import METHODS
    from tsvr.printing.progress import progress_bar
    from tsvr.printing.summary import as_text

    variants: list[dict[str, Any]] = [*({"method": method} for method in METHODS), {"tolerance": 0.1}]
    with progress_bar("Compiling") as advance:
        for done, variant in enumerate(variants, 1):
            thinning.warm_up(thinning.Settings.checked(variant))
            advance(done / len(variants))
        analysis.warm_up()
    print(as_text([("compiled", f"every thinning method in {time.perf_counter() - start:.1f} s")]))
