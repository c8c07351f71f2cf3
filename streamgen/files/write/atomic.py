"""Writing a file so that a reader finds the old contents or the new, never a part."""

import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from streamgen.core.errors import ConfigError


@contextmanager
def replacing(path: Path, at_once: bool = False) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` if the block ends without an error.

    With `at_once`, or for a device or a pipe, it is `path` itself.
    """
    if at_once or (path.exists() and not path.is_file()):
        with _create(path, path) as stream:
            yield stream
        return
    target = path.resolve()
    draft = target.with_name(f".streamgen-{os.urandom(6).hex()}.tmp")
    stream = _create(draft, path)
    try:
        with stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _create(path: Path, shown_as: Path) -> BinaryIO:
    try:
        return path.open("wb")
    except OSError as error:
        raise ConfigError(f"cannot write {shown_as}: {error.strerror}") from None


def refuse_overwriting(
    inputs: Mapping[str, Path | None], outputs: Mapping[str, Path | None]
) -> None:
    """Refuse an output that is an input or another output, under any name or link.

    Both map a description to a path, where `-` is the standard stream.
    """
    taken = {_identity(path, 0): role for role, path in inputs.items() if path}
    for role, path in outputs.items():
        if path and (identity := _identity(path, 1)):
            if identity in taken:
                raise ConfigError(f"{role} would overwrite {taken[identity]}; give another path")
            taken[identity] = role


def _identity(path: Path, standard_stream: int) -> object:
    """Return what tells a regular file from all others, or None for a device or a pipe."""
    with suppress(OSError):
        status = os.fstat(standard_stream) if str(path) == "-" else path.stat()
        return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
    return os.path.realpath(path)
