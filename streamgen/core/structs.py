"""Typed records for kernels, and their stored form: values beside the names of their members."""

import functools
import json
import math
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Protocol, TypeVar, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from streamgen.core.errors import SnapshotError

_T = TypeVar("_T")
_WORDS: dict[Any, str] = {float: "<f8", int: "<i8", bool: "<i8"}
_CODES = frozenset({"<f8", "<f4", "<i8", "<i4", "<i2", "|i1", "|u1"})
#: Members of half a word, for what has no unit and needs few digits.
Single = Annotated[float, np.float32]
Small = Annotated[int, np.int32]


class Array(Protocol[_T]):
    """An array as kernels use it."""

    def __getitem__(self, at: int, /) -> _T: ...
    def __setitem__(self, at: int, value: _T, /) -> None: ...
    def __iter__(self) -> Iterator[_T]: ...
    def __len__(self) -> int: ...


class Struct:
    """Declares a numpy record by annotations, against which mypy then checks the kernels.

    A member is a float, an int, a bool, another `Struct`, or `Annotated[Array[kind], length]`.
    A numpy type at the end of an annotation narrows it. Members are packed, with no padding.

    >>> class Span(Struct):
    ...     ends: Annotated[Array[float], 2]
    >>> Span.dtype
    dtype([('ends', '<f8', (2,))])
    """

    dtype: ClassVar[np.dtype[Any]]

    def __init_subclass__(cls) -> None:
        declared = (base.__annotations__ for base in reversed(cls.__mro__[:-2]))
        members = {name: kind for own in declared for name, kind in own.items()}
        cls.dtype = np.dtype([(name, _dtype(kind)) for name, kind in members.items()])


def _dtype(kind: Any) -> np.dtype[Any]:
    if get_origin(kind) is not Annotated:
        return np.dtype(_WORDS.get(kind) or kind.dtype)
    plain, *notes = get_args(kind)
    if plain in _WORDS:
        word: np.dtype[Any] = np.dtype(notes[0])
        return word
    length, *narrow = notes
    return np.dtype((narrow[0] if narrow else _dtype(get_args(plain)[0]), (length,)))


def store(array: NDArray[Any], version: int) -> dict[str, Any]:
    """Return an array of records or numbers as data. Raise `version` when a meaning changes."""
    members = members_of(array.dtype)
    return {"version": version, "members": members, "shape": array.shape, "data": array.tobytes()}


def load(stored: dict[str, Any], into: NDArray[Any], version: int) -> None:
    """Undo `store`. Members go by name, so their order may have changed."""
    old = read(stored, version)
    if old.shape != into.shape:
        raise ValueError("an array does not match the model's fields")
    if old.dtype != into.dtype and _layout(old.dtype) != _layout(into.dtype):
        raise ValueError("an array has other members than its version does")
    convert(old, into)


def read(stored: dict[str, Any], version: int) -> NDArray[Any]:
    """Return what `store` was given, with the members that it had then."""
    if stored["version"] != version:
        raise SnapshotError("a part of the state has another version: it needs a newer streamgen")
    kind, shape = _stored_dtype(stored["members"]), stored["shape"]
    if len(stored["data"]) != math.prod(shape) * kind.itemsize:
        raise ValueError("an array does not match the model's fields")
    return np.frombuffer(stored["data"], kind).reshape(shape)


def convert(source: NDArray[Any], target: NDArray[Any]) -> None:
    """Copy the members that both have, at any depth."""
    if source.dtype == target.dtype or not target.dtype.names:
        target[...] = source
        return
    for name in set(target.dtype.names).intersection(source.dtype.names or ()):
        convert(source[name], target[name])


@functools.cache
def members_of(kind: np.dtype[Any]) -> str:
    """Return the layout as JSON: a type's code, `[item, *shape]`, or the members by name."""
    return json.dumps(_layout(kind), separators=(",", ":"))


def _layout(kind: np.dtype[Any]) -> Any:
    if kind.subdtype:
        return [_layout(kind.base), *kind.shape]
    return {name: _layout(kind[name]) for name in kind.names} if kind.names else kind.str


@functools.lru_cache(maxsize=64)
def _stored_dtype(members: str) -> np.dtype[Any]:
    def build(layout: Any) -> np.dtype[Any]:
        if isinstance(layout, dict):
            return np.dtype([(name, build(own)) for name, own in layout.items()])
        if isinstance(layout, list):
            return np.dtype((build(layout[0]), tuple(layout[1:])))
        if layout not in _CODES:
            raise ValueError("an array has a member of no known type")
        return np.dtype(str(layout))

    return build(json.loads(members))
