"""The ways a function gets compiled. Nothing compiles until it is first called.

All of them run without the GIL, without fastmath, and without Numba's runtime, whose atomic
reference counts make threads fight over shared arrays. So a kernel cannot allocate: its caller
passes workspace in, or it takes a little from the stack.
"""

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import compiler
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.sigutils import normalize_signature
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin

from nearkin.search.kernels.cache import cache_for

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"fastmath": False, "error_model": "numpy", "_nrt": False}

if hasattr(os, "register_at_fork"):  # a child must not inherit a compiler that is in mid-work
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    compiled._cache = cache_for(function)
    return compiled


@intrinsic
def short_loops(_: Any) -> Any:
    """Say that a kernel's or routine's loops are short, and would be slower unrolled."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return numba.none(), emit


def variant(name: str) -> Callable[[Function], Function]:
    """Name one of the closures made from a function, so that each is cached by itself."""

    def rename(function: Function) -> Function:
        function.__qualname__ = f"{function.__name__}_{name}"
        return function

    return rename


class _Fragment(JITCodeLibrary):
    """Code that is only ever linked into kernels, so only they need optimise and assemble it."""

    def _optimize_functions(self, _: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _internal(function: Callable[..., Any], *, inline: bool) -> Callable[..., Any]:
    """Teach Numba to call `function`. With `njit`, each would be made runnable from Python too."""

    @functools.cache
    def compiled(arguments: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        options = {"nopython": True, "forceinline": inline, "no_cpython_wrapper": True, **_OPTIONS}
        cpu_target.options.parse_as_flags(flags, options)
        flags.no_compile = flags.no_cfunc_wrapper = True
        target = cpu_target.target_context
        library = _Fragment(target.codegen(), function.__qualname__)
        typing = cpu_target.typing_context
        return compiler.compile_extra(typing, target, function, arguments, None, flags, {}, library)

    class Typing(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, arguments: tuple[Any, ...], _: Any) -> Any:
            return compiled(tuple(map(numba.types.unliteral, arguments))).signature

    infer_global(function, numba.types.Function(Typing))

    @lower_builtin(function, numba.types.VarArg(numba.types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = compiled(tuple(signature.args))
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, callee.signature, values)

    return function


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function into each kernel that calls it."""
    return _internal(function, inline=True)


def routine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call, and that is too long to copy into each."""
    return _internal(function, inline=False)


def unrolled(count: int) -> Callable[[Callable[..., None]], Any]:
    """Turn `body(i, state)` into `run(state)`, which does it for each i below `count`.

    There is no loop, so what `body` keeps on the `stack` at fixed offsets stays in registers.
    """

    def decorate(body: Callable[..., None]) -> Any:
        inlined = inline(body)

        def run(typing: Any, state: Any) -> Any:
            kind = typing.resolve_value_type(inlined)
            signature = kind.get_call_type(typing, (numba.intp, state), {})

            def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
                call = context.get_function(kind, signature)
                for i in range(count):
                    call(builder, (context.get_constant(numba.intp, i), values[0]))
                return context.get_dummy_value()

            return numba.none(state), emit

        return intrinsic(run)

    return decorate


def callback(function: Callable[..., Any], signature: Any) -> Any:
    """Compile a function now, for kernels to call through its `.address`."""
    compiled = CFunc(function, normalize_signature(signature), locals={}, options=dict(_OPTIONS))
    compiled._cache = cache_for(function)
    compiled.compile()
    return compiled
