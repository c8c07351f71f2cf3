"""Reading the state file that a command is given."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from streamgen.core.errors import ConfigError, SnapshotError
from streamgen.core.storage.packing import MAGIC

_T = TypeVar("_T")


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
