"""Reading the values of fields, and keeping those that will be wanted again."""

import contextlib
from collections.abc import Callable, Iterator

import cachetools

from stream import netcdf
from stream.feeds.sources import Source
from stream.forecast.catalogue import reading
from stream.forecast.fields import Decoded, Field

Decode = Callable[[Field], Decoded]
FIELDS_BYTES = 1 << 30  # about 250 global fields at a quarter of a degree
_MOST_OPEN = 8


def _new_cache() -> cachetools.LRUCache:
    return cachetools.LRUCache(FIELDS_BYTES, getsizeof=lambda field: field.values.nbytes)


_REMEMBERED = _new_cache()


@contextlib.contextmanager
def decoding(*, remember: bool) -> Iterator[Decode]:
    """Gives a function that decodes a field. With `remember`, fields stay in memory for later granules too.

    Files stay open meanwhile, since opening one costs more than reading a field.
    """
    open_files: set[Source] = set()

    @cachetools.cached(_REMEMBERED if remember else _new_cache(), key=lambda field: field, lock=netcdf.LOCK)
    def decode(field: Field) -> Decoded:
        entry = field.entry
        with reading(entry.source):
            if entry.source not in open_files:
                if len(open_files) == _MOST_OPEN:
                    stack.close()
                    open_files.clear()
                stack.enter_context(entry.keep_open())
                open_files.add(entry.source)
            return entry.decode(field.time_index, field.level_index)

    # Closed apart from any error, which an open file would otherwise report as its own damage.
    stack = contextlib.ExitStack()
    try:
        yield decode
    finally:
        stack.close()
        if not remember:
            decode.cache_clear()
