"""The disk cache of compiled kernels.

Numba's own cache misses a change to a callee in another file, raises where no folder is writable or a file is
damaged, and lets two processes claim one file name. This one keeps a self-checking file for each kernel,
signature and processor, and treats every failure as a miss.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from knearest.compiled.target import TARGET

# The layers that hold kernels. A kernel can call only into its own layer and those before it.
LAYERS = ("compiled", "metrics", "search", "voting", "tables", "tuning", "model", "gpu")
DIGEST_SIZE = hashlib.sha256().digest_size

if hasattr(os, "register_at_fork"):  # a child forked while a kernel loads or compiles would wait for it for ever
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@cache
def source_digest(layer: str) -> bytes:
    """A hash of every source file that a kernel in `layer` can depend on."""
    position = LAYERS.index(layer)
    digest = hashlib.sha256(source_digest(LAYERS[position - 1]) if position else b"")
    for path in sorted((Path(__file__).parent.parent / layer).rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


class KernelCache(NullCache):
    """Stands in for Numba's cache on one function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        # Taken now: the files on disk may be upgraded while this process still runs the old code.
        self.sources = source_digest(function.__module__.split(".")[1])

    @cached_property
    def folder(self) -> Path | None:
        """Numba's choice: NUMBA_CACHE_DIR, beside the source, or the user's cache; None if none is writable."""
        try:
            return Path(FunctionCache(self.function).cache_path)
        except RuntimeError:
            return None

    def load_overload(self, signature: Any, context: Any) -> Any:
        if self.folder is None:
            return None
        try:
            stored = (self.folder / self._name(signature, context.codegen())).read_bytes()
        except OSError:
            return None
        seal, payload = stored[:DIGEST_SIZE], stored[DIGEST_SIZE:]
        if seal != self._seal(payload):
            return None
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        if self.folder is None or result.library.has_dynamic_globals:
            return
        payload = dumps(result._reduce())
        draft = self.folder / f"{uuid.uuid4().hex}.draft"
        with contextlib.suppress(OSError):
            try:
                draft.write_bytes(self._seal(payload) + payload)
                draft.replace(self.folder / self._name(signature, result.codegen))
            finally:
                draft.unlink(missing_ok=True)

    def _name(self, signature: Any, codegen: Any) -> str:
        versions = (sys.version, numba.__version__, llvmlite.__version__)
        settings = sorted(item for item in os.environ.items() if item[0].startswith(("NUMBA_BOUNDS", "NUMBA_OPT")))
        key = repr((self.function.__module__, signature, codegen.magic_tuple(), TARGET, versions, settings))
        return f"{self.function.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.kernel"

    def _seal(self, payload: bytes) -> bytes:
        return hashlib.sha256(self.sources + payload).digest()
