"""Models as bytes: a public name, the constructor's arguments, and what was learned."""

import abc
import functools
import importlib
import inspect
from typing import Any

import numpy as np

from streamgen.core.errors import SnapshotError
from streamgen.core.limits import MAX_SNAPSHOT_BYTES
from streamgen.core.storage.packing import pack, unpack

_MODEL_PACKAGES = (
    "stats",
    "mle",
    "bayes",
    "naive_bayes",
    "mixture",
    "robust",
    "anomaly",
    "preprocessing",
)


class Storable(abc.ABC):
    """A public model that keeps each constructor argument as an attribute of the same name."""

    def to_bytes(self) -> bytes:
        """Return a snapshot, from which `streamgen.from_bytes` continues bit for bit."""
        data = pack(describe(self))
        _check_size(data)
        return data

    @abc.abstractmethod
    def _state(self) -> dict[str, Any]:
        """Return what was learned, as values that `packing.pack` takes."""

    @abc.abstractmethod
    def _restore(self, state: dict[str, Any]) -> None:
        """Take over `state` in a new model.

        A checksum can be forged and kernels do not check indices, so check every shape, count
        and index here. An ordinary exception will do: the caller makes it a `SnapshotError`.
        """


def load_model(data: bytes) -> Any:
    """Restore a model from `Storable.to_bytes`."""
    _check_size(data)
    description = unpack(data)
    try:
        return rebuild(description)
    except SnapshotError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise SnapshotError(f"the snapshot does not describe a valid model: {error}") from None
    except RecursionError:
        raise SnapshotError("the snapshot nests too many models") from None


def describe(model: Storable) -> dict[str, Any]:
    """Return a model as a tree of data, for instance to nest it in another model's state."""
    kind: type = type(model)
    name = f"{kind.__module__.partition('.')[2].partition('.')[0]}.{kind.__name__}"
    if find_model(name) is not kind:
        raise SnapshotError(f"only streamgen's own models can be stored, not {kind.__name__}")
    arguments = {argument: getattr(model, argument) for argument in _arguments(kind)}
    parts = {key: describe(part) for key, part in arguments.items() if isinstance(part, Storable)}
    settings = {key: value for key, value in arguments.items() if key not in parts}
    return {"model": name, "settings": settings, "parts": parts, "state": model._state()}


def rebuild(description: dict[str, Any]) -> Any:
    """Undo `describe`."""
    kind = find_model(description["model"])
    if kind is None:
        raise SnapshotError(f"the snapshot holds an unknown model, {description['model']!r:.60}")
    parts = {key: rebuild(part) for key, part in description["parts"].items()}
    model = kind(**description["settings"], **parts)
    model._restore(description["state"])
    return model


def find_model(name: str) -> type[Storable] | None:
    """Return the class with a public name such as `mle.Gaussian`, and never anything else."""
    package, _, member = name.partition(".")
    if package not in _MODEL_PACKAGES:
        return None
    module = importlib.import_module(f"streamgen.{package}")
    kind = getattr(module, member) if member in module.__all__ else None
    return kind if isinstance(kind, type) and issubclass(kind, Storable) else None


def checked_array(value: object, shape: tuple[int, ...], dtype: type = np.float64) -> Any:
    """Return `value` if it is an array of exactly this shape and type."""
    if not isinstance(value, np.ndarray) or value.shape != shape or value.dtype != dtype:
        raise ValueError(f"expected an array of shape {shape}")
    return value


@functools.cache
def _arguments(kind: type) -> tuple[str, ...]:
    return tuple(inspect.signature(kind).parameters)


def _check_size(data: bytes) -> None:
    if len(data) > MAX_SNAPSHOT_BYTES:
        raise SnapshotError(f"a model's snapshot is limited to {MAX_SNAPSHOT_BYTES >> 20} MiB")
