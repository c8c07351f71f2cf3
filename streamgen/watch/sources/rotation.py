"""Finding a file again after it was renamed or zipped, by its first bytes."""

import glob
import gzip
import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from streamgen.files.read.growing import skip_hole
from streamgen.files.read.source import DAMAGE

HEAD_BYTES = 4_096
GZIP = b"\x1f\x8b"
#: The length of a file's first bytes, and their hash.
_Head: TypeAlias = tuple[int, str]


def missed_files(path: Path, head: _Head | None) -> list[Path]:
    """Return the file with `head`, if it was rotated from `path`, and any rotated after it."""
    if head is None or has_head(path, head):
        return []
    alike = path.parent.glob(f"{glob.escape(path.stem)}[._-]*")
    others = {own for own in alike if own.is_file()} - {path}
    others -= {own.with_name(f"{own.name}.gz") for own in others}  # it is still being zipped
    by_age = sorted(others, key=lambda own: own.stat().st_mtime_ns)
    for at, own in enumerate(by_age):
        if has_head(own, head):
            is_kin = _kin_of(own.name)
            return [own, *(later for later in by_age[at + 1 :] if is_kin(later.name))]
    return []


def _kin_of(name: str) -> Callable[[str], bool]:
    """Rotated files differ only in their digits, and in being zipped."""

    def bare(own: str) -> str:
        return "".join(mark for mark in own.removesuffix(".gz") if not mark.isdigit())

    return lambda other: bare(other) == bare(name)


def first_bytes(path: Path, unzip: bool = True) -> bytes:
    with suppress(OSError, *DAMAGE), path.open("rb") as file:
        is_zipped = unzip and file.peek(2).startswith(GZIP)
        skip_hole(stream := gzip.GzipFile(fileobj=file) if is_zipped else file)
        return stream.read(HEAD_BYTES)
    return b""


def head_of(path: Path, size: int = HEAD_BYTES) -> _Head:
    start = first_bytes(path)[:size]
    return len(start), hashlib.blake2b(start, digest_size=16).hexdigest()


def has_head(path: Path, head: _Head | None) -> bool:
    return head is not None and head_of(path, head[0]) == head
