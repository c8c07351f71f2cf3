"""State that a replay of one key's events could not rebuild, as other keys or people shape it.

It is small, so a worker stores each change in the transaction that makes it.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeAlias, TypeVar

from streamgen.core.errors import SnapshotError

_T = TypeVar("_T")
Name: TypeAlias = str | None
#: A section, an item's name, and its data. None stands for an item that is gone.
Item: TypeAlias = tuple[str, Name, Any]


class Section(Generic[_T]):
    """Items of one kind. Whoever changes one in place calls `put` again."""

    def __init__(self, dump: Callable[[_T], Any], is_tracked: bool) -> None:
        self.items: dict[Name, _T] = {}
        self.changed: dict[Name, None] = {}
        self.dump = dump
        #: Counts the changes, for whoever works something out from the items.
        self.revision = 0
        self._is_tracked = is_tracked

    def put(self, name: Name, item: _T) -> None:
        self.items[name] = item
        self.revision += 1
        if self._is_tracked:
            self.changed[name] = None

    def drop(self, name: Name) -> None:
        self.revision += 1
        if self.items.pop(name, None) is not None and self._is_tracked:
            self.changed[name] = None


class SideState:
    """Every section. With `is_tracked`, it remembers what has changed."""

    def __init__(self, is_tracked: bool = False) -> None:
        self._is_tracked = is_tracked
        self._sections: dict[str, Section[Any]] = {}
        self._loaders: dict[str, Callable[[Any], Any]] = {}

    @property
    def has_changes(self) -> bool:
        return any(section.changed for section in self._sections.values())

    def section(
        self, name: str, dump: Callable[[_T], Any], load: Callable[[Any], _T]
    ) -> Section[_T]:
        """Return the section called `name`, whose items become plain data through `dump`."""
        self._loaders[name] = load
        return self._sections.setdefault(name, Section(dump, self._is_tracked))

    def take_changes(self) -> Iterator[Item]:
        """Yield what has changed since the last call."""
        for kind, section in self._sections.items():
            changed, section.changed = section.changed, {}
            for name in changed:
                item = section.items.get(name)
                yield kind, name, None if item is None else section.dump(item)

    def dump(self) -> list[Item]:
        return [
            (kind, name, section.dump(item))
            for kind, section in self._sections.items()
            for name, item in section.items.items()
        ]

    def restore(self, items: Iterable[Item]) -> None:
        """Hold exactly `items`. On an error nothing has changed."""
        loaded: dict[str, dict[Name, Any]] = {kind: {} for kind in self._sections}
        for kind, name, data in items:
            if kind not in loaded:
                raise SnapshotError(f"the state has a part, {kind!r:.40}, of a newer streamgen")
            try:
                loaded[kind][name] = self._loaders[kind](data)
            except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
                raise SnapshotError(
                    f"the stored {kind} of {name!r} is malformed: {error}"
                ) from None
        for kind, section in self._sections.items():
            section.items.clear()
            section.items.update(loaded[kind])
            section.revision += 1
