"""A bounded table of keys, which gives up barely seen ones first."""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

# A key moves up a tier at 10 events, and again at 150, when any warm-up is over.
_PROMOTIONS = (10, 150)


@dataclass(slots=True)
class Entry:
    """A key's model, the number of events it has learned, and the position of the last."""

    model: Any
    seen: int = 0
    last: int = 0


class KeyTable:
    """Holds `limit` keys, and up to a tenth more while mature keys fill it.

    The extra room lets newcomers prove themselves: without it, either a flood of random keys
    would push out mature ones, or keys that have gone for good would shut new ones out.
    What is evicted depends only on the entries, so a restored table evicts as the old one would.
    """

    def __init__(self, limit: int) -> None:
        self.entries: dict[str | None, Entry] = {}
        self._limit = limit
        # Least recently seen first.
        self._tiers: list[OrderedDict[str | None, None]] = [OrderedDict() for _ in range(3)]
        spare = max(1, limit // 20)
        self._crowded_at = (spare, spare + 1, limit + 1)

    def touch(self, key: str | None, entry: Entry, position: int) -> None:
        """Count an event of a key that is in the table."""
        entry.last = position
        entry.seen = seen = entry.seen + 1
        if seen > _PROMOTIONS[-1]:
            self._tiers[-1].move_to_end(key)
        else:
            del self._tiers[_tier(seen - 1)][key]
            self._tiers[_tier(seen)][key] = None

    def make_room(self) -> Iterator[str | None]:
        """Evict what a new key displaces, and yield the keys."""
        for tier, crowded_at in zip(self._tiers, self._crowded_at, strict=True):
            while len(self.entries) >= self._limit and len(tier) >= crowded_at:
                key, _ = tier.popitem(last=False)
                del self.entries[key]
                yield key

    def add(self, key: str | None, entry: Entry) -> None:
        """Add a key as the most recently seen."""
        self.entries[key] = entry
        self._tiers[_tier(entry.seen)][key] = None

    def replace(self, entries: dict[str | None, Entry]) -> None:
        """Hold exactly `entries`, which may come in any order."""
        ordered = sorted(entries.items(), key=lambda item: item[1].last)
        self.entries.clear()
        for tier in self._tiers:
            tier.clear()
        for key, entry in ordered:
            self.add(key, entry)


def _tier(seen: int) -> int:
    return (seen >= _PROMOTIONS[0]) + (seen >= _PROMOTIONS[1])
