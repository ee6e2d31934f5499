"""When two values of a category are the same, however their files spelt them."""

import hashlib
import re
from typing import Any

import numpy as np
import pandas as pd

MISSING = -1  # in a category of numbers, since NaN equals nothing; in one of text it is ""


def identities(column: np.ndarray) -> np.ndarray:
    """A number for each value. The code 00123 is the number 123, and TRUE is true; other words are hashed."""
    if column.dtype.kind not in "UO":
        return column
    codes, words = pd.factorize(column)
    return np.array([*map(_identity, words), MISSING], np.int64)[codes]


def _identity(value: Any) -> int:
    word = str(value) or str(MISSING)
    if re.fullmatch(r"[-+]?\d{1,30}", word) and abs(int(word)) < 2**63:
        return int(word)
    word = word.lower() if word.lower() in ("true", "false") else word
    return int.from_bytes(hashlib.blake2b(word.encode(errors="replace"), digest_size=8).digest(), signed=True)
