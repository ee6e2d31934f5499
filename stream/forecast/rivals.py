"""Refusing a field that two files both claim to hold, such as an ensemble's mean and its unlabelled spread."""

import functools
from collections.abc import Iterable, Mapping

import numpy as np

from kernelcore.errors import DataError
from stream.forecast.decoding import decode_anew
from stream.forecast.fields import Field

_PACKING_ERROR = 0.01  # of a field's range: how far a copy may differ, as after coarse packing
_VERDICTS_REMEMBERED = 4096


def refuse_rivals(fields: Iterable[Field], rivals: Mapping[Field, list[Field]]) -> None:
    """Nothing says which of two files is the forecast, so each rival of these fields must be a copy."""
    for field in fields:
        for rival in rivals.get(field, ()):
            if not _is_copy(field, rival):
                raise DataError(
                    f"{field.entry.source.path} and {rival.entry.source.path} hold different values of "
                    f"{field.entry.name} for the same run, time and grid; name only the forecast's files in --forecast"
                )


@functools.lru_cache(_VERDICTS_REMEMBERED)
def _is_copy(field: Field, rival: Field) -> bool:
    ours, theirs = decode_anew(field).values, decode_anew(rival).values
    if ours.shape != theirs.shape:
        return False
    spread = np.fmax.reduce(ours) - np.fmin.reduce(ours)
    return not (np.abs(ours - theirs) > _PACKING_ERROR * spread).any()
