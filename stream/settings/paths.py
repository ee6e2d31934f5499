"""A setting that names a file or a folder."""

import os
from typing import Annotated

from pydantic import BeforeValidator

# Held as text, since it is also written into job scripts and stored settings.
PathText = Annotated[str, BeforeValidator(lambda path: os.fspath(path) if isinstance(path, os.PathLike) else path)]
