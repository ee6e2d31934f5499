"""Loading ecCodes, which reads both BUFR and GRIB and comes with an extra."""

import functools
import os
from pathlib import Path
from typing import Any, TextIO

from kernelcore.errors import UsageError


def load_eccodes(format_name: str) -> Any:
    """The library, with its log silenced. If it is missing, the error names the extra for "BUFR" or "GRIB"."""
    try:
        import eccodes
    except (ImportError, RuntimeError):
        raise UsageError(f"reading {format_name} needs ecCodes: pip install 'tsvr[{format_name.lower()}]'") from None
    # ecCodes would print its own account of each fault that is also raised as an error.
    eccodes.codes_context_set_logging(_nowhere())
    return eccodes


@functools.cache
def _nowhere() -> TextIO:
    """Kept open for good, since ecCodes holds on to it."""
    return Path(os.devnull).open("w")
