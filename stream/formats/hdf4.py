"""Telling whether an HDF4 file is whole. The library opens one that is not, and fails only at the missing parts."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from kernelcore.errors import DataError

SIGNATURE = b"\x0e\x03\x13\x01"
_BLOCK = struct.Struct(">HI")  # the number of descriptors that follow, and where the next block is
_DESCRIPTOR = struct.Struct(">HHii")
_UNUSED_TAG = 1
_SPECIAL_TAGS = range(0x4000, 0x8000)  # of elements that begin with a code for how they are stored
_STORED_ELSEWHERE = b"\0\2"


class _Element(NamedTuple):
    tag: int
    reference: int
    offset: int  # -1 if it was never written
    length: int


def refuse_incomplete(path: Path) -> None:
    """Compare the size of a file with where its descriptors say that its elements are."""
    with path.open("rb") as file:
        try:
            elements = [each for each in _elements(file) if each.tag != _UNUSED_TAG and each.offset > 0]
        except struct.error:
            raise DataError("cut short or damaged: the list of HDF4 elements is incomplete") from None
        size = file.seek(0, os.SEEK_END)
        if size < (implied := max((each.offset + each.length for each in elements), default=0)):
            raise DataError(f"cut short: it has {size:,} of the {implied:,} bytes that its descriptors imply")
        special = (each.offset for each in elements if each.tag in _SPECIAL_TAGS)
        # The library would read whichever local file such an element names.
        if any(os.pread(file.fileno(), 2, offset) == _STORED_ELSEWHERE for offset in special):
            raise DataError("keeps data in other files, which are not read; gather them with HDF4's hrepack")


def _elements(file: BinaryIO) -> Iterator[_Element]:
    position = len(SIGNATURE)
    while position:
        file.seek(position)
        count, following = _BLOCK.unpack(file.read(_BLOCK.size))
        if 0 < following <= position:
            raise DataError("damaged: the list of HDF4 elements runs in a circle")
        fields = struct.unpack(f"{count * _DESCRIPTOR.size}s", file.read(count * _DESCRIPTOR.size))[0]
        yield from map(_Element._make, _DESCRIPTOR.iter_unpack(fields))
        position = following
