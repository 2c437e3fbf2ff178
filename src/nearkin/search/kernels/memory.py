"""Pointers for kernels: flat, unchecked indexing that costs one instruction."""

from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

Pointer: TypeAlias = Any

CACHE_LINE = 64


def call_llvm(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    """Emit a call to one of LLVM's own functions."""
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def element_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit the address named by the first two arguments: an array or pointer, and an offset."""
    source, offset = arguments[:2]
    if isinstance(signature.args[0], types.Array):
        source = context.make_array(signature.args[0])(context, builder, source).data
    return builder.gep(source, [offset], inbounds=True)


@intrinsic
def at(_: Any, source: Any, offset: Any) -> Any:
    """A pointer `offset` elements into a contiguous array, or past another pointer."""
    return types.CPointer(source.dtype)(source, types.intp), element_address


@intrinsic
def reinterpret(_: Any, pointer: Any, dtype: Any) -> Any:
    """The same address, holding elements of another type."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(dtype.dtype)(pointer, dtype), emit


@intrinsic(prefer_literal=True)
def stack(_: Any, dtype: Any, count: Any) -> Any:
    """Room for a constant number of elements, until the calling function returns."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        room = cgutils.alloca_once(builder, context.get_data_type(dtype.dtype), count.literal_value)
        room.align = CACHE_LINE
        return room

    return types.CPointer(dtype.dtype)(dtype, count), emit


@intrinsic
def viewed(_: Any, pointer: Any, count: Any, like: Any) -> Any:
    """A 1-D array over `count` elements, typed as `like`, or writable if that is None."""
    kind = types.Array(pointer.dtype, 1, "C") if like == types.none else like

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        size = context.get_constant(types.intp, pointer.dtype.bitwidth // 8)
        context.populate_array(
            array,
            data=arguments[0],
            shape=[arguments[1]],
            strides=[size],
            itemsize=size,
            meminfo=None,
        )
        return array._getvalue()

    return kind(pointer, types.intp, like), emit


@intrinsic
def share(_: Any, value: Any) -> Any:
    """A pointer to a copy of a named tuple, which is far cheaper to pass on than its fields."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        room = cgutils.alloca_once(builder, context.get_data_type(value))
        context.pack_value(builder, value, arguments[0], room)
        return room

    return types.CPointer(value)(value), emit


def _prefetching(*, writing: bool) -> Any:
    def operation(_: Any, source: Any, offset: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = element_address(context, builder, signature, arguments)
            access, keep, data = (cgutils.int32_t(flag) for flag in (int(writing), 3, 1))
            address = builder.bitcast(address, cgutils.voidptr_t)
            call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, access, keep, data)
            return context.get_dummy_value()

        return types.none(source, types.intp), emit

    return intrinsic(operation)


# Start loading the cache line of an element. Any offset is safe.
prefetch = _prefetching(writing=False)
prefetch_to_write = _prefetching(writing=True)


def caller_of(callee: Any) -> Any:
    """An intrinsic `call(address, arguments)` for callbacks with the signature `callee`."""

    def call(_: Any, address: Any, arguments: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            passed = cgutils.unpack_tuple(builder, values[1])
            returns = context.get_value_type(callee.return_type)
            kind = ir.FunctionType(returns, [value.type for value in passed])
            return builder.call(builder.inttoptr(values[0], kind.as_pointer()), passed)

        return callee.return_type(types.intp, types.Tuple(callee.args)), emit

    return intrinsic(call)
