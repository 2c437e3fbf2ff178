"""Byte arithmetic for the screen: the only place that names a vector instruction.

Everything works on 16 rows at once, one to a lane. A `Product` folds a word of each row and a word
of a query into running sums with `step`, and `widen` turns those into one int32 a row. Each kind of
product has a portable lowering that computes the same sums, wrapping included.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from nearkin.search.kernels.memory import call_llvm
from nearkin.search.kernels.vectors import VectorType, concatenated, shuffle

LANES = 16

_FIRST_LLVM_WITH_BYTE_OPERANDS = 22  # for `vpdpbusd`, which took 32-bit lanes before


class Product(NamedTuple):
    step: Callable[..., Any]  # emits (builder, sums, rows, query) -> sums
    widen: Callable[..., Any]  # emits (builder, sums) -> an int32 for each row
    feature: str = ""  # one that it uses, and that LLVM may not know the CPU has


def _as_lanes(builder: Any, vector: Any, bits: int) -> Any:
    count = vector.type.count * vector.type.element.width // bits
    return builder.bitcast(vector, ir.VectorType(ir.IntType(bits), count))


def _by_register(register_bits: int, emit: Callable[..., Any]) -> Callable[..., Any]:
    """Apply `emit` to as many bytes as a register holds at a time, and join what it returns."""
    size = register_bits // 8

    def whole(builder: Any, *vectors: Any) -> Any:
        raw = [_as_lanes(builder, vector, 8) for vector in vectors]
        pieces = [
            emit(builder, *(shuffle(builder, each, range(start, start + size)) for each in raw))
            for start in range(0, raw[0].type.count, size)
        ]
        return concatenated(builder, pieces)

    return whole


def _halves(builder: Any, vector: Any, bits: int, *, signed: bool) -> tuple[Any, Any]:
    """The low and the high half of each lane of `bits` bits, extended to the whole lane."""
    lanes = _as_lanes(builder, vector, bits)
    half = lanes.type([bits // 2] * lanes.type.count)
    shift = builder.ashr if signed else builder.lshr
    return shift(builder.shl(lanes, half), half), shift(lanes, half)


def _add_halves(builder: Any, vector: Any, *widths: int, signed: bool = False) -> Any:
    for bits in widths:
        vector = builder.add(*_halves(builder, vector, bits, signed=signed))
    return vector


def _accumulate(builder: Any, sums: Any, more: Any) -> Any:
    return builder.add(builder.bitcast(sums, more.type), more)


def _unchanged(_: Any, sums: Any) -> Any:
    return sums


def _four_products(name: str, register_bits: int, operand_bits: int) -> Product:
    def step(builder: Any, sums: Any, *operands: Any) -> Any:
        sums = _as_lanes(builder, sums, 32)
        operands = tuple(_as_lanes(builder, each, operand_bits) for each in operands)
        return call_llvm(builder, name, sums.type, sums, *operands)

    return Product(_by_register(register_bits, step), _unchanged)


def vpdpbusd(register_bits: int) -> Product:
    """Four unsigned bytes of a row times four signed ones of a query, summed in 32 bits."""
    takes_bytes = llvmlite.binding.llvm_version_info[0] >= _FIRST_LLVM_WITH_BYTE_OPERANDS
    name = f"llvm.x86.avx512.vpdpbusd.{register_bits}"
    return _four_products(name, register_bits, 8 if takes_bytes else 32)


def sdot() -> Product:
    """The same, with both sides signed."""
    product = _four_products("llvm.aarch64.neon.sdot.v4i32.v16i8", 128, 8)
    return product._replace(feature="+dotprod")


def portable_four_products(*, signed_rows: bool) -> Product:
    def step(builder: Any, sums: Any, rows: Any, query: Any) -> Any:
        row_codes = _halves(builder, rows, 16, signed=signed_rows)
        query_codes = _halves(builder, query, 16, signed=True)
        for products in map(builder.mul, row_codes, query_codes):  # 255 * 127 fits 16 bits
            sums = _accumulate(builder, sums, _add_halves(builder, products, 32, signed=True))
        return sums

    return Product(step, _unchanged)


def vpmaddubsw(register_bits: int) -> Product:
    """Unsigned times signed bytes, with a wrapping 16-bit sum for each pair of them."""
    multiply, add_pairs = {
        256: ("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
        512: ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"),
    }[register_bits]
    shorts, words = (ir.VectorType(ir.IntType(bits), register_bits // bits) for bits in (16, 32))

    def step(builder: Any, sums: Any, rows: Any, query: Any) -> Any:
        return _accumulate(builder, sums, call_llvm(builder, multiply, shorts, rows, query))

    def widen(builder: Any, sums: Any) -> Any:
        ones = shorts([1] * shorts.count)
        return call_llvm(builder, add_pairs, words, builder.bitcast(sums, shorts), ones)

    return Product(_by_register(register_bits, step), _by_register(register_bits, widen))


def portable_two_products() -> Product:
    def step(builder: Any, sums: Any, rows: Any, query: Any) -> Any:
        codes = _halves(builder, rows, 16, signed=False), _halves(builder, query, 16, signed=True)
        return _accumulate(builder, sums, builder.add(*map(builder.mul, *codes)))

    return Product(step, lambda builder, sums: _add_halves(builder, sums, 32, signed=True))


def _low_words(builder: Any, sums: Any) -> Any:
    return builder.trunc(sums, ir.VectorType(ir.IntType(32), LANES))


def psadbw(register_bits: int) -> Product:
    """|row - query| over eight unsigned bytes, summed in 64 bits."""
    name = {256: "llvm.x86.avx2.psad.bw", 512: "llvm.x86.avx512.psad.bw.512"}[register_bits]
    longs = ir.VectorType(ir.IntType(64), register_bits // 64)

    def step(builder: Any, sums: Any, rows: Any, query: Any) -> Any:
        return _accumulate(builder, sums, call_llvm(builder, name, longs, rows, query))

    return Product(_by_register(register_bits, step), _low_words)


def portable_differences() -> Product:
    def step(builder: Any, sums: Any, rows: Any, query: Any) -> Any:
        a, b = (_as_lanes(builder, each, 8) for each in (rows, query))
        larger = builder.icmp_unsigned(">", a, b)
        gaps = builder.select(larger, builder.sub(a, b), builder.sub(b, a))
        return _accumulate(builder, sums, _add_halves(builder, gaps, 16, 32, 64))

    return Product(step, _low_words)


def shared_bits(counter_bits: int) -> Product:
    """The bits set on both sides, counted in words or else in bytes, which every CPU does well."""

    def step(builder: Any, sums: Any, rows: Any, query: Any) -> Any:
        both = _as_lanes(builder, builder.and_(rows, query), counter_bits)
        name = f"llvm.ctpop.v{both.type.count}i{counter_bits}"
        return _accumulate(builder, sums, call_llvm(builder, name, both.type, both))

    def add_bytes(builder: Any, sums: Any) -> Any:
        return _add_halves(builder, sums, 16, 32)

    return Product(step, add_bytes if counter_bits == 8 else _unchanged)


def _enable(builder: Any, feature: str) -> None:
    if feature:  # llvmlite's own `add` takes only attributes that have no value
        set.add(builder.function.attributes, f'"target-features"="{feature}"')


def enabling(product: Product) -> Any:
    """An intrinsic for the function that a product's steps end up in."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        _enable(builder, product.feature)
        return context.get_dummy_value()

    return intrinsic(lambda _: (types.none(), emit))


def intrinsics(product: Product) -> tuple[Any, Any]:
    """A product's `step` and `widen`, for kernels to call."""

    def code(emit: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            _enable(builder, product.feature)
            kind = context.get_value_type(signature.return_type)
            return builder.bitcast(emit(builder, *values), kind)

        return generate

    totals = VectorType(types.int32, LANES)
    return (
        intrinsic(lambda _, sums, rows, query: (sums(sums, rows, query), code(product.step))),
        intrinsic(lambda _, sums: (totals(sums), code(product.widen))),
    )


def _target() -> tuple[str, str, str]:
    """The triple, CPU and features that Numba compiles for."""
    return cpu_target.target_context.codegen().magic_tuple()


def _numpy_features() -> dict[str, bool]:
    try:
        from numpy._core._multiarray_umath import __cpu_features__
    except ImportError:
        return {}
    return __cpu_features__


@functools.cache
def cpu_features() -> frozenset[str]:
    """What code compiled here may use, by LLVM's names."""
    triple, cpu, listed = _target()
    features = {name[1:] for name in listed.split(",") if name.startswith("+")}
    # LLVM does not list this on Linux or macOS. NumPy asks the operating system.
    is_arm = triple.startswith(("aarch64", "arm64"))
    if is_arm and (_numpy_features().get("ASIMDDP") or cpu.startswith("apple-m")):
        features.add("dotprod")
    return frozenset(features)
