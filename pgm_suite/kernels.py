"""The one way that functions are compiled.

Kernels release the GIL, divide as NumPy does and never use fast-math, which assumes that there
are no infinities. They cannot allocate: the caller passes every array. That removes Numba's
reference counting from inner loops and shortens compilation.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit
from numba.extending import overload

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache the machine code on disk."""
    try:
        return cast(Function, njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Neither the install nor the user's cache folder is writable.
        return cast(Function, njit(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a helper that only kernels call, into its callers."""
    compile_calls(function, lambda *kinds, **named: function)
    return function


def compile_calls(function: Callable[..., Any], body_for: Callable[..., Any]) -> None:
    """Let kernels call `function`, by compiling the body that its argument types select.

    A jitted function would be compiled again for each literal number passed to it.
    """
    overload(function, strict=False, jit_options={**_OPTIONS, "forceinline": True})(body_for)
