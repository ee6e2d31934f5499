"""Reading a TOML file, for settings and profiles alike."""

import tomllib
from pathlib import Path
from typing import Any

from kernelcore.errors import UsageError


def read_toml(path: Path) -> dict[str, Any]:
    """The tables of a file. Whatever is wrong with it is a `UsageError` that names it."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None
