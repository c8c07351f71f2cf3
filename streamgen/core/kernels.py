"""The decorator that compiles hot loops, and their cache on disk."""

import functools
import hashlib
import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]

_F = TypeVar("_F", bound=Callable[..., Any])
_PACKAGE = Path(__file__).parent.parent


def kernel(function: _F) -> _F:
    """Compile `function` with numba on its first call, and keep the machine code on disk.

    A kernel may use kernels and constants of its own package and of `stats`: an edit to either
    renews its cache. Division follows IEEE 754 and never raises; indices are not checked.
    """
    folder = _cache_folder(function.__module__.split(".")[1])
    # numba reads this setting once, while decorating; other users of numba keep their own.
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        return cast(_F, numba.njit(cache=folder is not None, error_model="numpy")(function))
    finally:
        numba.config.CACHE_DIR = previous


def subkernel(function: _F) -> _F:
    """Compile `function` for use by kernels only: Python must not call it, and it cannot allocate.

    With no wrappers and no reference counts it compiles sooner and runs faster. It is inlined, as
    a call copies every member of every array that it is given.
    """
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(_F, numba.njit(error_model="numpy", forceinline=True, **options)(function))


def routine(function: _F) -> _F:
    """Like `subkernel`, for a function of records and numbers, which is as quick to call."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(_F, numba.njit(error_model="numpy", **options)(function))


def shared(function: _F) -> _F:
    """Let kernels call `function`, which stays plain Python for everyone else."""
    return cast(_F, register_jitable(function))


@intrinsic  # type: ignore[untyped-decorator]
def pointer(typing_context: Any, address: Any) -> Any:
    """In a kernel, turn an address into the pointer that `numba.carray` takes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(address), emit


@functools.cache
def _cache_folder(package: str) -> Path | None:
    """Name the folder after the sources, as numba alone misses edits to a callee's file."""
    digest = hashlib.sha256(Path(__file__).read_bytes())
    for name in (package, "stats", *["robust"] * (package == "anomaly")):
        for source in sorted((_PACKAGE / name).rglob("*.py")):
            digest.update(source.read_bytes())
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = os.environ.get("STREAMGEN_CACHE_DIR") or Path(user_cache, "streamgen")
    folder = Path(root, f"{package}-{digest.hexdigest()[:16]}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


class _CompilingNotice(event.Listener):  # type: ignore[misc]
    """Says once why the first event takes so long. Loading from the cache raises no event."""

    _said = False

    def on_start(self, compiling: Any) -> None:
        if not self._said and compiling.data["dispatcher"].__module__.startswith("streamgen."):
            self._said = True
            logging.getLogger("streamgen").warning(
                "Compiling streamgen's kernels. This takes under a minute, and happens once."
            )

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _CompilingNotice())
