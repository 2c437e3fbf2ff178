"""Arithmetic as IEEE 754 defines it, even where another library has turned on flush-to-zero.

Loading code built with fast-math options can set a thread to treat the smallest floats as zero.
That would change distances, so a search turns it off while it runs.
"""

import functools
import platform
from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nearkin.search.kernels.jit import kernel
from nearkin.search.kernels.memory import call_llvm

Function = TypeVar("Function", bound=Callable[..., Any])


def _exchange_mxcsr(builder: Any, change: Callable[[Any], Any]) -> Any:
    room = cgutils.alloca_once(builder, cgutils.int32_t)
    address = builder.bitcast(room, cgutils.voidptr_t)
    call_llvm(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), address)
    old = builder.zext(builder.load(room), ir.IntType(64))
    builder.store(builder.trunc(change(old), cgutils.int32_t), room)
    call_llvm(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), address)
    return old


def _exchange_fpcr(builder: Any, change: Callable[[Any], Any]) -> Any:
    old = call_llvm(builder, "llvm.aarch64.get.fpcr", ir.IntType(64))
    call_llvm(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), change(old))
    return old


_X86, _ARM = (_exchange_mxcsr, 0x8040), (_exchange_fpcr, 0x1080000)
_EXCHANGE, FLUSHING = {"x86_64": _X86, "amd64": _X86, "aarch64": _ARM, "arm64": _ARM}.get(
    platform.machine().lower(), (None, 0)
)
_SMALLEST = [5e-324]  # in a list, so that the test below is not folded into a constant


@intrinsic
def _exchange(_: Any, flags: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        assert _EXCHANGE is not None
        return _EXCHANGE(
            builder, lambda old: builder.or_(builder.and_(old, old.type(~FLUSHING)), values[0])
        )

    return types.int64(types.int64), emit


@kernel
def set_flushing(flags: int) -> int:
    """Set this thread's `FLUSHING` bits, and return what they were."""
    return _exchange(flags) & FLUSHING


def is_flushing() -> bool:
    return _SMALLEST[0] * 2 == 0


def with_subnormals(function: Function) -> Function:
    @functools.wraps(function)
    def guarded(*arguments: Any, **options: Any) -> Any:
        if not (is_flushing() and FLUSHING):
            return function(*arguments, **options)
        before = set_flushing(0)
        try:
            return function(*arguments, **options)
        finally:
            set_flushing(before)

    return cast(Function, guarded)
