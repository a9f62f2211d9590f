"""Refusing jobs that cannot fit, and reusing working memory between kernel calls."""

import math
import sys
import threading
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm_suite.core import cgroups
from pgm_suite.errors import TooLargeError

_FITS_ANY_MACHINE = 256 * 2**20  # Smaller jobs are spared the import of psutil.
_USABLE_SHARE = 3 / 4  # The rest is for the data, the interpreter and errors in our estimates.
_LARGEST_KEPT_SCRATCH = 32 * 2**20
_CACHE_LINE = 64
_scratch = threading.local()


def require_memory(size: float, what: str, advice: str = "") -> None:
    """Raise, with the estimate, unless `size` bytes can be allocated for `what`."""
    surely_fits = min(_FITS_ANY_MACHINE, cgroups.memory_limit() * _USABLE_SHARE)
    if size > surely_fits and size > memory_budget():
        message = (
            f"{what} would need about {describe_bytes(size)} of memory, "
            f"and {describe_bytes(memory_budget())} can be used here"
        )
        raise TooLargeError(f"{message}; {advice}" if advice else message)


@cache
def memory_budget() -> int:
    """The usable share of the least of physical memory, a cgroup's limit and `ulimit -v`."""
    import psutil

    limits = [psutil.virtual_memory().total, cgroups.memory_limit()]
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return int(min(limit for limit in limits if limit > 0) * _USABLE_SHARE)


def describe_bytes(size: float) -> str:
    if size >= 10**18:  # Also covers integers too large for a float.
        return f"10^{math.log10(size):.0f} bytes"
    units = ["bytes", "kB", "MB", "GB", "TB", "PB"]
    power = int(math.log10(max(size, 1))) // 3
    return f"{size / 1000**power:.1f} {units[power]}"


def aligned_empty(shape: tuple[int, ...], dtype: Any = np.float64) -> NDArray[Any]:
    """Like `np.empty`, starting on a cache line, so that no vector load straddles two."""
    block = _allocate(math.prod(shape) * np.dtype(dtype).itemsize)
    return np.ndarray(shape, dtype, block.memory, block.start)


def scratch(name: str, shape: tuple[int, ...], dtype: Any = np.float64) -> NDArray[Any]:
    """Like `aligned_empty`, in the memory that this thread last used under the same name.

    Fresh memory costs a page fault every 4 kB, which is more than most kernels spend on it. Memory
    is reused only when no array is left that views it, so a query may run inside another.
    """
    size = math.prod(shape) * (8 if dtype is np.float64 else np.dtype(dtype).itemsize)
    kept = _scratch.__dict__.get(name, ())
    for block in kept:
        if size <= block.size and block.is_free():
            break
    else:
        block = _allocate(size + size // 4)
        if size <= _LARGEST_KEPT_SCRATCH:
            # Two blocks serve a loop that asks for its next array while it still holds the last.
            in_use = [old for old in kept if not old.is_free()]
            _scratch.__dict__[name] = [*in_use[:1], block]
    return np.ndarray(shape, dtype, block.memory, block.start)


class _Block(NamedTuple):
    memory: NDArray[np.uint8]
    start: int
    size: int

    def is_free(self) -> bool:
        # One reference is the block's and one the argument's. Any view keeps another alive.
        return sys.getrefcount(self.memory) == 2


def _allocate(size: int) -> _Block:
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return _Block(memory, -memory.ctypes.data % _CACHE_LINE, size)
