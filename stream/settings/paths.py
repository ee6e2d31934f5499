"""Settings that name files or folders."""

import os
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

# Held as text, since it is also written into job scripts and stored settings.
PathText = Annotated[str, BeforeValidator(lambda path: os.fspath(path) if isinstance(path, os.PathLike) else path)]


def _absolute(place: str) -> str:
    """A worker or a later run may have another working folder. Not pathlib, which raises on an unknown user."""
    if not place:
        raise ValueError("a path cannot be empty")
    return place if "://" in place else os.path.abspath(os.path.expanduser(place))  # noqa: PTH100, PTH111


# One path or URL, or a list of them. Commas do not separate paths, since a name may hold one.
Paths = Annotated[
    tuple[Annotated[PathText, AfterValidator(_absolute)], ...],
    BeforeValidator(lambda paths: [paths] if isinstance(paths, str | os.PathLike) else paths),
]
