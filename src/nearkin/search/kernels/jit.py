"""The ways a function gets compiled. Nothing compiles until it is first called.

All of them run without the GIL, without fastmath, and without Numba's runtime, whose atomic
reference counts make threads fight over shared arrays. So a kernel cannot allocate: its caller
passes workspace in, or it takes a little from the stack.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core.ccallback import CFunc
from numba.core.sigutils import normalize_signature
from numba.extending import intrinsic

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
    """Say that this function's loops are short: unrolling them would slow it and its compilation."""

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


def _internal(function: Callable[..., Any], *, inline: bool) -> Callable[..., Any]:
    compiled = numba.njit(
        no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=inline, **_OPTIONS
    )(function)
    resolve = compiled.get_call_template

    def resolve_without_literals(arguments: Any, keywords: Any) -> Any:
        return resolve(tuple(map(numba.types.unliteral, arguments)), keywords)

    # Numba would compile one more copy for each constant that a caller passes.
    compiled.get_call_template = resolve_without_literals
    return compiled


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
