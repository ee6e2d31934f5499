"""Settings that name files or folders."""

import os
from typing import Annotated

from pydantic import BeforeValidator

# Held as text, since it is also written into job scripts and stored settings.
PathText = Annotated[str, BeforeValidator(lambda path: os.fspath(path) if isinstance(path, os.PathLike) else path)]
# One path or a list of them. Commas do not separate paths, since a name may hold one.
Paths = Annotated[
    tuple[PathText, ...], BeforeValidator(lambda paths: [paths] if isinstance(paths, str | os.PathLike) else paths)
]
