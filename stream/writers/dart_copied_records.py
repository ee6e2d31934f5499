"""DART records for the rows that were read from a sequence: their own, with only what the thinning changed replaced."""

import math
from collections.abc import Iterator

import numpy as np
import xarray as xr

from kernelcore.errors import UsageError
from stream.formats import obs_seq
from stream.formats.obs_seq import ObsSequence
from stream.originals import NO_RECORD, ORIGINAL, RECORDS
from stream.settings.output import OutputSettings
from stream.writers import assimilation
from stream.writers.assimilation import numbers_in
from thinning.companions import BACKGROUND, ERROR
from thinning.observations import DIMENSION, value_names
from thinning.settings import Settings


def check(dataset: xr.Dataset, settings: OutputSettings) -> None:
    """Refuse what cannot be done to a record that has its type and its extra lines already."""
    if named := settings.dart_types.keys() & set(value_names(dataset)):
        raise UsageError(f"--dart-type: {min(named)} comes from an observation sequence, and keeps its type")
    if obs_seq.INSTRUMENT in dataset.variables and _are_means(dataset):
        name = value_names(dataset)[0]
        raise UsageError(f"a mean cannot have the extra lines of {name}; use another method, or other types with --var")


def sequences(dataset: xr.Dataset, inputs: dict[int, ObsSequence]) -> Iterator[ObsSequence]:
    """The records of the rows, as a sequence for each input that has some."""
    keys = dataset.variables[ORIGINAL].values
    for key in dict.fromkeys(keys.tolist()):
        rows = dataset.isel({DIMENSION: keys == key})
        edited = []
        for name, coordinate in zip(value_names(rows), RECORDS, strict=False):
            having = rows.isel({DIMENSION: rows.variables[coordinate].values != NO_RECORD})
            edited.append(_edited(inputs[key].take(having.variables[coordinate].values), having, name))
        together = obs_seq.merged(edited)
        yield together._replace(records=together.records.sort_index())  # as in the input, where V follows its U


def _edited(sequence: ObsSequence, rows: xr.Dataset, name: str) -> ObsSequence:
    """One variable's records, one for each row, with the row's value, error and quality mark."""
    sequence = obs_seq.with_usual_fields(sequence)
    stated = sequence.fields()
    wanted = stated.copy()
    records = sequence.records
    if _are_means(rows):
        # The other copies belong to the one observation that lent its record.
        wanted[:, : len(sequence.copies)] = obs_seq.MISSING
        if (prior := obs_seq.prior_mean_copy(sequence)) is not None:
            wanted[:, prior] = np.nan_to_num(numbers_in(rows, BACKGROUND.of(name)), nan=obs_seq.MISSING)
        seconds = assimilation.row_seconds(rows).astype(np.int64) - obs_seq.time_shift(sequence)
        records = records.assign(place=_places(sequence, rows), seconds=seconds)
    wanted[:, 0] = numbers_in(rows, name)
    data_qc = len(sequence.copies)
    wanted[:, data_qc] = assimilation.quality_marks(rows, stated[:, data_qc])
    fields = list(map(_with_numbers, records["fields"], stated.tolist(), wanted.tolist()))

    variance = numbers_in(rows, ERROR.of(name)) ** 2
    variance = np.where(np.isnan(variance), records["variance"], variance)
    is_same = np.isclose(variance, records["variance"], rtol=1e-12, atol=0)
    is_same &= (records["seconds"] == sequence.records["seconds"]).to_numpy()
    endings = [
        ending if same else (obs_seq.extra_lines(ending) + b"\n" + obs_seq.ending_of(seconds, new)).lstrip(b"\n")
        for ending, same, seconds, new in zip(
            records["ending"], is_same, records["seconds"].tolist(), variance.tolist(), strict=True
        )
    ]
    return sequence._replace(records=records.assign(fields=fields, ending=endings, variance=variance))


def _are_means(rows: xr.Dataset) -> bool:
    return Settings.model_validate_json(rows.attrs.get("thinning_settings", "{}")).traits.averages


def _with_numbers(text: bytes, stated: list[float], wanted: list[float]) -> bytes:
    """Replace the numbers that have changed. The others keep their spelling, and so does one that is NaN now."""
    changed = zip(text.split(), stated, wanted, strict=True)
    return b"\n".join(word if old == new or math.isnan(new) else b"%r" % new for word, old, new in changed)


def _places(sequence: ObsSequence, rows: xr.Dataset) -> list[bytes]:
    """Where the rows are, on the vertical coordinate that their records have."""
    _, _, level, code = sequence.places().T
    for name, kind in {"pressure": obs_seq.PRESSURE, "height": obs_seq.HEIGHT, "depth": obs_seq.HEIGHT}.items():
        if name in rows.variables:
            level = np.where(code == kind, numbers_in(rows, name), level)
    return obs_seq.places_of(numbers_in(rows, "lon"), numbers_in(rows, "lat"), level, code)
