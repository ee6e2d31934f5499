"""Keep the truth and the rivals' errors on disk, since no change to tsvr can alter them."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

FOLDER = Path.home() / ".cache" / "tsvr-cycling"
_DEPENDS_ON = ("atmosphere", "satellite", "assimilation", "experiment", "rivals")


def cached(key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Compute an array once. Any edit to the modules that it may depend on starts afresh."""
    code = "".join(Path(__file__).with_stem(module).read_text() for module in _DEPENDS_ON)
    path = FOLDER / f"{hashlib.sha256((code + key).encode()).hexdigest()[:24]}.npy"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        np.save(unfinished := path.with_suffix(".part.npy"), compute())
        unfinished.replace(path)
    return np.load(path)
