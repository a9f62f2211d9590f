"""The one way that functions are compiled.

Kernels release the GIL, divide as NumPy does and never use fast-math, which assumes that there
are no infinities. They cannot allocate: the caller passes every array. That removes Numba's
reference counting from inner loops and shortens compilation. Nor can they hold closures.

Indices are not checked, unless NUMBA_BOUNDSCHECK=1 is set. That also checks those of `simd`.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn, TypeVar, cast

import numba
from numba.extending import overload

from pgm_suite.core.garbage import without_collections
from pgm_suite.errors import PgmSuiteError

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_HELPER_OPTIONS = {**_OPTIONS, "forceinline": True}

# No probe could vouch for a changed compiler, so a later Numba uses its own, which is only slower.
if numba.version_info.short <= (0, 68):
    from pgm_suite.core.kernel_compiler import HelperCompiler, KernelCompiler

    _OPTIONS["pipeline_class"], _HELPER_OPTIONS["pipeline_class"] = KernelCompiler, HelperCompiler


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache the machine code on disk."""
    if numba.config.DISABLE_JIT:
        return cast(Function, _refuse_to_interpret)
    with suppress(RuntimeError):  # Neither the install nor the user's cache folder is writable.
        return cast(Function, _cached(function))
    return cast(Function, numba.njit(**_OPTIONS)(function))


def _cached(function: Callable[..., Any]) -> Any:
    try:
        from pgm_suite.core.kernel_cache import DiskCache

        compiled = numba.njit(**_OPTIONS)(function)
        del compiled._cache  # Raises if the cache is no longer kept under that name.
        compiled._cache = DiskCache(function)
        compiled.compile = without_collections()(compiled.compile)
    except (ImportError, AttributeError, TypeError):  # This Numba has other internals.
        compiled = numba.njit(cache=True, **_OPTIONS)(function)
    return compiled


def _refuse_to_interpret(*arguments: Any, **named: Any) -> NoReturn:
    raise PgmSuiteError("pgm_suite's engines run only when compiled: unset NUMBA_DISABLE_JIT")


def inlined(function: Function) -> Function:
    """Compile a helper that only kernels call, into its callers."""
    compile_calls(function, lambda *kinds, **named: function)
    return function


def compile_calls(function: Callable[..., Any], body_for: Callable[..., Any]) -> None:
    """Let kernels call `function`, by compiling the body that its argument types select.

    A jitted function would be compiled again for each literal number passed to it.
    """
    overload(function, strict=False, jit_options=_HELPER_OPTIONS)(body_for)
