"""Typed records for kernels, and their stored form: values beside the names of their members."""

import functools
import json
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Protocol, TypeVar, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from streamgen.core.errors import SnapshotError

_T = TypeVar("_T")
# Flags take a whole word, so that members stay aligned and no padding is left undefined.
_WORDS: dict[Any, str] = {float: "<f8", int: "<i8", bool: "<i8"}


class Array(Protocol[_T]):
    """An array as kernels use it."""

    def __getitem__(self, at: int, /) -> _T: ...
    def __setitem__(self, at: int, value: _T, /) -> None: ...
    def __iter__(self) -> Iterator[_T]: ...
    def __len__(self) -> int: ...


class Struct:
    """Declares a numpy record by annotations, against which mypy then checks the kernels.

    A member is a float, an int, a bool, another `Struct`, or `Annotated[Array[kind], length]`.
    A numpy type after the length narrows the items.

    >>> class Span(Struct):
    ...     ends: Annotated[Array[float], 2]
    >>> Span.dtype
    dtype([('ends', '<f8', (2,))])
    """

    dtype: ClassVar[np.dtype[Any]]

    def __init_subclass__(cls) -> None:
        members = [(name, _dtype(kind)) for name, kind in cls.__annotations__.items()]
        cls.dtype = np.dtype(members)
        if any(kind.itemsize % 8 for _, kind in members):
            raise TypeError(f"each member of {cls.__name__} must fill whole words")


def _dtype(kind: Any) -> np.dtype[Any]:
    if get_origin(kind) is Annotated:
        array, length, *narrow = get_args(kind)
        return np.dtype((narrow[0] if narrow else _dtype(get_args(array)[0]), (length,)))
    return np.dtype(_WORDS.get(kind) or kind.dtype)


def store(array: NDArray[Any], version: int) -> dict[str, Any]:
    """Return an array of records or numbers as data. Raise `version` when a meaning changes."""
    members = _members(array.dtype)
    return {"version": version, "members": members, "shape": array.shape, "data": array.tobytes()}


def load(stored: dict[str, Any], into: NDArray[Any], version: int) -> None:
    """Undo `store`. Members go by name, so their order may have changed."""
    if stored["version"] != version:
        raise SnapshotError("a part of the state has another version: it needs a newer streamgen")
    if stored["shape"] != into.shape or len(stored["data"]) != into.nbytes:
        raise ValueError("an array does not match the model's fields")
    if stored["members"] == _members(into.dtype):
        into.reshape(-1).view(np.uint8)[:] = np.frombuffer(stored["data"], np.uint8)
    else:
        kind = _reordered(into.dtype, json.loads(stored["members"]))
        _copy(np.frombuffer(stored["data"], kind).reshape(into.shape), into)


@functools.cache
def _members(kind: np.dtype[Any]) -> str:
    """Return the layout as JSON: a type's code, `[item, *shape]`, or the members by name."""

    def describe(kind: np.dtype[Any]) -> Any:
        if kind.subdtype:
            return [describe(kind.base), *kind.shape]
        return {name: describe(kind[name]) for name in kind.names} if kind.names else kind.str

    return json.dumps(describe(kind), separators=(",", ":"))


def _reordered(kind: np.dtype[Any], layout: Any) -> np.dtype[Any]:
    """Return `kind` with its members in the order of `layout`, which may differ in nothing else."""
    if kind.subdtype and tuple(layout[1:]) == kind.shape:
        return np.dtype((_reordered(kind.base, layout[0]), kind.shape))
    if kind.names and layout.keys() == set(kind.names):
        return np.dtype([(name, _reordered(kind[name], layout[name])) for name in layout])
    if layout != kind.str:
        raise ValueError("an array has other members than its version does")
    return kind


def _copy(source: NDArray[Any], target: NDArray[Any]) -> None:
    for name in target.dtype.names or ():
        _copy(source[name], target[name])
    if not target.dtype.names:
        target[...] = source
