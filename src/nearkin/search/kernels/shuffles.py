"""Vector operations that move values between lanes: sorting and transposing."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nearkin.search.kernels.vectors import VectorType, as_vectors, choosing, concatenated, shuffle


@intrinsic
def insert_sorted(_: Any, ascending: Any, value: Any) -> Any:
    """Ascending non-negative integers with one more in its place, and without the largest."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        old, new = as_vectors(context, builder, signature, values)
        shifted = shuffle(
            builder, old, [ascending.lanes, *range(ascending.lanes - 1)], old.type(None)
        )
        return choosing("<")(builder, False, old, choosing(">")(builder, False, shifted, new))

    return ascending(ascending, value), emit


@intrinsic
def least_half(_: Any, integers: Any) -> Any:
    """The smaller half of the lanes, ascending, by a bitonic network: it has no branch."""
    half = integers.lanes // 2

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        def merged(vector: Any, run: int) -> Any:
            """Sort each bitonic run of lanes: the even runs upwards, and the odd ones downwards."""
            lanes, gap = range(vector.type.count), run // 2
            while gap:
                other = shuffle(builder, vector, [lane ^ gap for lane in lanes])
                low, high = (choosing(symbol)(builder, False, vector, other) for symbol in "<>")
                rising = [bool(lane & gap) != bool(lane & run) for lane in lanes]
                vector = shuffle(builder, low, [i + len(lanes) * rising[i] for i in lanes], high)
                gap //= 2
            return vector

        vector = values[0]
        for power in range(1, half.bit_length()):
            vector = merged(vector, 1 << power)
        halves = (shuffle(builder, vector, range(i, i + half)) for i in (0, half))
        return merged(choosing("<")(builder, False, *halves), half)

    return VectorType(integers.dtype, half)(integers), emit


@intrinsic
def transpose(_: Any, source: Any, stride: Any, target: Any) -> Any:
    """Write 16 rows of 8 elements, `stride` apart, as 8 consecutive vectors of 16 lanes."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        element = context.get_value_type(source.dtype)
        eight, sixteen = ir.VectorType(element, 8), ir.VectorType(element, 16)

        def row(number: int) -> Any:
            address = builder.gep(values[0], [builder.mul(values[1], values[1].type(number))])
            return builder.load(builder.bitcast(address, eight.as_pointer()), align=1)

        # Each half of the vectors is an 8 x 8 block, turned by swapping ever larger sub-blocks.
        vectors = [concatenated(builder, [row(i), row(i + 8)]) for i in range(8)]
        for size in (1, 2, 4):
            low = [16 + lane - size if lane & size else lane for lane in range(16)]
            high = [16 + lane if lane & size else lane + size for lane in range(16)]
            vectors = [
                shuffle(builder, vectors[i & ~size], high if i & size else low, vectors[i | size])
                for i in range(8)
            ]
        for i, vector in enumerate(vectors):
            address = builder.gep(values[2], [cgutils.int32_t(16 * i)])
            builder.store(vector, builder.bitcast(address, sixteen.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none(source, types.intp, target), emit
