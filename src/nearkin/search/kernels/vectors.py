"""A Numba type for a fixed number of lanes, and portable operations on it.

LLVM splits a vector over as many registers as the CPU needs. Arithmetic and comparisons use the
usual operators, lane by lane, and a scalar on the right stands for itself in every lane. Each
operation rounds once, as IEEE 754 says; only `multiply_add` may fuse.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from nearkin.search.kernels.memory import call_llvm, element_address

Vector: TypeAlias = Any


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def shuffle(builder: Any, first: Any, lanes: Any, second: Any = None) -> Any:
    """Emit a vector of the given lanes, numbered through `first` and then `second`."""
    order = ir.Constant(ir.VectorType(cgutils.int32_t, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, first if second is None else second, order)


def concatenated(builder: Any, pieces: list[Any]) -> Any:
    """Emit one vector from 1, 2, 4 or more of the same type."""
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [shuffle(builder, a, range(2 * a.type.count), b) for a, b in pairs]
    return pieces[0]


def _repeat(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, 1), ir.Undefined)
    return shuffle(builder, builder.insert_element(empty, scalar, cgutils.int32_t(0)), [0] * lanes)


def as_vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    vector = signature.args[0]
    return [
        value
        if isinstance(kind, VectorType)
        else _repeat(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _define(operation: Any, emit: Callable[..., Any], *, compares: bool = False) -> None:
    def typer(left: Any, right: Any) -> Any:
        if isinstance(left, VectorType) and (right == left or isinstance(right, types.Number)):
            return VectorType(types.boolean, left.lanes) if compares else left
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        is_float = isinstance(signature.args[0].dtype, types.Float)
        return emit(builder, is_float, *as_vectors(context, builder, signature, values))

    type_callable(operation)(lambda _: typer)
    lower_builtin(operation, VectorType, types.Any)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, is_float, a, b: getattr(builder, "f" * is_float + name)(a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, is_float, a, b: (
        builder.fcmp_ordered(symbol, a, b) if is_float else builder.icmp_signed(symbol, a, b)
    )


def choosing(symbol: str) -> Callable[..., Any]:
    compare = _comparison(symbol)
    return lambda builder, is_float, a, b: builder.select(compare(builder, is_float, a, b), a, b)


def _power(builder: Any, _: bool, base: Any, exponent: Any) -> Any:
    return call_llvm(builder, f"llvm.pow.{_suffix(base.type)}", base.type, base, exponent)


def minimum(a: Vector, b: Vector) -> Vector:
    """The smaller of each pair of lanes, or `b` where either is NaN."""
    raise NotImplementedError("only kernels can call this")


def maximum(a: Vector, b: Vector) -> Vector:
    """The larger of each pair of lanes, or `b` where either is NaN."""
    raise NotImplementedError("only kernels can call this")


def differs(a: Vector, b: Vector) -> Vector:
    """Where integer lanes are not equal."""
    raise NotImplementedError("only kernels can call this")


_define(operator.add, _arithmetic("add"))
_define(operator.sub, _arithmetic("sub"))
_define(operator.mul, _arithmetic("mul"))
_define(operator.truediv, _arithmetic("div"))
_define(operator.and_, _arithmetic("and_"))
_define(operator.or_, _arithmetic("or_"))
_define(operator.pow, _power)
_define(operator.lt, _comparison("<"), compares=True)
_define(operator.le, _comparison("<="), compares=True)
_define(operator.gt, _comparison(">"), compares=True)
_define(differs, _comparison("!="), compares=True)
_define(minimum, choosing("<"))
_define(maximum, choosing(">"))


def _elementwise(name: str) -> Any:
    def operation(_: Any, vector: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
            kind = values[0].type
            return call_llvm(builder, f"llvm.{name}.{_suffix(kind)}", kind, *values)

        return vector(vector), emit

    return intrinsic(operation)


absolute = _elementwise("fabs")
square_root = _elementwise("sqrt")
rounded = _elementwise("rint")


def _reduction(combine: Callable[..., Any], of_integers: str) -> Any:
    """Combine the upper half of the lanes into the lower half, until one lane is left."""

    def operation(_: Any, vector: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
            value, is_float = values[0], isinstance(vector.dtype, types.Float)
            if not is_float:  # the order cannot matter, and LLVM's own is quicker
                name = f"llvm.vector.reduce.{of_integers}.{_suffix(value.type)}"
                return call_llvm(builder, name, value.type.element, value)
            while (half := value.type.count // 2) > 0:
                low, high = (shuffle(builder, value, range(i, i + half)) for i in (0, half))
                value = combine(builder, is_float, low, high)
            return builder.extract_element(value, cgutils.int32_t(0))

        return vector.dtype(vector), emit

    return intrinsic(operation)


total = _reduction(_arithmetic("add"), "add")
smallest = _reduction(choosing("<"), "smin")
largest = _reduction(choosing(">"), "smax")


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, fused where the CPU can: for filters only, never for a final distance."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, operands = values[0].type, as_vectors(context, builder, signature, values)
        return call_llvm(builder, f"llvm.fmuladd.{_suffix(kind)}", kind, *operands)

    return a(a, b, c), emit


@intrinsic(prefer_literal=True)
def splat(_: Any, scalar: Any, lanes: Any) -> Any:
    """One value in every lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return _repeat(builder, values[0], lanes.literal_value)

    return VectorType(types.unliteral(scalar), lanes.literal_value)(scalar, lanes), emit


@intrinsic(prefer_literal=True)
def lane_numbers(_: Any, lanes: Any) -> Any:
    """0, 1, 2 and so on, as int32."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = VectorType(types.int32, lanes.literal_value)

    def emit(context: Any, *_: Any) -> Any:
        return ir.Constant(context.get_value_type(vector), list(range(vector.lanes)))

    return vector(lanes), emit


@intrinsic(prefer_literal=True)
def load(_: Any, source: Any, offset: Any, lanes: Any) -> Any:
    """Consecutive elements of a contiguous array or pointer, from a flat offset."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = VectorType(source.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = element_address(context, builder, signature, values)
        kind = context.get_value_type(vector)
        return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)

    return vector(source, types.intp, lanes), emit


@intrinsic
def load_where(_: Any, source: Any, offset: Any, mask: Any) -> Any:
    """Like `load`, but lanes outside the mask are zero and their memory is not touched."""
    vector = VectorType(source.dtype, mask.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(vector)
        address = element_address(context, builder, signature, values)
        address = builder.bitcast(address, kind.as_pointer())
        name, alignment = f"llvm.masked.load.{_suffix(kind)}.p0", cgutils.int32_t(1)
        return call_llvm(builder, name, kind, address, alignment, values[2], kind(None))

    return vector(source, types.intp, mask), emit


@intrinsic
def store(_: Any, target: Any, offset: Any, vector: Any) -> Any:
    """The inverse of `load`."""
    if target.dtype != vector.dtype:
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = element_address(context, builder, signature, values)
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none(target, types.intp, vector), emit


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Each lane's value in another type. A float must fit the integer type it is cut to."""
    source, target = vector.dtype, dtype.dtype

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if source == target:
            return values[0]
        if isinstance(source, types.Float):
            grows = target.bitwidth > source.bitwidth
            name = ("fptrunc", "fpext")[grows] if isinstance(target, types.Float) else "fptosi"
        elif isinstance(target, types.Float):
            name = "sitofp" if source.signed else "uitofp"
        else:
            grows = target.bitwidth > source.bitwidth
            name = ("zext", "sext")[source.signed] if grows else "trunc"
        return getattr(builder, name)(values[0], context.get_value_type(signature.return_type))

    return VectorType(target, vector.lanes)(vector, dtype), emit


@intrinsic
def view(_: Any, vector: Any, dtype: Any) -> Any:
    """The same bits, read as lanes of another type."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(signature.return_type))

    lanes = vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth
    return VectorType(dtype.dtype, lanes)(vector, dtype), emit


@intrinsic
def keep(_: Any, vector: Any, mask: Any, other: Any) -> Any:
    """`vector` in the lanes of the mask, and `other` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen, condition, rest = as_vectors(context, builder, signature, values)
        return builder.select(condition, chosen, rest)

    return vector(vector, mask, other), emit


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A comparison's lanes as the bits of an integer, lane 0 lowest."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def shift_in_signs(_: Any, integers: Any, source: Any) -> Any:
    """Each lane shifted left by one, with the sign bit of `source` as its lowest bit."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        kind = values[0].type
        operands = values[0], builder.bitcast(values[1], kind), kind([1] * kind.count)
        return call_llvm(builder, f"llvm.fshl.{_suffix(kind)}", kind, *operands)

    return integers(integers, source), emit


def _bit_count(name: str, *flags: Any) -> Any:
    def operation(_: Any, integer: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
            return call_llvm(builder, f"llvm.{name}.i64", values[0].type, *values, *flags)

        return types.int64(types.int64), emit

    return intrinsic(operation)


count_bits = _bit_count("ctpop")
lowest_bit = _bit_count("cttz", cgutils.true_bit)


@intrinsic
def float_bits(_: Any, value: Any) -> Any:
    """A float32's bits. Those of non-negative floats are in the same order as the floats."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.bitcast(values[0], cgutils.int32_t)

    return types.int32(types.float32), emit


@intrinsic
def bits_float(_: Any, value: Any) -> Any:
    """The inverse of `float_bits`."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.bitcast(values[0], ir.FloatType())

    return types.float32(types.int32), emit
