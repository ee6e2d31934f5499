"""Sixteen numbers handled as one, for compiled code.

A cell's rows are a few vectors long. At that length the compiler's own vectoriser spends more on run-time checks
and remainders than on arithmetic, and it cannot vectorise a search for the largest element at all. LLVM maps these
lanes onto whatever registers the processor has. Lanes support + - * / with each other and with scalars.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from kernelcore.jit.decorators import compiled, inlined

intrinsic: Callable[..., Any] = extending.intrinsic

WIDTH = 16
_INDEX = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), WIDTH))


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX, WIDTH), order))


def _vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments as vectors of the result's type, with scalars repeated in every lane."""
    lanes, vectors = signature.return_type, []
    for kind, value in zip(signature.args, values, strict=True):
        if not isinstance(kind, _Lanes):
            scalar = context.cast(builder, value, kind, lanes.dtype)
            blank = ir.Constant(context.get_value_type(lanes), ir.Undefined)
            value = _shuffle(builder, builder.insert_element(blank, scalar, _INDEX(0)), [0] * WIDTH)
        vectors.append(value)
    return vectors


def _elementwise(emit: Callable[..., Any], *kinds: Any) -> Any:
    lanes = {kind for kind in kinds if isinstance(kind, _Lanes)}
    if len(lanes) != 1:
        return None
    return lanes.pop()(*kinds), lambda context, builder, *call: emit(builder, *_vectors(context, builder, *call))


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), context.get_value_type(_Lanes(kind.dtype)).as_pointer())


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """array[start : start + WIDTH] of a contiguous array, unchecked."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=array.dtype.bitwidth // 8)

    return (_Lanes(array.dtype)(array, types.intp), emit) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Set array[start : start + WIDTH] of a contiguous array, unchecked."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=array.dtype.bitwidth // 8)

    return (types.void(array, types.intp, _Lanes(array.dtype)), emit) if array.layout == "C" else None


@intrinsic
def spread(_: Any, scalar: Any) -> Any:
    """One number in every lane."""
    return _Lanes(scalar)(scalar), lambda *call: _vectors(*call)[0]


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane: `then` if a > b else `otherwise`."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)

    return _elementwise(emit, a, b, then, otherwise)


def _reduction(combine: Callable[..., Any], lanes: Any) -> Any:
    """Combine the halves of a vector, then their halves, until one number is left."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vector = values[0]
        for step in (8, 4, 2, 1):
            vector = combine(builder, vector, _shuffle(builder, vector, [lane ^ step for lane in range(WIDTH)]))
        return builder.extract_element(vector, _INDEX(0))

    return lanes.dtype(lanes), emit


@intrinsic
def largest(_: Any, lanes: Any) -> Any:
    """The largest of the lanes."""
    return _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b), lanes)


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes."""
    return _reduction(lambda builder, a, b: builder.fadd(a, b), lanes)


@intrinsic
def at_least(_: Any, a: Any, b: Any) -> Any:
    """An integer with a bit set for each lane in which a >= b."""
    lanes = a if isinstance(a, _Lanes) else b

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        mask = builder.fcmp_ordered(">=", *_vectors(context, builder, lanes(a, b), values))
        return builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), context.get_value_type(types.intp))

    return types.intp(a, b), emit


@intrinsic
def first_lane(_: Any, mask: Any) -> Any:
    """The lowest lane set in a mask that is not zero; `mask &= mask - 1` then clears it."""
    return types.intp(types.intp), lambda context, builder, _, values: builder.cttz(values[0], cgutils.false_bit)


def _define_operator(instruction: str, *spellings: Any) -> None:
    """As one instruction. With `overload`, Numba would compile a function for each pair of operand types."""

    def result(a: Any, b: Any) -> _Lanes | None:
        lanes = {kind for kind in (a, b) if isinstance(kind, _Lanes)}
        return lanes.pop() if len(lanes) == 1 else None

    def emit(context: Any, builder: Any, *call: Any) -> Any:
        return getattr(builder, instruction)(*_vectors(context, builder, *call), flags=["contract"])

    for spelling in spellings:
        extending.type_callable(spelling)(lambda _: result)
        for operands in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
            extending.lower_builtin(spelling, *operands)(emit)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul)
_define_operator("fdiv", operator.truediv)


@inlined
def padded(count: int) -> int:
    """The least multiple of WIDTH that holds `count`."""
    return (count + WIDTH - 1) & -WIDTH


@compiled
def aligned_empty(rows: int, width: int, like: np.ndarray) -> np.ndarray:
    """An uninitialised matrix that starts on a cache line; a load across two lines costs double."""
    flat = np.empty(rows * width + WIDTH, like.dtype)
    skip = (64 - np.int64(flat.ctypes.data) % 64) % 64 // flat.itemsize
    return flat[skip : skip + rows * width].reshape(rows, width)


@inlined
def larger(a: Any, b: Any) -> Any:
    return if_greater(a, b, a, b)


@inlined
def add_scaled(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    """target += factor * source, for rows of padded length."""
    for start in range(0, len(target), WIDTH):
        store(target, start, load(target, start) + load(source, start) * factor)


@inlined
def keep_larger(best: Any, starts: Any, values: Any, start: int) -> tuple[Any, Any]:
    """One step of a search for the largest element: per lane, the best so far and where its vector starts."""
    return larger(values, best), if_greater(values, best, start, starts)


@inlined
def winner(best: Any, starts: Any) -> tuple[int, float]:
    """The index and value that a search by `keep_larger` has found. `best` holds no NaN."""
    value = largest(best)
    lane = first_lane(at_least(best, value))
    return _lane(starts, lane) + lane, value


@intrinsic
def _lane(_: Any, lanes: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.fptosi(builder.extract_element(*values), context.get_value_type(types.intp))

    return types.intp(lanes, types.intp), emit
