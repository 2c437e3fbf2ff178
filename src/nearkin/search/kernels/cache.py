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
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.serialize import dumps

_DIGEST_BYTES = 32


@functools.cache
def _sources() -> bytes:
    package = Path(__file__).parents[2]
    paths = sorted([*package.glob("search/**/*.py"), *package.glob("predict/**/*.py")])
    return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).digest()


def _checksum(payload: bytes) -> bytes:
    return hashlib.sha256(_sources() + numba.__version__.encode() + payload).digest()


class _KernelCache(FunctionCache):
    def _path(self, signature: Any, codegen: Any) -> Path:
        key = repr((signature, codegen.magic_tuple(), numba.config.BOUNDSCHECK))
        digest = hashlib.sha256(key.encode()).hexdigest()[:16]
        return Path(self.cache_path, f"{self._impl.filename_base}.{digest}.nbc")

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base class first imports all of Numba's typing rules, which only compiling needs.
        try:
            saved = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = saved[:_DIGEST_BYTES], saved[_DIGEST_BYTES:]
        if checksum != _checksum(payload):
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
                draft.write_bytes(_checksum(payload) + payload)
                os.replace(draft, path)
            finally:
                draft.unlink(missing_ok=True)


def cache_for(function: Callable[..., Any]) -> Any:
    """A cache for one kernel, or a stand-in that keeps nothing where no folder is writable."""
    try:
        return _KernelCache(function)
    except RuntimeError:
        return NullCache()
