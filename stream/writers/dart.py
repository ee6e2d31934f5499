"""DART's observation sequence, in ASCII.

A row that was read from a sequence is written as a copy of its own record, and any other row gets a new record. The
records that pass through are added, and all are merged in order of time.
"""

import functools
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from stream.formats import obs_seq
from stream.originals import ORIGINAL, Originals
from stream.settings.output import OutputSettings
from stream.writers import dart_copied_records, dart_new_records
from thinning.observations import DIMENSION

# A granule that is cut into chunks has its input copied from for each of them.
_parse = functools.lru_cache(maxsize=1)(obs_seq.parse)


def check(dataset: xr.Dataset, settings: OutputSettings) -> None:
    """Refuse what DART has no type, place or error for."""
    (dart_copied_records if ORIGINAL in dataset.variables else dart_new_records).check(dataset, settings)


def write(parts: Sequence[tuple[xr.Dataset, OutputSettings]], path: Path, originals: Originals) -> None:
    inputs = {key: _parse(original.content) for key, original in originals.items()}
    sequences = _without_repeats([inputs[key].take(original.passing) for key, original in originals.items()])
    for dataset, settings in parts:
        if ORIGINAL in dataset.variables:
            sequences += dart_copied_records.sequences(dataset, inputs)
        elif dataset.sizes[DIMENSION]:
            sequences.append(dart_new_records.sequence(dataset, settings))
    keeps_copies = all(settings.dart_copies for _, settings in parts)
    whole = obs_seq.merged([obs_seq.with_usual_fields(each, others=keeps_copies) for each in sequences])
    with path.open("wb") as file:
        obs_seq.write(whole, file)


def excerpt(content: bytes, records: np.ndarray) -> bytes:
    """A sequence of some of the records of another."""
    obs_seq.write(_parse(content).take(records), file := io.BytesIO())
    return file.getvalue()


def _without_repeats(sequences: list[obs_seq.ObsSequence]) -> list[obs_seq.ObsSequence]:
    """Leave out the records that an earlier input has too, which the filter would otherwise count twice."""
    if len(sequences) < 2:
        return sequences
    is_new = ~pd.concat(map(_identities, sequences)).duplicated().to_numpy()
    shares = np.split(is_new, np.cumsum([len(sequence.records) for sequence in sequences])[:-1])
    return [sequence.take(np.flatnonzero(share)) for sequence, share in zip(sequences, shares, strict=True)]


def _identities(sequence: obs_seq.ObsSequence) -> pd.DataFrame:
    """The type, time, place and value of each record, and how many before it in its own file have the same."""
    records = sequence.records
    table = pd.DataFrame(sequence.places()).assign(
        type=[sequence.types.get(kind, kind) for kind in records["kind"]],
        seconds=records["seconds"].to_numpy(),
        value=sequence.fields()[:, sequence.copies.index(obs_seq.OBSERVATION)],
    )
    return table.assign(earlier=table.groupby(list(table), sort=False, dropna=False).cumcount())
