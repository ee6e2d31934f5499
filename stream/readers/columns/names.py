"""The names that source variables get in a dataset."""

import re
import unicodedata
from collections.abc import Collection

from stream.formats.ioda_names import FROM_IODA
from stream.readers.columns.conventions import leaf
from thinning.companions import COMPANIONS, companion_names
from thinning.observations import DIMENSION, PLACE_COLUMNS

_RESERVED = {*PLACE_COLUMNS, DIMENSION, "count", "kept", "reason"}


def column_name(source: str, taken: Collection[str], kind: str) -> str:
    """A name that CF allows and that means nothing else in the dataset."""
    name = FROM_IODA.get(leaf(source), leaf(source)) if "/" in source or kind == "bufr" else source
    if kind == "bufr":
        rank = re.match(r"#([2-9]|\d\d+)#", source)
        name = re.sub(r"(?<=[a-z])(?=[A-Z0-9])", "_", name).lower() + (f"_{rank[1]}" if rank else "")
    name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    name = re.sub(r"\W+", "_", name).strip("_")[:200]
    if not name[:1].isalpha():
        name = f"value_{name}".rstrip("_")
    while name in _RESERVED or name in taken or any(other in taken for other in _relatives(name)):
        name += "_value"
    return name


def _relatives(name: str) -> list[str]:
    """The names of its companions, and of the variable whose companion it would be."""
    return [*companion_names(name), *(name.removesuffix(companion.suffix) for companion in COMPANIONS)]
