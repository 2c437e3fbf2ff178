"""The ways a function gets compiled. Nothing compiles until it is first called.

All of them run without the GIL, without fastmath, and without Numba's runtime, whose atomic
reference counts make threads fight over shared arrays. So a kernel cannot allocate: its caller
passes workspace in, or it takes a little from the stack.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import compiler
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.sigutils import normalize_signature
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin

from nearkin.search.kernels.cache import cache_for

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"fastmath": False, "error_model": "numpy", "_nrt": False}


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


def callback(function: Callable[..., Any], signature: Any) -> Any:
    """Compile a function now, for kernels to call through its `.address`."""
    compiled = CFunc(function, normalize_signature(signature), locals={}, options=dict(_OPTIONS))
    compiled._cache = cache_for(function)
    compiled.compile()
    return compiled
