"""Reading, and holding for itself, the state file that a command is given."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from streamgen.core.errors import ConfigError, SnapshotError
from streamgen.core.storage.packing import MAGIC

_T = TypeVar("_T")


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
        raise ConfigError(f"{path} is in use by another run: wait for that to end") from None
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None
    with release:
        yield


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


def read_state(path: Path, load: Callable[[bytes], _T]) -> _T:
    """Give the file's contents to `load`, and name the file in any error."""
    try:
        with path.open("rb") as stream:
            # A wrong path may lead to a huge file, which its first bytes are enough to refuse.
            start = stream.peek(len(MAGIC))
            return load(stream.read() if start.startswith(MAGIC) else start)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except (SnapshotError, ConfigError) as error:
        raise type(error)(f"{path}: {error}") from None
