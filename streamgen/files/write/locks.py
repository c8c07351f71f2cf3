"""Keeping other processes from a file."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from streamgen.core.errors import ConfigError


class InUse(ConfigError):
    """Another process holds the lock."""


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other runs from `path`: whichever saved last would undo the other's work.

    The lock is on a file beside it, as `path` is replaced. It ends with the process, however that
    ends.
    """
    if path.exists() and not path.is_file():
        yield
        return
    target = path.resolve()
    try:
        release = _lock(target.with_name(f".{target.name[:200]}.lock"))
    except (BlockingIOError, FileExistsError):
        raise InUse(f"{path} is in use by another run: wait for that to end") from None
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None
    with release:
        yield


def is_locked(path: Path) -> bool:
    try:
        with locked(path):
            return False
    except InUse:
        return True


def _lock(path: Path) -> ExitStack:
    while True:
        with ExitStack() as stack:
            if sys.platform == "win32":
                stack.callback(os.close, os.open(path, os.O_CREAT | os.O_EXCL | os.O_TEMPORARY))
                return stack.pop_all()
            import fcntl

            file = stack.enter_context(path.open("ab"))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(file.fileno()).st_nlink:  # or its last holder has just removed it
                stack.callback(path.unlink, missing_ok=True)
                return stack.pop_all()
