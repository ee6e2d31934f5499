"""Writing a figure in the format that its name asks for."""

from pathlib import Path
from typing import TYPE_CHECKING

from kernelcore.errors import UsageError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = ("png", "pdf", "svg", "jpg", "jpeg", "webp")


def check_picture(path: Path) -> str:
    """Return the format that the suffix of `path` names, or refuse the path."""
    if (kind := path.suffix.lower().removeprefix(".")) not in _FORMATS:
        raise UsageError(f"{path} must end in one of .{', .'.join(_FORMATS)}")
    return kind


def save_picture(figure: "Figure", path: Path, dpi: int = 110) -> None:
    """Write the figure so that `path` is never seen half written."""
    from stream.formats.publish import publishing

    with publishing(path) as temporary:
        figure.savefig(temporary, format=check_picture(path), dpi=dpi)
