"""Byte arithmetic for the screen: the only place that knows an instruction set.

All of it works on 16 rows at once, each with one 32-bit lane of a 64-byte accumulator:

- `dot` adds the products of each row's four unsigned codes with a query's four signed ones. A
  *paired* lowering keeps two wrapping 16-bit sums in a lane, one for each pair of codes.
- `widen` turns the accumulator into one 32-bit sum a row.
- `differences` adds up |row - query| over eight bytes a row, given as 64-bit lanes.

A lowering is chosen by CPU features, but used only after it has reproduced known results here.
"""

import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from numpy.typing import NDArray

from nearkin.search.kernels.jit import kernel, variant
from nearkin.search.kernels.memory import call_llvm
from nearkin.search.kernels.vectors import load, shuffle, splat, store, view

ROWS = 16


def _lanes(bits: int, count: int) -> Any:
    return ir.VectorType(ir.IntType(bits), count)


def _by_register(builder: Any, size: int, emit: Callable[..., Any], *vectors: Any) -> Any:
    """Apply `emit` to each run of `size` bytes of 64-byte vectors, and join what it returns."""
    raw = [builder.bitcast(vector, _lanes(8, 64)) for vector in vectors]
    pieces = [
        emit(*(shuffle(builder, each, range(start, start + size)) for each in raw))
        for start in range(0, 64, size)
    ]
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [shuffle(builder, a, range(2 * a.type.count), b) for a, b in pairs]
    return pieces[0]


def _avx2_dot(builder: Any, sums: Any, rows: Any, query: Any) -> Any:
    def emit(sums: Any, rows: Any, query: Any) -> Any:
        products = call_llvm(builder, "llvm.x86.avx2.pmadd.ub.sw", _lanes(16, 16), rows, query)
        return builder.add(builder.bitcast(sums, products.type), products)

    return _by_register(builder, 32, emit, sums, rows, query)


def _avx2_widen(builder: Any, sums: Any) -> Any:
    def emit(sums: Any) -> Any:
        halves, ones = builder.bitcast(sums, _lanes(16, 16)), _lanes(16, 16)([1] * 16)
        return call_llvm(builder, "llvm.x86.avx2.pmadd.wd", _lanes(32, 8), halves, ones)

    return _by_register(builder, 32, emit, sums)


def _avx2_differences(builder: Any, rows: Any, query: Any) -> Any:
    emit = functools.partial(call_llvm, builder, "llvm.x86.avx2.psad.bw", _lanes(64, 4))
    return _by_register(builder, 32, emit, rows, query)


def _fused_dot(name: str, size: int) -> Callable[..., Any]:
    def dot(builder: Any, sums: Any, rows: Any, query: Any) -> Any:
        def emit(sums: Any, rows: Any, query: Any) -> Any:
            words = builder.bitcast(sums, _lanes(32, size // 4))
            return call_llvm(builder, name, words.type, words, rows, query)

        return _by_register(builder, size, emit, sums, rows, query)

    return dot


def _halves(builder: Any, vector: Any, bits: int, *, signed: bool) -> tuple[Any, Any]:
    """The low and the high half of each lane of `bits` bits, extended to the whole lane."""
    kind = _lanes(bits, 512 // bits)
    lanes, half = builder.bitcast(vector, kind), kind([bits // 2] * kind.count)
    shift = builder.ashr if signed else builder.lshr
    return shift(builder.shl(lanes, half), half), shift(lanes, half)


def _portable_dot(builder: Any, sums: Any, rows: Any, query: Any) -> Any:
    codes = _halves(builder, rows, 16, signed=False), _halves(builder, query, 16, signed=True)
    products = builder.add(*map(builder.mul, *codes))
    return builder.add(builder.bitcast(sums, products.type), products)


def _portable_widen(builder: Any, sums: Any) -> Any:
    return builder.add(*_halves(builder, sums, 32, signed=True))


def _portable_differences(builder: Any, rows: Any, query: Any) -> Any:
    a, b = (builder.bitcast(each, _lanes(8, 64)) for each in (rows, query))
    sums = builder.select(builder.icmp_unsigned(">", a, b), builder.sub(a, b), builder.sub(b, a))
    for bits in (16, 32, 64):
        sums = builder.add(*_halves(builder, sums, bits, signed=False))
    return sums


def _unchanged(_: Any, sums: Any) -> Any:
    return sums


class Lowering(NamedTuple):
    needs: tuple[set[str], ...]  # any one of these sets of CPU features
    paired: bool
    dot: Callable[..., Any]
    widen: Callable[..., Any]
    differences: Callable[..., Any]


LOWERINGS = {  # best first
    "vnni": Lowering(
        ({"+avxvnni"}, {"+avx512vnni", "+avx512vl"}),
        False,
        _fused_dot("llvm.x86.avx512.vpdpbusd.256", 32),
        _unchanged,
        _avx2_differences,
    ),
    "avx2": Lowering(({"+avx2"},), True, _avx2_dot, _avx2_widen, _avx2_differences),
    "sdot": Lowering(
        ({"+dotprod"},),
        False,
        _fused_dot("llvm.aarch64.neon.sdot.v4i32.v16i8", 16),
        _unchanged,
        _portable_differences,
    ),
    "portable": Lowering((set(),), True, _portable_dot, _portable_widen, _portable_differences),
}


@functools.cache
def operations(name: str) -> tuple[Any, Any, Any]:
    """A lowering's `dot`, `widen` and `differences`. Each returns the type it is first given."""
    lowering = LOWERINGS[name]

    def code(emit: Callable[..., Any]) -> Callable[..., Any]:
        return lambda _, builder, __, values: builder.bitcast(
            emit(builder, *values), values[0].type
        )

    return (
        intrinsic(lambda _, sums, rows, query: (sums(sums, rows, query), code(lowering.dot))),
        intrinsic(lambda _, sums: (sums(sums), code(lowering.widen))),
        intrinsic(lambda _, rows, query: (rows(rows, query), code(lowering.differences))),
    )


def reproduces_known_results(name: str) -> bool:
    dot, widen, differences = operations(name)

    @kernel
    @variant(name)
    def compute(rows: NDArray[np.int32], query: NDArray[np.int32], out: NDArray[np.int32]) -> None:
        codes, sums = load(rows, 0, ROWS), splat(np.int32(0), ROWS)
        for step in range(query.size):
            sums = dot(sums, codes, splat(query[step], ROWS))
        store(out, 0, widen(sums))
        others = view(splat(query[0], ROWS), np.int64)
        store(out, ROWS, view(differences(view(codes, np.int64), others), np.int32))

    rows = (127 - np.arange(64) * 37 % 127).astype(np.uint8)
    query = np.array([[63, 63, -63, -63], [-63, 5, 61, 17], [63, -2, -63, -11]], np.int8)
    out = np.zeros(2 * ROWS, np.int32)
    compute(rows.view(np.int32), query.view(np.int32).ravel(), out)
    gaps = rows.astype(int).reshape(ROWS, 4) - query[0].view(np.uint8)
    return np.array_equal(out[:ROWS], rows.reshape(ROWS, 4) @ query.sum(axis=0)) and np.array_equal(
        out[ROWS:].view(np.int64), np.abs(gaps).reshape(8, 8).sum(axis=1)
    )


def supported() -> list[str]:
    """The lowerings that this CPU claims to run, best first."""
    _, cpu, listed = cpu_target.target_context.codegen().magic_tuple()
    features = set(listed.split(","))
    if cpu.startswith("apple-m"):  # they all have it, whether or not LLVM lists their features
        features.add("+dotprod")
    return [name for name, each in LOWERINGS.items() if any(n <= features for n in each.needs)]


@functools.cache
def chosen() -> str:
    """The best lowering that works here. `NEARKIN_SIMD` names one to try instead."""
    names, wanted = supported(), os.environ.get("NEARKIN_SIMD")
    if wanted and wanted not in names:
        raise ValueError(f"NEARKIN_SIMD is {wanted!r}, but this CPU runs only {', '.join(names)}")
    for name in [wanted] if wanted else names:
        if reproduces_known_results(name):
            return name
    raise RuntimeError("compiled code gives wrong dot products on this CPU: reinstall Numba")
