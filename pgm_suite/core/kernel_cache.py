"""Machine code on disk. This extends Numba's internals, and checks that they are as it expects."""

import hashlib
import inspect
import os
import pickle
import sys
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class DiskCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, made quick to read, and proof against damage and simultaneous writers."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba watches only the kernel's own file, and its helpers may lie in any other.
        stamp = numba.__version__, self._impl.locator.get_source_stamp(), _package_stamp()
        self._cache_file = _CheckedFiles(Path(self.cache_path, self._impl.filename_base), stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its whole compiler, which doubles a command's start-up time.
        rtsys.initialize(context)
        compiled = None
        with suppress(OSError):
            compiled = self._load_overload(signature, context)
        if compiled is None:
            _announce_compiling()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk costs only the next start-up.
            self._save_overload(signature, compiled)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), bool(numba.config.BOUNDSCHECK)


class _CheckedFiles:
    """A file for each key, which opens with a checksum of its key, the stamp and its content.

    So a file that is stale, damaged or another's fails one test, before any of it is unpickled.
    """

    def __init__(self, stem: Path, stamp: object) -> None:
        self._stem, self._stamp = stem, stamp

    def load(self, key: object) -> Any:
        stored = self._path(key).read_bytes()
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum != self._checksum(key, content):
            return None
        stored_key, compiled = pickle.loads(content)
        return compiled if stored_key == key else None  # Two types can print alike.

    def save(self, key: object, compiled: Any) -> None:
        content, draft = dumps((key, compiled)), self._stem.with_name(f"{uuid.uuid4().hex}.tmp")
        try:
            draft.write_bytes(self._checksum(key, content) + content)
            draft.replace(self._path(key))
        finally:
            draft.unlink(missing_ok=True)

    def _path(self, key: object) -> Path:
        return Path(f"{self._stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc")

    def _checksum(self, key: object, content: bytes) -> bytes:
        return hashlib.sha256(repr((self._stem.name, key, self._stamp)).encode() + content).digest()


@cache
def _package_stamp() -> int:
    """A checksum of every module's text. File times would not survive copying or installing.

    It is taken when the first kernel is defined, so a later edit cannot stamp code from before it.
    """
    stamp = 0
    for folder, inner, names in os.walk(Path(__file__).parents[1]):
        inner[:] = sorted(set(inner) - {"__pycache__"})
        for name in sorted(names):
            if name.endswith(".py") and name[:-3].isidentifier():  # Not an editor's lock file.
                with open(os.path.join(folder, name), "rb", buffering=0) as file:
                    stamp = zlib.crc32(name.encode() + file.read(), stamp)
    return stamp


@cache
def _announce_compiling() -> None:
    """Once in a process, and only to someone at a terminal, who might think that it has hung."""
    if sys.stderr is not None and sys.stderr.isatty():
        print("pgm_suite: compiling for this processor; later runs skip this.", file=sys.stderr)


def _check_internals() -> None:
    """Raise, while this module is imported, unless Numba's methods take what they are given."""
    inherited = ["load_overload", "_load_overload", "save_overload", "_save_overload", "_index_key"]
    for method in [*(getattr(FunctionCache, name) for name in inherited), IndexDataCacheFile.save]:
        inspect.signature(method).bind("self", "first", "second")
    inspect.signature(IndexDataCacheFile.load).bind("self", "key")
    inspect.signature(rtsys.initialize).bind("context")


_check_internals()
