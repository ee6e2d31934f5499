"""Reading the values of fields, and keeping those that will be wanted again."""

from collections.abc import Callable

import cachetools

from stream import netcdf
from stream.forecast.catalogue import reading
from stream.forecast.fields import Decoded, Field

Decode = Callable[[Field], Decoded]
FIELDS_BYTES = 1 << 30  # about 250 global fields at a quarter of a degree


def new_decoder() -> Decode:
    """A function that decodes a field, and remembers those that it used last for as long as it lives."""
    remembered: cachetools.LRUCache = cachetools.LRUCache(FIELDS_BYTES, getsizeof=lambda field: field.values.nbytes)
    return cachetools.cached(remembered, key=lambda field: field, lock=netcdf.LOCK)(decode_anew)


def decode_anew(field: Field) -> Decoded:
    """Read a field, and do not remember it."""
    with reading(field.entry.source):
        return field.entry.decode(field.time_index, field.level_index)


decoded = new_decoder()  # for the life of the process, so that a worker decodes a field once
