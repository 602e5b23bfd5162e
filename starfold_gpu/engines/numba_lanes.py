"""SIMD vectors as a Numba type, so that a kernel's formula is vectorised by construction."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

# A rule maps argument types to a signature and the code that implements it, or to None.
Rule = Callable[..., tuple[Any, Callable[..., Any]] | None]

INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def extend(operation: Any, rule: Rule, *patterns: tuple[Any, ...]) -> None:
    """Teach Numba an operator. `numba.extending.overload` would compile a function per use."""

    class Typing(AbstractTemplate):
        def generic(self, arguments: Sequence[Any], _: Any) -> Any:
            if not any(all(map(isinstance, arguments, pattern)) for pattern in patterns):
                return None
            found = rule(*map(types.unliteral, arguments))
            return found and found[0]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        found = rule(*signature.args)
        assert found is not None
        return found[1](context, builder, signature, values)

    infer_global(operation)(Typing)
    for pattern in patterns:
        lower_builtin(operation, *pattern)(lower)


def element_of(value_type: Any) -> Any:
    return value_type.dtype if isinstance(value_type, Vector) else types.unliteral(value_type)


def shaped_like(value_type: Any, dtype: Any) -> Any:
    return Vector(dtype, value_type.lanes) if isinstance(value_type, Vector) else dtype


def shuffle(builder: Any, first: Any, second: Any, picks: Sequence[int]) -> Any:
    mask = ir.Constant(ir.VectorType(INT32, len(picks)), list(picks))
    return builder.shuffle_vector(first, second, mask)


def _common_type(*operands: Any) -> Any:
    """The type that operands meet in. Floats must match: CUDA would widen them silently."""
    elements = {element_of(operand) for operand in operands}
    if len(elements) > 1 and not all(isinstance(e, types.Integer) for e in elements):
        raise TypeError(f"operands of one type are needed, not {operands}")
    vectors = [operand for operand in operands if isinstance(operand, Vector)]
    return max(vectors or elements, key=lambda found: getattr(element_of(found), "bitwidth", 1))


def convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    if not isinstance(source, Vector):
        value = context.cast(builder, value, source, element_of(target))
        if not isinstance(target, Vector):
            return value
        one = builder.insert_element(context.get_value_type(target)(None), value, INT32(0))
        return shuffle(builder, one, one, [0] * target.lanes)
    if source == target:
        return value
    widens = target.dtype.bitwidth > source.dtype.bitwidth
    instruction = {
        (True, True): builder.fpext if widens else builder.fptrunc,
        (True, False): builder.fptosi,
        (False, True): builder.sitofp,
        (False, False): builder.sext if widens else builder.trunc,
    }[isinstance(source.dtype, types.Float), isinstance(target.dtype, types.Float)]
    return instruction(value, context.get_value_type(target))


def _elementwise(emit: Callable[..., Any], *, result: Any = None) -> Rule:
    """A rule that brings its operands to their common type, then calls `emit` on them."""

    def rule(*operands: Any) -> Any:
        common = _common_type(*operands)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(values, signature.args, strict=True)
            converted = [convert(context, builder, *pair, common) for pair in pairs]
            return emit(builder, isinstance(element_of(common), types.Float), *converted)

        return shaped_like(common, result or element_of(common))(*operands), generate

    return rule


def _instruction(for_integers: str, for_floats: str = "") -> Callable[..., Any]:
    return lambda builder, real, a, b: getattr(builder, for_floats if real else for_integers)(a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, real: bool, a: Any, b: Any) -> Any:
        return (builder.fcmp_ordered if real else builder.icmp_signed)(symbol, a, b)

    return emit


def _extreme(symbol: str) -> Rule:
    compare = _comparison(symbol)
    return _elementwise(lambda b, real, x, y: b.select(compare(b, real, x, y), x, y))


def _llvm_function(name: str) -> Rule:
    def emit(builder: Any, _: bool, *values: Any) -> Any:
        kind = values[0].type
        is_vector = isinstance(kind, ir.VectorType)
        suffix = f"v{kind.count}{kind.element.intrinsic_name}" if is_vector else kind.intrinsic_name
        signature = ir.FunctionType(kind, [kind] * len(values))
        callee = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
        return builder.call(callee, values)

    return _elementwise(emit)


def _register_operators() -> None:
    operands = ((Vector, Vector), (Vector, types.Number), (types.Number, Vector))
    for name, emit in {
        "add": _instruction("add", "fadd"),
        "sub": _instruction("sub", "fsub"),
        "mul": _instruction("mul", "fmul"),
        "truediv": _instruction("", "fdiv"),
        "and": _instruction("and_"),
        "or": _instruction("or_"),
        "lshift": _instruction("shl"),
        "rshift": _instruction("ashr"),
    }.items():
        for spelling in (f"__{name}__", f"__i{name}__"):
            extend(getattr(operator, spelling), _elementwise(emit), *operands)
    symbols = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
    for name, symbol in symbols.items():
        rule = _elementwise(_comparison(symbol), result=types.boolean)
        extend(getattr(operator, name), rule, *operands)


_register_operators()


def _cast(dtype: Any) -> Any:
    @intrinsic
    def cast(_: Any, value: Any) -> Any:
        target = shaped_like(value, dtype)
        return target(value), lambda c, b, s, values: convert(c, b, values[0], value, target)

    return cast


def _reinterpret(source: Any, dtype: Any) -> Any:
    @intrinsic
    def reinterpret(_: Any, value: Any) -> Any:
        target = shaped_like(value, dtype)

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            narrowed = convert(context, builder, values[0], value, shaped_like(value, source))
            return builder.bitcast(narrowed, context.get_value_type(target))

        return target(value), generate

    return reinterpret


@intrinsic
def _where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    common = _common_type(a, b)
    if isinstance(condition, Vector):
        common = shaped_like(condition, element_of(common))

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        chosen = convert(context, builder, values[1], a, common)
        return builder.select(values[0], chosen, convert(context, builder, values[2], b, common))

    return common(condition, a, b), generate


def lane_bits(builder: Any, condition: Any) -> Any:
    bits = builder.bitcast(condition, ir.IntType(condition.type.count))
    return builder.zext(bits, ir.IntType(64))


def holds_in_any(builder: Any, condition: Any) -> Any:
    if not isinstance(condition.type, ir.VectorType):
        return condition
    return cgutils.is_not_null(builder, lane_bits(builder, condition))


@intrinsic
def _any_lane(_: Any, condition: Any) -> Any:
    return types.boolean(condition), lambda c, builder, s, values: holds_in_any(builder, values[0])


@intrinsic
def _count_lanes(_: Any, condition: Vector) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.ctpop(lane_bits(builder, values[0]))

    return types.int64(condition), generate


@intrinsic
def _first_lane(_: Any, condition: Vector) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.cttz(lane_bits(builder, values[0]), cgutils.true_bit)

    return types.int64(condition), generate


def _reduction(operation: str) -> Any:
    @intrinsic
    def reduce(_: Any, vector: Vector) -> Any:
        def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
            name = f"llvm.vector.reduce.{operation}.v{vector.lanes}i32"
            signature = ir.FunctionType(INT32, [ir.VectorType(INT32, vector.lanes)])
            callee = cgutils.get_or_insert_function(builder.module, signature, name)
            return builder.call(callee, values)

        return types.int32(vector), generate

    return reduce


@intrinsic
def _in_lane(_: Any, vector: Vector, lane: Any) -> Any:
    return vector.dtype(vector, lane), lambda c, b, s, values: b.extract_element(*values)


@intrinsic
def _shift_lanes(_: Any, before: Vector, vector: Vector) -> Any:
    picks = range(vector.lanes - 1, 2 * vector.lanes - 1)
    return vector(vector, vector), lambda c, b, s, values: shuffle(b, values[0], values[1], picks)


def of_width(lanes: int) -> dict[str, Any]:
    """The builtins that make vectors out of nothing, and so must be told how wide."""

    @intrinsic
    def each_lane(_: Any, value: Any) -> Any:
        vector = Vector(element_of(value), lanes)
        return vector(value), lambda c, b, s, values: convert(c, b, values[0], value, vector)

    @intrinsic
    def lane_numbers(_: Any) -> Any:
        numbers = ir.Constant(ir.VectorType(INT32, lanes), list(range(lanes)))
        return Vector(types.int32, lanes)(), lambda *_: numbers

    return {"LANES": lanes, "each_lane": each_lane, "lane_numbers": lane_numbers}


CASTS = {
    getattr(np, name): _cast(getattr(types, name))
    for name in ("float32", "float64", "int32", "int64")
}
BUILTINS = {
    "min": intrinsic(lambda _, a, b: _extreme("<")(a, b)),
    "max": intrinsic(lambda _, a, b: _extreme(">")(a, b)),
    "fma": intrinsic(lambda _, a, b, c: _llvm_function("fma")(a, b, c)),
    "sqrt": intrinsic(lambda _, a: _llvm_function("sqrt")(a)),
    "where": _where,
    "float_bits": _reinterpret(types.float32, types.int32),
    "bits_float": _reinterpret(types.int32, types.float32),
    "any_lane": _any_lane,
    "count_lanes": _count_lanes,
    "first_lane": _first_lane,
    "least_lane": _reduction("smin"),
    "sum_lanes": _reduction("add"),
    "in_lane": _in_lane,
    "shift_lanes": _shift_lanes,
    "sync_lanes": intrinsic(lambda _: (types.none(), lambda c, *_: c.get_dummy_value())),
    "IN_WARP": False,
    "unrolled": range,
}
