"""HDF4, through pyhdf. The variables are its scientific data sets (SDS) and the fields of its tables (Vdata)."""

import contextlib
import functools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kernelcore.errors import DataError
from stream.formats.extras import importing_extra
from stream.formats.hdf4 import refuse_incomplete
from stream.readers.containers.arrays.catalogue import CataloguedContainer, dimension_sizes, finder
from stream.readers.containers.container import MAY_DIVIDE, Variable
from stream.readers.containers.typed import join_characters

with importing_extra("hdf4"):
    from pyhdf.error import HDF4Error
    from pyhdf.HDF import HDF
    from pyhdf.SD import SD, SDC
    from pyhdf.VS import VS

_TYPES = {
    SDC.UCHAR8: "u1",
    SDC.INT8: "i1",
    SDC.UINT8: "u1",
    SDC.INT16: "i2",
    SDC.UINT16: "u2",
    SDC.INT32: "i4",
    SDC.UINT32: "u4",
    SDC.FLOAT32: "f4",
    SDC.FLOAT64: "f8",
}
# The classes of the tables in which the library keeps its own affairs.
_INTERNAL = re.compile(r"Attr0\.0|DimVal0\.\d|SDSVar|CoordVar|RIATTR.*|_HDF_.*")
# The MODIS land temperature products spell this formula out, and are packed by it.
_PACKED_AS_CF = re.compile(r"\* *scale_factor *\+ *add_offset")
# Other MODIS land products divide these fractions by a scale_factor such as 10000, and do not say so.
_FRACTIONS = re.compile(r"(?i)reflectance|NDVI|EVI2?")
_POWERS_OF_TEN = [10**power for power in range(1, 7)]  # by which TRMM and others divide, against HDF4's rule


class _Array(NamedTuple):
    """An SDS, as `SD.datasets` lists it."""

    dimensions: tuple[str, ...]
    shape: tuple[int, ...]
    type: int
    number: int


class _Field(NamedTuple):
    table: str
    reference: int  # of the table
    records: int
    name: str
    type: int
    order: int  # the number of values, or of characters, in a record


@contextlib.contextmanager
def open_hdf4(path: Path) -> Iterator["Hdf4Container"]:
    refuse_incomplete(path)
    try:
        with contextlib.ExitStack() as stack:
            arrays = SD(str(path))
            stack.callback(arrays.end)
            file = HDF(str(path))
            stack.callback(file.close)
            tables = VS(file)
            stack.callback(tables.end)
            yield Hdf4Container(arrays, tables)
    except HDF4Error as error:
        raise _damaged(error) from None


class Hdf4Container(CataloguedContainer):
    """A field is `table/field`, and also goes by its own name where nothing else has that."""

    kind = "hdf4"

    def __init__(self, arrays: SD, tables: VS) -> None:
        self._arrays = arrays
        self._tables = tables
        self.attributes = _Attributes(arrays, arrays.info()[1])
        listed = {name: _Array(*about) for name, about in arrays.datasets().items()}
        self._dimensions = _dimensions_by_size(list(listed.values()))
        numeric = (each for each in listed.values() if each.type != SDC.CHAR8)
        self._dimensions_of_numbers = {dimension for each in numeric for dimension in each.dimensions}
        describers = {name: functools.partial(self._describe_array, name, each) for name, each in listed.items()}
        fields = list(_fields(tables))
        uses = Counter([*listed, *(field.name for field in fields)])
        self._other_names = {}
        for field in fields:
            path = f"{field.table}/{field.name}"
            name = field.name if uses[field.name] == 1 else path
            describers[name] = functools.partial(self._describe_field, name, field)
            self._other_names[path] = describers[name]
            if sum(other.reference == field.reference for other in fields) == 1:
                self._other_names[field.table] = describers[name]
        super().__init__(describers)

    def _describer(self, name: str) -> Callable[[], Variable] | None:
        return super()._describer(name) or finder(self._other_names)(name)

    def _sizes(self, names: tuple[str, ...], shape: tuple[int, ...]) -> dict[str, int]:
        """A dimension without a name of its own is taken for the file's first one of that size."""
        unused = {size: [name for name in self._dimensions.get(size, []) if name not in names] for size in shape}
        known = [
            name if _is_named(name) else unused[size].pop(0) if unused[size] else None
            for name, size in zip(names, shape, strict=True)
        ]
        return dimension_sizes(known, shape)

    @contextlib.contextmanager
    def _selected(self, array: _Array) -> Iterator[Any]:
        """An SDS that is let go before its file is; pyhdf would do that whenever it is collected."""
        selected = self._arrays.select(array.number)
        try:
            yield selected
        finally:
            selected.endaccess()

    def _describe_array(self, name: str, array: _Array) -> Variable:
        with self._selected(array) as selected:
            attributes = dict(_Attributes(selected, selected.info()[4]))
        sizes = self._sizes(array.dimensions, array.shape)
        is_text = array.type == SDC.CHAR8 and len(sizes) > 1
        is_spelt_out = is_text and array.dimensions[-1] not in self._dimensions_of_numbers  # or else flags

        def load(index: tuple[int | slice, ...]) -> np.ndarray:
            index = (*index, *[slice(None)] * (len(array.shape) - len(index)))
            starts = [0 if isinstance(each, slice) else int(each) for each in index]
            counts = [size if isinstance(each, slice) else 1 for each, size in zip(index, array.shape, strict=True)]
            try:
                with self._selected(array) as selected:
                    block = selected.get(starts, counts).reshape(counts)
            except ValueError as error:  # pyhdf's word for a read that failed
                raise _damaged(error) from None
            block = block[(*(each if isinstance(each, slice) else 0 for each in index), ...)]
            if is_text:
                return join_characters(block if is_spelt_out else block[..., None])
            return block.view("i1") if array.type == SDC.CHAR8 else block

        if is_spelt_out:
            sizes.popitem()
        about = _as_cf(attributes, np.dtype(_TYPES.get(array.type, "i1")))
        return Variable(name, sizes, about, load, is_text, is_coordinate=array.dimensions == (name,))

    def _describe_field(self, name: str, field: _Field) -> Variable:
        is_text = field.type == SDC.CHAR8 and field.order > 1
        shape = (field.records,) if is_text or field.order == 1 else (field.records, field.order)
        dtype = np.dtype(object if is_text else _TYPES.get(field.type, "u1"))
        with _attached(self._tables, field.reference) as table:
            stated = table.attrinfo() | table.field(field.name).attrinfo()
        attributes = {key: _typed(value, kind) for key, (kind, _, value, _) in stated.items()}

        def load(index: Any) -> np.ndarray:
            with _attached(self._tables, field.reference) as table:
                table.setfields(field.name)
                values = [value.strip() if is_text else value for (value,) in table.read(field.records)]
            return np.array(values, dtype)[(*index, ...)]

        return Variable(name, self._sizes(("",) * len(shape), shape), _as_cf(attributes, dtype), load, is_text)


class _Attributes(Mapping[str, Any]):
    """The attributes of a file or an SDS, read when asked for, since pyhdf is slow over a product's long metadata."""

    def __init__(self, owner: Any, count: int) -> None:
        self._owner = owner
        self._numbers = {owner.attr(number).info()[0]: number for number in range(count)}

    def __getitem__(self, name: str) -> Any:
        attribute = self._owner.attr(self._numbers[name])
        return _typed(attribute.get(), attribute.info()[1])

    def __iter__(self) -> Iterator[str]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)


def _damaged(error: Exception) -> DataError:
    return DataError(f"damaged, or uses a part of HDF4 that pyhdf lacks ({error})")


def _typed(value: Any, kind: int) -> Any:
    """An attribute in the type that it has in the file, so that a fill value of -999.9 equals the stored one."""
    return value.rstrip("\0 ") if isinstance(value, str) else np.array(value, _TYPES.get(kind))[()]


def _is_named(dimension: str) -> bool:
    return bool(dimension) and not dimension.startswith("fakeDim")


def _dimensions_by_size(arrays: list[_Array]) -> dict[int, list[str]]:
    """The named dimensions of each size, those along the track first: they lead the arrays with several."""
    axes = [
        (len(array.shape) == 1, axis, name, size)
        for array in arrays
        for axis, (name, size) in enumerate(zip(array.dimensions, array.shape, strict=True))
        if _is_named(name)
    ]
    names: dict[int, dict[str, None]] = {}
    for *_, name, size in sorted(axes, key=lambda axis: axis[:2]):
        names.setdefault(size, {})[name] = None
    return {size: list(each) for size, each in names.items()}


@contextlib.contextmanager
def _attached(tables: VS, reference: int) -> Iterator[Any]:
    table = tables.attach(reference)
    try:
        yield table
    finally:
        table.detach()


def _fields(tables: VS) -> Iterator[_Field]:
    for table_name, table_class, reference, records, *_ in tables.vdatainfo():
        if not _INTERNAL.fullmatch(table_class):
            with _attached(tables, reference) as table:
                listed = table.fieldinfo()
            yield from (_Field(table_name, reference, records, *about[:3]) for about in listed)


def _as_cf(attributes: dict[str, Any], dtype: np.dtype) -> dict[str, Any]:
    """Restate HDF4's conventions as CF's. Its packing is `scale_factor * (stored - add_offset)`."""
    about = {"_default_fill": True} | attributes
    scale = attributes.get("scale_factor", 1.0)
    offset = attributes.get("add_offset")
    if _FRACTIONS.fullmatch(str(attributes.get("units"))) and isinstance(scale, np.number) and scale > 1:
        scale = about["scale_factor"] = 1 / float(scale)
    spells_cf = any(isinstance(text, str) and _PACKED_AS_CF.search(text) for text in attributes.values())
    if isinstance(scale, np.number) and scale in _POWERS_OF_TEN and not spells_cf:
        about[MAY_DIVIDE] = True
    if isinstance(offset, np.number) and isinstance(scale, float | np.number) and not spells_cf:
        # Through their shortest decimals, since 0.01 in single precision stands for 0.01.
        about["add_offset"] = -float(str(scale)) * float(str(offset))
    # Producers give unsigned data a signed range, or signed bytes of flags the range 0 to -1.
    for name in ("valid_range", "_FillValue"):
        stated = np.asarray(about.get(name, ""))
        if dtype.kind == "u" and stated.dtype == f"i{dtype.itemsize}":
            about[name] = stated.view(dtype)[()]
        elif dtype.kind == stated.dtype.kind == "i" and stated.size == 2 and stated[0] >= 0 > stated[1]:
            about["_Unsigned"] = "true"
    return about
