"""The byte format of all stored state: a checksummed JSON tree, then raw arrays. No pickle.

    "SGEN" | version u16 | CRC-32 u32 of the rest | tree length u32 | tree | arrays

Integers are little-endian. In the tree every container is a list that starts with a tag.
"""

import json
import math
import struct
import zlib
from typing import Any

import numpy as np

from streamgen.core.errors import SnapshotError

FORMAT_VERSION = 1

MAGIC = b"SGEN"
_PREFIX = struct.Struct("<4sHI")
_LENGTH = struct.Struct("<I")
_DTYPES: dict[str, np.dtype[Any]] = {
    "f8": np.dtype("<f8"),
    "f4": np.dtype("<f4"),
    "i8": np.dtype("<i8"),
}
_CONTAINERS = (list, dict)
_SEQUENCES = {"list": list, "tuple": tuple}


def pack(tree: object) -> bytes:
    """Encode scalars, text, bytes, lists, tuples, dicts, and float or int64 arrays."""
    blobs: list[bytes] = []
    text = json.dumps(_encode(tree, blobs), separators=(",", ":")).encode()
    body = b"".join([_LENGTH.pack(len(text)), text, *blobs])
    return _PREFIX.pack(MAGIC, FORMAT_VERSION, zlib.crc32(body)) + body


def unpack(data: bytes) -> Any:
    """Decode what `pack` wrote. It allocates no more than a small multiple of `len(data)`."""
    if data[:4] != MAGIC or len(data) < _PREFIX.size + _LENGTH.size:
        raise SnapshotError("this is not streamgen state, or its start is missing")
    _, version, checksum = _PREFIX.unpack_from(data)
    if version != FORMAT_VERSION:
        raise SnapshotError(
            f"the state has format version {version} and this release reads up to "
            f"{FORMAT_VERSION}: it is damaged, or needs a newer streamgen"
        )
    body = memoryview(data)[_PREFIX.size :]
    if zlib.crc32(body) != checksum:
        raise SnapshotError("the state is truncated or altered: its checksum does not match")
    end = _LENGTH.size + _LENGTH.unpack_from(body)[0]
    try:
        return _Decoder(body[end:]).decode(json.loads(str(body[_LENGTH.size : end], "utf-8")))
    except (ValueError, TypeError, LookupError, RecursionError, OverflowError) as error:
        raise SnapshotError(f"the state is malformed: {error}") from None


def _encode(node: Any, blobs: list[bytes]) -> Any:
    if node is None or isinstance(node, str | int | float):
        return node
    if isinstance(node, dict):
        return ["dict", *(_encode(part, blobs) for item in node.items() for part in item)]
    if isinstance(node, list | tuple):
        return ["list" if isinstance(node, list) else "tuple", *(_encode(x, blobs) for x in node)]
    if isinstance(node, bytes):
        blobs.append(node)
        return ["bytes", len(node)]
    if isinstance(node, np.generic):
        return _encode(node.item(), blobs)
    if isinstance(node, np.ndarray) and (code := node.dtype.str[1:]) in _DTYPES:
        blobs.append(node.astype(_DTYPES[code], copy=False).tobytes())
        return [code, *node.shape]
    raise SnapshotError(f"a value of type {type(node).__name__} cannot be stored")


class _Decoder:
    def __init__(self, blobs: memoryview) -> None:
        self._unread = blobs

    def decode(self, node: Any) -> Any:
        if type(node) is not list:
            if type(node) is dict:
                raise ValueError("a container has no tag")
            return node
        tag, *rest = node
        if tag == "bytes":
            return bytes(self._take(*rest))
        if tag in _DTYPES:
            if len(rest) > 8 or not all(type(size) is int and size >= 0 for size in rest):
                raise ValueError("an array has an impossible shape")
            raw = self._take(math.prod(rest) * _DTYPES[tag].itemsize)
            return np.frombuffer(raw, _DTYPES[tag]).reshape(rest).copy()
        items = [self.decode(item) if type(item) in _CONTAINERS else item for item in rest]
        if tag == "dict":
            return dict(zip(items[::2], items[1::2], strict=True))
        return _SEQUENCES[tag](items)

    def _take(self, size: int) -> memoryview:
        if not 0 <= size <= len(self._unread):
            raise ValueError("an array runs past the end")
        taken, self._unread = self._unread[:size], self._unread[size:]
        return taken
