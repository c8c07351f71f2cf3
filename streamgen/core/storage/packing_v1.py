"""Reads the document of format version 1, which release 0.1.0 wrote. It must never change.

    tree length u32 | tree, as JSON | arrays

In the tree every container is a list that starts with a tag.
"""

import io
import json
import math
from typing import Any

import numpy as np

#: What a malformed document can raise.
FAULTS = (ValueError, TypeError, LookupError, RecursionError, OverflowError)


def read(document: bytes) -> Any:
    """Return the tree, with its arrays in place."""
    end = 4 + int.from_bytes(document[:4], "little")
    arrays = io.BytesIO(document)
    arrays.seek(end)
    return _decode(json.loads(document[4:end].decode()), arrays)


def _decode(node: Any, arrays: io.BytesIO) -> Any:
    if type(node) is dict:
        raise ValueError("a container has no tag")
    if type(node) is not list:
        return node
    tag, *rest = node
    if tag == "bytes":
        return _take(arrays, rest, 1)
    if tag in ("f8", "f4", "i8"):
        return np.frombuffer(_take(arrays, rest, int(tag[1])), f"<{tag}").reshape(rest).copy()
    items = [_decode(item, arrays) for item in rest]
    if tag == "dict":
        return dict(zip(items[::2], items[1::2], strict=True))
    return {"list": list, "tuple": tuple}[tag](items)


def _take(arrays: io.BytesIO, shape: list[Any], item_size: int) -> bytes:
    if len(shape) > 8 or not all(type(size) is int and size >= 0 for size in shape):
        raise ValueError("an array has an impossible shape")
    size = math.prod(shape) * item_size
    if len(taken := arrays.read(size)) < size:
        raise ValueError("an array runs past the end")
    return taken
