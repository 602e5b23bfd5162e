"""Kernel arrays as a Numba type: a pointer and its extents.

NumPy arrays in Numba count references and test every index for being negative; these do neither.
"""

import operator
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, make_attribute_wrapper, models, register_model

from starfold_gpu.engines.language import row_width
from starfold_gpu.engines.numba_lanes import (
    INT32,
    Vector,
    convert,
    extend,
    holds_in_any,
    lane_bits,
    shuffle,
)

INT64 = ir.IntType(64)


class View(types.Type):
    def __init__(self, dtype: Any, ndim: int, size: int = 0) -> None:
        self.dtype, self.ndim = dtype, ndim
        self.size = size  # of a local array; 0 where only known at run time
        super().__init__(f"View({dtype}, {ndim}, {size})")


@register_model(View)
class ViewModel(models.StructModel):
    def __init__(self, manager: Any, view: View) -> None:
        shape = types.UniTuple(types.int64, view.ndim)
        super().__init__(manager, view, [("data", types.CPointer(view.dtype)), ("shape", shape)])


make_attribute_wrapper(View, "shape", "shape")


def make_view(builder: Any, pointer: Any, extents: Sequence[Any]) -> Any:
    return cgutils.make_anonymous_struct(builder, [pointer, cgutils.pack_array(builder, extents)])


def _locate(builder: Any, view: Any, indices: Sequence[Any]) -> tuple[Any, list[Any]]:
    """The address at some leading indices, and the extents of the axes that remain."""
    extents = cgutils.unpack_tuple(builder, builder.extract_value(view, 1))
    offset = INT64(0)
    for axis, extent in enumerate(extents):
        offset = builder.mul(offset, extent)
        if axis < len(indices):
            offset = builder.add(offset, indices[axis])
    return builder.gep(builder.extract_value(view, 0), [offset]), extents[len(indices) :]


def _index_types(index: Any) -> Any:
    return types.UniTuple(types.int64, len(index) if isinstance(index, types.BaseTuple) else 1)


def _indices(context: Any, builder: Any, value: Any, index: Any) -> list[Any]:
    if isinstance(index, types.BaseTuple):
        value = context.cast(builder, value, index, _index_types(index))
        return cgutils.unpack_tuple(builder, value)
    return [context.cast(builder, value, index, types.int64)]


def _get_item(view: View, index: Any) -> Any:
    remaining = view.ndim - len(_index_types(index))

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address, extents = _locate(builder, values[0], _indices(context, builder, values[1], index))
        return make_view(builder, address, extents) if remaining else builder.load(address)

    return (View(view.dtype, remaining) if remaining else view.dtype)(view, index), generate


def _set_item(view: View, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address, _ = _locate(builder, values[0], _indices(context, builder, values[1], index))
        builder.store(convert(context, builder, values[2], value, view.dtype), address)
        return context.get_dummy_value()

    return (
        (types.none(view, index, value), generate)
        if len(_index_types(index)) == view.ndim
        else None
    )


extend(operator.getitem, _get_item, (View, types.Integer), (View, types.BaseTuple))
extend(
    operator.setitem,
    _set_item,
    (View, types.Integer, types.Type),
    (View, types.BaseTuple, types.Type),
)


def _span(builder: Any, view: Any, indices: Sequence[Any], count: int) -> Any:
    """A pointer to `count` consecutive elements, as one vector."""
    address, _ = _locate(builder, view, indices)
    element = view.type.elements[0].pointee
    return builder.bitcast(address, ir.VectorType(element, count).as_pointer())


def _concatenate(builder: Any, vectors: Sequence[Any]) -> Any:
    while len(vectors) > 1:
        padded = [*vectors, vectors[-1]]
        both = range(2 * vectors[0].type.count)
        vectors = [
            shuffle(builder, padded[i], padded[i + 1], both) for i in range(0, len(vectors), 2)
        ]
    return vectors[0]


def _private_array(times: int, filled: bool) -> Any:
    @intrinsic(prefer_literal=True)
    def allocate(_: Any, size: Any, value: Any) -> Any:
        dtype, count = types.unliteral(value), size.literal_value * times

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            pointer = cgutils.alloca_once(builder, context.get_value_type(dtype), size=count)
            for index in range(count if filled else 0):
                builder.store(values[1], builder.gep(pointer, [INT64(index)]))
            return make_view(builder, pointer, [INT64(count)])

        return View(dtype, 1, count)(size, dtype), generate

    return allocate


@intrinsic
def _append(_: Any, buffer: View, size: Any, vector: Vector, wanted: Vector) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        builder.store(values[2], _locate(builder, values[0], [values[1]])[0])
        return builder.add(values[1], builder.zext(holds_in_any(builder, values[3]), INT64))

    return types.int64(buffer, types.int64, vector, wanted), generate


@intrinsic
def _count_into(_: Any, counts: View, bins: Vector, wanted: Vector) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> None:
        for lane in map(INT32, range(bins.lanes)):
            with builder.if_then(builder.extract_element(values[2], lane)):
                index = builder.sext(builder.extract_element(values[1], lane), INT64)
                address, _ = _locate(builder, values[0], [index])
                builder.store(builder.add(builder.load(address), INT32(1)), address)

    return types.none(counts, bins, wanted), generate


@intrinsic
def _enqueue(_: Any, queue: View, size: Any, vector: Vector, wanted: Vector) -> Any:
    # Without AVX-512, LLVM's own compressing store would branch on every lane.
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        end, bits = values[1], lane_bits(builder, values[3])
        for lane in range(vector.lanes):
            address, _ = _locate(builder, values[0], [end])
            builder.store(builder.extract_element(values[2], INT32(lane)), address)
            end = builder.add(end, builder.and_(builder.lshr(bits, INT64(lane)), INT64(1)))
        return end

    return types.int64(queue, types.int64, vector, wanted), generate


@intrinsic
def _store(_: Any, view: View, first: Any, vector: Vector) -> Any:
    target = Vector(view.dtype, vector.lanes)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        converted = convert(context, builder, values[2], vector, target)
        builder.store(converted, _span(builder, values[0], [values[1]], vector.lanes), align=4)

    return types.none(view, types.int64, vector), generate


def _transpose_blocks(builder: Any, parts: Sequence[Any]) -> Sequence[Any]:
    """De-interleave two or four vectors within blocks of four values: for four, a transposition.

    Every SIMD instruction set does each of these shuffles in one cheap instruction.
    """
    lanes = parts[0].type.count
    evens = [block + pick for block in range(0, lanes, 4) for pick in (0, 2, lanes, lanes + 2)]
    for _ in range(len(parts).bit_length() - 1):
        parts = [
            shuffle(builder, parts[i], parts[i + 1], [pick + parity for pick in evens])
            for parity in (0, 1)
            for i in range(0, len(parts), 2)
        ]
    return parts


def _transpose(builder: Any, pieces: Sequence[Any]) -> Sequence[Any]:
    """From one short vector per lane to one vector of all lanes per position in the short ones."""
    width = pieces[0].type.count
    per_block = 4 // width
    blocks = [pieces[i : i + per_block] for i in range(0, len(pieces), per_block)]
    parts = [
        _concatenate(builder, [piece for block in blocks[part::width] for piece in block])
        for part in range(width)
    ]
    return _transpose_blocks(builder, parts)


def _read_rows(builder: Any, axes: int, out: Any, table: Any, rows: Sequence[Any]) -> None:
    """Hardware gathers fetch one value at a time. Transposing pieces of rows is faster."""
    for begin in range(0, axes, 4):
        width, pieces = 4 if axes - begin > 2 else 2, []
        for row in rows:
            offset = builder.add(builder.mul(row, INT64(row_width(axes))), INT64(begin))
            pieces.append(builder.load(_span(builder, table, [INT64(0), offset], width), align=4))
        for axis, vector in zip(range(begin, axes), _transpose(builder, pieces), strict=False):
            builder.store(vector, _locate(builder, out, [INT64(axis)])[0])


@intrinsic
def _gather_rows(_: Any, out: View, table: View, rows: View, first: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> None:
        listed = []
        for lane in range(out.dtype.lanes):
            address, _ = _locate(builder, values[2], [builder.add(values[3], INT64(lane))])
            listed.append(builder.zext(builder.load(address), INT64))
        _read_rows(builder, out.size, values[0], values[1], listed)

    return types.none(out, table, rows, types.int64), generate


@intrinsic
def _load_rows(_: Any, out: View, table: View, first: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> None:
        rows = [builder.add(values[2], INT64(lane)) for lane in range(out.dtype.lanes)]
        _read_rows(builder, out.size, values[0], values[1], rows)

    return types.none(out, table, types.int64), generate


@intrinsic
def _store_rows(_: Any, table: View, first: Any, columns: View) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> None:
        for begin in range(0, columns.size, 4):
            axes = [INT64(min(begin + i, columns.size - 1)) for i in range(4)]
            vectors = [builder.load(_locate(builder, values[2], [axis])[0]) for axis in axes]
            parts, width = _transpose_blocks(builder, vectors), min(4, row_width(columns.size))
            for lane in range(columns.dtype.lanes):
                part, block = parts[lane % 4], lane - lane % 4
                offset = INT64(lane * row_width(columns.size) + begin)
                span = _span(builder, values[0], [values[1], offset], width)
                builder.store(shuffle(builder, part, part, range(block, block + width)), span, 4)

    return types.none(table, types.int64, columns), generate


@intrinsic
def _prefetch(_: Any, table: View, row: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> None:
        address = builder.bitcast(_locate(builder, values[0], [values[1]])[0], cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [address.type, INT32, INT32, INT32])
        hint = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(hint, [address, INT32(0), INT32(3), INT32(1)])  # to read, and keep, as data

    return types.none(table, types.int64), generate


def _atomic(operation: str) -> Any:
    @intrinsic
    def atomic(_: Any, view: Any, index: Any, value: Any) -> Any:
        def generate(_: Any, builder: Any, __: Any, values: Any) -> None:
            address, _ = _locate(builder, values[0], [values[1]])
            builder.atomic_rmw(operation, address, values[2], "monotonic")

        return types.none(View(types.int64, 1), types.int64, types.int64), generate

    return atomic


@intrinsic
def is_raised(_: Any, flag_address: Any) -> Any:
    """Read an int32 flag that another thread may set at any moment."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        flag = builder.load_atomic(builder.inttoptr(values[0], INT32.as_pointer()), "monotonic", 4)
        return builder.icmp_signed("!=", flag, INT32(0))

    return types.boolean(types.int64), generate


def of_width(lanes: int) -> dict[str, Any]:
    @intrinsic
    def load(_: Any, view: View, first: Any) -> Any:
        def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
            return builder.load(_span(builder, values[0], [values[1]], lanes), align=4)

        return Vector(view.dtype, lanes)(view, types.int64), generate

    return {"load": load, "buffer": _private_array(lanes, filled=False)}


BUILTINS = {
    "local": _private_array(1, filled=True),
    "scratch": _private_array(1, filled=False),
    "shared": _private_array(1, filled=False),
    "append": _append,
    "count_into": _count_into,
    "enqueue": _enqueue,
    "store": _store,
    "gather_rows": _gather_rows,
    "load_rows": _load_rows,
    "store_rows": _store_rows,
    "prefetch": _prefetch,
    "atomic_add": _atomic("add"),
    "atomic_min": _atomic("min"),
}
