"""The on-disk cache of compiled kernels.

Numba chooses the folder and serialises the code. Its index file is replaced here, because it goes
stale when a callee in another file changes, and breaks later processes when it is damaged or two
first runs write it at once. Instead each kernel is one checksummed file, renamed into place whole
and stamped with a hash of every kernel source: whatever does not match is a miss.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.serialize import dumps

_DIGEST_BYTES = 32
_SEARCH = Path(__file__).parents[1]
_NOTICE = "nearkin: compiling for this CPU, which takes a few seconds the first time.\n"


@functools.cache
def _sources(folder: Path) -> bytes:
    """A hash of the search package, and of the folder that a kernel outside it lies in."""
    paths = sorted({*_SEARCH.glob("**/*.py"), *folder.glob("*.py")})
    return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).digest()


@functools.cache
def _announce_compiling() -> None:
    """Tell a person at a terminal, once, why nothing seems to happen."""
    with contextlib.suppress(AttributeError, OSError, ValueError):  # there may be no stderr
        if sys.stderr.isatty():
            sys.stderr.write(_NOTICE)
            sys.stderr.flush()


class _KernelCache(FunctionCache):
    def _checksum(self, payload: bytes) -> bytes:
        folder = Path(self._py_func.__code__.co_filename).parent
        sources = _sources(_SEARCH if folder.is_relative_to(_SEARCH) else folder)
        return hashlib.sha256(sources + numba.__version__.encode() + payload).digest()

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = repr((signature, codegen.magic_tuple(), numba.config.BOUNDSCHECK))
        digest = hashlib.sha256(key.encode()).hexdigest()[:16]
        return Path(self.cache_path, f"{self._impl.filename_base}.{digest}.nbc")

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base class first imports all of Numba's typing rules, which only compiling needs.
        try:
            saved = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            saved = b""
        checksum, payload = saved[:_DIGEST_BYTES], saved[_DIGEST_BYTES:]
        if checksum != self._checksum(payload):
            _announce_compiling()
            return None
        return self._impl.rebuild(context, pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._impl.check_cachable(compiled):
            return
        payload = dumps(self._impl.reduce(compiled))
        path = self._path(signature, compiled.codegen)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        with contextlib.suppress(OSError):  # a full disk costs a compilation, not the search
            try:
                draft.write_bytes(self._checksum(payload) + payload)
                os.replace(draft, path)
            finally:
                draft.unlink(missing_ok=True)


class _NoCache(NullCache):
    def load_overload(self, signature: Any, context: Any) -> None:
        _announce_compiling()


def cache_for(function: Callable[..., Any]) -> Any:
    """A cache for one kernel, or a stand-in that keeps nothing where no folder is writable."""
    try:
        return _KernelCache(function)
    except RuntimeError:
        return _NoCache()
