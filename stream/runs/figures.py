"""The figures of a thinned granule that `status` and the metrics give, under a bounded number of names."""

import collections
import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np
import xarray as xr

from stream.formats.ioda_names import split_channel
from stream.ledger.tasks import DepartureSums
from stream.pipeline import Chunk
from thinning.observations import value_names
from thinning.result.departures import STAGES, Departures
from thinning.result.misfits import overall_misfit

MOST_VARIABLES = 32  # of one granule


def misfits(chunks: list[Chunk], thinned: list[xr.Dataset]) -> dict[str, float]:
    """The RMS misfit of each variable."""
    labels = _labels(thinned)
    squares: dict[str, list[float]] = collections.defaultdict(list)
    for part in sorted({chunk.part for chunk in chunks}):
        of_part = (kept for chunk, kept in zip(chunks, thinned, strict=True) if chunk.part == part)
        for name, misfit in overall_misfit(*of_part).items():
            if name in labels:
                squares[labels[name]] += [misfit**2] if math.isfinite(misfit) else []
    return {label: math.sqrt(sum(each) / len(each)) if each else math.nan for label, each in squares.items()}


def departures(thinned: list[xr.Dataset]) -> Iterator[DepartureSums]:
    """The sums over each variable's departures, in the input and among the kept rows."""
    labels = _labels(thinned)
    pooled: dict[tuple[str, str, str], np.ndarray] = collections.defaultdict(lambda: np.zeros(3))
    for stage, rows in itertools.product(STAGES, thinned):
        for name in filter(labels.__contains__, value_names(rows)):
            if figures := Departures.read(variable := rows.variables[name], stage):
                key = (labels[name], str(variable.attrs.get("units", "")), stage)
                pooled[key] += figures.size * np.array([1, figures.mean, figures.rms**2])
    for key, (count, total, squares) in pooled.items():
        if count:
            yield DepartureSums(*key, int(count), float(total), float(squares))


def _labels(thinned: Iterable[xr.Dataset]) -> dict[str, str]:
    """The name under which each variable is reported. Of too many, the channels of a quantity share its name."""
    names = dict.fromkeys(name for rows in thinned for name in value_names(rows))
    labels = {name: split_channel(name)[0] if len(names) > MOST_VARIABLES else name for name in names}
    reported = set(list(dict.fromkeys(labels.values()))[:MOST_VARIABLES])
    return {name: label for name, label in labels.items() if label in reported}
