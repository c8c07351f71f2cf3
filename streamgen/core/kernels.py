"""The decorator that compiles hot loops, and their cache on disk."""

import atexit
import contextlib
import functools
import gc
import hashlib
import logging
import os
import pickle
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core import event, options, serialize
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]

_F = TypeVar("_F", bound=Callable[..., Any])
_PACKAGE = Path(__file__).parent.parent
#: The folders and modules of which no kernel reads anything, so that editing them compiles nothing.
_WITHOUT_KERNELS = {
    "driver",
    "migration",
    "discovery",
    "explanation",
    "policy",
    "forecasts",
    "keyed",
    "detector",
    "settings",
    "tables",
}
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _known(**flags: bool) -> dict[str, bool]:
    """numba documents none of these, and they only save time, so one that it lacks is left out."""
    return {name: value for name, value in flags.items() if hasattr(options.DefaultOptions, name)}


_COUNTED, _UNCOUNTED = _known(_nrt=True), _known(_nrt=False)
_INNER = _UNCOUNTED | _known(no_cpython_wrapper=True, no_cfunc_wrapper=True)


def kernel(function: _F) -> _F:
    """Compile `function` with numba on its first call, and keep the machine code on disk.

    A kernel may use kernels and constants of its own package and of `stats`: an edit to either
    renews its cache. Division follows IEEE 754 and never raises; indices are not checked.
    """
    return _cached(function, _COUNTED)


def lean_kernel(function: _F) -> _F:
    """Like `kernel`, but it cannot allocate. With no reference counts, a call costs much less."""
    return _cached(function, _UNCOUNTED)


def _cached(function: _F, flags: dict[str, bool]) -> _F:
    folder = _cache_folder(function.__module__.split(".")[1])
    writable = _writable(folder)
    # numba reads this setting once, while decorating; other users of numba keep their own.
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(writable)
    try:
        compiled = numba.njit(cache=writable is not None, error_model="numpy", **flags)(function)
    finally:
        numba.config.CACHE_DIR = previous
    # numba has no public hook for this. Should its private one move, its own files still work.
    if writable is not None and hasattr(getattr(compiled, "_cache", None), "_cache_file"):
        name = f"{function.__module__}.{function.__name__}"
        compiled._cache._cache_file = _CheckedFiles(folder, name)
    return cast(_F, compiled)


def subkernel(function: _F) -> _F:
    """Compile `function` for use by kernels only: Python must not call it, and it cannot allocate.

    With no wrappers and no reference counts it compiles sooner and runs faster. It is inlined,
    which saves an eighth of the engine's time.
    """
    return cast(_F, numba.njit(error_model="numpy", forceinline=True, **_INNER)(function))


def stage(function: _F) -> _F:
    """Like `subkernel`, for a large one with one caller, so that its code is not made twice."""
    return cast(_F, numba.njit(error_model="numpy", inline="always", **_INNER)(function))


def seldom(function: _F) -> _F:
    """Like `subkernel`, for rare work. It is not inlined, which keeps the hot code small."""
    return cast(_F, numba.njit(error_model="numpy", forceinline=False, **_INNER)(function))


def shared(function: _F) -> _F:
    """Let kernels call `function`, which stays plain Python for everyone else."""
    return cast(_F, register_jitable(function))


@intrinsic  # type: ignore[untyped-decorator]
def pointer(typing_context: Any, address: Any) -> Any:
    """In a kernel, turn an address into the pointer that `numba.carray` takes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(address), emit


class _CheckedFiles:
    """A kernel's machine code: one file for each signature, which starts with its checksum.

    numba runs whatever its own files hold, so a damaged one crashes the process. With no index
    and whole files renamed into place, processes that compile at once need no lock.
    """

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name

    def load(self, key: object) -> Any:
        """Return what was saved, or None, upon which numba compiles and saves again."""
        path = self._path(key)
        try:
            content = path.read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != _checksum(path, payload):
            return None
        saved_key, code = pickle.loads(payload)
        return code if saved_key == key else None

    def save(self, key: object, code: object) -> None:
        path, payload = self._path(key), serialize.dumps((key, code))
        draft = self._folder / f"{uuid.uuid4().hex}.tmp"
        with contextlib.suppress(OSError):  # a full disk costs only the next start's time
            try:
                draft.write_bytes(_checksum(path, payload) + payload)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def flush(self) -> None:
        for path in self._folder.glob(f"{self._name}-*.nbc"):
            path.unlink(missing_ok=True)

    def _path(self, key: object) -> Path:
        # numba's key holds the signature and the processor; the folder's name covers the sources.
        build = repr((key, numba.__version__, sys.implementation.cache_tag))
        return self._folder / f"{self._name}-{hashlib.sha256(build.encode()).hexdigest()[:16]}.nbc"


def _checksum(path: Path, payload: bytes) -> bytes:
    """The name counts too, so that another kernel's sound file is not taken for this one's."""
    return hashlib.sha256(path.name.encode() + payload).digest()


@functools.cache
def _cache_folder(package: str) -> Path:
    """Name the folder after the sources, as numba alone misses edits to a callee's file."""
    digest = hashlib.sha256()
    for name in ("kernels", "structs", "durations", "limits"):  # what kernels use of `core`
        digest.update((_PACKAGE / "core" / f"{name}.py").read_bytes())
    for name in (package, "stats", *["robust"] * (package == "anomaly")):
        for source in sorted((_PACKAGE / name).rglob("*.py")):
            if _WITHOUT_KERNELS.isdisjoint((source.parent.name, source.stem)):
                digest.update(source.read_bytes())
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = os.environ.get("STREAMGEN_CACHE_DIR") or Path(user_cache, "streamgen")
    return Path(root, f"{package}-{digest.hexdigest()[:16]}")


@functools.cache
def _writable(folder: Path) -> Path | None:
    """numba reads no cache unless it can write somewhere, and an image's is read-only."""
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        return folder
    with contextlib.suppress(OSError):
        scratch = tempfile.mkdtemp(prefix="streamgen-")
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)
        return Path(scratch)
    return None


class _Compiling(event.Listener):  # type: ignore[misc]
    """Says once why the first event takes so long, and shortens the wait.

    Compilations nest, under numba's lock. Loading from the cache raises no event.
    """

    def __init__(self) -> None:
        self._has_said = False
        self._outer: list[tuple[int, bool]] = []

    def on_start(self, compiling: Any) -> None:
        dispatcher = compiling.data["dispatcher"]
        self._outer.append((numba.config.OPT, gc.isenabled()))
        if not dispatcher.__module__.startswith("streamgen."):
            return
        gc.disable()
        if "forceinline" in dispatcher.targetoptions:  # its caller optimises it in full
            numba.config.OPT = min(numba.config.OPT, 1)
        if not self._has_said:
            self._has_said = True
            logging.getLogger("streamgen").warning(
                "Compiling streamgen's kernels. This takes under a minute, and happens once."
            )

    def on_end(self, compiling: Any) -> None:
        numba.config.OPT, was_collecting = self._outer.pop()
        if was_collecting:
            gc.enable()


event.register("numba:compile", _Compiling())
